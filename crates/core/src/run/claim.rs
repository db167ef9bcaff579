//! The right to train in a run folder, which one process holds at a time.

use std::{
    fs::{self, File, TryLockError},
    path::Path,
};

use super::{
    CONFIG, DatasetInfo, EVALUATIONS, FIGURES, FORMAT, INFO, Info, LOG, Log, Run, RunState, progress::Reached,
    read_config, read_info,
};
use crate::{Config, Device, Error, error::During, files};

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

/// The config of the run at `path`, which must be the same experiment as `config` in all that it has trained.
fn stored_config(path: &Path, info: &Info, config: &Config) -> Result<Config, Error> {
    let run = Run { path: path.to_owned(), info: info.clone(), config: config.clone() };
    if run.can_become(config) {
        // `run.json` is written first, so a start that was killed may have left no config, or the one before.
        return Ok(read_config(path, info).unwrap_or(run.config));
    }
    let stored = read_config(path, info)?;
    let differences = config.differences(&stored);
    if differences.is_empty() {
        Ok(stored)
    } else {
        Err(Error::DifferentExperiment { path: path.to_owned(), differences })
    }
}

/// Refuses a run folder that holds another experiment than `config`. Any other fault shows when it is trained.
pub fn require_resumable(config: &Config, path: &Path) -> Result<(), Error> {
    match read_info(path).and_then(|info| stored_config(path, &info, config)) {
        Err(error @ Error::DifferentExperiment { .. }) => Err(error),
        _ => Ok(()),
    }
}

impl Claim {
    /// Claims the run of `config` at `path`. None if the path is vacant; anything else there is refused untouched.
    pub(crate) fn existing(path: &Path, config: &Config) -> Result<Option<Self>, Error> {
        if !path.join(INFO).is_file() {
            return require_vacant(path).map(|()| None);
        }
        let info = read_info(path)?;
        let lock = lock(path)?;
        let stored = stored_config(path, &info, config)?;
        Ok(Some(Self { run: Run { path: path.to_owned(), info, config: stored }, _lock: lock }))
    }

    /// Starts a run at a vacant `path`.
    pub(crate) fn create(path: &Path, config: &Config, dataset: DatasetInfo) -> Result<Self, Error> {
        fs::create_dir_all(path).during("create", path)?;
        let lock = lock(path)?;
        require_vacant(path)?;
        let (version, device, experiment) = Default::default();
        let info =
            Info { format: FORMAT, version, device, dataset, first_stage: None, state: RunState::Training, experiment };
        Ok(Self { run: Run { path: path.to_owned(), info, config: config.clone() }, _lock: lock })
    }

    /// Refuses data other than what the run has learned from. The same data in another place is fine, and so is any
    /// data if it has learned nothing.
    pub(crate) fn require_data(mut self, config: &Config, dataset: DatasetInfo) -> Result<Self, Error> {
        let same_rows = dataset.fingerprint == self.run.info.dataset.fingerprint;
        let reached = self.run.reached();
        if reached == Reached::Nothing || (reached == Reached::FirstStage && same_rows) {
            if !same_rows || !self.run.shares_first_stage(config) {
                // Any first stage here is a copy from the cache.
                self.update(|info| info.first_stage = None)?;
                let made = [self.run.first_stage(), self.run.template()];
                made.iter().filter(|path| path.exists()).try_for_each(|path| files::discard(path))?;
            }
            self.run.info.dataset = dataset;
            return Ok(self);
        }
        if same_rows && dataset.pairs == self.run.info.dataset.pairs {
            return Ok(self);
        }
        let (old, new) = (&self.run.config.data().source, &config.data().source);
        let difference = match old == new {
            _ if same_rows => "  data.pairs, or the labels that pairs are drawn by, have changed".to_owned(),
            true => format!(
                "  data.source is {new:?} in both, but its images have changed: {} there, and {} here",
                self.run.info.dataset.rows, dataset.rows
            ),
            false => format!("  data.source is {old:?} there, and {new:?} here"),
        };
        Err(Error::DifferentExperiment { path: self.run.path.clone(), differences: vec![difference] })
    }

    /// Stores `config`, notes the `device` if there is training to do, and clears away what a killed process left.
    pub(crate) fn begin(&mut self, config: &Config, device: Option<&Device>) -> Result<(), Error> {
        let run = &mut self.run;
        let evaluations = fs::read_dir(run.path.join(EVALUATIONS)).into_iter().flatten().flatten();
        let results = evaluations.map(|entry| entry.path()).chain([run.path.clone()]);
        let results = results.flat_map(|folder| [folder.join(FIGURES), folder]);
        results.chain([run.checkpoints().0, run.first_stage_checkpoints().0]).for_each(|folder| files::sweep(&folder));
        run.config = config.clone();
        self.update(|info| {
            info.experiment = config.experiment();
            if let Some(device) = device {
                (info.version, info.device) = (env!("CARGO_PKG_VERSION").to_owned(), device.to_string());
                info.state = RunState::Training;
            }
        })?;
        files::write_atomically(&self.run.path.join(CONFIG), config.to_toml().as_bytes())
    }

    pub(crate) fn update(&mut self, change: impl FnOnce(&mut Info)) -> Result<(), Error> {
        change(&mut self.run.info);
        files::write_atomically(&self.run.path.join(INFO), &files::to_json(&self.run.info))
    }

    pub(crate) fn log(&self, stage: &str, step: u64) -> Result<Log, Error> {
        Log::resume(&self.run.path.join(LOG), stage, step)
    }
}
