//! What is scored and how, as flags say it.

use anyhow::{Result, bail, ensure};
use factorflow_core::{
    Error, FeatureModel, Model, On, Representation, Sampler,
    score::{Report, Request, Score, score_codes, score_model},
};
use factorflow_data::{Codes, Dataset, Progress};
use factorflow_metrics::{Factors, Metric};

use crate::{
    Usage,
    figure_flags::FigureFlags,
    figures::write_heat_map,
    flags::{COUNTS, DataFlags, within},
    hints,
};

#[derive(clap::Args)]
pub(crate) struct ScoreFlags {
    /// Scores such as dci,mig, or `all` [default: for a run its evaluate.metrics or factor_vae,dci,mig; for codes all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = scores)]
    metrics: Vec<Vec<Score>>,
    /// How units become one row of numbers: pca, pca36, sum, scalars or flat [default: the method's]
    #[arg(long, value_name = "R")]
    representation: Option<Representation>,
    /// Fit on the first TRAIN rows and test on the next TEST, instead of drawing rows
    #[arg(long, value_name = "TRAIN,TEST", value_parser = split)]
    split: Option<(usize, usize)>,
    /// Images to generate for a score, and for swap for each factor
    #[arg(long, value_name = "N", value_parser = within(COUNTS))]
    count: Option<usize>,
    /// For frechet, kid and fid: a .safetensors file of ResNet-18 or of the FID Inception [default: resnet18.a1_in1k]
    #[arg(long)]
    model: Option<FeatureModel>,
    /// The seed of every draw
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Score with this many seeds, counting up from --seed, and give each score's mean and spread
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = within(1..=1000_usize))]
    repeats: usize,
    /// How dci and downstream predict a continuous factor [default: regression]
    #[arg(long, value_name = "HOW", ignore_case = true)]
    continuous: Option<Continuous>,
    /// Which rows of a run's training data: all, train or holdout [default: all]
    #[arg(long, value_name = "ROWS")]
    on: Option<On>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Continuous {
    /// Fit its values
    Regression,
    /// Classify 20 bins of equal count
    Bins,
}

fn scores(text: &str) -> Result<Vec<Score>, String> {
    if text.eq_ignore_ascii_case("all") { Ok(Score::all()) } else { Ok(vec![text.parse()?]) }
}

fn split(text: &str) -> Result<(usize, usize), &'static str> {
    let parsed =
        text.split_once(',').and_then(|(train, test)| Some((train.trim().parse().ok()?, test.trim().parse().ok()?)));
    parsed.ok_or("expected two counts of rows, such as 2000,1000")
}

impl ScoreFlags {
    pub(crate) fn needs_a_run(&self) -> bool {
        self.count.is_some() || self.model.is_some() || self.on.is_some()
    }

    /// The flags as a request, with `default` scores if none are named.
    pub(crate) fn request(&self, default: Vec<Score>) -> Request {
        let named = self.metrics.concat();
        let mut request = Request::default();
        request.scores = if named.is_empty() {
            default
        } else {
            Score::all().into_iter().filter(|score| named.contains(score)).collect()
        };
        request.representation = self.representation;
        request.on = self.on.unwrap_or_default();
        request.split = self.split;
        request.seed = self.seed;
        request.count = self.count;
        request.repeats = self.repeats;
        request.bin_continuous = self.continuous == Some(Continuous::Bins);
        request.feature_model = self.model.clone();
        // A distance that only `all` brought in is not worth a download.
        let by_name = self.metrics.iter().any(|scores| matches!(scores[..], [score] if score.is_distance()));
        request.no_default_feature_model = !named.is_empty() && !by_name;
        request.no_lpips_download = !named.is_empty() && !self.metrics.contains(&vec![Score::Lpips]);
        request
    }

    pub(crate) fn score_codes(&self, codes: &Codes, factors: &Factors) -> Result<Report, Error> {
        score_codes(codes, factors, &self.request(Metric::ALL.iter().copied().map(Score::Codes).collect()))
    }

    pub(crate) fn score_run(
        &self,
        model: &Model,
        sampler: Sampler,
        data: &DataFlags,
        progress: &dyn Progress,
    ) -> Result<Report> {
        let dataset = data.open(model, progress)?;
        let mut default = default_scores(model, &dataset);
        if self.model.is_some() && !default.iter().any(|score| score.is_distance()) {
            default.extend([Score::Frechet, Score::Kid, Score::Fid]);
        }
        let mut request = self.request(default);
        let unused = self.model.is_some() && !request.scores.iter().any(|score| score.is_distance());
        ensure!(!unused, Usage("--model has nothing to do: add frechet, kid or fid to --metrics".to_owned()));
        request.sampler = Some(sampler);
        request.data_overridden = data.overrides_any();
        let report = score_model(model, &dataset, &request, progress)?;
        if let Some(hint) = hints::for_skipped(&report) {
            tracing::info!("{hint}");
        }
        // A run that cannot be written to can still be scored.
        if let Some(Err(error)) =
            report.heat_map.as_ref().map(|path| write_heat_map(&report, &FigureFlags::default(), path))
        {
            tracing::warn!("{error:#}");
        }
        Ok(report)
    }
}

/// Refuses a report without any score.
pub fn require_scores(report: &Report) -> Result<()> {
    if let Some((key, reason)) = report.skipped.first().filter(|_| report.scores.is_empty()) {
        bail!("none of the scores that were asked for can be given. {key} is left out: {reason}");
    }
    Ok(())
}

/// The config's scores, or the flow paper's; without labels, also the one that needs none.
fn default_scores(model: &Model, dataset: &Dataset) -> Vec<Score> {
    let mut scores = model.config().final_scores();
    if scores.is_empty() {
        scores = [Metric::FactorVae, Metric::Dci, Metric::Mig].map(Score::Codes).to_vec();
    }
    if dataset.labels().is_none() && !scores.contains(&Score::Reconstruction) {
        scores.push(Score::Reconstruction);
    }
    scores
}
