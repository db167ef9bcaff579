//! `factorflow evaluate`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use factorflow_core::{
    Error,
    score::{Features, Report, Score, score_feature_sets},
};
use factorflow_data::{read_features, read_joined, read_statistics};
use factorflow_metrics::{Factors, Input};
use ndarray::{Array1, Array2};

use super::encode::file_list;
use crate::{
    console::Console,
    figure_flags::FigureFlags,
    figures::{score_tables, write_heat_map},
    flags::GenerateFlags,
    output::{ends_in, require_figure, spare},
    scoring::{ScoreFlags, require_scores},
};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("subject").required(true).args(["run", "codes", "features"])))]
pub(crate) struct Args {
    /// A run folder, or one checkpoint folder inside it
    run: Option<PathBuf>,
    /// Any model's codes, [n, d] or [n, units, width]: .npy, .npz, .safetensors, .csv or .tsv
    #[arg(long, value_name = "FILE", requires = "factors", conflicts_with_all = ["count", "model", "on"])]
    codes: Option<PathBuf>,
    /// The true factors of the same rows, [n, factors]
    #[arg(long, value_name = "FILE", requires = "codes")]
    factors: Option<PathBuf>,
    /// Two files of image features, [n, d] each, for frechet and kid; or for frechet their saved mu and sigma
    #[arg(long, num_args = 2, value_names = ["A", "B"], action = clap::ArgAction::Set)]
    #[arg(conflicts_with_all = ["factors", "data", "representation", "split", "count", "plot", "continuous", "model", "on"])]
    features: Option<Vec<PathBuf>>,
    #[command(flatten)]
    scores: ScoreFlags,
    /// Draw codes against factors here: a .png, .svg or .pdf [default for a run: RUN/figures/heatmap.png]
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Print {"scores": ..., "protocol": ...} instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: GenerateFlags,
    #[command(flatten)]
    figure: FigureFlags,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        self.plot.iter().try_for_each(|plot| require_figure(plot))?;
        self.figure.require(self.plot.is_some(), "give --plot")?;
        let report = match (&self.run, &self.codes, &self.factors, self.features.as_deref()) {
            (Some(run), ..) => self.score_run(run, console)?,
            (_, Some(codes), Some(factors), _) => self.score_files(codes, factors)?,
            (.., Some([a, b])) => self.score_feature_files(a, b)?,
            _ => unreachable!("the parser requires a subject"),
        };
        console.print(if self.json { report.to_json() } else { score_tables(&report) })?;
        require_scores(&report)?;
        if let Some(plot) = &self.plot {
            ensure!(report.matrix.is_some(), "--plot has nothing to draw: add dci or mig to --metrics");
            write_heat_map(&report, &self.figure, plot)?;
        }
        Ok(())
    }

    fn score_run(&self, run: &Path, console: &Console) -> Result<Report> {
        let (model, sampler) = self.flags.open(run)?;
        self.plot.iter().try_for_each(|plot| spare(self.flags.data.path(&model), plot))?;
        self.scores.score_run(&model, sampler, &self.flags.data, console)
    }

    fn score_files(&self, codes_path: &Path, factors_path: &Path) -> Result<Report> {
        refuse_folder(codes_path, "codes", "encode RUN --data")?;
        ensure!(!factors_path.is_dir(), "{} is a folder. Give the table of factors in it", factors_path.display());
        let list = Some(file_list(codes_path)).filter(|list| ends_in(codes_path, "npy") && list.is_file());
        let (codes, table) = read_joined(codes_path, list.as_deref(), factors_path)?;
        let factors =
            Factors::new(table.values.view(), table.names).with_context(|| factors_path.display().to_string())?;
        self.scores.score_codes(&codes, &factors).map_err(|error| naming_files(error, codes_path, factors_path))
    }

    fn score_feature_files(&self, a: &Path, b: &Path) -> Result<Report> {
        let request = self.scores.request(vec![Score::Frechet, Score::Kid]);
        let files = [FeatureFile::read(a)?, FeatureFile::read(b)?];
        score_feature_sets(files.each_ref().map(FeatureFile::view), &request).map_err(|error| naming_files(error, a, b))
    }
}

enum FeatureFile {
    Rows(Array2<f32>),
    Statistics(Array1<f64>, Array2<f64>),
}

impl FeatureFile {
    fn read(path: &Path) -> Result<Self> {
        refuse_folder(path, "features", "features")?;
        if let Some((mean, covariance)) = read_statistics(path) {
            tracing::info!("{}: read as the mean and covariance of {} features", path.display(), mean.len());
            return Ok(Self::Statistics(mean, covariance));
        }
        let rows = read_features(path)?;
        ensure!(
            rows.nrows() < 3 || rows != rows.t(),
            "{} is a symmetric matrix, like a covariance and unlike features. Save it as `sigma` in an .npz file, with \
             the mean as `mu`",
            path.display()
        );
        Ok(Self::Rows(rows))
    }

    fn view(&self) -> Features<'_> {
        match self {
            Self::Rows(rows) => Features::Rows(rows.view()),
            Self::Statistics(mean, covariance) => Features::Statistics(mean, covariance),
        }
    }
}

/// `command` makes a file of this `kind` from a folder of images.
fn refuse_folder(path: &Path, kind: &str, command: &str) -> Result<()> {
    let name = path.display();
    ensure!(
        !path.is_dir(),
        "{name} is a folder, and not a file of {kind}. `factorflow {command} {name} --out {kind}.npy` makes one"
    );
    Ok(())
}

/// Puts the file at fault before an error, or else both.
fn naming_files(error: Error, first: &Path, second: &Path) -> anyhow::Error {
    let at_fault = if let Error::Metrics(error) = &error { error.input() } else { None };
    let files = match at_fault {
        Some(Input::Codes | Input::FirstFeatures) => first.display().to_string(),
        Some(Input::Factors | Input::SecondFeatures) => second.display().to_string(),
        _ => format!("{} and {}", first.display(), second.display()),
    };
    anyhow::Error::new(error).context(files)
}
