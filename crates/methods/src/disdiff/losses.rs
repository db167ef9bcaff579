//! The formulas of DisDiff's two losses.

use burn::tensor::{Tensor, activation::log_softmax};

use crate::encdiff::diffusion::Diffusion;

/// Under the root of a squared distance, which has no derivative at 0. The fields start at 0, and so do the distances.
const FLOOR: f64 = 1e-10;

/// What training multiplies the summed fields by: `sqrt(α_n) (1 - ᾱ_{n-1}) / sqrt(1 - ᾱ_n)`.
pub(super) fn coefficient(diffusion: &Diffusion, n: usize) -> f64 {
    let [before, now] = [n.checked_sub(1), Some(n)].map(|n| diffusion.angle(n));
    now.cos() / before.cos() * before.sin().powi(2) / now.sin()
}

/// For each sample, `[batch, 1]`, two cross-entropies of telling which unit guided it, which `chosen` marks by a 1.
///
/// The codes, `[batch, units, width]`, are `z` of the image, `y` of its unguided estimate and `y_c` of the guided one.
/// That unit should move most, and should come most towards the image's.
pub(super) fn disentangling(z: Tensor<3>, y: Tensor<3>, y_c: Tensor<3>, chosen: Tensor<2>) -> Tensor<2> {
    let distance = |a: &Tensor<3>, b: &Tensor<3>| ((a.clone() - b.clone()).square().sum_dim(2) + FLOOR).sqrt();
    let [moved, approached] = [distance(&y_c, &y), distance(&y, &z) - distance(&y_c, &z)];
    -((log_softmax(moved, 1) + log_softmax(approached, 1)).flatten::<2>(1, 2) * chosen).sum_dim(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        encdiff::diffusion::DiffusionConfig,
        testing::{assert_close, tensor},
    };

    #[test]
    fn the_coefficient_is_that_of_the_betas() {
        let diffusion = Diffusion::new(&DiffusionConfig::default());
        let [first, second] = [0.0015, (0.0015f64.sqrt() * 998.0 / 999.0 + 0.0155f64.sqrt() / 999.0).powi(2)];
        let expected = (1.0 - second).sqrt() * first / (1.0 - (1.0 - first) * (1.0 - second)).sqrt();
        assert!(coefficient(&diffusion, 0) == 0.0 && (coefficient(&diffusion, 1) - expected).abs() < 1e-9);
    }

    #[test]
    fn the_chosen_unit_has_to_move_and_to_approach_the_images() {
        // The first unit moves by 3, from 5 away to 4 away. The second stays.
        let [z, y, y_c] = [[3., 4., 1., 1.], [0.; 4], [3., 0., 0., 0.]].map(|codes| tensor(&codes, [1, 2, 2]));
        for (chosen, sign) in [([1., 0.], -1.0), ([0., 1.], 1.0)] {
            let expected = (sign * 3f32).exp().ln_1p() + (sign * 1f32).exp().ln_1p();
            assert_close(disentangling(z.clone(), y.clone(), y_c.clone(), tensor(&chosen, [1, 2])), &[expected]);
        }
    }
}
