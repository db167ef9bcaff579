//! A discrete diffusion, `z_n = cos(a_n) z + sin(a_n) noise`, and sampling from a network that predicts the noise.
//!
//! The angles are the usual schedule in another form: `cos(a_n)^2` is the product of `1 - beta` up to step `n`.

use std::sync::Arc;

use burn::tensor::Tensor;
use factorflow_base::{
    Error,
    rules::{self, Checked},
};
use factorflow_nn::{
    solver::{Field, Sampler, Solver},
    unet::Unet,
};
use factorflow_train::method::Batch;
use serde::{Deserialize, Serialize};

use crate::flow::path;

/// `[diffusion]`
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DiffusionConfig {
    steps: usize,
    /// The first and the last `beta`. Its root is linear between them.
    betas: [f64; 2],
    /// 1 draws steps uniformly; more leans to the noise.
    shift: f64,
}

impl Default for DiffusionConfig {
    fn default() -> Self {
        Self { steps: 1000, betas: [0.0015, 0.0155], shift: 1.0 }
    }
}

impl DiffusionConfig {
    pub(crate) fn check(&self, table: &str) -> Checked {
        let [steps, betas, shift] = ["steps", "betas", "shift"].map(|name| format!("{table}.{name}"));
        rules::within(&steps, self.steps, 2..=10_000)?;
        self.betas.iter().try_for_each(|&beta| rules::within(&betas, beta, 1e-6..=0.5))?;
        rules::within(&shift, self.shift, 0.01..=100.0)?;
        let left = Diffusion::new(self).angles[self.steps - 1].cos();
        let rule = format!("leave less than a ten-thousandth of the signal at the last step. Lower them or `{steps}`");
        rules::require(left >= 1e-4, &betas, rule)
    }
}

/// A batch's latents after the forward diffusion, each to a step of its own.
pub(crate) struct Noised {
    /// The steps, as a U-Net takes them.
    pub(crate) n: Tensor<2>,
    /// `[batch, 1, 1, 1]`
    pub(crate) a_n: Tensor<4>,
    pub(crate) z_n: Tensor<4>,
    pub(crate) noise: Tensor<4>,
}

#[derive(Clone)]
pub(crate) struct Diffusion {
    angles: Arc<[f64]>,
    shift: f32,
}

impl Diffusion {
    pub(crate) fn new(&DiffusionConfig { steps, betas, shift }: &DiffusionConfig) -> Self {
        let [first, last] = betas.map(f64::sqrt);
        let angles = (0..steps).scan(1.0, |kept: &mut f64, n| {
            *kept *= 1.0 - (first + (last - first) * n as f64 / (steps - 1) as f64).powi(2);
            Some(kept.sqrt().acos())
        });
        Self { angles: angles.collect(), shift: shift as f32 }
    }

    /// A step to train on, for `u` uniform on [0, 1).
    fn draw(&self, u: f32) -> usize {
        let steps = self.angles.len();
        let share = 1.0 - path::shifted(u, self.shift);
        ((share * steps as f32) as usize).min(steps - 1)
    }

    /// `a_n`, which is 0 before the first step.
    pub(crate) fn angle(&self, n: Option<usize>) -> f64 {
        n.map_or(0.0, |n| self.angles[n])
    }

    /// `[batch, 1, 1, 1]`: a `value` of each sample's step.
    pub(crate) fn of_steps(&self, batch: &Batch, value: fn(&Self, usize) -> f64) -> Tensor<4> {
        let own = self.clone();
        batch.each(move |u| [value(&own, own.draw(u)) as f32]).unsqueeze_dims(&[2, 3])
    }

    /// The forward diffusion.
    pub(crate) fn noised(&self, batch: &Batch, unet: &Unet) -> Noised {
        let (own, sinusoids, z) = (self.clone(), unet.sinusoids(), batch.latents());
        let n = batch.each(move |u| sinusoids(own.draw(u) as f32));
        let (a_n, noise) = (self.of_steps(batch, |own, n| own.angles[n]), batch.noise().reshape(z.dims()));
        Noised { n, z_n: z * a_n.clone().cos() + noise.clone() * a_n.clone().sin(), a_n, noise }
    }

    /// The angle of a step, which may lie between two whole ones.
    pub(crate) fn angle_at(&self, n: f64) -> f64 {
        let [below, above] = [n.floor(), n.ceil()].map(|n| self.angles[(n as usize).min(self.angles.len() - 1)]);
        below + (above - below) * n.fract()
    }

    /// Carries `z` from the last step to the data. `noise(n, z_n)` is the network's prediction.
    pub(crate) fn sample(&self, noise: &mut Field, z: Tensor<4>, sampler: &Sampler) -> Result<Tensor<4>, Error> {
        match sampler.solver {
            Solver::Ddim => Ok(self.ddim(noise, z, sampler.steps)),
            _ => self.probability_flow(noise, z, sampler),
        }
    }

    /// From the angle `a` to the next one `b`, `z` becomes `(cos(b) z + sin(b - a) noise) / cos(a)`.
    fn ddim(&self, noise: &mut Field, mut z: Tensor<4>, steps: usize) -> Tensor<4> {
        let total = self.angles.len();
        let count = steps.min(total);
        let step = |index: usize| ((count - index) * total / count).checked_sub(1);
        for (n, next) in (0..count).filter_map(|index| Some((step(index)?, step(index + 1)))) {
            let a = self.angles[n];
            let b = self.angle(next);
            z = z.clone() * (b.cos() / a.cos()) + noise(n as f64, z) * ((b - a).sin() / a.cos());
        }
        z
    }

    /// Integrates `dz/da = (noise - sin(a) z) / cos(a)`, evenly in the angle.
    fn probability_flow(&self, noise: &mut Field, z: Tensor<4>, sampler: &Sampler) -> Result<Tensor<4>, Error> {
        let first = self.angles[self.angles.len() - 1];
        let mut field = |t: f64, z: Tensor<4>| {
            let angle = first * (1.0 - t);
            (noise(self.step_at(angle), z.clone()) - z * angle.sin()) * (-first / angle.cos())
        };
        sampler.solve(&mut field, z)
    }

    /// The step of an angle, between two whole ones.
    fn step_at(&self, angle: f64) -> f64 {
        let n = self.angles.partition_point(|&at| at < angle).clamp(1, self.angles.len() - 1);
        (n as f64 - (self.angles[n] - angle) / (self.angles[n] - self.angles[n - 1])).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;
    use factorflow_nn::tensors::{download, upload};

    use super::*;

    #[test]
    fn the_schedule_is_the_product_of_its_betas() {
        let diffusion = Diffusion::new(&DiffusionConfig { steps: 3, betas: [0.01, 0.09], shift: 1.0 });
        for (angle, kept) in diffusion.angles.iter().zip([0.99, 0.99 * 0.96, 0.99 * 0.96 * 0.91]) {
            assert!((angle.cos().powi(2) - kept).abs() < 1e-12);
        }
        assert_eq!([0.0, 0.5, 0.99].map(|u| diffusion.draw(u)), [2, 1, 0]);
    }

    /// For data from N(0, s^2) the best prediction is known, and the flow scales a start by `s` over its deviation.
    #[test]
    fn every_solver_reaches_gaussian_data() {
        let (diffusion, s) = (Diffusion::new(&DiffusionConfig::default()), 2.0);
        let variance = |angle: f64| (s * angle.cos()).powi(2) + angle.sin().powi(2);
        let mut noise = |n: f64, z: Tensor<4>| {
            let angle = diffusion.angle_at(n);
            z * (angle.sin() / variance(angle))
        };
        let expected = s / variance(diffusion.angles[999]).sqrt();
        for (solver, steps) in [(Solver::Ddim, 1000), (Solver::Rk4, 30), (Solver::Dopri5, 1)] {
            let mut sampler = Sampler::default();
            (sampler.solver, sampler.steps) = (solver, steps);
            let z = diffusion.sample(&mut noise, upload(vec![1.0], [1; 4], &Device::flex()), &sampler).unwrap();
            let z = f64::from(download(z)[0]);
            assert!((z / expected - 1.0).abs() < 0.005, "{solver:?}: {z}");
        }
    }
}
