//! The diffusion of Karras et al. (arXiv 2206.00364), for data with a deviation of 1/2, written with an angle.
//!
//! With `tan φ = 2σ`, the network `F` is given `y = 2 cos(φ) x + sin(φ) ε`, and the denoised image is
//! `D = (cos(φ) y + sin(φ) F) / 2`. Then `(1/σ² + 4) (D - x)²` is `(F - target)²`, and the flow is `dy/dφ = -F`.

use burn::tensor::Tensor;
use factorflow_base::{
    Error,
    random::{keyed, normals},
    rules::{self, Checked},
};
use factorflow_nn::solver::{Field, Sampler};
use serde::{Deserialize, Serialize};

/// The `σ` that sampling starts and ends at.
const SIGMAS: [f64; 2] = [80.0, 0.002];

/// `[sigma]`: `ln σ` is normal in training.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SigmaConfig {
    mean: f32,
    deviation: f32,
}

impl Default for SigmaConfig {
    fn default() -> Self {
        Self { mean: -1.2, deviation: 1.2 }
    }
}

impl SigmaConfig {
    pub(super) fn check(&self) -> Checked {
        rules::within("sigma.mean", self.mean, -8.0..=8.0)?;
        rules::within("sigma.deviation", self.deviation, 0.0..=4.0)
    }

    /// The `σ` of the sample that has this key.
    pub(super) fn draw(self, key: u32) -> f32 {
        (self.mean + self.deviation * normals(&mut keyed(key.into(), "sigma", 0), 1)[0]).exp()
    }
}

pub(super) fn angle(sigma: f32) -> f32 {
    (2.0 * sigma).atan()
}

/// What the network is told of `σ`.
pub(super) fn time(sigma: f32) -> f32 {
    250.0 * sigma.ln()
}

/// `y`, and the target `2 sin(φ) x - cos(φ) ε`. `phi` is `[batch, 1, 1, 1]`.
pub(super) fn noised(x: Tensor<4>, epsilon: Tensor<4>, phi: Tensor<4>) -> [Tensor<4>; 2] {
    let (sin, cos) = (phi.clone().sin(), phi.cos());
    [x.clone() * (cos.clone() * 2.0) + epsilon.clone() * sin.clone(), x * (sin * 2.0) - epsilon * cos]
}

/// From standard normal `y` to images, evenly in the angle. `network(σ, y)` is `F`, and `D` is clipped to [-1, 1].
pub(super) fn sample(network: &mut Field, y: Tensor<4>, sampler: &Sampler) -> Result<Tensor<4>, Error> {
    let [first, last] = SIGMAS.map(|sigma| (2.0 * sigma).atan());
    let mut field = |t: f64, y: Tensor<4>| {
        let phi = first + (last - first) * t;
        let kept = y.clone() * phi.cos();
        let twice_d = (network(phi.tan() / 2.0, y) * phi.sin() + kept.clone()).clamp(-2.0, 2.0);
        (twice_d - kept) * ((first - last) / phi.sin())
    };
    Ok(sampler.solve(&mut field, y)? / 2.0)
}

#[cfg(test)]
mod tests {
    use factorflow_nn::{solver::Solver, tensors::download};

    use super::*;
    use crate::testing::{assert_close, tensor};

    #[test]
    fn the_input_and_the_loss_are_those_of_the_papers_preconditioning() {
        let (x, epsilon, f) = (0.7f32, -1.3, 0.4);
        for sigma in [0.05f32, 0.5, 9.0] {
            let (v, x_sigma) = (sigma * sigma + 0.25, x + sigma * epsilon);
            let d = 0.25 / v * x_sigma + 0.5 * sigma / v.sqrt() * f;
            let [x_t, epsilon_t, phi] = [x, epsilon, angle(sigma)].map(|value| tensor(&[value], [1; 4]));
            let [y, target] = noised(x_t, epsilon_t, phi);
            assert_close(y, &[x_sigma / v.sqrt()]);
            assert_close((target - f).square(), &[(1.0 / (sigma * sigma) + 4.0) * (d - x).powi(2)]);
        }
    }

    /// For data from N(0, s²), `D = s² x_σ / (s² + σ²)`, and the flow scales a start by `s`.
    #[test]
    fn sampling_reaches_gaussian_data_and_stays_in_range() {
        let s = 0.2f64;
        let mut network = |sigma: f64, y: Tensor<4>| {
            let v = sigma * sigma + 0.25;
            y * ((s * s / (s * s + sigma * sigma) - 0.25 / v) * v / (0.5 * sigma))
        };
        let mut sampler = Sampler::default();
        (sampler.solver, sampler.steps) = (Solver::Midpoint, 200);
        let found = download(sample(&mut network, tensor(&[1.0, 9.0], [2, 1, 1, 1]), &sampler).unwrap());
        assert!((found[0] - 0.2).abs() < 1e-3 && (found[1] - 1.0).abs() < 0.03, "{found:?}");
    }
}
