//! Which factor each unit stands for.

use factorflow_data::{Dataset, Progress};
use factorflow_metrics::{Factors, Metric, Options, evaluate, match_units};
use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Encoded, Error, Model, Representation, files, run::MATCHES};

pub(super) const NO_LABELS: &str =
    "the data has no labels. Give a table of them as data.labels, or as labels.csv in the folder";

/// Each unit, given to the factor that it matters most for in DCI's matrix.
///
/// A run keeps the latest that were found on its training data in `units.json`.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Matches {
    /// The hashes of the weights and of the labels that this holds for.
    weights: String,
    labels: String,
    factors: Vec<String>,
    units: Vec<Option<usize>>,
}

/// The dataset's labels, if it has any.
pub(super) fn factors_of(dataset: &Dataset) -> Result<Option<Factors>, Error> {
    Ok(dataset.labels().map(|labels| Factors::new(labels.values(), labels.names().to_vec())).transpose()?)
}

fn labels_hash(dataset: &Dataset) -> String {
    let mut hash = Sha256::new().chain_update(dataset.fingerprint());
    if let Some(labels) = dataset.labels() {
        hash.update(labels.names().join("\n"));
        labels.values().iter().for_each(|value| hash.update(value.to_le_bytes()));
    }
    hex::encode(hash.finalize())
}

impl Matches {
    /// What an evaluation of these same weights found.
    pub fn stored(model: &Model) -> Option<Self> {
        let matches: Self = files::read_json(&model.run.path.join(MATCHES)).ok()?;
        let sound = matches.units.iter().flatten().all(|&factor| factor < matches.factors.len());
        (sound && matches.weights == model.hash && matches.units.len() == model.units()).then_some(matches)
    }

    /// Those of a labelled dataset: the stored ones if they are of its labels, and otherwise new ones.
    pub fn find(model: &Model, dataset: &Dataset, progress: &dyn Progress) -> Result<Self, Error> {
        if let Some(stored) = Self::stored(model).filter(|stored| stored.labels == labels_hash(dataset)) {
            return Ok(stored);
        }
        let unsuitable = |reason: String| Error::UnsuitableData { name: dataset.name().to_owned(), reason };
        let factors = factors_of(dataset)?.ok_or_else(|| unsuitable(NO_LABELS.to_owned()))?;
        Self::from_codes(model, dataset, &Encoded::new(model, dataset, progress)?, &factors, 0)?.map_err(unsuitable)
    }

    /// The inner error is the reason why DCI has no matrix.
    pub(super) fn from_codes(
        model: &Model,
        dataset: &Dataset,
        encoded: &Encoded,
        factors: &Factors,
        seed: u64,
    ) -> Result<Result<Self, String>, Error> {
        let mut options = Options::default();
        (options.metrics, options.seed) = (vec![Metric::Dci], seed);
        let evaluation = evaluate(encoded.represent(Representation::Pca)?.view(), None, factors, &options)?;
        Ok(match evaluation.importance {
            Some(importance) => Ok(Self::from_importance(model, dataset, importance.view(), factors)),
            None => Err(evaluation.skipped.into_iter().map(|(_, reason)| reason).next().unwrap_or_default()),
        })
    }

    pub(super) fn from_importance(
        model: &Model,
        dataset: &Dataset,
        importance: ArrayView2<f64>,
        factors: &Factors,
    ) -> Self {
        let (weights, labels) = (model.hash.clone(), labels_hash(dataset));
        let matches = Self { weights, labels, factors: factors.names().to_vec(), units: match_units(importance) };
        if model.was_trained_on(dataset)
            && let Err(error) = files::write_atomically(&model.run.path.join(MATCHES), &files::to_json(&matches))
        {
            tracing::warn!("{error}");
        }
        matches
    }

    /// The names of the factors.
    pub fn factors(&self) -> &[String] {
        &self.factors
    }

    /// The name of a unit's factor; none if the unit matters for nothing.
    pub fn factor_of(&self, unit: usize) -> Option<&str> {
        self.units[unit].map(|factor| self.factors[factor].as_str())
    }

    /// The units of a factor.
    pub fn units_of(&self, factor: usize) -> Vec<usize> {
        (0..self.units.len()).filter(|&unit| self.units[unit] == Some(factor)).collect()
    }
}
