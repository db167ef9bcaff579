//! Logistic regression over two or more classes.

use super::{Labels, lbfgs};
use crate::stats::mean_and_variance;
use crate::vector::softmax;
use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use rayon::prelude::*;

const TILE_ROWS: usize = 256;
/// Rows are summed in this many parts whatever the number of threads, so the rounding never changes.
const PARTS: usize = 16;

/// Centres each feature and divides it by sqrt(variance + floor); a constant becomes zeros.
pub(crate) struct Scaler {
    /// Each feature's mean, and what it is then multiplied by.
    features: Vec<(f64, f64)>,
}

impl Scaler {
    /// From `columns`, `[features, rows]`.
    pub(crate) fn new<T: Copy + Into<f64>>(columns: ArrayView2<T>, floor: f64) -> Self {
        let features = columns.rows().into_iter().map(|feature| {
            let (mean, variance) = mean_and_variance(feature.iter().map(|&value| value.into()));
            (mean, if variance > 0.0 { (variance + floor).sqrt().recip() } else { 0.0 })
        });
        Self { features: features.collect() }
    }

    /// The scaled features and then a feature of ones, for the intercept: `[features + 1, rows]`.
    pub(crate) fn design<T: Copy + Into<f64>>(&self, columns: ArrayView2<T>) -> Array2<f64> {
        Array2::from_shape_fn((columns.nrows() + 1, columns.ncols()), |(feature, row)| {
            self.features.get(feature).map_or(1.0, |(mean, scale)| (columns[[feature, row]].into() - mean) * scale)
        })
    }

    /// The penalties on the scaled features' weights that equal a penalty of 1 on the unscaled ones'.
    pub(crate) fn unscaled_penalties(&self) -> Vec<f64> {
        self.features.iter().map(|(_, scale)| scale * scale).collect()
    }
}

/// Fitted weights, `[labels, features + 1]`.
pub(crate) struct Logistic(Array2<f64>);

impl Logistic {
    /// Minimises the sum of `class_weights` times cross-entropy, plus sum `penalties` w^2 / 2, over `design` from a
    /// [`Scaler`]. Features past the end of `penalties` have none.
    pub(crate) fn fit(design: ArrayView2<f64>, labels: &Labels, class_weights: &[f64], penalties: &[f64]) -> Self {
        let shape = (labels.counts.len(), design.nrows());
        let n = design.ncols();
        let part_rows = n.div_ceil(PARTS).max(TILE_ROWS);
        let weights = lbfgs::minimise(shape.0 * shape.1, |weights| {
            let weights = weights.view().into_shape_with_order(shape).expect("the sizes agree");
            let parts = labels.of_row.par_chunks(part_rows).enumerate().map(|(part, labels)| {
                let design = design.slice(s![.., part * part_rows..part * part_rows + labels.len()]);
                loss_and_gradient(weights, design, labels, class_weights)
            });
            let parts: Vec<_> = parts.collect();
            let (mut loss, mut gradient) =
                parts.into_iter().reduce(|a, b| (a.0 + b.0, a.1 + b.1)).expect("a row exists");
            for ((weights, mut gradient), &penalty) in
                weights.columns().into_iter().zip(gradient.columns_mut()).zip(penalties)
            {
                loss += penalty * weights.dot(&weights) / 2.0;
                gradient.scaled_add(penalty, &weights);
            }
            if shape.0 == 2 {
                // Two classes have one sigmoid: the first class's weights stay at zero.
                gradient.row_mut(0).fill(0.0);
            }
            (loss / n as f64, Array1::from_iter(gradient) / n as f64)
        });
        Self(weights.into_shape_with_order(shape).expect("the sizes agree"))
    }

    /// The probability of each label in each row of `design`: `[labels, rows]`.
    pub(crate) fn probabilities(&self, design: ArrayView2<f64>) -> Array2<f64> {
        probabilities(self.0.view(), design)
    }
}

fn probabilities(weights: ArrayView2<f64>, design: ArrayView2<f64>) -> Array2<f64> {
    let mut scores = Array2::zeros((weights.nrows(), design.ncols()));
    general_mat_mul(1.0, &weights, &design, 0.0, &mut scores);
    let mut p = Array2::zeros(scores.dim());
    softmax(scores.view(), p.view_mut());
    p
}

fn loss_and_gradient(
    weights: ArrayView2<f64>,
    design: ArrayView2<f64>,
    labels: &[u16],
    class_weights: &[f64],
) -> (f64, Array2<f64>) {
    let (mut loss, mut gradient) = (0.0, Array2::zeros(weights.dim()));
    for (design, labels) in design.axis_chunks_iter(Axis(1), TILE_ROWS).zip(labels.chunks(TILE_ROWS)) {
        let mut errors = probabilities(weights, design);
        let row_weights: Array1<f64> = labels.iter().map(|&label| class_weights[usize::from(label)]).collect();
        for (row, (&label, weight)) in labels.iter().zip(&row_weights).enumerate() {
            let p = &mut errors[[usize::from(label), row]];
            loss -= weight * p.ln();
            *p -= 1.0;
        }
        errors *= &row_weights;
        general_mat_mul(1.0, &errors, &design.t(), 1.0, &mut gradient);
    }
    (loss, gradient)
}
