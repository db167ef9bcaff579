//! A study's folder: its plan, its runs, their logs and their scores.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Evaluate, Experiments, Plan, PlannedRun,
    error::{During, Error, Result},
    write::write_json,
};

const PLAN: &str = "study.json";
const LOCK: &str = ".lock";
const LOGS: &str = "logs";
/// Apart from `scores.json`, which any later evaluation changes.
const SCORES: &str = "study-scores.json";

/// What scoring a run gave.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunScores {
    /// Each score that is defined, by its key.
    pub scores: BTreeMap<String, f64>,
    /// Each that is not, with the reason.
    pub skipped: Vec<(String, String)>,
    /// What a reader of the table must know.
    pub notes: Vec<String>,
    /// How they were computed. Tables read `unsound` and `dataset.name`.
    pub protocol: Value,
}

/// A run's scores, and what they are the scores of.
#[derive(Deserialize, Serialize)]
pub(crate) struct StoredScores {
    pub(crate) config: String,
    pub(crate) evaluate: Evaluate,
    pub(crate) scores: BTreeMap<String, f64>,
    pub(crate) protocol: Value,
    pub(crate) notes: Vec<String>,
}

/// The folder that a study's runs, logs and tables are in.
#[derive(Clone, Debug)]
pub struct StudyFolder(PathBuf);

impl StudyFolder {
    /// It need not exist yet.
    pub fn at(path: &Path) -> Self {
        Self(path.to_owned())
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The folder of one of its runs.
    pub fn run(&self, run: &PlannedRun) -> PathBuf {
        self.0.join("runs").join(&run.name)
    }

    pub(crate) fn log(&self, run: &PlannedRun) -> PathBuf {
        self.0.join(LOGS).join(format!("{}.log", run.name))
    }

    /// An empty file that is there while a run's last process is one that failed.
    pub(crate) fn failure(&self, run: &PlannedRun) -> PathBuf {
        self.0.join(LOGS).join(format!("{}.failed", run.name))
    }

    /// Its plan. None unless this is a study's folder.
    pub fn stored(&self) -> Result<Option<Plan>> {
        let path = self.0.join(PLAN);
        if !path.is_file() {
            return Ok(None);
        }
        let damaged = |reason: String| Error::Damaged { path: path.clone(), reason };
        let bytes = fs::read(&path).during("read", &path)?;
        let stored: Value = serde_json::from_slice(&bytes).map_err(|error| damaged(error.to_string()))?;
        if stored["format"].as_u64() > Some(Plan::FORMAT.into()) {
            return Err(Error::NewerFormat { path });
        }
        let plan = Plan::deserialize(stored).map_err(|error| damaged(error.to_string()))?;
        if !plan.is_sound() {
            return Err(damaged("a run or a comparison does not fit the rest".to_owned()));
        }
        Ok(Some(plan))
    }

    /// Refuses a folder that holds other files, or runs of other experiments.
    pub fn require_room(&self, plan: &Plan, experiments: &dyn Experiments) -> Result<()> {
        if self.0.exists() && !self.is_vacant() && !self.was_a_study() {
            return Err(Error::Occupied { path: self.0.clone() });
        }
        for run in plan.runs.iter().filter(|run| run.codes.is_none() && self.run(run).exists()) {
            let resumable = experiments.require_resumable(&run.name, &run.config, &self.run(run));
            resumable.map_err(|cause| Error::within("a run cannot be resumed", cause))?;
        }
        Ok(())
    }

    fn is_vacant(&self) -> bool {
        let is_ours = |name: OsString| name.to_string_lossy().starts_with('.') || name == LOGS;
        fs::read_dir(&self.0).is_ok_and(|entries| entries.flatten().all(|entry| is_ours(entry.file_name())))
    }

    fn was_a_study(&self) -> bool {
        self.0.join(PLAN).is_file() || (self.0.join(LOCK).is_file() && self.0.join(LOGS).is_dir())
    }

    /// Stores the plan. No other process can until the returned file is dropped.
    pub fn store(&self, plan: &Plan) -> Result<File> {
        fs::create_dir_all(self.0.join(LOGS)).during("write in", &self.0)?;
        let lock = File::create(self.0.join(LOCK)).during("write in", &self.0)?;
        if let Err(TryLockError::WouldBlock) = factorflow_data::try_lock(&lock, &self.0) {
            return Err(Error::Locked { path: self.0.clone() });
        }
        write_json(&self.0.join(PLAN), plan)?;
        Ok(lock)
    }

    /// Keeps the scores of one of the plan's runs, which makes that run done.
    pub fn store_scores(&self, plan: &Plan, run: &PlannedRun, scored: RunScores) -> Result<()> {
        let is_in_table = |name: &str| plan.scores.iter().any(|key| key.starts_with(name));
        let missed = scored.skipped.iter().filter(|(name, _)| is_in_table(name));
        let missed = missed.map(|(name, reason)| format!("{name} is left out: {reason}"));
        let stored = StoredScores {
            config: run.config.clone(),
            evaluate: plan.evaluate_of(run),
            scores: scored.scores,
            protocol: scored.protocol,
            notes: missed.chain(scored.notes).collect(),
        };
        fs::create_dir_all(self.run(run)).during("write in", &self.0)?;
        write_json(&self.run(run).join(SCORES), &stored)
    }

    pub(crate) fn stored_scores(&self, run: &PlannedRun) -> Option<StoredScores> {
        let bytes = fs::read(self.run(run).join(SCORES)).ok()?;
        serde_json::from_slice(&bytes).ok()
    }
}
