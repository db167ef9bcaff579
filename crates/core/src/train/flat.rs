//! A step on a GPU: the state lies in a few flat buffers, and all before the update is recorded once and replayed.

use std::rc::Rc;

use factorflow_kernels::gpu::{Direction, Failure, Graph, Optimiser, Rule, Switches};

use super::{
    Objective, State, Term, TrainConfig,
    feed::{Draws, Feed},
    pass::Outcome,
    state::{Rates, role},
    step::Task,
};
use crate::{
    Error,
    params::{Entry, Layout, Role, Weights},
};

/// A step is recorded if it can be replayed this often. Recording costs about as much as three steps.
const LEAST_REPLAYS: u64 = 16;

/// A step but for its update.
struct Computed {
    feed: Rc<Feed>,
    terms: Vec<Term>,
    direction: Direction,
}

pub(super) struct Flat {
    /// It comes first, so that it goes before the memory that it names.
    recording: Option<(Graph, Computed)>,
    optimiser: Optimiser,
    /// Whether steps may be recorded.
    pub(super) records: bool,
    /// Whether the next step will repeat the last, whose kernels are compiled, and so will those after it.
    steady: bool,
}

impl Flat {
    /// Moves `state` into flat buffers, if it is on a GPU whose kernels are on.
    pub(super) fn new(layout: &Layout, settings: &TrainConfig, state: &mut State) -> Option<Self> {
        let rule = |entry: &Entry| match role(entry, settings) {
            Role::Statistic => Rule::Statistic,
            Role::Matrix => Rule::Muon { rows: entry.len() / entry.columns(), columns: entry.columns() },
            Role::Adversary => Rule::Adversary,
            Role::Other => Rule::Adam,
        };
        let slots: Vec<_> = state.take_slots().collect();
        let optimiser = Optimiser::new(&slots, &layout.entries.iter().map(rule).collect::<Vec<_>>());
        state.put_slots(optimiser.as_ref().map_or(slots, Optimiser::slots));
        let records = Switches::chosen().is_ok_and(|on| on.graph);
        Some(Self { recording: None, optimiser: optimiser?, records, steady: false })
    }

    /// Whether the last step came from a graph.
    pub(super) fn replays(&self) -> bool {
        self.recording.is_some()
    }

    /// The step's loss terms, and the number of its uploads.
    pub(super) fn step(&mut self, task: Task, state: &mut State, draws: Draws) -> Result<(Vec<Term>, usize), Error> {
        let step = draws.step;
        self.recording.take_if(|(_, computed)| !computed.feed.holds_in(step));
        let eager = match &self.recording {
            Some((_, computed)) => {
                computed.feed.refresh(draws);
                None
            }
            None => self.record_or_compute(task, &state.weights, draws),
        };
        let computed = match (&eager, &self.recording) {
            (Some(computed), _) => computed,
            (None, recording) => {
                let (graph, computed) = recording.as_ref().expect("a step that was not computed is recorded");
                // SAFETY: the step read the feed's inputs, which `computed` holds with its results, the optimiser's
                // pages, and the batches' tables and first stage, which the stepper borrows. `Rc` keeps it on this thread.
                unsafe { graph.replay() }?;
                computed
            }
        };
        self.update(task.objective, task.settings, state, &computed.direction)?;
        Ok((computed.terms.clone(), computed.feed.uploads()))
    }

    /// Gives the step, unless it has been recorded.
    fn record_or_compute(&mut self, task: Task, weights: &Weights, draws: Draws) -> Option<Computed> {
        let step = draws.step;
        let feed = Rc::new(Feed::new(draws, &weights.device()));
        if std::mem::take(&mut self.steady) && self.records {
            match Graph::record(&weights.tensors[0], || self.compute(task, weights, &feed)) {
                Ok(recording) => {
                    self.recording = Some(recording);
                    return None;
                }
                Err(Failure::Memory(cause) | Failure::Compilation(cause) | Failure::Other(cause)) => {
                    tracing::warn!("steps are launched one kernel at a time, since they cannot be recorded: {cause}");
                    self.records = false;
                }
            }
        }
        let computed = self.compute(task, weights, &feed);
        self.steady = (1..=LEAST_REPLAYS).all(|ahead| feed.holds_in(step + ahead));
        Some(computed)
    }

    fn compute(&self, task: Task, weights: &Weights, feed: &Rc<Feed>) -> Computed {
        let mut outcome = task.pass(weights, feed);
        let direction = self.direction(task.objective.layout(), task.settings, weights, &mut outcome);
        Computed { feed: feed.clone(), terms: outcome.terms, direction }
    }

    pub(super) fn direction(
        &self,
        layout: &Layout,
        settings: &TrainConfig,
        weights: &Weights,
        outcome: &mut Outcome,
    ) -> Direction {
        // A statistic's "gradient" is its next value.
        let mut given = weights.clone();
        outcome.statistics.drain(..).for_each(|(statistic, value)| given.set(statistic, value));
        let learned = given.tensors.iter_mut().zip(&layout.entries).filter(|(_, entry)| entry.learned());
        learned.zip(outcome.gradients.drain(..)).for_each(|((place, _), gradient)| *place = gradient);
        self.optimiser.direction(&given.tensors, settings.clip as f32)
    }

    pub(super) fn update(
        &self,
        objective: &dyn Objective,
        settings: &TrainConfig,
        state: &mut State,
        direction: &Direction,
    ) -> Result<(), Error> {
        state.step += 1;
        let Rates { adamw, coupled_decay, adversary } = Rates::at(state.step, objective, settings);
        self.optimiser.update(direction, adamw, adversary, coupled_decay as f32);
        Ok(self.optimiser.check()?)
    }
}
