//! `factorflow data`

use std::path::{Path, PathBuf};

use anyhow::Result;
use factorflow_core::{Config, distinct_rows};
use factorflow_data::{Cache, DataConfig, Dataset, catalogue};
use factorflow_report::{Sheet, text_table};
use indicatif::{DecimalBytes, HumanCount};

use crate::{
    console::Console,
    flags::{key_and_value, within},
    folder::Folder,
    output::{Form, spare, write_figure, write_gif},
    shown::Shown,
};

#[derive(clap::Subcommand)]
pub(crate) enum Args {
    /// List the built-in datasets, the benchmarks, and what is cached
    List,
    /// Download a benchmark, verify it and import it
    Fetch {
        /// A name from `factorflow data list`
        name: String,
    },
    /// Import a benchmark from its official files, packed or unpacked
    Import {
        /// A name from `factorflow data list`
        name: String,
        /// The file, archive or folder
        #[arg(long, value_name = "PATH")]
        from: PathBuf,
        /// Import a file that fails its checksum. Scores on it are marked as unverified
        #[arg(long)]
        unverified: bool,
    },
    /// Draw what the model will see
    Preview(Preview),
}

#[derive(clap::Args)]
pub(crate) struct Preview {
    /// A dataset's name or a path
    data: String,
    /// A .png, .svg or .pdf sheet, a .gif, or a folder for one file each
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
    /// How many rows to draw
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = within(1..=4096_usize))]
    count: usize,
    /// The seed that chooses them
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Change one key of [data], such as data.size=32; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value)]
    overrides: Vec<(String, String)>,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        let cache = Cache::locate()?;
        let name = match self {
            Self::List => return console.print(list(&cache)),
            Self::Preview(preview) => return preview.run(&cache, console),
            Self::Fetch { name } => catalogue::fetch(&name, &cache, console).map(|()| name)?,
            Self::Import { name, from, unverified } => {
                catalogue::import(&name, &from, unverified, &cache, console).map(|()| name)?
            }
        };
        console.print(describe(&Dataset::open(&DataConfig::new(name), &cache, console)?))
    }
}

fn list(cache: &Cache) -> String {
    let listings = catalogue::list(cache);
    let row = |listing: &catalogue::Listing| {
        let state = match (&listing.cached, &listing.origin) {
            (_, catalogue::Origin::BuiltIn) => "built in".to_owned(),
            (Some(_), _) => [vec![format!("cached, {}", DecimalBytes(listing.cache_bytes))], listing.caveats.clone()]
                .concat()
                .join("; "),
            (None, _) => "not here".to_owned(),
        };
        vec![listing.name.clone(), HumanCount(listing.rows as u64).to_string(), listing.shape.to_string(), state]
    };
    let table = text_table(&["dataset", "rows", "shape", "state"], &listings.iter().map(row).collect::<Vec<_>>());
    let terms = listings.iter().filter(|listing| listing.home.is_some());
    let terms: String = terms.map(|listing| format!("{}: {}\n", listing.name, listing.terms)).collect();
    format!("{table}\n{terms}\ncache: {}", cache.root().display())
}

/// Count, shape and factors, a line each.
fn describe(dataset: &Dataset) -> String {
    let factors = dataset.labels_with_gaps().map_or("none".to_owned(), |labels| {
        let levels = labels.names().iter().zip(labels.levels()).map(|(name, levels)| format!("{name} ({levels})"));
        levels.collect::<Vec<_>>().join(", ")
    });
    let rows =
        if dataset.len() == 1 { "1 row".to_owned() } else { format!("{} rows", HumanCount(dataset.len() as u64)) };
    let heading = format!("{}: {rows} of {}", dataset.name(), dataset.shape());
    [&[heading, format!("factors: {factors}")], dataset.caveats()].concat().join("\n")
}

impl Preview {
    fn run(self, cache: &Cache, console: &Console) -> Result<()> {
        let form = Form::of(&self.out, self.count)?;
        let data = Config::load_data_table(&DataConfig::new(self.data).into(), &self.overrides)?;
        spare(Path::new(&data.source), &self.out)?;
        let dataset = Dataset::open_table(&data, cache, console)?;
        let mut rows = distinct_rows(self.seed, "preview", dataset.len(), self.count);
        if rows.len() == dataset.len() {
            rows.sort_unstable();
        }
        let drawn = Shown::of_rows(&dataset, &rows);
        let mut description = describe(&dataset);
        if let Some(holdout) = &data.selection.holdout {
            description += &format!("\nheld out: {} rows", HumanCount(holdout.rows(&dataset)?.len() as u64));
        }
        let pictures: Vec<_> = drawn.iter().map(|shown| shown.picture.clone()).collect();
        match form {
            Form::Sheet => write_figure(&Sheet::grid(description.clone(), &pictures).draw(), &self.out)?,
            Form::Animation => write_gif(&pictures, 400, &self.out)?,
            Form::Folder => {
                let mut folder = Folder::open(&self.out, &["row", "name"], (dataset.fingerprint(), &rows))?;
                for (&row, shown) in rows.iter().zip(&drawn) {
                    folder.add(shown, &[row.to_string(), dataset.row_name(row).unwrap_or_default().to_owned()])?;
                }
                folder.finish()?;
            }
        }
        console.print(description)
    }
}
