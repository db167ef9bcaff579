//! The factorflow command line: it parses flags, calls the library crates and prints.

mod commands;
mod console;
mod experiments;
mod figure_flags;
mod figures;
mod flags;
mod folder;
mod groups;
mod hints;
#[doc(hidden)]
pub mod host;
mod inputs;
mod output;
mod page;
mod scoring;
mod screen;
mod shown;
mod swaps;
mod training;

use std::{io::Write, process::ExitCode};

use clap::Parser;
pub use factorflow_core::method;

use crate::console::Console;

/// The exit code after a signal, with the state saved: `EX_TEMPFAIL`, which asks to be run again.
const STOPPED: u8 = 75;

/// Learn disentangled representations, and score them.
#[derive(Parser)]
#[command(name = "factorflow", version, after_help = "Start with: factorflow train quickstart")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// A mistake in what was asked for, which parsing the flags could not see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// As [`main`], with other methods and presets than the [built-in](method::built_in) ones.
///
/// # Panics
/// If this process has read a config already.
pub fn main_with(registry: method::Registry) -> ExitCode {
    assert!(method::install(registry).is_ok(), "a registry is in use already");
    main()
}

/// Runs the command in the process's arguments.
pub fn main() -> ExitCode {
    ExitCode::from(run(Cli::parse()))
}

/// Gives the exit code.
fn run(Cli { command }: Cli) -> u8 {
    let console = Console::start();
    let result = command.run(&console);
    console.clear();
    let Err(error) = result else { return 0 };
    let code = exit_code(&error);
    // If stderr is gone there is nobody to tell.
    let _ = writeln!(std::io::stderr(), "{}{}", if code == STOPPED { "" } else { "error: " }, hints::explain(&error));
    code
}

fn exit_code(error: &anyhow::Error) -> u8 {
    match error.downcast_ref() {
        Some(factorflow_core::Error::Stopped) => STOPPED,
        Some(factorflow_core::Error::Config { .. }) => 2,
        _ if error.is::<Usage>() => 2,
        _ => 1,
    }
}
