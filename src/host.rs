//! The commands' work, for a program that hosts them, as the Python module does. None of this is a promise.
//!
//! Settings come as flags, so that they have the commands' defaults and rules.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, atomic::AtomicBool},
};

use anyhow::{Result, ensure};
use clap::{Args, Command, Parser};
use factorflow_core::{Config, Device, Model, Sampler, score::Report};
use factorflow_data::{Codes, Progress};
use factorflow_metrics::Factors;

use crate::{
    Cli, Usage,
    flags::{DataFlags, DeviceFlag, ModelFlags, SolverFlags},
    scoring::ScoreFlags,
    training::{Watcher, default_folder},
};
pub use crate::{flags::COUNTS, scoring::require_scores, screen::Screen};

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// What a study starts for each of its runs.
pub(crate) fn program() -> std::io::Result<PathBuf> {
    PROGRAM.get().cloned().map_or_else(env::current_exe, Ok)
}

/// Runs a command line in a process that was started as `program`, and gives its exit code.
pub fn command_line(program: PathBuf, arguments: Vec<OsString>) -> u8 {
    let _ = PROGRAM.set(program);
    crate::run(Cli::parse_from([OsString::from("factorflow")].into_iter().chain(arguments)))
}

/// Whether the mistake is in what was asked for.
pub fn is_usage(error: &anyhow::Error) -> bool {
    crate::exit_code(error) == 2
}

fn parse<T: Args>(flags: &[String]) -> Result<T> {
    let command = T::augment_args(Command::new("factorflow").no_binary_name(true).disable_help_flag(true));
    let known: Vec<_> = command.get_arguments().filter_map(|flag| Some(flag.get_long()?.replace('-', "_"))).collect();
    let parsed = command.try_get_matches_from(flags).and_then(|matches| T::from_arg_matches(&matches));
    parsed.map_err(|error| {
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ").replace("'--", "'");
        let is_unknown = error.kind() == clap::error::ErrorKind::UnknownArgument;
        Usage(if is_unknown { format!("{cause}. The settings are {}", known.join(", ")) } else { cause }).into()
    })
}

/// As the command `train`, with the flag `--device`. Gives the finished model.
pub fn train(
    name: &str,
    overrides: &[(String, String)],
    out: Option<PathBuf>,
    flags: &[String],
    screen: &dyn Screen,
    stop: Arc<AtomicBool>,
) -> Result<Model> {
    let config = Config::load(name, overrides)?;
    let device: Device = parse::<DeviceFlag>(flags)?.open()?;
    let out = std::path::absolute(out.unwrap_or_else(|| default_folder(name, &config)))?;
    Ok(Watcher::new(screen, device, &out, stop).train(&config)?.0)
}

/// With the flags that choose the checkpoint, the weights and the device.
pub fn open(run: &Path, flags: &[String]) -> Result<Model> {
    parse::<ModelFlags>(flags)?.open(&std::path::absolute(run)?)
}

/// With the flags of the solver.
pub fn sampler(model: &Model, flags: &[String]) -> Result<Sampler> {
    parse::<SolverFlags>(flags)?.sampler(model)
}

/// As the command `evaluate RUN`.
pub fn evaluate(model: &Model, flags: &[String], progress: &dyn Progress) -> Result<Report> {
    #[derive(Args)]
    struct Flags {
        #[command(flatten)]
        scores: ScoreFlags,
        #[command(flatten)]
        data: DataFlags,
        #[command(flatten)]
        solver: SolverFlags,
    }
    let Flags { scores, data, solver } = parse(flags)?;
    scores.score_run(model, solver.sampler(model)?, &data, progress)
}

/// As the command `evaluate --codes`.
pub fn score(codes: &Codes, factors: &Factors, flags: &[String]) -> Result<Report> {
    let flags: ScoreFlags = parse(flags)?;
    ensure!(!flags.needs_a_run(), Usage("count, model and on are settings for a model, and not for codes".to_owned()));
    Ok(flags.score_codes(codes, factors)?)
}
