//! The right to train in a run folder, which one process holds at a time.

use std::{
    fs::{self, File, TryLockError},
    path::Path,
};

use factorflow_base::{During, Error, files};
use factorflow_nn::Device;

use super::{
    CONFIG, DatasetInfo, EVALUATIONS, FIGURES, FORMAT, INFO, Info, LOG, Run, RunState, read_info, read_settings,
};
use crate::{config::Settings, method::MAIN, store::Log};

const LOCK: &str = ".lock";

pub(crate) struct Claim {
    pub(crate) run: Run,
    /// The system releases the lock when the process ends, however it ends.
    _lock: File,
}

fn lock(path: &Path) -> Result<File, Error> {
    let file = files::lock_file(&path.join(LOCK))?;
    match factorflow_data::try_lock(&file, path) {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::Locked { path: path.to_owned() }),
        Err(TryLockError::Error(cause)) => Err(cause).during("lock", path),
    }
}

/// Refuses a path that holds anything but what a killed start may have left.
pub(super) fn require_vacant(path: &Path) -> Result<(), Error> {
    let ours = |entry: fs::DirEntry| entry.file_name() == LOCK || files::is_partial(&entry.file_name());
    let vacant = !path.exists() || (path.is_dir() && fs::read_dir(path).during("read", path)?.flatten().all(ours));
    if vacant { Ok(()) } else { Err(Error::Occupied { path: path.to_owned() }) }
}

/// The settings of the run at `path`, which must be the same experiment as `settings` in all that it has trained.
fn stored_settings(path: &Path, info: &Info, settings: &Settings) -> Result<Settings, Error> {
    let run = Run { path: path.to_owned(), info: info.clone(), settings: settings.clone() };
    if run.can_become(settings) {
        // `run.json` is written first, so a start that was killed may have left no config, or the one before.
        return Ok(read_settings(path, info, &settings.registry).unwrap_or(run.settings));
    }
    let stored = read_settings(path, info, &settings.registry)?;
    let differences = settings.differences(&stored);
    if differences.is_empty() {
        Ok(stored)
    } else {
        Err(Error::DifferentExperiment { path: path.to_owned(), differences })
    }
}

/// The settings that go on with the run at `path`, and the keys that they give up for that.
///
/// A preset may have come to set a key that did not exist when the run was begun. The run goes on without it.
pub(crate) fn as_begun(settings: &Settings, path: &Path) -> (Settings, Vec<String>) {
    let run = read_info(path).map(|info| Run { path: path.to_owned(), info, settings: settings.clone() });
    match run {
        Ok(run)
            if run.info.experiment.get("method").is_some_and(|own| own == settings.method())
                && !run.begun().is_empty() =>
        {
            settings.as_of(&run.info.experiment)
        }
        _ => (settings.clone(), Vec::new()),
    }
}

/// Refuses a run folder that holds another experiment than `settings`. Any other fault shows when it is trained.
pub fn require_resumable(settings: &Settings, path: &Path) -> Result<(), Error> {
    let (settings, _) = as_begun(settings, path);
    match read_info(path).and_then(|info| stored_settings(path, &info, &settings)) {
        Err(error @ Error::DifferentExperiment { .. }) => Err(error),
        _ => Ok(()),
    }
}

impl Claim {
    /// Claims the run of `settings` at `path`. None if the path is vacant; anything else there is refused untouched.
    pub(crate) fn existing(path: &Path, settings: &Settings) -> Result<Option<Self>, Error> {
        if !path.join(INFO).is_file() {
            return require_vacant(path).map(|()| None);
        }
        let info = read_info(path)?;
        let lock = lock(path)?;
        let stored = stored_settings(path, &info, settings)?;
        Ok(Some(Self { run: Run { path: path.to_owned(), info, settings: stored }, _lock: lock }))
    }

    /// Starts a run at a vacant `path`.
    pub(crate) fn create(path: &Path, settings: &Settings, dataset: DatasetInfo) -> Result<Self, Error> {
        fs::create_dir_all(path).during("create", path)?;
        let lock = lock(path)?;
        require_vacant(path)?;
        let (version, device, from, experiment, first_stage, later_stages) = Default::default();
        let info = Info {
            format: FORMAT,
            version,
            device,
            dataset,
            from,
            first_stage,
            later_stages,
            state: RunState::Training,
            experiment,
        };
        Ok(Self { run: Run { path: path.to_owned(), info, settings: settings.clone() }, _lock: lock })
    }

    /// Refuses data other than what the run has learned from. The same data in another place is fine, and so is any
    /// data if it has learned nothing.
    pub(crate) fn require_data(mut self, settings: &Settings, dataset: DatasetInfo) -> Result<Self, Error> {
        let stored = &self.run.info.dataset;
        let same_images = dataset.fingerprint == stored.fingerprint;
        let same_rows = same_images && dataset.holdout == stored.holdout;
        let (same_pairs, same_labels) = (dataset.pairs == stored.pairs, dataset.labelled == stored.labelled);
        let begun = self.run.begun();
        if begun.is_empty() && (settings.common.from.is_some() || self.run.settings.common.from.is_some()) {
            self.discard_stages_after(0, settings)?;
            self.run.info.from = None;
            self.run.discard_starting_weights()?;
        }
        if begun.is_empty() || (same_rows && !begun.contains(MAIN)) {
            let valid = if same_rows { self.run.stages_in_common(settings).len() } else { 0 };
            self.discard_stages_after(valid, settings)?;
            self.run.info.dataset = dataset;
            return Ok(self);
        }
        if same_rows && same_pairs && same_labels {
            return Ok(self);
        }
        let (old, new) = (&self.run.settings.common.data.source, &settings.common.data.source);
        let difference = match old == new {
            _ if same_rows && same_pairs => "  the labels that [supervise] uses have changed".to_owned(),
            _ if same_images && !same_rows => "  data.holdout keeps back other rows here".to_owned(),
            _ if same_rows => "  data.pairs, or the labels that pairs are drawn by, have changed".to_owned(),
            true => format!(
                "  data.source is {new:?} in both, but its images have changed: {} there, and {} here",
                self.run.info.dataset.rows, dataset.rows
            ),
            false => format!("  data.source is {old:?} there, and {new:?} here"),
        };
        Err(Error::DifferentExperiment { path: self.run.path.clone(), differences: vec![difference] })
    }

    /// No step was taken here for those: they were fitted, or copied from the cache.
    fn discard_stages_after(&mut self, valid: usize, settings: &Settings) -> Result<(), Error> {
        let hashes = self.run.info.stages();
        if hashes.len() > valid {
            self.update(|info| info.set_stages(&hashes[..valid]))?;
        }
        let stages = [&self.run.settings, settings]
            .into_iter()
            .flat_map(|settings| settings.outline().earlier.into_iter().skip(valid));
        let made = stages.map(|stage| self.run.stage(stage.name)).chain([self.run.template()]);
        made.filter(|path| path.exists()).try_for_each(|path| files::discard(&path))
    }

    /// Stores `settings`, notes the `device` if there is training to do, and clears away what a killed process left.
    pub(crate) fn begin(&mut self, settings: &Settings, device: Option<&Device>) -> Result<(), Error> {
        let run = &mut self.run;
        let evaluations = fs::read_dir(run.path.join(EVALUATIONS)).into_iter().flatten().flatten();
        let results = evaluations.map(|entry| entry.path()).chain([run.path.clone()]);
        let results = results.flat_map(|folder| [folder.join(FIGURES), folder]);
        let unfinished = settings.outline().earlier.into_iter().map(|stage| run.stage_checkpoints(stage.name).0);
        results.chain(unfinished).chain([run.checkpoints().0]).for_each(|folder| files::sweep(&folder));
        let is_kept =
            !run.begun().is_empty() && settings.departures(&settings.completed(&run.info.experiment)).is_empty();
        run.settings = settings.clone();
        self.update(|info| {
            // Keys that the run never had stay out, so that it is known to be older than they are.
            let mut keys = settings.essential_keys();
            keys.retain(|key, _| !is_kept || info.experiment.contains_key(key));
            info.experiment = keys;
            if let Some(device) = device {
                info.version = env!("CARGO_PKG_VERSION").to_owned();
                info.device = device.to_string();
                info.state = RunState::Training;
            }
        })?;
        files::write_atomically(&self.run.path.join(CONFIG), settings.to_toml().as_bytes())
    }

    pub(crate) fn update(&mut self, change: impl FnOnce(&mut Info)) -> Result<(), Error> {
        change(&mut self.run.info);
        files::write_atomically(&self.run.path.join(INFO), &files::to_json(&self.run.info))
    }

    pub(crate) fn log(&self, stage: &str, step: u64) -> Result<Log, Error> {
        Log::resume(&self.run.path.join(LOG), stage, step)
    }
}
