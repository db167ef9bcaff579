//! Which factors are tied to which units.

use std::collections::{BTreeMap, HashSet};

use factorflow_base::rules::{self, Checked};
use serde::{Deserialize, Serialize};

/// The loss compares every row of its batch with every other.
const MAX_PAIRS: usize = 512;

/// `[supervise]`. The trainer adds its loss to the method's, which is still given no label.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SuperviseConfig {
    /// The units of each named factor.
    units: Option<BTreeMap<String, Units>>,
    /// The most rows whose labels are used; 0 is all that have any.
    pub(crate) rows: usize,
    /// Pairs of labelled rows in a step.
    pub(crate) batch: usize,
    /// Of the loss, so its default has to suit the size of the method's own.
    pub weight: f64,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "invalid type, expected a unit's number or a list of them")]
enum Units {
    One(usize),
    Several(Vec<usize>),
}

impl Default for SuperviseConfig {
    fn default() -> Self {
        Self { units: None, rows: 0, batch: 16, weight: 0.01 }
    }
}

impl SuperviseConfig {
    /// Each factor's name, with its units.
    pub(crate) fn ties(&self) -> impl Iterator<Item = (&str, &[usize])> {
        self.units.iter().flatten().map(|(name, units)| match units {
            Units::One(unit) => (name.as_str(), std::slice::from_ref(unit)),
            Units::Several(units) => (name.as_str(), &units[..]),
        })
    }

    pub(crate) fn is_used(&self) -> bool {
        self.ties().next().is_some()
    }

    /// For a model with so many units.
    pub(crate) fn check(&self, count: usize) -> Checked {
        rules::within("supervise.batch", self.batch, 2..=MAX_PAIRS)?;
        rules::weight("supervise.weight", self.weight)?;
        let rule = "has no effect until `supervise.units` names a factor, as in { pose = [0, 1] }";
        rules::require(self.rows == 0 || self.is_used(), "supervise.rows", rule)?;
        let mut taken = HashSet::new();
        for (name, units) in self.ties() {
            let key = format!("supervise.units.{name}");
            rules::require(!units.is_empty(), &key, "names no unit")?;
            for &unit in units {
                rules::within(&key, unit, 0..=count - 1)?;
                rules::require(taken.insert(unit), &key, format!("has unit {unit}, which is tied already"))?;
            }
        }
        Ok(())
    }
}
