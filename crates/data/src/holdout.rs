//! Which rows are kept back from training.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result, grouped};
use crate::{Dataset, Labels};

/// `data.holdout`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "invalid type, expected a share such as 0.1, or values such as { person = [\"ann\"] }")]
#[non_exhaustive]
pub enum Holdout {
    /// This share of the rows. They depend on no seed, and a larger share has all those of a smaller one.
    Share(f64),
    /// The rows that have, for every named factor, its value or one in its list of values.
    Values(BTreeMap<String, Value>),
}

fn refuse(problem: String) -> Error {
    Error::Setting { key: "holdout", problem }
}

impl Holdout {
    pub(crate) fn check(&self) -> Result<()> {
        match self {
            Self::Share(share) if !(0.0..1.0).contains(share) => {
                Err(refuse(format!("is {share}, and a share is from 0 to below 1: write 0.1 for a tenth of the rows")))
            }
            _ => Ok(()),
        }
    }

    /// The rows that are kept back, in order, and never all. There are none only for a share of 0, or an empty table.
    pub fn rows(&self, dataset: &Dataset) -> Result<Vec<usize>, Error> {
        self.check()?;
        let rows = match self {
            Self::Share(0.0) => return Ok(Vec::new()),
            Self::Values(values) if values.is_empty() => return Ok(Vec::new()),
            Self::Share(share) => by_share(*share, dataset.len()),
            Self::Values(values) => {
                let problem = "names factors, and the data has no labels. Give data.labels or data.labels_from";
                by_values(values, dataset.labels_with_gaps().ok_or_else(|| refuse(problem.to_owned()))?)?
            }
        };
        let (name, count) = (dataset.name(), grouped(dataset.len()));
        match rows.len() {
            0 => Err(refuse(format!("none of the {count} rows of {name} has these values together. Widen it"))),
            all if all == dataset.len() => Err(refuse(format!("keeps back all {count} rows of {name}. Narrow it"))),
            _ => Ok(rows),
        }
    }
}

fn by_share(share: f64, count: usize) -> Vec<usize> {
    let mut rows: Vec<usize> = (0..count).collect();
    rows.sort_by_cached_key(|&row| *Sha256::digest((row as u64).to_le_bytes()).first_chunk::<8>().expect("it has 32"));
    rows.truncate(((share * count as f64).round() as usize).max(1));
    rows.sort_unstable();
    rows
}

fn by_values(values: &BTreeMap<String, Value>, labels: &Labels) -> Result<Vec<usize>> {
    let mut rows: Vec<usize> = (0..labels.values().nrows()).collect();
    for (name, listed) in values {
        let factor = labels.factor(name).map_err(refuse)?;
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let listed = listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice);
        let wanted = listed.iter().map(|value| labels.value_of(factor, &text(value)).map_err(refuse));
        let wanted = wanted.collect::<Result<Vec<f64>>>()?;
        rows.retain(|&row| wanted.contains(&labels.values()[[row, factor]]));
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_exact_spread_out_and_within_a_larger_one() {
        let (small, large) = (by_share(0.1, 1000), by_share(0.25, 1000));
        assert_eq!([small.len(), large.len(), by_share(0.001, 5).len()], [100, 250, 1]);
        assert!(small.iter().all(|row| large.contains(row)));
        for part in [|row: &&usize| **row < 500, |row: &&usize| row.is_multiple_of(2)] {
            assert!((35..65).contains(&small.iter().filter(part).count()));
        }
    }

    #[test]
    fn a_row_has_to_match_every_named_factor() {
        let labels = Labels::grid(vec!["shape".into(), "x".into()], &[3, 4], 12);
        let rows = |text| by_values(&toml::from_str(text).unwrap(), &labels).map_err(|error| error.to_string());
        assert_eq!(rows("Shape = [0, 2]\nx = 1.0"), Ok(vec![1, 9]));
        assert!(rows("y = 1").unwrap_err().contains("The factors are shape, x"));
        assert!(rows("x = 7").unwrap_err().contains("Its values are 0, 1, 2, 3"));
    }
}
