//! `factorflow groups`

use std::path::PathBuf;

use anyhow::Result;
use factorflow_core::Groups;
use factorflow_report::text_table;

use crate::{
    Usage,
    console::Console,
    figure_flags::FigureFlags,
    figures::quick_sampler,
    flags::ModelFlags,
    groups::{GROUP_COLUMNS, Measured},
    hints::explain,
    output::{require_figure, spare},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run folder, or one checkpoint folder inside it
    run: PathBuf,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// The .png, .svg or .pdf of each group's effect [default: RUN/figures/groups.png]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    figure: FigureFlags,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        let model = self.model.open(&self.run)?;
        let out = self.out.clone().unwrap_or_else(|| model.figures().join("groups.png"));
        require_figure(&out)?;
        spare(model.config().data().source.as_ref(), &out)?;
        let groups = Groups::of(&model, &quick_sampler(&model), console)?;
        let measured = Measured::new(&model, groups, console)?;
        match self.figure.write(measured.sheet()?, &out) {
            Ok(()) => tracing::info!("the groups are drawn in {}", out.display()),
            // A run that cannot be written to still has groups.
            Err(error) if self.out.is_none() && !error.is::<Usage>() => tracing::warn!("{}", explain(&error)),
            Err(error) => return Err(error),
        }
        if self.json {
            return console.print(format!("{:#}", measured.to_json()));
        }
        console.print(text_table(&GROUP_COLUMNS, &measured.rows()))
    }
}
