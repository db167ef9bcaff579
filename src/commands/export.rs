//! `factorflow export`

use std::path::PathBuf;

use anyhow::Result;

use crate::{console::Console, flags::CheckpointFlag};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run folder, or one checkpoint folder inside it
    run: PathBuf,
    /// A new or empty folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    checkpoint: CheckpointFlag,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        factorflow_core::export(&self.checkpoint.of(&self.run)?, &self.out)?;
        console.print(self.out.display())
    }
}
