//! What each run of a study has come to.

use crate::{Experiments, Plan, PlannedRun, StudyFolder, folder::StoredScores};

pub(crate) enum Standing {
    Scored(Box<StoredScores>),
    Failed,
    Unfinished,
}

impl Standing {
    fn read(plan: &Plan, run: &PlannedRun, folder: &StudyFolder, experiments: &dyn Experiments) -> Self {
        // A later release may have more keys, so configs are compared as it resolves them.
        let resolved = |toml: &str| experiments.read(&run.name, toml).ok().map(|config| config.toml);
        let is_same =
            |toml: &str| toml == run.config || (run.codes.is_none() && resolved(toml) == resolved(&run.config));
        match folder.stored_scores(run) {
            Some(stored) if stored.evaluate == plan.evaluate_of(run) && is_same(&stored.config) => {
                Self::Scored(Box::new(stored))
            }
            _ if folder.failure(run).exists() => Self::Failed,
            _ => Self::Unfinished,
        }
    }

    pub(crate) fn scored(&self) -> Option<&StoredScores> {
        if let Self::Scored(stored) = self { Some(stored) } else { None }
    }

    pub(crate) fn score(&self, key: &str) -> Option<f64> {
        self.scored()?.scores.get(key).copied()
    }
}

/// A study as it stands.
pub struct Results<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) folder: &'a StudyFolder,
    /// One for each run of the plan.
    standings: Vec<Standing>,
}

impl<'a> Results<'a> {
    /// Reads the scores that the folder has for the plan's runs. Those of other settings do not count.
    pub fn read(plan: &'a Plan, folder: &'a StudyFolder, experiments: &dyn Experiments) -> Self {
        let standings = plan.runs.iter().map(|run| Standing::read(plan, run, folder, experiments)).collect();
        Self { plan, folder, standings }
    }

    /// The runs that are yet to be trained or scored.
    pub fn missing(&self) -> Vec<&PlannedRun> {
        self.runs().filter(|(_, standing)| standing.scored().is_none()).map(|(run, _)| run).collect()
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = (&PlannedRun, &Standing)> {
        self.plan.runs.iter().zip(&self.standings)
    }

    fn cell(&self, row: usize, dataset: usize) -> impl Iterator<Item = (&PlannedRun, &Standing)> {
        self.runs().filter(move |(run, _)| run.row == row && run.dataset == dataset)
    }

    /// How many runs of a cell have the score marked as unsound.
    pub(crate) fn unsound(&self, row: usize, dataset: usize, score: &str) -> usize {
        let scored = self.cell(row, dataset).filter_map(|(_, standing)| standing.scored());
        scored.filter(|stored| stored.protocol["unsound"][score].is_string()).count()
    }

    /// The seed and value of each run of a cell that has the score.
    pub(crate) fn by_seed(&self, row: usize, dataset: usize, score: &str) -> Vec<(u64, f64)> {
        self.cell(row, dataset).filter_map(|(run, standing)| Some((run.seed, standing.score(score)?))).collect()
    }

    pub(crate) fn values(&self, row: usize, dataset: usize, score: &str) -> Vec<f64> {
        self.cell(row, dataset).filter_map(|(_, standing)| standing.score(score)).collect()
    }
}
