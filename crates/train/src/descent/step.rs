//! One step, from its draws to the next state.

use std::rc::Rc;

use factorflow_base::Error;
use factorflow_nn::{layers::Statistics, params::Weights};

#[cfg(feature = "gpu")]
use super::flat::Flat;
use super::{Batches, State, optimisers::Optimiser, supervise};
use crate::method::{
    Objective, Outcome, Pass, Term, TrainConfig,
    feed::{Draws, Feed},
};

/// What stays the same from step to step.
pub(crate) struct Task<'a> {
    stage: &'static str,
    pub(super) objective: &'a dyn Objective,
    pub(super) settings: &'a TrainConfig,
    pub(super) optimisers: Vec<Optimiser>,
}

impl<'a> Task<'a> {
    pub(crate) fn new(stage: &'static str, objective: &'a dyn Objective, settings: &'a TrainConfig) -> Self {
        Self { stage, objective, settings, optimisers: Optimiser::all(objective, settings) }
    }

    pub(super) fn pass(&self, batches: &Batches, weights: &Weights, feed: &Rc<Feed>) -> Outcome {
        let TrainConfig { micro_batch, precision, .. } = *self.settings;
        let batch = batches.batch(feed);
        let losses = |pass: &mut Pass| {
            self.objective.losses(pass, &batch);
            let supervised =
                batches.teacher.map(|(teacher, codec)| supervise::term(teacher, codec, &pass.weights, &batch));
            pass.whole(supervised.into_iter().collect());
        };
        Pass::of(self.objective.layout(), losses, weights, batch.len(), micro_batch, precision.dtype())
    }

    /// Refuses a step in which a parameter is to learn, and is `unreached`.
    pub(super) fn require_gradients(&self, step: u64, unreached: &[usize]) -> Result<(), Error> {
        let learning = || self.optimisers.iter().filter(|own| own.group.turns.number(step).is_some());
        let Some(&index) =
            unreached.iter().find(|index| learning().any(|own| own.members.binary_search(index).is_ok()))
        else {
            return Ok(());
        };
        let name = &self.objective.layout().entries[index].name;
        let problem =
            format!("no loss term reaches `{name}` in step {step}. Use it, or declare that with `Pass::leave_out`");
        Err(Error::Method { stage: self.stage, problem })
    }
}

pub(crate) struct Stepper<'a> {
    task: Task<'a>,
    batches: &'a Batches<'a>,
    /// How many tensors the last step uploaded.
    pub(crate) uploads: usize,
    #[cfg(feature = "gpu")]
    pub(crate) flat: Option<Flat>,
}

impl<'a> Stepper<'a> {
    /// On a GPU the tensors of `state` become views, which each step changes in place.
    #[cfg_attr(not(feature = "gpu"), allow(unused_variables))]
    pub(crate) fn new(task: Task<'a>, batches: &'a Batches<'a>, state: &mut State) -> Self {
        Self {
            #[cfg(feature = "gpu")]
            flat: Flat::new(&task, state),
            task,
            batches,
            uploads: 0,
        }
    }

    /// Queues a step on the device. Its loss terms keep their values until the next.
    pub(crate) fn step(&mut self, state: &mut State, draws: Draws) -> Result<Vec<Term>, Error> {
        #[cfg(feature = "gpu")]
        if let Some(flat) = &mut self.flat {
            let (terms, uploads) = flat.step(&self.task, self.batches, state, draws)?;
            self.uploads = uploads;
            return Ok(terms);
        }
        let feed = Rc::new(Feed::new(draws, &state.weights.device()));
        let mut outcome = self.task.pass(self.batches, &state.weights, &feed);
        self.uploads = feed.uploads();
        self.task.require_gradients(state.step + 1, &outcome.unreached)?;
        self.task.update(state, &mut outcome);
        Ok(outcome.terms)
    }

    /// Gives parameters new values, in the weights and in their average.
    pub(super) fn overwrite(&self, state: &mut State, changes: Statistics) -> Result<(), Error> {
        for (param, value) in changes {
            let entry = &self.task.objective.layout().entries[param.index()];
            if value.dims() != [entry.values()] {
                let problem =
                    format!("`{}` has {} values, and is given {}", entry.name, entry.values(), value.dims()[0]);
                return Err(Error::Method { stage: self.task.stage, problem });
            }
            for weights in [&mut state.weights].into_iter().chain(&mut state.ema) {
                #[cfg(feature = "gpu")]
                if self.flat.is_some() {
                    Flat::overwrite(&weights.tensors[param.index()], value.clone())?;
                    continue;
                }
                weights.set(param, value.clone().without_autodiff());
            }
        }
        Ok(())
    }
}
