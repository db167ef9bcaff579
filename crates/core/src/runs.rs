//! Making, continuing and copying run folders.

use std::path::{Path, PathBuf};

use factorflow_data::{Cache, Shape};
use factorflow_train::{
    job::{self, Until},
    run::{self, Run},
};

use crate::{Config, Device, Error, Observer, Trained, method::registry};

/// Trains `config` in the run folder `out`, or carries on with what is there.
pub fn train(
    config: &Config,
    out: &Path,
    device: &Device,
    cache: &Cache,
    observer: &dyn Observer,
) -> Result<Trained, Error> {
    job::train(&config.0, out, device, cache, observer, Until::Done)
}

/// As [`train`], but it ends once the stages that runs share are in the run and in the cache, where others find them.
pub fn train_first_stage(
    config: &Config,
    out: &Path,
    device: &Device,
    cache: &Cache,
    observer: &dyn Observer,
) -> Result<(), Error> {
    job::train(&config.0, out, device, cache, observer, Until::Shared).map(drop)
}

/// Refuses a run folder that holds another experiment than `config`. Any other fault shows when it is trained.
pub fn require_resumable(config: &Config, path: &Path) -> Result<(), Error> {
    run::require_resumable(&config.0, path)
}

/// The folder of the run's checkpoint that has the lowest held-out loss, which [`Model::open`](crate::Model::open) takes.
pub fn best_checkpoint(path: &Path) -> Result<PathBuf, Error> {
    let (run, _) = Run::open(path, registry())?;
    let step = run.best_step().ok_or_else(|| Error::Config {
        place: path.display().to_string(),
        problem: "no checkpoint has a held-out loss, so none is the best. Train with data.holdout".to_owned(),
    })?;
    Ok(run.checkpoints().path(step))
}

/// Copies the run at `path` to the new or empty folder `out`, with one checkpoint and no optimiser state.
pub fn export(path: &Path, out: &Path) -> Result<(), Error> {
    run::export(path, out, registry())
}

/// A line on the memory that training on data of this shape takes on a CPU, and what to do if there is too little.
#[doc(hidden)]
pub fn describe_memory(config: &Config, shape: Shape) -> Result<String, Error> {
    job::describe_memory(&config.0, shape)
}
