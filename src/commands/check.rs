//! `factorflow check`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use factorflow_core::{Agreement, Case};
use factorflow_report::text_table;

use crate::{
    console::Console,
    flags::{ConfigFlags, DeviceFlag, within},
    output::require_ending,
};

/// How many of the values that agree least are listed.
const LISTED: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The experiment whose networks are checked, with every weight random
    #[arg(value_name = "CONFIG|PRESET", default_value = "smoke")]
    config: String,
    /// Images in the batch
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = within(2..=1024_usize))]
    count: usize,
    /// Instead of comparing, write the weights, batch, losses and gradients to this .safetensors file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    flags: ConfigFlags,
    #[command(flatten)]
    device: DeviceFlag,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        let case = Case::new(&self.flags.load(&self.config)?, self.count);
        let device = self.device.open()?;
        if let Some(out) = self.out {
            require_ending(&out, "safetensors")?;
            case.write(&device, &out)?;
            return console.print(out.display());
        }

        let mut values = case.compare(&device)?;
        let share =
            |value: &Agreement| if value.distance.is_nan() { f64::INFINITY } else { value.distance / value.allowed };
        values.sort_by(|a, b| share(b).total_cmp(&share(a)));
        let row = |value: &Agreement| {
            vec![value.name.clone(), format!("{:.1e}", value.distance), format!("{:.1e}", value.allowed)]
        };
        let rows: Vec<_> = values.iter().take(LISTED).map(row).collect();
        console.print(text_table(&["furthest from the CPU", "distance", "allowed"], &rows))?;
        let off = values.iter().filter(|value| share(value) > 1.0).count();
        ensure!(off == 0, "{off} of {} losses and gradients on {device} differ from the CPU's", values.len());
        console.print(format!("all {} losses and gradients on {device} agree with the CPU's", values.len()))
    }
}
