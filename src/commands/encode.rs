//! `factorflow encode`

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use factorflow_core::{Encoded, Model, Representation, write_atomically};
use factorflow_report::spreadsheet_text;

use crate::{
    Usage,
    console::Console,
    flags::{DataFlags, ModelFlags},
    inputs::{ItemFinder, ItemName},
    output::{require_ending, write_npy},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run folder, or one checkpoint folder inside it
    run: PathBuf,
    /// Encode only this image or mesh: a row number or a file
    #[arg(long, value_name = "INPUT")]
    input: Option<String>,
    #[command(flatten)]
    data: DataFlags,
    /// Write [n, d] as pca, pca36, sum, scalars or flat, instead of [n, units, width]
    #[arg(long, value_name = "R")]
    representation: Option<Representation>,
    /// The .npy file; its rows are in the dataset's order, and NAME.files.csv beside it names their files
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    model: ModelFlags,
}

/// The list of the files that the rows of `codes` came from.
pub(super) fn file_list(codes: &Path) -> PathBuf {
    codes.with_extension("files.csv")
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        require_ending(&self.out, "npy")?;
        let model = self.model.open(&self.run)?;
        let finder = ItemFinder::new(&model, &self.data, &self.out, console)?;
        let (encoded, names) = self.encode(&model, &finder, console)?;
        let lone_pca = self.representation == Some(Representation::Pca) && encoded.codes().dim().0 == 1;
        ensure!(!lone_pca, Usage("one row has no principal components: choose another --representation".to_owned()));
        match self.representation {
            Some(representation) => write_npy(encoded.represent(representation)?.view().into_dyn(), &self.out)?,
            None => write_npy(encoded.codes().into_dyn(), &self.out)?,
        }
        write_list(&names, &file_list(&self.out))?;
        console.print(self.out.display())
    }

    /// The codes, and the file of each row if rows have files.
    fn encode(&self, model: &Model, finder: &ItemFinder, console: &Console) -> Result<(Encoded, Vec<String>)> {
        let one = |input: ItemName| {
            let name = match &input {
                ItemName::Row(row) => finder.dataset()?.row_name(*row).map(str::to_owned),
                ItemName::File(_) => Some(input.to_string()),
            };
            Ok((Encoded::of_items(model, &finder.load([&input])?, console)?, Vec::from_iter(name)))
        };
        if let Some(text) = &self.input {
            return one(finder.find(text, Path::new("")).context("--input")?);
        }
        let path = self.data.path(model);
        let dataset = match self.data.open(model, console) {
            Err(_) if path.is_file() && model.load(path).is_ok() => return one(ItemName::File(path.to_owned())),
            opened => opened?,
        };
        let clock = Instant::now();
        let encoded = Encoded::new(model, &dataset, console)?;
        tracing::info!("encoded {} images in {:.3} s", dataset.len(), clock.elapsed().as_secs_f64());
        Ok((encoded, (0..dataset.len()).map_while(|row| dataset.row_name(row).map(str::to_owned)).collect()))
    }
}

/// Without names, the list of the codes that were replaced is removed.
fn write_list(names: &[String], path: &Path) -> Result<()> {
    if names.is_empty() {
        let removed = if path.exists() { fs::remove_file(path) } else { Ok(()) };
        return removed.with_context(|| format!("cannot remove {}", path.display()));
    }
    let mut list = csv::Writer::from_writer(Vec::new());
    list.write_record(["row", "file"])?;
    names
        .iter()
        .enumerate()
        .try_for_each(|(row, name)| list.write_record([row.to_string(), spreadsheet_text(name)]))?;
    write_atomically(path, &list.into_inner()?)?;
    tracing::info!("{} names the file of each row", path.display());
    Ok(())
}
