//! Training an experiment: those of its earlier stages that are missing, and then the main one.

mod earlier;
mod latents;
mod main_stage;
mod memory;
#[cfg(test)]
mod tests;
mod work;

use std::path::Path;

use factorflow_base::{Error, files};
use factorflow_data::{Cache, Dataset, Pairs};
use factorflow_nn::Device;

pub use self::memory::describe_memory;
use self::work::Job;
use crate::{
    Observer,
    config::Settings,
    descent::Teacher,
    medium::Medium,
    run::{Claim, DatasetInfo, Parent, Rows, RunState, as_begun},
    store::OPTIMIZER,
};

/// How training ended.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Trained {
    /// The last step has just been taken.
    Now,
    /// There was nothing left to do.
    Already,
}

/// How far to train.
#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    /// The stages that runs share are in the run, and in the cache.
    Shared,
    Done,
}

/// Trains in the run folder `out`, or carries on with what is there.
pub fn train(
    settings: &Settings,
    out: &Path,
    device: &Device,
    cache: &Cache,
    observer: &dyn Observer,
    until: Until,
) -> Result<Trained, Error> {
    let (settings, given_up) = &as_begun(settings, out);
    if !given_up.is_empty() {
        let keys = given_up.join(", ");
        tracing::warn!(
            "{} was begun before there was {keys}, and goes on without. A new folder would not",
            out.display()
        );
    }
    let train = &settings.common.train;
    train.precision.require(device)?;
    let existing = Claim::existing(out, settings)?;
    memory::require(settings, existing.as_ref().map(|claim| &claim.run), device)?;

    let whole = &Dataset::open_table(&settings.common.data, cache, observer)?;
    let shape = settings.seen(whole.name(), whole.shape())?;
    let experiment = settings.build(shape);
    let parent = Parent::find(settings, existing.as_ref().map(|claim| &claim.run), &experiment)?;
    parent.iter().try_for_each(|parent| parent.require_fit(&experiment))?;

    // From here on, whatever learns is given `dataset` alone.
    let held_rows = settings.common.data.selection.holdout.as_ref().map_or(Ok(Vec::new()), |kept| kept.rows(whole))?;
    let parts = (!held_rows.is_empty()).then(|| [whole.without(&held_rows), whole.part(&held_rows)]);
    let (dataset, held_out) = parts.as_ref().map_or((whole, None), |[seen, held_out]| (seen, Some(held_out)));
    let medium = Medium::of(dataset, shape);
    let teacher = Teacher::new(&settings.common.supervise, dataset, &medium, settings.common.seed)?;
    let pairs = experiment.pairs.as_ref().map(|pairs| Pairs::new(dataset, pairs, observer)).transpose()?;
    if pairs.is_none() && dataset.pairs().is_some() {
        tracing::warn!("{} learns from single items, and does not use data.pairs", settings.method());
    }
    let mut info = DatasetInfo::new(whole, shape, pairs.as_ref());
    info.holdout = held_out.map(Rows::of);
    info.labelled = teacher.as_ref().map(|teacher| teacher.rows.clone());
    let mut claim = match existing {
        Some(claim) => claim.require_data(settings, info)?,
        None => Claim::create(out, settings, info)?,
    };

    let checkpoints = claim.run.checkpoints();
    let newest = checkpoints.newest(|checkpoint| checkpoint.verify().map(|()| checkpoint))?;
    let done = newest.as_ref().is_some_and(|checkpoint| checkpoint.step() >= train.steps);
    if let Some(checkpoint) = &newest {
        if !done && experiment.main.descent().is_some() && !checkpoint.has(OPTIMIZER) {
            return Err(Error::Exported { path: out.to_owned() });
        }
        // Damaged ones have been reported, and need not be again.
        checkpoints.set_aside_after(checkpoint.step())?;
    }

    claim.begin(settings, (!done).then_some(device))?;
    claim.run.store_held_out(&held_rows)?;
    parent.into_iter().try_for_each(|parent| parent.hand_over(&mut claim))?;
    if let Some(template) = &medium.template {
        files::write_atomically(&claim.run.template(), &files::to_json(template))?;
    }
    let job = Job {
        settings,
        experiment,
        whole,
        dataset,
        held_out,
        medium: &medium,
        pairs,
        teacher,
        device,
        cache,
        observer,
    };
    let stages = if until == Until::Shared { job.experiment.shared_stages() } else { &job.experiment.earlier };
    // A finished run needs its earlier stages too, which are restored from the cache if they were lost.
    let result = job.earlier_stages(&mut claim, stages).and_then(|earlier| {
        if let Some(checkpoint) = newest.filter(|checkpoint| train.saves_at(checkpoint.step())) {
            observer.resumed(checkpoint.path(), checkpoint.step(), train.steps, whole);
        }
        match until {
            _ if done => checkpoints.prune(train.keep, claim.run.best_step())?,
            Until::Done => job.main_stage(&claim, &earlier)?,
            Until::Shared => return Ok(()),
        }
        claim.run.discard_starting_weights()
    });
    let state = match result {
        Ok(()) if done || until == Until::Done => RunState::Done,
        Ok(()) | Err(Error::Stopped) => RunState::Stopped,
        Err(_) => RunState::Failed,
    };
    let noted = claim.update(|info| info.state = state);
    result.and(noted).map(|()| if done { Trained::Already } else { Trained::Now })
}
