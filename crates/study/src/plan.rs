//! A study with every run resolved.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Evaluate, file::Statistic, published::Published};

/// Dotted keys and their values, which are applied in order.
pub(crate) type Overrides = Vec<(String, String)>;

/// What the caller changes in a study's file.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Changes {
    pub(crate) overrides: Overrides,
    pub(crate) seeds: Vec<u64>,
}

impl Changes {
    /// Each `(dotted key, value)` changes every run whose method has the key. Any `seeds` replace the file's.
    pub fn new(overrides: Vec<(String, String)>, seeds: Vec<u64>) -> Self {
        Self { overrides, seeds }
    }

    /// Whether they change nothing.
    pub fn is_empty(&self) -> bool {
        self.overrides.is_empty() && self.seeds.is_empty()
    }
}

/// A method with one set of settings: a row of the table.
#[derive(Deserialize, Serialize)]
pub(crate) struct Variant {
    pub(crate) name: String,
    pub(crate) method: String,
    pub(crate) pairs: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) labels: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) representation: Option<String>,
}

impl Variant {
    pub(crate) fn label(&self) -> String {
        marked(&self.name, self.pairs) + if self.labels { " ‡" } else { "" }
    }
}

/// The name, marked if the method learns from pairs.
pub(crate) fn marked(name: &str, pairs: bool) -> String {
    format!("{name}{}", if pairs { " †" } else { "" })
}

/// One row of the table, on one dataset, with one seed.
#[derive(Deserialize, Serialize)]
pub struct PlannedRun {
    /// The name of its folder and its log.
    pub name: String,
    pub(crate) row: usize,
    pub(crate) dataset: usize,
    pub(crate) seed: u64,
    /// Resolved TOML. Of a rival's run, only the `[data]` table.
    pub config: String,
    /// Another program's codes, which are scored in place of a model's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub codes: Option<PathBuf>,
}

/// A study with every run resolved, as its folder keeps it in `study.json`.
#[derive(Deserialize, Serialize)]
pub struct Plan {
    pub(crate) format: u32,
    pub(crate) title: String,
    pub(crate) datasets: Vec<String>,
    pub(crate) scores: Vec<String>,
    pub(crate) statistic: Statistic,
    pub(crate) compare: Vec<[usize; 2]>,
    pub(crate) evaluate: Evaluate,
    pub(crate) slurm: toml::Table,
    pub(crate) changes: Changes,
    pub(crate) published: Vec<Published>,
    pub(crate) rows: Vec<Variant>,
    pub(crate) runs: Vec<PlannedRun>,
}

impl Plan {
    pub(crate) const FORMAT: u32 = 1;

    /// Seed by seed, so that a study which is cut short has every cell.
    pub fn runs(&self) -> &[PlannedRun] {
        &self.runs
    }

    /// The names of the scores that give its keys.
    pub fn metrics(&self) -> Vec<&str> {
        let mut metrics: Vec<_> = self.scores.iter().filter_map(|key| key.split('.').next()).collect();
        metrics.sort_unstable();
        metrics.dedup();
        metrics
    }

    /// What was changed in the study's file.
    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    /// How one of its runs is scored.
    pub fn evaluate_of(&self, run: &PlannedRun) -> Evaluate {
        self.evaluate_of_row(run.row)
    }

    pub(crate) fn evaluate_of_row(&self, row: usize) -> Evaluate {
        let own = self.rows.get(row).and_then(|variant| variant.representation.clone());
        let mut evaluate = self.evaluate.clone();
        evaluate.representation = own.or(evaluate.representation);
        evaluate
    }

    /// The dataset and the score of each column.
    pub(crate) fn columns(&self) -> impl Iterator<Item = (usize, &String)> {
        (0..self.datasets.len()).flat_map(|dataset| self.scores.iter().map(move |score| (dataset, score)))
    }

    /// Whether every index points at something, and no run's name leads out of the folder.
    pub(crate) fn is_sound(&self) -> bool {
        let is_row = |row: usize| row < self.rows.len();
        let is_sound =
            |run: &PlannedRun| is_row(run.row) && run.dataset < self.datasets.len() && !run.name.contains(['/', '\\']);
        self.runs.iter().all(is_sound) && self.compare.as_flattened().iter().copied().all(is_row)
    }
}
