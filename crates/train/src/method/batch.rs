//! What an objective learns from. There is no label in it.

use std::{ops::Range, rc::Rc};

use burn::tensor::{Int, Tensor};
use factorflow_base::random::{keyed, normals};

use super::{
    Frozen,
    feed::{Draws, Feed},
};

/// A batch of pairs has the first member of every pair, and then the second: see [`halves`].
///
/// The step's number and its draws are reached only through functions of them. A GPU records one step, and calls those
/// functions again for the steps after it.
pub struct Batch {
    /// Images in [-1, 1], or meshes.
    pub items: Tensor<4>,
    /// The earlier stages.
    pub frozen: Frozen,
    pub(crate) latents: Option<Tensor<4>>,
    pub(crate) noise: Option<Tensor<2>>,
    pub(crate) feed: Rc<Feed>,
    /// Which of the step's samples these are.
    pub(crate) samples: Range<usize>,
}

/// The draws of a batch, one of each kind for each sample.
#[non_exhaustive]
pub struct Chance<'a> {
    /// From [0, 1).
    pub uniform: &'a [f32],
    /// What dropout's masks follow from.
    pub keys: &'a [u32],
}

impl<'a> Chance<'a> {
    fn of(draws: &'a Draws, samples: &Range<usize>) -> Self {
        Self { uniform: &draws.uniform[samples.clone()], keys: &draws.keys[samples.clone()] }
    }
}

impl Batch {
    /// Its items.
    #[allow(clippy::len_without_is_empty, reason = "it never is")]
    pub fn len(&self) -> usize {
        self.samples.len()
    }

    /// The items' latents.
    ///
    /// # Panics
    /// Unless the objective [asks for them](super::Objective::latents).
    pub fn latents(&self) -> Tensor<4> {
        self.latents.clone().expect("the objective declares no latents")
    }

    /// `[batch, noise_len]`, standard normal. It is drawn ahead on another thread, so it suits much noise.
    ///
    /// # Panics
    /// Unless the objective [asks for some](super::Objective::noise_len).
    pub fn noise(&self) -> Tensor<2> {
        self.noise.clone().expect("the objective declares no noise")
    }

    /// `[batch, len]`, standard normal, by the seed, the step, the `name` and the sample. It changes no other draw.
    pub fn normal(&self, name: &'static str, len: usize) -> Tensor<2> {
        let samples = self.samples.clone();
        let values = self.feed.floats(move |draws| {
            let purpose = format!("{}.{name}.{}", draws.stage, draws.step);
            samples.clone().flat_map(|sample| normals(&mut keyed(draws.seed, &purpose, sample as u64), len)).collect()
        });
        values.reshape([self.len(), len])
    }

    /// The `len` items from `start` on, with their draws.
    pub fn part(&self, start: usize, len: usize) -> Self {
        Self {
            items: self.items.clone().narrow(0, start, len),
            frozen: self.frozen.clone(),
            latents: self.latents.clone().map(|latents| latents.narrow(0, start, len)),
            noise: self.noise.clone().map(|noise| noise.narrow(0, start, len)),
            feed: self.feed.clone(),
            samples: self.samples.start + start..self.samples.start + start + len,
        }
    }

    /// `[batch, ..]`: the `row` of each sample's uniform draw.
    pub fn each<R: IntoIterator<Item = f32>>(&self, row: impl Fn(f32) -> R + 'static) -> Tensor<2> {
        let values = self.values(move |chance| chance.uniform.iter().flat_map(|&u| row(u)).collect());
        let width = values.dims()[0] / self.len();
        values.reshape([self.len(), width])
    }

    /// Values that follow from the draws. Their number must not.
    pub fn values(&self, values: impl Fn(Chance) -> Vec<f32> + 'static) -> Tensor<1> {
        let samples = self.samples.clone();
        self.feed.floats(move |draws| values(Chance::of(draws, &samples)))
    }

    /// As [`Self::values`].
    pub fn indices(&self, indices: impl Fn(Chance) -> Vec<usize> + 'static) -> Tensor<1, Int> {
        let samples = self.samples.clone();
        self.feed.integers(move |draws| indices(Chance::of(draws, &samples)).into_iter().map(|i| i as i32).collect())
    }

    /// The bits of each sample's key.
    pub fn keys(&self) -> Tensor<1, Int> {
        let samples = self.samples.clone();
        self.feed.integers(move |draws| bytemuck::cast_slice(Chance::of(draws, &samples).keys).to_vec())
    }

    /// The value of `schedule` for this step's number, which counts from 1.
    pub fn scheduled<T: PartialEq>(&self, schedule: impl Fn(u64) -> T + 'static) -> T {
        self.feed.scheduled(schedule)
    }

    /// For tests: a batch on the CPU with these draws, and blank items.
    pub fn drawn(step: u64, uniform: &[f32]) -> Self {
        let (count, device) = (uniform.len(), burn::tensor::Device::flex());
        let draws = Draws { step, uniform: uniform.to_vec(), keys: vec![7; count], ..Draws::default() };
        let (items, feed) = (Tensor::zeros([count, 1, 1, 1], &device), Rc::new(Feed::new(draws, &device)));
        Self { items, frozen: Frozen::default(), latents: None, noise: None, feed, samples: 0..count }
    }
}

/// What belongs to the first members of a batch's pairs, and what to the second.
pub fn halves<const D: usize>(values: Tensor<D>) -> [Tensor<D>; 2] {
    let pairs = values.dims()[0] / 2;
    [0, pairs].map(|start| values.clone().narrow(0, start, pairs))
}

#[cfg(test)]
mod tests {
    use factorflow_nn::tensors::download;

    use super::*;

    #[test]
    fn named_noise_follows_the_name_the_step_and_the_sample() {
        let draw = |step, name| download(Batch::drawn(step, &[0.0; 4]).normal(name, 500));
        let all = draw(1, "a");
        assert_eq!(download(Batch::drawn(1, &[0.0; 4]).part(1, 2).normal("a", 500)), all[500..1500]);
        let mean_product = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>() / b.len() as f32;
        assert!((mean_product(&all, &all) - 1.0).abs() < 0.1);
        for other in [&draw(2, "a")[..], &draw(1, "b"), &all[500..]] {
            assert!(mean_product(&all, other).abs() < 0.1);
        }
    }
}
