//! `factorflow presets`

use anyhow::{Result, bail};
use factorflow_core::Preset;
use factorflow_report::text_table;

use crate::{Usage, console::Console};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The preset to print
    name: Option<String>,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        let Some(name) = self.name else {
            let rows: Vec<_> =
                Preset::ALL.iter().map(|preset| vec![preset.name.into(), preset.summary().into()]).collect();
            return console.print(text_table(&["preset", "what it trains"], &rows));
        };
        match Preset::named(&name) {
            Some(preset) => console.print(preset.text),
            None => {
                bail!(Usage(format!("there is no preset `{name}`. The nearest is `{}`", Preset::nearest(&name).name)))
            }
        }
    }
}
