//! `factorflow sample`

use std::{path::PathBuf, time::Instant};

use anyhow::Result;
use factorflow_core::random_row;
use factorflow_data::{Dataset, Progress};
use factorflow_report::Sheet;

use crate::{
    console::Console,
    figure_flags::FigureFlags,
    flags::{COUNTS, GenerateFlags, within},
    folder::Folder,
    inputs::ItemFinder,
    output::{Form, write_slides},
    shown::Shown,
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Origin {
    /// The tokens of random training images
    Data,
    /// A prior fitted to the training tokens, which needs no data
    Prior,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run folder, or one checkpoint folder inside it
    run: PathBuf,
    /// How many images
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = within(COUNTS))]
    count: usize,
    /// Where the tokens come from
    #[arg(long, default_value = "prior", ignore_case = true)]
    from: Origin,
    /// The seed of the tokens and the noise
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// A .png, .svg or .pdf sheet, a .gif, or a folder for one file each [default: RUN/figures/samples.png]
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    #[command(flatten)]
    flags: GenerateFlags,
    #[command(flatten)]
    figure: FigureFlags,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        let (model, sampler) = self.flags.open(&self.run)?;
        let out = self.out.unwrap_or_else(|| model.figures().join("samples.png"));
        let form = Form::of(&out, self.count)?;
        self.figure.require(form == Form::Sheet, Form::SHEET)?;
        let finder = ItemFinder::new(&model, &self.flags.data, &out, console)?;
        let dataset = (self.from == Origin::Data).then(|| finder.dataset()).transpose()?;
        let job = (model.hash(), sampler, self.seed, self.count, dataset.map(Dataset::fingerprint));
        let open = || Folder::open(&out, &["sample", "row"], job);
        let mut folder = (form == Form::Folder).then(open).transpose()?;

        let mut kept = Vec::new();
        let clock = Instant::now();
        for first in (0..self.count).step_by(model.batch()) {
            let samples: Vec<usize> = (first..self.count.min(first + model.batch())).collect();
            if folder.as_mut().is_some_and(|folder| folder.skips(samples.len())) {
                continue;
            }
            let mut rows = Vec::new();
            let images = if let Some(dataset) = dataset {
                rows.extend(samples.iter().map(|&sample| random_row(self.seed, sample, dataset.len())));
                let scalars = model.encode(&model.try_rows(dataset, &rows)?)?;
                model.generate(scalars.view(), &samples, self.seed, &sampler)?
            } else {
                model.sample(&samples, self.seed, &sampler)?
            };
            for (index, shown) in Shown::of(&model, &images).into_iter().enumerate() {
                let row = rows.get(index).map(usize::to_string).unwrap_or_default();
                match &mut folder {
                    Some(folder) => folder.add(&shown, &[(first + index).to_string(), row])?,
                    None => kept.push(shown.picture),
                }
            }
            console.update("sampling", (first + samples.len()) as u64, Some(self.count as u64));
        }
        tracing::info!("generated {} images in {:.3} s", self.count, clock.elapsed().as_secs_f64());

        let origin = if dataset.is_some() { "the training data" } else { "the prior" };
        let title = format!("Samples at step {}\nUnits from {origin}, seed {}.", model.step(), self.seed);
        match form {
            Form::Sheet => self.figure.write(Sheet::grid(title, &kept), &out)?,
            Form::Animation => write_slides(kept, &out)?,
            Form::Folder => folder.map_or(Ok(()), Folder::finish)?,
        }
        console.print(out.display())
    }
}
