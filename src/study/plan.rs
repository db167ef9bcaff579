//! A study with every run resolved.

use serde::{Deserialize, Serialize};

use super::file::{Evaluate, Published, Statistic};

pub(super) type Overrides = Vec<(String, String)>;

/// What the command line changes.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Changes {
    pub(crate) overrides: Overrides,
    pub(crate) seeds: Vec<u64>,
}

impl Changes {
    pub(crate) fn is_empty(&self) -> bool {
        self.overrides.is_empty() && self.seeds.is_empty()
    }
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Row {
    pub(super) name: String,
    pub(crate) method: String,
    pub(super) pairs: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) representation: Option<String>,
}

impl Row {
    /// The name, marked if the method learns from pairs.
    pub(crate) fn label(&self) -> String {
        marked(&self.name, self.pairs)
    }
}

pub(super) fn marked(name: &str, pairs: bool) -> String {
    format!("{name}{}", if pairs { " †" } else { "" })
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Run {
    /// Of its folder and its log.
    pub(crate) name: String,
    pub(crate) row: usize,
    pub(crate) dataset: usize,
    pub(crate) seed: u64,
    /// Resolved TOML.
    pub(crate) config: String,
}

/// `study.json`
#[derive(Deserialize, Serialize)]
pub(crate) struct Plan {
    pub(super) format: u32,
    pub(crate) title: String,
    pub(crate) datasets: Vec<String>,
    pub(crate) scores: Vec<String>,
    pub(super) statistic: Statistic,
    pub(super) compare: Vec<[usize; 2]>,
    pub(crate) evaluate: Evaluate,
    pub(super) slurm: toml::Table,
    pub(crate) changes: Changes,
    pub(super) published: Vec<Published>,
    pub(crate) rows: Vec<Row>,
    /// Seed by seed, so that a study which is cut short has every cell.
    pub(crate) runs: Vec<Run>,
}

impl Plan {
    pub(super) const FORMAT: u32 = 1;

    /// How the runs of a row are scored.
    pub(crate) fn evaluate_of(&self, row: usize) -> Evaluate {
        let mut evaluate = self.evaluate.clone();
        evaluate.representation = self.rows[row].representation.clone().or(evaluate.representation);
        evaluate
    }

    /// The dataset and the score of each column.
    pub(crate) fn columns(&self) -> impl Iterator<Item = (usize, &String)> {
        (0..self.datasets.len()).flat_map(|dataset| self.scores.iter().map(move |score| (dataset, score)))
    }
}
