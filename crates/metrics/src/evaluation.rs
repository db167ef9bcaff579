//! What [`evaluate`](crate::evaluate) is asked for, and what it gives back.

use crate::Metric;
use ndarray::Array2;
use serde::Serialize;
use std::collections::BTreeMap;

/// What to score, and on which rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The metrics to compute. All of them by default.
    pub metrics: Vec<Metric>,
    /// Decides every random choice. 0 by default.
    pub seed: u64,
    /// `(train, test)` fits on the first `train` rows and tests on the next `test`; scores without a fit use every
    /// row. By default the seed draws 10,000 and 5,000 rows, or two thirds and one third of a smaller set.
    pub split: Option<(usize, usize)>,
    /// Whether DCI and the downstream scores classify the bins of a continuous factor, instead of fitting its values.
    pub bin_continuous: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { metrics: Metric::ALL.to_vec(), seed: 0, split: None, bin_continuous: false }
    }
}

/// The scores of one representation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// Each defined score by its key, in the order of [`Metric::ALL`]. All are finite.
    pub scores: Vec<(&'static str, f64)>,
    /// Each score that was asked for and is undefined for these inputs, with the reason.
    pub skipped: Vec<(&'static str, String)>,
    /// How the scores were computed.
    pub protocol: Protocol,
    /// DCI's importances, `[codes, factors]`. A column sums to 1, or to 0 for a factor that was left out.
    pub importance: Option<Array2<f64>>,
    /// The same for [`Metric::DciStable`].
    pub stable_importance: Option<Array2<f64>>,
    /// The mutual information behind MIG and Modularity, `[codes, factors]`, in nats.
    pub mutual_information: Option<Array2<f64>>,
    /// Each factor's part in a score, by the score's key. `None` for a factor that the score leaves out.
    pub per_factor: Vec<(&'static str, Vec<Option<f64>>)>,
    /// Each score that was computed as published and cannot be trusted, with the reason.
    pub unsound: Vec<(&'static str, String)>,
    /// What codes that know nothing score, if the rows are few enough for that to matter.
    pub chance: Option<Chance>,
}

/// The scores of codes that know nothing about the factors.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Chance {
    /// The fewest rows that would not be thought few.
    pub enough_rows: usize,
    /// With unlimited rows, for each score that has such a level.
    pub levels: Vec<(&'static str, f64)>,
    /// With these rows: the mean scores of the same codes against shuffled factors.
    pub shuffled: Vec<(&'static str, f64)>,
}

/// All that is needed, with the inputs, to get the scores again.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Protocol {
    /// The seed of every random choice.
    pub seed: u64,
    /// Rows given.
    pub rows: usize,
    /// Codes per row.
    pub codes: usize,
    /// The name of each factor.
    pub factors: Vec<String>,
    /// The number of classes of each factor.
    pub factor_sizes: Vec<usize>,
    /// How the trees treat each continuous factor, by its name: `regression` or `bins`.
    pub continuous: BTreeMap<String, &'static str>,
    /// Whether every combination of the factors occurs equally often.
    pub full_grid: bool,
    /// The split that was asked for; `None` if the seed drew the rows.
    pub split: Option<(usize, usize)>,
    /// Rows that classifiers are fitted on.
    pub train_rows: usize,
    /// Rows that classifiers are tested on.
    pub test_rows: usize,
    /// Rows of the scores that have no test: MIG, Modularity and InfoMEC.
    pub sample_rows: usize,
    /// Equal-width bins per code, for mutual information.
    pub bins: usize,
    /// The counts and settings of the metrics that were computed, as `metric.setting`.
    pub settings: BTreeMap<&'static str, serde_json::Number>,
    /// Each departure from the published protocol, as a sentence.
    pub departures: Vec<String>,
}

/// A score, or why it is undefined.
pub(crate) type Outcome<T = f64> = Result<T, String>;

impl Evaluation {
    /// The score with this key, if it was computed.
    pub fn score(&self, key: &str) -> Option<f64> {
        self.scores.iter().find(|(name, _)| *name == key).map(|&(_, score)| score)
    }

    pub(crate) fn record(&mut self, key: &'static str, outcome: Outcome) {
        match outcome {
            // Adding zero turns -0 into 0.
            Ok(score) if score.is_finite() => self.scores.push((key, score + 0.0)),
            Ok(_) => self.skipped.push((key, "the arithmetic overflowed; rescale the inputs".to_owned())),
            Err(reason) => self.skipped.push((key, reason)),
        }
    }

    /// Records each factor's value, and their mean as the score.
    pub(crate) fn record_mean(&mut self, key: &'static str, per_factor: Outcome<Vec<Option<f64>>>) {
        let outcome = per_factor.and_then(|values| {
            let mean = factor_mean(&values)?;
            self.per_factor.push((key, values));
            Ok(mean)
        });
        self.record(key, outcome);
    }

    pub(crate) fn count(&mut self, key: &'static str, count: usize) {
        self.protocol.settings.insert(key, count.into());
    }

    pub(crate) fn setting(&mut self, key: &'static str, value: f64) {
        self.protocol.settings.extend(serde_json::Number::from_f64(value).map(|value| (key, value)));
    }

    pub(crate) fn depart(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.protocol.departures.contains(&note) {
            self.protocol.departures.push(note);
        }
    }
}

/// The mean over the factors that have a value.
pub(crate) fn factor_mean(values: &[Option<f64>]) -> Outcome {
    crate::stats::mean(values.iter().flatten().copied()).ok_or_else(|| "no factor varies in the rows used".to_owned())
}

/// Whether there are two or more of `things` to compare.
pub(crate) fn need_two(count: usize, things: &str) -> Outcome<()> {
    if count >= 2 { Ok(()) } else { Err(format!("needs two or more {things}, and has {count}")) }
}
