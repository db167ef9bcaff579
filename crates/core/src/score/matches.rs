//! Which factor each unit stands for.

use std::borrow::Cow;

use factorflow_base::files;
use factorflow_data::{Dataset, Progress};
use factorflow_metrics::{Factors, assign_units};
use factorflow_train::run::MATCHES;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::kept;
use crate::{Encoded, Error, Model, On, Representation};

const NO_WHOLE_ROW: &str = "no row has a label for every factor. Choose fewer factors with data.factors";
const NO_LABELS: &str = "the data has no labels. Give a table of them as data.labels, or as labels.csv in the folder";

/// Each unit, given to the factor that it matters most for in `dci_stable`'s matrix, among those that it predicts.
///
/// A run keeps the latest that were found on its training data in `units.json`.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Matches {
    /// The hashes of the weights and of the labels that this holds for.
    weights: String,
    labels: String,
    factors: Vec<String>,
    units: Vec<Option<usize>>,
    /// False in files whose units were assigned by the exact DCI, which may have diverged.
    #[serde(default)]
    stable: bool,
}

/// The rows that lack no label, with their factors. The inner error says why there are none.
pub(super) fn labelled(dataset: &Dataset) -> Result<Result<(Cow<'_, Dataset>, Factors), &'static str>, Error> {
    let Some(rows) = dataset.labelled() else {
        return Ok(Err(if dataset.labels_with_gaps().is_some() { NO_WHOLE_ROW } else { NO_LABELS }));
    };
    let labels = rows.labels().expect("these rows have them");
    let factors = Factors::new(labels.values(), labels.names().to_vec())?;
    Ok(Ok((rows, factors)))
}

/// Of the images and their labels together.
pub(super) fn labels_hash(dataset: &Dataset) -> String {
    let mut hash = Sha256::new().chain_update(dataset.fingerprint());
    if let Some(labels) = dataset.labels_with_gaps() {
        hash.update(labels.names().join("\n"));
        labels.values().iter().for_each(|value| hash.update(value.to_le_bytes()));
    }
    hex::encode(hash.finalize())
}

impl Matches {
    /// What an evaluation of these same weights found. All units of a [subspace](Model::subspaces) have one factor.
    pub fn stored(model: &Model) -> Option<Self> {
        Some(Self::read(model)?.by_subspace(&model.subspaces()))
    }

    fn read(model: &Model) -> Option<Self> {
        [kept::folder(model, None, On::All), model.run.path.clone()].iter().find_map(|folder| {
            let matches: Self = files::read_json(&folder.join(MATCHES)).ok()?;
            let sound = matches.units.iter().flatten().all(|&factor| factor < matches.factors.len());
            (sound && matches.weights == model.hash && matches.units.len() == model.units()).then_some(matches)
        })
    }

    /// Those of a labelled dataset: the run's if they are of its labels, or if it is other data with no other factors.
    /// Otherwise new ones. All units of a [subspace](Model::subspaces) have one factor.
    pub fn find(model: &Model, dataset: &Dataset, progress: &dyn Progress) -> Result<Self, Error> {
        let found = Self::of_data(model, dataset, !model.was_trained_on(dataset), progress)?;
        let unsuitable = |reason| Error::UnsuitableData { name: dataset.name().to_owned(), reason };
        Ok(found.map_err(unsuitable)?.by_subspace(&model.subspaces()))
    }

    /// As [`Self::of_codes`], which it encodes the data for only if it has to.
    pub(super) fn of_data(
        model: &Model,
        dataset: &Dataset,
        is_other: bool,
        progress: &dyn Progress,
    ) -> Result<Result<Self, String>, Error> {
        if let Some(stored) = Self::stored_for(model, dataset) {
            return Ok(Ok(stored));
        }
        match labelled(dataset)? {
            Ok((rows, factors)) => {
                Self::of_codes(model, dataset, &Encoded::new(model, &rows, progress)?, &factors, is_other)
            }
            Err(reason) => Ok(Err(reason.to_owned())),
        }
    }

    /// Gives each subspace to the factor that has the largest share of its own units there, and on a tie, the most.
    ///
    /// A plain majority would leave nothing to a factor that needs few units.
    fn by_subspace(self, subspaces: &[Vec<usize>]) -> Self {
        let factor_of = |subspace: &[usize]| {
            let claim = |factor: usize| {
                let own = self.units_of(factor);
                let inside = own.iter().filter(|unit| subspace.contains(unit)).count();
                (inside as f64 / own.len() as f64, inside)
            };
            let candidates = subspace.iter().filter_map(|&unit| self.units[unit]);
            candidates.reduce(|best, next| if claim(next) > claim(best) { next } else { best })
        };
        let units = subspaces.iter().flat_map(|subspace| vec![factor_of(subspace); subspace.len()]).collect();
        Self { units, ..self }
    }

    fn stored_for(model: &Model, dataset: &Dataset) -> Option<Self> {
        let stored = Self::read(model)?;
        if model.was_trained_on(dataset) {
            return Some(stored).filter(|stored| stored.stable && stored.labels == labels_hash(dataset));
        }
        // Other data may have the factors in another order, or only some of them.
        let names = dataset.labels_with_gaps()?.names();
        let place = |unit| names.iter().position(|name| stored.factor_of(unit) == Some(name.as_str()));
        let units = (0..stored.units.len()).map(place).collect();
        names.iter().all(|name| stored.factors.contains(name)).then(|| Self {
            factors: names.to_vec(),
            units,
            ..stored
        })
    }

    /// As [`Self::find`], unit by unit. New ones become the run's, unless the data `is_other`. The inner error says why there are none.
    pub(super) fn of_codes(
        model: &Model,
        dataset: &Dataset,
        encoded: &Encoded,
        factors: &Factors,
        is_other: bool,
    ) -> Result<Result<Self, String>, Error> {
        if let Some(stored) = Self::stored_for(model, dataset) {
            return Ok(Ok(stored));
        }
        Ok(assign_units(encoded.represent(Representation::Pca)?.view(), factors)?.map(|units| {
            let (weights, labels) = (model.hash.clone(), labels_hash(dataset));
            let matches = Self { weights, labels, factors: factors.names().to_vec(), units, stable: true };
            let path = kept::folder(model, None, On::All).join(MATCHES);
            if is_other {
                tracing::info!("the units are assigned afresh, to the factors of {}", dataset.name());
            } else if let Err(error) = files::write_atomically(&path, &files::to_json(&matches)) {
                tracing::warn!("{error}");
            }
            matches
        }))
    }

    /// The names of the factors.
    pub fn factors(&self) -> &[String] {
        &self.factors
    }

    /// The name of a unit's factor; none if the unit matters for nothing, or there is no such unit.
    pub fn factor_of(&self, unit: usize) -> Option<&str> {
        let factor = (*self.units.get(unit)?)?;
        self.factors.get(factor).map(String::as_str)
    }

    /// The units of a factor.
    pub fn units_of(&self, factor: usize) -> Vec<usize> {
        (0..self.units.len()).filter(|&unit| self.units[unit] == Some(factor)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_factor_of_few_units_keeps_the_subspace_that_has_them_all() {
        let units = [0, 2, 2, 2, 1, 1, 1, 9, 2, 2, 2, 2, 9, 9, 9, 9].map(|factor| (factor < 9).then_some(factor));
        let (weights, labels, factors) = Default::default();
        let matches = Matches { weights, labels, factors, units: units.to_vec(), stable: true };
        let whole = matches.by_subspace(&[0, 4, 8, 12].map(|first| (first..first + 4).collect()));
        assert_eq!(whole.units, [[Some(0); 4], [Some(1); 4], [Some(2); 4], [None; 4]].concat());
    }
}
