//! Doing the work of any one stage.

use std::{
    fs::{self, File, TryLockError},
    path::Path,
    time::{Duration, Instant},
};

use factorflow_base::{During, Error, files};
use factorflow_data::{Cache, Dataset, Pairs};
use factorflow_nn::{Device, params::Weights, tensors::read_finite};

use crate::{
    Observer,
    config::Settings,
    descent::{Batches, Descent, HeldOut, LatentSource, State, Table, Task, Teacher},
    medium::Medium,
    method::{Experiment, Fit, Frozen, MAIN, Samples, Stage},
    run::Claim,
};

/// What all stages work with.
pub(super) struct Job<'a> {
    pub(super) settings: &'a Settings,
    pub(super) experiment: Experiment,
    /// What the observer is given, and its rows that are learned from.
    pub(super) whole: &'a Dataset,
    pub(super) dataset: &'a Dataset,
    pub(super) held_out: Option<&'a Dataset>,
    pub(super) medium: &'a Medium,
    pub(super) pairs: Option<Pairs>,
    pub(super) teacher: Option<Teacher<'a>>,
    pub(super) device: &'a Device,
    pub(super) cache: &'a Cache,
    pub(super) observer: &'a dyn Observer,
}

/// The stages that are finished.
#[derive(Clone, Default)]
pub(super) struct Earlier {
    pub(super) frozen: Frozen,
    /// The SHA-256 of each one's weights, in order.
    pub(super) hashes: Vec<String>,
}

impl Job<'_> {
    pub(super) fn samples<'a>(&'a self, stage: &Stage, earlier: &'a Earlier) -> Samples<'a> {
        Samples {
            frozen: &earlier.frozen,
            seed: stage.seed,
            device: self.device.inner(),
            dataset: self.dataset,
            medium: self.medium,
            cache: self.cache,
            progress: self.observer,
        }
    }

    /// Takes the steps that are left, and gives the state after the last.
    pub(super) fn descend(
        &self,
        stage: &Stage,
        descent: &Descent,
        claim: &Claim,
        earlier: &Earlier,
        save: &dyn Fn(&State) -> Result<(), Error>,
    ) -> Result<State, Error> {
        let mut state = descent.resume(|| claim.run.starting_weights(stage, self.device.inner()))?;
        let pairs = self.pairs.as_ref().filter(|_| descent.name == MAIN);
        let steps = descent.settings.steps.saturating_sub(state.step);
        let draws = steps * descent.settings.batch as u64 * (1 + u64::from(pairs.is_some()));
        let mut batches = self.batches(descent, earlier, self.dataset, pairs);
        let augment = self.settings.common.augment;
        if augment.is_used() {
            batches.augment = Some(augment);
        } else {
            (batches.latents, batches.items) = (self.latents(descent, earlier, draws)?, self.resident(batches.items));
        }
        let teacher = self.teacher.as_ref().filter(|_| descent.name == MAIN);
        batches.teacher = teacher.map(|teacher| (teacher, self.experiment.codec()));

        let held_pairs = self.held_out.zip(pairs.and(self.experiment.pairs.as_ref()));
        let held_pairs = held_pairs.map(|(rows, config)| Pairs::new(rows, config, self.observer)).transpose();
        let held_pairs = held_pairs.inspect_err(|error| tracing::warn!("the held-out rows have no loss: {error}"));
        let held_out = self.held_out.zip(held_pairs.as_ref().ok()).map(|(rows, pairs)| HeldOut {
            task: Task::new(descent.name, descent.objective, descent.settings),
            batches: Batches { seed: 0, ..self.batches(descent, earlier, rows, pairs.as_ref()) },
        });
        let mut log = claim.log(descent.name, state.step)?;
        descent.run(&mut state, &batches, held_out.as_ref(), &mut log, self.observer, save)?;
        Ok(state)
    }

    /// Of the rows as they are, which are fetched and encoded as they come.
    fn batches<'a>(
        &'a self,
        descent: &Descent,
        earlier: &'a Earlier,
        rows: &'a Dataset,
        pairs: Option<&'a Pairs>,
    ) -> Batches<'a> {
        Batches {
            latents: descent.objective.latents().map_or(LatentSource::None, LatentSource::Encoded),
            items: Table::Items(rows, self.medium),
            frozen: &earlier.frozen,
            pairs,
            augment: None,
            teacher: None,
            rows: rows.len(),
            size: descent.settings.batch,
            noise_len: descent.objective.noise_len(),
            seed: descent.samples.seed,
            stage: descent.name,
        }
    }

    /// The fitted weights, and the seconds that they took.
    pub(super) fn fit(&self, name: &'static str, fit: &dyn Fit, samples: &Samples) -> Result<(Weights, f64), Error> {
        self.observer.update(&format!("preparing {name}"), 0, None);
        let clock = Instant::now();
        let mut weights = fit.layout().initialise(samples.seed, samples.device);
        fit.fit(&mut weights, samples)?;
        require_finite(name, &weights)?;
        Ok((weights, clock.elapsed().as_secs_f64()))
    }

    /// Waits for the right to make `path` in the cache. Of several runs that start together, one makes it for all.
    pub(super) fn turn_to_make(&self, path: &Path) -> Result<File, Error> {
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

    pub(super) fn resident<'a>(&self, table: Table<'a>) -> Table<'a> {
        table.resident(self.dataset.len(), self.device.table_limit(), self.device.inner())
    }
}

pub(super) fn require_finite(stage: &'static str, weights: &Weights) -> Result<(), Error> {
    let checked = weights.tensors.iter().try_for_each(|tensor| read_finite(tensor.clone()).map(drop));
    checked.map_err(|error| match error {
        Error::NotFinite => Error::Method { stage, problem: "it ends with weights that are not finite".to_owned() },
        other => other,
    })
}
