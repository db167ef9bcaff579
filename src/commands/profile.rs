//! `factorflow profile`

use anyhow::Result;
use factorflow_core::{Case, KernelUse, Profile};
use factorflow_report::text_table;

use crate::{
    console::Console,
    flags::{ConfigFlags, DeviceFlag, within},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The experiment whose steps are measured, on random weights and images
    #[arg(value_name = "CONFIG|PRESET")]
    config: String,
    /// Steps that each time is the mean of
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = within(1..=100_000_u64))]
    steps: u64,
    /// Print JSON in place of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: ConfigFlags,
    #[command(flatten)]
    device: DeviceFlag,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        let case = Case::as_trained(&self.flags.load(&self.config)?);
        let stages = case.profile(&self.device.open()?, self.steps)?;
        if self.json {
            return console.print(serde_json::to_string_pretty(&stages)?);
        }
        for stage in stages.iter().filter(|stage| !stage.kernels.is_empty()) {
            let header = [&format!("kernel ({})", stage.stage), "launches", "ms"];
            console.print(text_table(&header, &stage.kernels.iter().map(kernel_row).collect::<Vec<_>>()))?;
            console.print("")?;
        }
        let header = ["stage", "ms per step", "without a graph", "launches", "uploads", "device MB"];
        console.print(text_table(&header, &stages.iter().map(stage_row).collect::<Vec<_>>()))
    }
}

fn milliseconds(seconds: f64) -> String {
    format!("{:.2}", 1e3 * seconds)
}

fn kernel_row(kernel: &KernelUse) -> Vec<String> {
    vec![kernel.name.clone(), kernel.launches.to_string(), milliseconds(kernel.seconds)]
}

fn stage_row(stage: &Profile) -> Vec<String> {
    let cells = [
        Some(stage.stage.to_owned()),
        Some(milliseconds(stage.seconds)),
        stage.seconds_without_graph.map(milliseconds),
        stage.launches.map(|launches| launches.to_string()),
        Some(stage.uploads.to_string()),
        stage.device_bytes.map(|bytes| (bytes / 1_000_000).to_string()),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned())).into()
}
