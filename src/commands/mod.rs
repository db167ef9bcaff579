//! One module per subcommand: its flags, and what it does with them.

mod check;
mod completions;
mod data;
mod decode;
mod encode;
mod evaluate;
mod export;
mod features;
mod groups;
mod presets;
mod profile;
mod rank;
mod report;
mod sample;
mod study;
mod study_job;
mod subspaces;
mod swap;
mod train;
mod traverse;

use anyhow::Result;

use crate::console::Console;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Train a config or a preset, or resume it
    Train(train::Args),
    /// Generate images or meshes
    Sample(sample::Args),
    /// Give a source some of a target's units
    Swap(swap::Args),
    /// Move one unit at a time
    Traverse(traverse::Args),
    /// Find which units belong together, without labels
    Groups(groups::Args),
    /// Order runs of several seeds, without labels
    Rank(rank::Args),
    /// Print each unit's spread, and plot it coloured by factor
    Subspaces(subspaces::Args),
    /// Write a dataset's codes as a .npy file
    Encode(encode::Args),
    /// Turn codes, edited or not, into images or meshes
    Decode(decode::Args),
    /// Copy a run without its optimiser state and old checkpoints, for sharing
    Export(export::Args),
    /// Score a run, or codes or image features from any model
    Evaluate(evaluate::Args),
    /// Write a pretrained network's features of a dataset's images as a .npy file
    Features(features::Args),
    /// Train and score methods on datasets with several seeds, and print the table
    Study(study::Args),
    #[command(hide = true)]
    StudyJob(study_job::Args),
    /// Write one HTML page about a run or a study
    Report(report::Args),
    /// List, fetch, import and preview datasets
    #[command(subcommand)]
    Data(data::Args),
    /// Check that a device gives the CPU's losses and gradients
    Check(check::Args),
    /// Measure the time, launches, uploads and device memory of a training step
    Profile(profile::Args),
    /// List the presets and studies, or print one to start from
    Presets(presets::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        match self {
            Self::Train(args) => args.run(console),
            Self::Sample(args) => args.run(console),
            Self::Swap(args) => args.run(console),
            Self::Traverse(args) => args.run(console),
            Self::Groups(args) => args.run(console),
            Self::Rank(args) => args.run(console),
            Self::Subspaces(args) => args.run(console),
            Self::Encode(args) => args.run(console),
            Self::Decode(args) => args.run(console),
            Self::Export(args) => args.run(console),
            Self::Evaluate(args) => args.run(console),
            Self::Features(args) => args.run(console),
            Self::Study(args) => args.run(console),
            Self::StudyJob(args) => args.run(console),
            Self::Report(args) => args.run(console),
            Self::Data(args) => args.run(console),
            Self::Check(args) => args.run(console),
            Self::Profile(args) => args.run(console),
            Self::Presets(args) => args.run(console),
            Self::Completions(args) => args.run(console),
        }
    }
}
