//! Training an experiment: its first stage if that is missing, then its method.

mod agreement;
mod batch;
mod batches;
mod case;
#[cfg_attr(not(feature = "gpu"), allow(dead_code, reason = "only a GPU replays a step"))]
mod feed;
mod first_stage;
#[cfg(feature = "gpu")]
mod flat;
#[cfg(feature = "gpu")]
mod gpu_agreement;
mod latents;
mod pass;
mod profile;
mod settings;
mod stage;
mod state;
mod step;

use std::{
    fs::{self, File, TryLockError},
    path::Path,
    time::Duration,
};

use factorflow_data::{Cache, Dataset, Pairs, Progress};

#[cfg(test)]
pub(crate) use self::agreement::compare;
pub use self::{
    agreement::Agreement,
    case::Case,
    profile::{KernelUse, Profile},
};
pub(crate) use self::{
    batch::{Batch, halves},
    pass::{Adversary, Objective, Pass, Term},
    settings::{Optimizer, TrainConfig},
};
use self::{
    batches::{Batches, Latents, Table},
    first_stage::FirstStage,
    settings::Precision,
    stage::Stage,
    state::State,
};
use crate::{
    Config, Device, Error, Record,
    error::During,
    files,
    medium::Medium,
    method::Architecture,
    prior::Prior,
    run::{Checkpoint, Claim, DatasetInfo, OPTIMIZER, PRIOR, RunState},
};

/// Is told how training goes, and says when to stop.
pub trait Observer: Progress {
    /// A stage begins, or resumes after `step`, and will end at `steps`.
    fn started(&self, stage: &str, step: u64, steps: u64);
    /// A step has been taken, or queued on the device.
    fn stepped(&self, step: u64);
    /// A line has been added to the log.
    fn logged(&self, record: &Record);
    /// A checkpoint of the main stage has been written.
    fn saved(&self, checkpoint: &Path, dataset: &Dataset);
    /// The run had this checkpoint already. The process that wrote it may have ended before [`Self::saved`] did.
    fn resumed(&self, _checkpoint: &Path, _step: u64, _config: &Config, _dataset: &Dataset) {}
    /// Once this is true, the state is saved and training ends with [`Error::Stopped`].
    fn should_stop(&self) -> bool;
}

/// How a call of [`train`] ended.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Trained {
    /// The last step has just been taken.
    Now,
    /// There was nothing left to do.
    Already,
}

/// What both stages work with.
struct Job<'a> {
    config: &'a Config,
    architecture: Architecture,
    dataset: Dataset,
    medium: Medium,
    pairs: Option<Pairs>,
    device: &'a Device,
    cache: &'a Cache,
    observer: &'a dyn Observer,
}

/// Trains `config` in the run folder `out`, or carries on with what is there.
pub fn train(
    config: &Config,
    out: &Path,
    device: &Device,
    cache: &Cache,
    observer: &dyn Observer,
) -> Result<Trained, Error> {
    train_stages(config, out, device, cache, observer, true)
}

/// As [`train`], but it ends once the first stage is in the run and in the cache, where other runs find it.
pub fn train_first_stage(
    config: &Config,
    out: &Path,
    device: &Device,
    cache: &Cache,
    observer: &dyn Observer,
) -> Result<(), Error> {
    train_stages(config, out, device, cache, observer, false).map(drop)
}

fn train_stages(
    config: &Config,
    out: &Path,
    device: &Device,
    cache: &Cache,
    observer: &dyn Observer,
    main: bool,
) -> Result<Trained, Error> {
    if config.common.train.precision == Precision::Bf16 {
        device.require_bf16()?;
    }
    let existing = Claim::existing(out, config)?;
    crate::memory::require(config, existing.as_ref().map(|claim| &claim.run), device, cache)?;
    let dataset = Dataset::open(config.data(), cache, observer)?;
    config.parameter_counts(dataset.name(), dataset.shape())?;
    let architecture = Architecture::new(config, dataset.shape());
    let pairs = config.method.pairs().map(|settings| Pairs::new(&dataset, settings, observer)).transpose()?;
    if pairs.is_none() && dataset.pairs().is_some() {
        tracing::warn!("{} learns from single items, and does not use data.pairs", config.method());
    }
    let info = DatasetInfo::new(&dataset, architecture.shape, pairs.as_ref());
    let mut claim = match existing {
        Some(claim) => claim.require_data(config, info)?,
        None => Claim::create(out, config, info)?,
    };

    let newest = claim.run.checkpoints().newest(|checkpoint| checkpoint.verify().map(|()| checkpoint))?;
    let done = newest.as_ref().is_some_and(|checkpoint| checkpoint.step() >= config.common.train.steps);
    if let Some(checkpoint) = &newest {
        if !done && !checkpoint.has(OPTIMIZER) {
            return Err(Error::Exported { path: out.to_owned() });
        }
        // Damaged ones have been reported, and need not be again.
        claim.run.checkpoints().set_aside_after(checkpoint.step())?;
    }

    claim.begin(config, (!done).then_some(device))?;
    let medium = Medium::of(&dataset, architecture.shape);
    if let Some(template) = &medium.template {
        files::write_atomically(&claim.run.template(), &files::to_json(template))?;
    }
    let job = Job { config, architecture, dataset, medium, pairs, device, cache, observer };
    // A finished run needs its first stage too, which is restored from the cache if it was lost.
    let first_stage = job.architecture.first_stage.is_some().then(|| job.first_stage(&mut claim)).transpose();
    if let Some(checkpoint) = newest.filter(|_| first_stage.is_ok()) {
        observer.resumed(checkpoint.path(), checkpoint.step(), config, &job.dataset);
    }
    let result = first_stage.and_then(|first_stage| match (done, main) {
        (true, _) => claim.run.checkpoints().prune(config.common.train.keep),
        (false, true) => job.main_stage(&claim, first_stage.as_ref()),
        (false, false) => Ok(()),
    });
    let noted = claim.update(|info| {
        info.state = match result {
            Ok(()) if done || main => RunState::Done,
            Ok(()) | Err(Error::Stopped) => RunState::Stopped,
            Err(_) => RunState::Failed,
        }
    });
    result.and(noted).map(|()| if done { Trained::Already } else { Trained::Now })
}

impl Job<'_> {
    fn main_stage(&self, claim: &Claim, first_stage: Option<&FirstStage>) -> Result<(), Error> {
        let (method, settings) = (&*self.architecture.method, &self.config.common.train);
        let checkpoints = claim.run.checkpoints();
        let stage = Stage {
            name: "main",
            objective: method,
            settings,
            seed: self.config.seed(),
            checkpoints: &checkpoints,
            device: self.device.inner(),
        };
        let mut state = stage.resume()?;
        let draws = (settings.steps - state.step) * settings.batch as u64 * (1 + u64::from(self.pairs.is_some()));
        let batches = Batches {
            latents: first_stage.map_or(Ok(Latents::None), |first_stage| self.latents(first_stage, draws))?,
            first_stage: first_stage.map(|first_stage| &first_stage.weights),
            pairs: self.pairs.as_ref(),
            ..self.batches(&stage)
        };
        let save = |state: &State| {
            let mut files = state.files(method.layout());
            files.push((PRIOR, Prior::fit(method, &self.medium, &self.dataset, &state.weights, state.ema.as_ref())));
            let checkpoint = Checkpoint::write(&checkpoints.path(state.step), state.step, state.seconds, &files)?;
            self.observer.saved(checkpoint.path(), &self.dataset);
            Ok(())
        };
        let mut log = claim.log(stage.name, state.step)?;
        stage.run(&mut state, &batches, &mut log, self.observer, &save)
    }

    /// Batches of single items, without latents.
    fn batches(&self, stage: &Stage) -> Batches<'_> {
        Batches {
            items: self.resident(Table::Items(&self.dataset, &self.medium)),
            latents: Latents::None,
            first_stage: None,
            pairs: None,
            rows: self.dataset.len(),
            size: stage.settings.batch,
            noise_len: stage.objective.noise_len(),
            seed: stage.seed,
            purpose: stage.name,
        }
    }

    /// Waits for the right to make `path` in the cache. Of several runs that start together, one makes it for all.
    fn turn_to_make(&self, path: &Path) -> Result<File, Error> {
        let (lock, folder) = (path.with_extension("lock"), path.with_file_name(""));
        fs::create_dir_all(&folder).during("create", &folder)?;
        let file = files::lock_file(&lock)?;
        loop {
            match factorflow_data::try_lock(&file, &lock) {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(cause)) => return Err(cause).during("lock", &lock),
                Err(TryLockError::WouldBlock) if self.observer.should_stop() => return Err(Error::Stopped),
                Err(TryLockError::WouldBlock) => self.observer.update("waiting for another run's first stage", 0, None),
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn resident<'a>(&self, table: Table<'a>) -> Table<'a> {
        table.resident(self.dataset.len(), self.device.table_limit(), self.device.inner())
    }
}
