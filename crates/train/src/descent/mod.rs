//! Descending one stage's loss: the training loop.

mod batches;
#[cfg(feature = "gpu")]
pub(crate) mod flat;
mod holdout;
mod observer;
mod optimisers;
mod state;
mod step;
mod supervise;
mod update;

use std::time::Instant;

use factorflow_base::Error;
use factorflow_nn::{params::Weights, tensors::read_back};

pub use self::observer::Observer;
pub(crate) use self::{
    batches::{Batches, LatentSource, Table},
    holdout::HeldOut,
    state::State,
    step::{Stepper, Task},
    supervise::Teacher,
};
use crate::{
    method::{AfterStep, Objective, Samples, Term, TrainConfig},
    store::{Checkpoints, Log, Record, lowest_holdout},
};

pub(crate) struct Descent<'a> {
    pub(crate) name: &'static str,
    pub(crate) objective: &'a dyn Objective,
    pub(crate) settings: &'a TrainConfig,
    pub(crate) checkpoints: &'a Checkpoints,
    pub(crate) samples: Samples<'a>,
}

impl Descent<'_> {
    /// The state in the newest sound checkpoint, or else one at the weights that it is to `start` from.
    pub(crate) fn resume(&self, start: impl FnOnce() -> Result<Weights, Error>) -> Result<State, Error> {
        let layout = self.objective.layout();
        let Some(state) =
            self.checkpoints.newest(|checkpoint| State::load(&checkpoint, layout, self.samples.device))?
        else {
            return Ok(State::at(start()?, self.settings));
        };
        self.checkpoints.set_aside_after(state.step)?;
        tracing::info!("resuming the {} stage after step {}", self.name, state.step);
        Ok(state)
    }

    /// Steps until the stage is done. `save` is called at the intervals, at the end and before stopping on a signal.
    pub(crate) fn run(
        &self,
        state: &mut State,
        batches: &Batches,
        held_out: Option<&HeldOut>,
        log: &mut Log,
        observer: &dyn Observer,
        save: &dyn Fn(&State) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let settings = self.settings;
        observer.started(self.name, state.step, settings.steps);
        std::thread::scope(|scope| {
            let mut stepper = Stepper::new(Task::new(self.name, self.objective, settings), batches, state);
            let mut clock = Instant::now();
            for draws in batches.ahead(scope, state.step + 1..=settings.steps) {
                let terms = stepper.step(state, draws)?;
                let after =
                    AfterStep { step: state.step, terms: &terms, weights: &state.weights, samples: &self.samples };
                let changes = self.objective.after_step(&after)?;
                stepper.overwrite(state, changes)?;
                observer.stepped(state.step);

                let (due, stop) = (settings.saves_at(state.step), observer.should_stop());
                let (logs, saves) = (due || state.step.is_multiple_of(settings.log_every), due || stop);
                if !logs && !saves {
                    continue;
                }

                // Only now is anything read back from the device.
                let mut record = self.record(state, terms, clock)?;
                if !record.loss.is_finite() || (saves && !state.is_finite()?) {
                    blame(&record);
                    return Err(Error::Diverged { stage: self.name, step: state.step });
                }
                if let Some(held_out) = held_out.filter(|_| due) {
                    record.holdout = held_out.losses(state.ema.as_ref().unwrap_or(&state.weights))?;
                }
                if logs {
                    log.append(&record)?;
                    observer.logged(&record);
                }
                if saves {
                    log.sync()?;
                    save(state)?;
                    let best = held_out.and_then(|_| lowest_holdout(&log.path, self.name, &self.checkpoints.steps()));
                    self.checkpoints.prune(settings.keep, best)?;
                }
                if stop {
                    return Err(Error::Stopped);
                }
                clock = Instant::now();
            }
            Ok(())
        })
    }

    /// Reads the losses of the step just taken, and adds the time since `clock` to the state's.
    fn record(&self, state: &mut State, found: Vec<Term>, clock: Instant) -> Result<Record, Error> {
        let (mut loss, mut terms) = (0.0, Vec::new());
        for term in found {
            let value = read_back(term.value)?[0];
            loss += term.weight as f32 * value;
            terms.push((term.name, value));
        }
        state.seconds += clock.elapsed().as_secs_f64();
        let learning_rate = self.settings.rate().at(state.step) as f32;
        let (stage, step, seconds) = (self.name, state.step, state.seconds);
        Ok(Record { stage, step, seconds, learning_rate, loss, terms, holdout: Vec::new() })
    }
}

/// Names the terms that are not finite. If only the weights are not, it names the largest.
fn blame(record: &Record) {
    let largest = record.terms.iter().map(|(_, value)| value.abs()).max_by(f32::total_cmp);
    for (name, value) in record.terms.iter().filter(|(_, value)| !value.is_finite() || Some(value.abs()) == largest) {
        tracing::warn!("the loss term `{name}` is {value:e} in step {}", record.step);
    }
}
