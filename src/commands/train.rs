//! `factorflow train`

use std::path::PathBuf;

use anyhow::Result;
use factorflow_core::{Config, describe_memory, score::unfinished_losses};
use factorflow_data::Dataset;

use crate::{
    console::Console,
    flags::{ConfigFlags, DeviceFlag},
    training::{Watcher, default_folder, stop_flag},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A TOML file, or a name from `factorflow presets`
    #[arg(value_name = "CONFIG|PRESET")]
    config: String,
    /// The run folder [default: runs/NAME-seedN]
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// Start from the weights of this run, or of one checkpoint folder inside it
    #[arg(long, value_name = "RUN")]
    from: Option<String>,
    #[command(flatten)]
    flags: ConfigFlags,
    #[command(flatten)]
    device: DeviceFlag,
    /// Print the resolved config, the parameter counts and the memory needed, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub(crate) fn run(mut self, console: &Console) -> Result<()> {
        self.from.iter().for_each(|from| self.flags.set_text("from", from));
        let config = self.flags.load(&self.config)?;
        if self.dry_run {
            unfinished_losses(&config, config.steps()).iter().for_each(|warning| tracing::warn!("{warning}"));
            return console.print(dry_run(&config)?);
        }
        let out = self.out.unwrap_or_else(|| default_folder(&self.config, &config));
        let stop = stop_flag()?;
        let (_, summary) = Watcher::new(console, self.device.open()?, &out, stop).train(&config)?;
        console.print(summary)
    }
}

/// The resolved config, with the parameter counts and the memory as comments, so that it can be trained as it is.
fn dry_run(config: &Config) -> Result<String> {
    let shape = Dataset::peek_table(config.data_table())?;
    let counts = config.parameter_counts(&config.data().source, shape)?;
    let memory = describe_memory(config, shape)?;
    let total: usize = counts.iter().map(|(_, count)| count).sum();
    let lines: String = counts.iter().map(|(network, count)| format!("#   {network}: {count}\n")).collect();
    Ok(format!("{}\n# parameters: {total}\n{lines}# memory: {memory}\n", config.to_toml()))
}
