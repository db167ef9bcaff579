//! `factorflow decode`

use std::{
    hash::{DefaultHasher, Hasher},
    path::PathBuf,
};

use anyhow::{Context, Result};
use factorflow_data::{Progress, read_codes};
use factorflow_report::Sheet;

use crate::{
    console::Console,
    figure_flags::FigureFlags,
    flags::{ModelFlags, SolverFlags},
    folder::Folder,
    output::{Form, spare, write_slides},
    shown::Shown,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run folder, or one checkpoint folder inside it
    run: PathBuf,
    /// What `encode` writes, edited or not: .npy, .npz, .safetensors, .csv or .tsv
    #[arg(long, value_name = "FILE")]
    codes: PathBuf,
    /// A .png, .svg or .pdf sheet, a .gif, or a folder for one file each
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
    /// The seed of the noise
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    solver: SolverFlags,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    figure: FigureFlags,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        let model = self.model.open(&self.run)?;
        let sampler = self.solver.sampler(&model)?;
        spare(model.config().data().source.as_ref(), &self.out)?;
        let values = read_codes(&self.codes)?.values;
        let codes = model.decodable(values.view()).with_context(|| self.codes.display().to_string())?;
        let form = Form::of(&self.out, codes.rows())?;
        self.figure.require(form == Form::Sheet, Form::SHEET)?;
        let mut hasher = DefaultHasher::new();
        values.iter().for_each(|value| hasher.write_u32(value.to_bits()));
        let job = (model.hash(), sampler, self.seed, hasher.finish());
        let mut folder = (form == Form::Folder).then(|| Folder::open(&self.out, &["row"], job)).transpose()?;

        let mut kept = Vec::new();
        for rows in (0..codes.rows()).collect::<Vec<_>>().chunks(model.batch()) {
            if folder.as_mut().is_some_and(|folder| folder.skips(rows.len())) {
                continue;
            }
            for (row, shown) in rows.iter().zip(Shown::of(&model, &model.decode(&codes, rows, self.seed, &sampler)?)) {
                match &mut folder {
                    Some(folder) => folder.add(&shown, &[row.to_string()])?,
                    None => kept.push(shown.picture),
                }
            }
            console.update("decoding", (rows[0] + rows.len()) as u64, Some(codes.rows() as u64));
        }
        match form {
            Form::Sheet => {
                self.figure.write(Sheet::grid(format!("Decoded at step {}", model.step()), &kept), &self.out)?
            }
            Form::Animation => write_slides(kept, &self.out)?,
            Form::Folder => folder.map_or(Ok(()), Folder::finish)?,
        }
        console.print(self.out.display())
    }
}
