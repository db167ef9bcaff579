//! What an objective learns from. There is no label in it.

use std::{ops::Range, rc::Rc};

use burn::tensor::{Int, Tensor};

use super::feed::{Draws, Feed};
use crate::params::Weights;

/// A batch of pairs has the first member of every pair, and then the second: see [`halves`].
///
/// The step's number and its draws are reached only through functions of them. A GPU records one step, and calls those
/// functions again for the steps after it.
pub(crate) struct Batch {
    /// Images in [-1, 1], or meshes.
    pub(crate) items: Tensor<4>,
    /// The frozen weights of the first stage, once there is one.
    pub(crate) first_stage: Option<Weights>,
    /// The first stage's latents of the images, once there is a first stage.
    pub(crate) latents: Option<Tensor<4>>,
    /// `[batch, noise_len]`, standard normal; none if the objective needs none.
    pub(crate) noise: Option<Tensor<2>>,
    pub(super) feed: Rc<Feed>,
    /// Which of the step's samples these are.
    pub(super) samples: Range<usize>,
}

/// The draws of a batch, one of each kind for each sample.
pub(crate) struct Chance<'a> {
    /// From [0, 1).
    pub(crate) uniform: &'a [f32],
    /// What dropout's masks follow from.
    pub(crate) keys: &'a [u32],
}

impl<'a> Chance<'a> {
    fn of(draws: &'a Draws, samples: &Range<usize>) -> Self {
        Self { uniform: &draws.uniform[samples.clone()], keys: &draws.keys[samples.clone()] }
    }
}

impl Batch {
    pub(crate) fn len(&self) -> usize {
        self.samples.len()
    }

    pub(crate) fn part(&self, start: usize, len: usize) -> Self {
        Self {
            items: self.items.clone().narrow(0, start, len),
            first_stage: self.first_stage.clone(),
            latents: self.latents.clone().map(|latents| latents.narrow(0, start, len)),
            noise: self.noise.clone().map(|noise| noise.narrow(0, start, len)),
            feed: self.feed.clone(),
            samples: self.samples.start + start..self.samples.start + start + len,
        }
    }

    /// `[batch, ..]`: the `row` of each sample's uniform draw.
    pub(crate) fn each<R: IntoIterator<Item = f32>>(&self, row: impl Fn(f32) -> R + 'static) -> Tensor<2> {
        let values = self.values(move |chance| chance.uniform.iter().flat_map(|&u| row(u)).collect());
        let width = values.dims()[0] / self.len();
        values.reshape([self.len(), width])
    }

    /// Values that follow from the draws. Their number must not.
    pub(crate) fn values(&self, values: impl Fn(Chance) -> Vec<f32> + 'static) -> Tensor<1> {
        let samples = self.samples.clone();
        self.feed.floats(move |draws| values(Chance::of(draws, &samples)))
    }

    /// As [`Self::values`].
    pub(crate) fn indices(&self, indices: impl Fn(Chance) -> Vec<usize> + 'static) -> Tensor<1, Int> {
        let samples = self.samples.clone();
        self.feed.integers(move |draws| indices(Chance::of(draws, &samples)).into_iter().map(|i| i as i32).collect())
    }

    /// The bits of each sample's key.
    pub(crate) fn keys(&self) -> Tensor<1, Int> {
        let samples = self.samples.clone();
        self.feed.integers(move |draws| bytemuck::cast_slice(Chance::of(draws, &samples).keys).to_vec())
    }

    /// The value of `schedule` for this step's number, which counts from 1.
    pub(crate) fn scheduled<T: PartialEq>(&self, schedule: impl Fn(u64) -> T + 'static) -> T {
        self.feed.scheduled(schedule)
    }

    /// A batch on the CPU with these draws, and blank items.
    #[cfg(test)]
    pub(crate) fn drawn(step: u64, uniform: &[f32]) -> Self {
        let (count, device) = (uniform.len(), burn::tensor::Device::flex());
        let draws = Draws { step, uniform: uniform.to_vec(), keys: vec![7; count], ..Draws::default() };
        let (items, feed) = (Tensor::zeros([count, 1, 1, 1], &device), Rc::new(Feed::new(draws, &device)));
        Self { items, first_stage: None, latents: None, noise: None, feed, samples: 0..count }
    }
}

/// What belongs to the first members of a batch's pairs, and what to the second.
pub(crate) fn halves<const D: usize>(values: Tensor<D>) -> [Tensor<D>; 2] {
    let pairs = values.dims()[0] / 2;
    [0, pairs].map(|start| values.clone().narrow(0, start, pairs))
}
