//! `factorflow encode`

use std::{path::PathBuf, time::Instant};

use anyhow::Result;
use factorflow_core::{Encoded, Representation};

use crate::{
    console::Console,
    flags::{DataFlags, ModelFlags},
    output::{require_ending, spare, write_npy},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run folder, or one checkpoint folder inside it
    run: PathBuf,
    #[command(flatten)]
    data: DataFlags,
    /// Write [n, d] as pca, sum, scalars or flat, instead of [n, units, width]
    #[arg(long, value_name = "R")]
    representation: Option<Representation>,
    /// The .npy file; its rows are in the dataset's order
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    model: ModelFlags,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        require_ending(&self.out, "npy")?;
        let model = self.model.open(&self.run)?;
        spare(self.data.path(&model), &self.out)?;
        let dataset = self.data.open(&model, console)?;
        let clock = Instant::now();
        let encoded = Encoded::new(&model, &dataset, console)?;
        tracing::info!("encoded {} images in {:.3} s", dataset.len(), clock.elapsed().as_secs_f64());
        match self.representation {
            Some(representation) => write_npy(encoded.represent(representation)?.view().into_dyn(), &self.out)?,
            None => write_npy(encoded.codes().into_dyn(), &self.out)?,
        }
        console.print(self.out.display())
    }
}
