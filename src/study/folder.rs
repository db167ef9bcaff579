//! A study's folder: its plan, its runs and their logs, and what each run has come to.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use factorflow_core::{Config, require_resumable, score::Report, write_atomically};
use serde::{Deserialize, Serialize};

use super::{Plan, Run, file::Evaluate};

const PLAN: &str = "study.json";
const LOCK: &str = ".lock";
/// Apart from `scores.json`, which any later `evaluate` changes.
const SCORES: &str = "study-scores.json";

/// A run's scores, and what they are the scores of.
#[derive(Deserialize, Serialize)]
pub(crate) struct Scored {
    config: String,
    evaluate: Evaluate,
    scores: BTreeMap<String, f64>,
    pub(super) protocol: serde_json::Value,
    /// What a reader of the table must know.
    pub(super) notes: Vec<String>,
}

pub(crate) enum Outcome {
    Scored(Box<Scored>),
    Failed,
    Unfinished,
}

impl Outcome {
    pub(crate) fn score(&self, key: &str) -> Option<f64> {
        if let Self::Scored(scored) = self { scored.scores.get(key).copied() } else { None }
    }
}

pub(crate) struct StudyFolder(PathBuf);

impl StudyFolder {
    pub(crate) fn at(path: &Path) -> Self {
        Self(path.to_owned())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn run(&self, name: &str) -> PathBuf {
        self.0.join("runs").join(name)
    }

    pub(super) fn log(&self, name: &str) -> PathBuf {
        self.0.join("logs").join(format!("{name}.log"))
    }

    /// An empty file that is there while a run's last process is one that failed.
    pub(super) fn failure(&self, name: &str) -> PathBuf {
        self.0.join("logs").join(format!("{name}.failed"))
    }

    /// None unless this is a study's folder.
    pub(crate) fn stored(&self) -> Result<Option<Plan>> {
        let path = self.0.join(PLAN);
        if !path.is_file() {
            return Ok(None);
        }
        let damaged = || format!("{} is damaged. Remove it, and give the study's file again", path.display());
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let stored: serde_json::Value = serde_json::from_slice(&bytes).with_context(damaged)?;
        let newer = stored["format"].as_u64() > Some(Plan::FORMAT.into());
        ensure!(!newer, "{} has a newer format than this program reads. Upgrade factorflow", path.display());
        let plan = Plan::deserialize(stored).with_context(damaged)?;
        let sound = |run: &Run| {
            run.row < plan.rows.len() && run.dataset < plan.datasets.len() && !run.name.contains(['/', '\\'])
        };
        ensure!(
            plan.runs.iter().all(sound) && plan.compare.as_flattened().iter().all(|&row| row < plan.rows.len()),
            damaged()
        );
        Ok(Some(plan))
    }

    /// Refuses a folder that holds other files, or runs of other experiments.
    pub(crate) fn require_room(&self, plan: &Plan) -> Result<()> {
        let ours = |name: std::ffi::OsString| name.to_string_lossy().starts_with('.') || name == "logs";
        let vacant = fs::read_dir(&self.0).is_ok_and(|entries| entries.flatten().all(|entry| ours(entry.file_name())));
        let was_a_study = self.0.join(PLAN).is_file() || (self.0.join(LOCK).is_file() && self.0.join("logs").is_dir());
        ensure!(
            !self.0.exists() || vacant || was_a_study,
            "{} holds other files, and is left alone. Choose a new or empty folder with --out",
            self.0.display()
        );
        for run in plan.runs.iter().filter(|run| self.run(&run.name).exists()) {
            require_resumable(&Config::from_toml(&run.name, &run.config)?, &self.run(&run.name))?;
        }
        Ok(())
    }

    /// Stores the plan. No other process can until the returned file is dropped.
    pub(crate) fn store(&self, plan: &Plan) -> Result<File> {
        let lock = fs::create_dir_all(self.0.join("logs")).and_then(|()| File::create(self.0.join(LOCK)));
        let lock = lock.with_context(|| format!("cannot write in {}", self.0.display()))?;
        let busy = matches!(factorflow_data::try_lock(&lock, &self.0), Err(fs::TryLockError::WouldBlock));
        ensure!(!busy, "another process is running {}. --table shows how far it is", self.0.display());
        write_atomically(&self.0.join(PLAN), &serde_json::to_vec_pretty(plan)?)?;
        Ok(lock)
    }

    pub(crate) fn store_scores(&self, plan: &Plan, run: &Run, report: &Report) -> Result<()> {
        let skipped = report.skipped.iter().filter(|(name, _)| plan.scores.iter().any(|key| key.starts_with(name)));
        let notes = skipped.map(|(name, reason)| format!("{name} is left out: {reason}")).chain(report.notes.clone());
        let notes = notes.chain(report.warnings.clone());
        let scored = Scored {
            config: run.config.clone(),
            evaluate: plan.evaluate_of(run.row),
            scores: report.scores.iter().map(|&(key, value)| (key.to_owned(), value)).collect(),
            protocol: serde_json::from_str::<serde_json::Value>(&report.to_json())?["protocol"].take(),
            notes: notes.collect(),
        };
        Ok(write_atomically(&self.run(&run.name).join(SCORES), &serde_json::to_vec_pretty(&scored)?)?)
    }

    fn outcome(&self, plan: &Plan, run: &Run) -> Outcome {
        let stored =
            fs::read(self.run(&run.name).join(SCORES)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        // A later release may have more keys, so configs are compared as it resolves them.
        let resolved = |text: &str| Config::from_toml(&run.name, text).ok().map(|config| config.to_toml());
        let same = |scored: &Scored| scored.config == run.config || resolved(&scored.config) == resolved(&run.config);
        match stored.filter(|scored: &Scored| scored.evaluate == plan.evaluate_of(run.row) && same(scored)) {
            Some(scored) => Outcome::Scored(Box::new(scored)),
            None if self.failure(&run.name).exists() => Outcome::Failed,
            None => Outcome::Unfinished,
        }
    }
}

/// A study as it stands.
pub(crate) struct Results {
    pub(crate) plan: Plan,
    pub(crate) folder: StudyFolder,
    /// One for each run of the plan.
    pub(crate) outcomes: Vec<Outcome>,
}

impl Results {
    pub(crate) fn read(plan: Plan, folder: StudyFolder) -> Self {
        Self { outcomes: plan.runs.iter().map(|run| folder.outcome(&plan, run)).collect(), plan, folder }
    }

    /// The runs that are yet to be trained or scored.
    pub(crate) fn missing(&self) -> Vec<&Run> {
        let runs = self.plan.runs.iter().zip(&self.outcomes);
        runs.filter(|(_, outcome)| !matches!(outcome, Outcome::Scored(_))).map(|(run, _)| run).collect()
    }

    /// How many runs of a cell have the score marked as unsound.
    pub(crate) fn unsound(&self, row: usize, dataset: usize, score: &str) -> usize {
        let runs = self.plan.runs.iter().zip(&self.outcomes);
        let is_marked =
            |outcome: &Outcome| matches!(outcome, Outcome::Scored(own) if own.protocol["unsound"][score].is_string());
        runs.filter(|(run, outcome)| run.row == row && run.dataset == dataset && is_marked(outcome)).count()
    }

    /// The seed and value of each run of a cell that has the score.
    pub(crate) fn cell(&self, row: usize, dataset: usize, score: &str) -> Vec<(u64, f64)> {
        let runs =
            self.plan.runs.iter().zip(&self.outcomes).filter(|(run, _)| run.row == row && run.dataset == dataset);
        runs.filter_map(|(run, outcome)| Some((run.seed, outcome.score(score)?))).collect()
    }
}
