//! The linear path from noise at `t = 0` to data at `t = 1`, and the times at which training looks at it.

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use crate::{
    config::rules::{self, Checked},
    tensors::upload,
};

/// `[time]`
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TimeConfig {
    /// 1 draws `t` uniformly; more leans to the noise, less to the data.
    shift: f64,
    /// What `t` is multiplied by on its way into the U-Net's sinusoids.
    scale: f64,
}

impl Default for TimeConfig {
    fn default() -> Self {
        Self { shift: 1.0, scale: 1000.0 }
    }
}

impl TimeConfig {
    pub(super) fn check(&self) -> Checked {
        rules::within("time.shift", self.shift, 0.01..=100.0)?;
        rules::within("time.scale", self.scale, 0.01..=10_000.0)
    }

    /// `t = u / (u + shift (1 - u))` for `u` uniform on [0, 1).
    pub(super) fn draw(&self, u: f32) -> f32 {
        u / (u + self.shift as f32 * (1.0 - u))
    }

    pub(super) fn for_network(&self, t: f32) -> f32 {
        t * self.scale as f32
    }
}

/// Eq. 10 and 11: `z_t = (1 - t) z_0 + t z_1` and `u_t = z_1 - z_0`. `t` is `[batch, 1, 1, 1]`.
pub(super) fn linear(z_0: Tensor<4>, z_1: Tensor<4>, t: Tensor<4>) -> (Tensor<4>, Tensor<4>) {
    let u_t = z_1 - z_0.clone();
    (z_0 + u_t.clone() * t, u_t)
}

/// The velocity at `z_t` if the data were Gaussian, with this `mean` and `deviation`:
///
/// `((1 - t) mean + (t deviation^2 - (1 - t)) z_t) / (t^2 deviation^2 + (1 - t)^2)`
///
/// Any field can be written so before `t = 1`, since the mean may depend on `z_t` and `t`. A network that gives the mean
/// need not learn to pass the noise through, and at every time its target is near the latent itself.
pub(super) fn towards(mean: Tensor<4>, deviation: f32, z_t: Tensor<4>, t: &[f32]) -> Tensor<4> {
    let (variance, device) = (deviation * deviation, z_t.device().without_autodiff());
    let weight = |numerator: &dyn Fn(f32) -> f32| {
        let weights = t.iter().map(|&t| numerator(t) / (t * t * variance + (1.0 - t).powi(2)));
        upload(weights.collect(), [t.len(), 1, 1, 1], &device)
    };
    mean * weight(&|t| 1.0 - t) + z_t * weight(&|t| t * variance - (1.0 - t))
}

/// Eq. 13, as a mean over elements.
pub(super) fn flow_matching(v: Tensor<4>, u_t: Tensor<4>) -> Tensor<1> {
    (v - u_t).square().mean()
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;

    use super::*;
    use crate::{Sampler, tensors::download};

    #[test]
    fn the_path_runs_from_noise_to_data_at_a_constant_velocity() {
        let column = |values: [f32; 3]| upload(values.to_vec(), [3, 1, 1, 1], &Device::flex());
        let (z_t, u_t) = linear(column([2.0; 3]), column([6.0; 3]), column([0.0, 0.25, 1.0]));
        assert_eq!(download(z_t), [2.0, 3.0, 6.0]);
        assert_eq!(download(flow_matching(column([4.0, 4.0, 1.0]), u_t)), [3.0]);
    }

    #[test]
    fn the_gaussian_field_carries_standard_noise_to_its_mean_and_deviation() {
        let column = |values: [f32; 2]| upload(values.to_vec(), [2, 1, 1, 1], &Device::flex());
        let mut field = |t: f64, z_t| towards(column([3.0; 2]), 0.25, z_t, &[t as f32; 2]);
        let z_1 = download(Sampler::default().solve(&mut field, column([0.0, -2.0])).unwrap());
        assert!((z_1[0] - 3.0).abs() < 1e-3 && (z_1[1] - 2.5).abs() < 1e-3, "{z_1:?}");
    }

    #[test]
    fn a_shift_moves_the_median_time_towards_the_noise() {
        assert_eq!(TimeConfig::default().draw(0.3), 0.3);
        let shifted = TimeConfig { shift: 3.0, ..TimeConfig::default() };
        assert_eq!([0.0, 0.5, 1.0].map(|u| shifted.draw(u)), [0.0, 0.25, 1.0]);
    }
}
