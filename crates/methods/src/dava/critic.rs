//! DAVA's discriminator, which tells the images of real codes from those of shuffled ones, and what follows from it.

use burn::tensor::Tensor;
use factorflow_base::rules::{self, Checked};
use factorflow_kernels::{Activation, Likelihood, group_norm, summed_error};
use factorflow_nn::{
    convnet::{ConvEncoder, ConvEncoderConfig},
    params::{Layout, Weights},
    tensors::Dims,
};
use serde::{Deserialize, Serialize};

pub(super) const NETWORK: &str = "discriminator";
/// An image counts as that of a real code above this probability.
const THRESHOLD: f64 = 0.6;

/// `[capacity]`
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CapacityConfig {
    /// How much it changes in a step.
    step: f64,
    limit: f64,
}

impl Default for CapacityConfig {
    fn default() -> Self {
        Self { step: 4e-5, limit: 8.0 }
    }
}

impl CapacityConfig {
    pub(super) fn check(&self) -> Checked {
        rules::within("capacity.step", self.step, 0.0..=1.0)?;
        rules::weight("capacity.limit", self.limit)
    }

    /// It grows while the discriminator fails, and shrinks while that succeeds, but not below 0.
    pub(super) fn next(&self, capacity: Tensor<1>, accuracy: Tensor<1>) -> Tensor<1> {
        let change = accuracy.clone().lower_equal_elem(0.501).float() - accuracy.greater_elem(0.51).float();
        (capacity + change * self.step).clamp(0.0, self.limit)
    }
}

pub(super) struct Critic(ConvEncoder);

impl Critic {
    pub(super) fn new(layout: &mut Layout, config: &ConvEncoderConfig, image: Dims) -> Self {
        Self(ConvEncoder::new(layout.scope(NETWORK), config, image, 1))
    }

    /// `[batch, 1]`. While it `judges`, no gradient reaches its weights, nor goes through the batch's statistics.
    pub(super) fn logits(&self, w: &Weights, images: Tensor<4>, judges: bool) -> Tensor<2> {
        let per_image = |map: Tensor<4>| {
            let (channels, device) = (map.dims()[3], map.device().without_autodiff());
            let (one, zero) = (Tensor::ones([channels], &device), Tensor::zeros([channels], &device));
            group_norm(map, one, zero, channels, 1e-5, None, Activation::Identity)
        };
        let w = if judges { &w.frozen() } else { w };
        let across_the_batch = |rows: Tensor<2>| {
            let rows = w.output(rows);
            let seen = if judges { rows.clone().without_autodiff() } else { rows.clone() };
            let mean = seen.clone().mean_dim(0);
            w.input((rows - mean.clone()) / ((seen - mean).square().mean_dim(0) + 1e-5).sqrt())
        };
        w.output(self.0.normalised(w, w.input(images), per_image, across_the_batch))
    }
}

/// The cross-entropy, summed over the images.
pub(super) fn error(logits: Tensor<2>, targets: Tensor<2>) -> Tensor<1> {
    summed_error(logits, targets, Likelihood::Bernoulli)
}

/// The mean of the shares of real and of shuffled codes that are told correctly.
pub(super) fn accuracy([real, shuffled]: [Tensor<2>; 2]) -> Tensor<1> {
    let taken_for_real = |logits: Tensor<2>| logits.greater_elem((THRESHOLD / (1.0 - THRESHOLD)).ln()).float().mean();
    (taken_for_real(real.without_autodiff()) - taken_for_real(shuffled.without_autodiff()) + 1.0) / 2.0
}

/// `0.3 w` and `0.001 min(w, 1)` but for their first factors, where `w = max(0, 100 (accuracy - 0.5))`.
pub(super) fn pressures(accuracy: Tensor<1>) -> [Tensor<1>; 2] {
    let w = ((accuracy - 0.5) * 100.0).clamp_min(0.0);
    [w.clone(), w.clamp_max(1.0)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, tensor};

    #[test]
    fn the_accuracy_has_its_threshold_at_six_tenths() {
        // The logit of 0.6 is 0.405.
        let [real, shuffled] = [[0.5, 0.4, 3.0, 1.0], [0.4, -2.0, 0.0, 0.1]].map(|logits| tensor(&logits, [4, 1]));
        assert_close(accuracy([real, shuffled]), &[7.0 / 8.0]);
    }

    #[test]
    fn the_capacity_and_the_pressures_follow_the_accuracy() {
        let (config, accuracy) = (CapacityConfig { step: 0.5, limit: 2.0 }, [0.4, 0.5, 0.505, 0.6, 0.6]);
        let next = config.next(tensor(&[1.0, 1.8, 1.0, 1.0, 0.2], [5]), tensor(&accuracy, [5]));
        assert_close(next, &[1.5, 2.0, 1.0, 0.5, 0.0]);
        let [encoder, decoder] = pressures(tensor(&accuracy, [5]));
        assert_close(encoder, &[0.0, 0.0, 0.5, 10.0, 10.0]);
        assert_close(decoder, &[0.0, 0.0, 0.5, 1.0, 1.0]);
    }
}
