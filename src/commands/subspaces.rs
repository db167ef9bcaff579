//! `factorflow subspaces`

use std::path::PathBuf;

use anyhow::Result;
use factorflow_core::{Spread, score::Matches};
use factorflow_report::text_table;

use crate::{
    console::Console,
    figure_flags::FigureFlags,
    figures::{SPREAD_ROWS, subspace_sheet},
    flags::{DataFlags, ModelFlags, within},
    output::{require_figure, spare},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run folder, or one checkpoint folder inside it
    run: PathBuf,
    /// How many rows to encode
    #[arg(long, value_name = "N", default_value_t = SPREAD_ROWS, value_parser = within(2..=100_000_usize))]
    count: usize,
    /// The seed of the rows
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The .png, .svg or .pdf of the plots [default: RUN/figures/subspaces.png]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    data: DataFlags,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    figure: FigureFlags,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        let model = self.model.open(&self.run)?;
        let out = self.out.unwrap_or_else(|| model.figures().join("subspaces.png"));
        require_figure(&out)?;
        spare(self.data.path(&model), &out)?;
        let dataset = self.data.open(&model, console)?;
        let spread = Spread::new(&model, &dataset, self.count, self.seed)?;
        self.figure.write(subspace_sheet(&model, &dataset, &spread), &out)?;

        let matches = Matches::stored(&model);
        let row = |(unit, deviation): (usize, &f32)| {
            let factor = matches.as_ref().and_then(|matches| matches.factor_of(unit)).unwrap_or("-");
            vec![unit.to_string(), format!("{deviation:.2e}"), factor.to_owned()]
        };
        let rows: Vec<_> = spread.deviations.iter().enumerate().map(row).collect();
        console.print(format!("{}\n{}", text_table(&["unit", "deviation", "factor"], &rows), out.display()))
    }
}
