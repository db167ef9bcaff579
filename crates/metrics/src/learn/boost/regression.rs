//! Boosted trees for a continuous factor, as scikit-learn's `GradientBoostingRegressor` fits them by default.

use super::tree::Grower;
use super::{LEARNING_RATE, STAGES, SortedCodes, shares};
use crate::random::mix;
use crate::stats::{extent, mean, mean_and_variance};
use ndarray::ArrayView2;

/// Fits the values `y` of the training rows. Gives each code's share of the gains, and the share of the variance of
/// `truth` that is explained on `test`, `[codes, rows]`: R^2, or 0 if that is negative or undefined.
pub(crate) fn regress(
    train: &SortedCodes,
    y: &[f64],
    test: ArrayView2<f32>,
    truth: &[f64],
    seed: u64,
) -> (Vec<f64>, f64) {
    // Trees take residuals in [-1, 1]. Halving first keeps the range of any finite values finite.
    let (low, high) = extent(y.iter().chain(truth).map(|value| value / 2.0));
    let range = (high - low).max(f64::MIN_POSITIVE);
    let [y, truth] =
        [y, truth].map(|values| values.iter().map(|value| (value / 2.0 - low) / range / 2.0).collect::<Vec<f64>>());

    let start = mean(y.iter().copied()).unwrap_or(0.0);
    let (mut fitted, mut predicted) = (vec![start; y.len()], vec![start; truth.len()]);
    let (mut grower, mut gains) = (Grower::new(train), vec![0.0; test.nrows()]);
    for stage in 0..STAGES {
        crate::interrupt::check();
        let residuals = y.iter().zip(&fitted).map(|(y, fitted)| (y - fitted).clamp(-1.0, 1.0));
        let tree = grower.grow_means(residuals, LEARNING_RATE, mix(seed, stage as u64));
        grower.add_to_training_rows(&tree, &mut fitted);
        tree.add_to(test, &mut predicted);
        tree.branches.iter().for_each(|branch| gains[branch.code] += branch.gain);
    }
    let error = mean(truth.iter().zip(&predicted).map(|(y, predicted)| (y - predicted).powi(2))).unwrap_or(0.0);
    let (_, variance) = mean_and_variance(truth.iter().copied());
    (shares(gains), if variance > 0.0 { (1.0 - error / variance).max(0.0) } else { 0.0 })
}
