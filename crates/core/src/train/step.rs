//! One step, from its draws to the next state.

use std::rc::Rc;

#[cfg(feature = "gpu")]
use super::flat::Flat;
use super::{
    Batches, Objective, Pass, State, Term, TrainConfig,
    feed::{Draws, Feed},
    pass::Outcome,
};
use crate::{Error, params::Weights};

/// What stays the same from step to step.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub(super) objective: &'a dyn Objective,
    pub(super) settings: &'a TrainConfig,
    batches: &'a Batches<'a>,
}

impl Task<'_> {
    pub(super) fn pass(&self, weights: &Weights, feed: &Rc<Feed>) -> Outcome {
        let TrainConfig { micro_batch, precision, .. } = *self.settings;
        Pass::run(self.objective, weights, &self.batches.batch(feed), micro_batch, precision.dtype())
    }
}

pub(super) struct Stepper<'a> {
    task: Task<'a>,
    /// How many tensors the last step uploaded.
    pub(super) uploads: usize,
    #[cfg(feature = "gpu")]
    pub(super) flat: Option<Flat>,
}

impl<'a> Stepper<'a> {
    /// On a GPU the tensors of `state` become views, which each step changes in place.
    #[cfg_attr(not(feature = "gpu"), allow(unused_variables))]
    pub(super) fn new(
        objective: &'a dyn Objective,
        settings: &'a TrainConfig,
        batches: &'a Batches<'a>,
        state: &mut State,
    ) -> Self {
        Self {
            task: Task { objective, settings, batches },
            uploads: 0,
            #[cfg(feature = "gpu")]
            flat: Flat::new(objective.layout(), settings, state),
        }
    }

    /// Queues a step on the device. Its loss terms keep their values until the next.
    pub(super) fn step(&mut self, state: &mut State, draws: Draws) -> Result<Vec<Term>, Error> {
        #[cfg(feature = "gpu")]
        if let Some(flat) = &mut self.flat {
            let (terms, uploads) = flat.step(self.task, state, draws)?;
            self.uploads = uploads;
            return Ok(terms);
        }
        let feed = Rc::new(Feed::new(draws, &state.weights.device()));
        let mut outcome = self.task.pass(&state.weights, &feed);
        self.uploads = feed.uploads();
        state.update(self.task.objective, &mut outcome, self.task.settings);
        Ok(outcome.terms)
    }
}
