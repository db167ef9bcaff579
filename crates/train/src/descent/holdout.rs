//! A stage's loss on the rows that it does not learn from.

use std::rc::Rc;

use factorflow_base::{Error, rules::MAX_STEPS};
use factorflow_nn::{params::Weights, tensors::read_back};

use super::{Batches, Task};
use crate::method::feed::{Draws, Feed};

/// Samples that the loss is a mean over, unless the held-out rows are under a quarter as many.
const SAMPLES: usize = 1024;

pub(crate) struct HeldOut<'a> {
    pub(crate) task: Task<'a>,
    pub(crate) batches: Batches<'a>,
}

impl HeldOut<'_> {
    /// The weighted `loss`, and each term. The draws are always the same, and every schedule is at its end, so that the
    /// losses of different steps and seeds compare.
    pub(super) fn losses(&self, weights: &Weights) -> Result<Vec<(&'static str, f32)>, Error> {
        let count = SAMPLES.min(4 * self.batches.rows).div_ceil(self.batches.size);
        let mut means = vec![("loss", 0.0)];
        for index in 0..count as u64 {
            let draws = Draws { step: MAX_STEPS, seed: index, ..self.batches.draw(index) };
            for term in self.task.pass(&self.batches, weights, &Rc::new(Feed::new(draws, &weights.device()))).terms {
                let share = read_back(term.value)?[0] / count as f32;
                means[0].1 += term.weight as f32 * share;
                match means.iter_mut().find(|(name, _)| *name == term.name) {
                    Some((_, mean)) => *mean += share,
                    None => means.push((term.name, share)),
                }
            }
        }
        Ok(means)
    }
}
