//! Gradient-boosted trees with exact splits, as scikit-learn's `GradientBoostingClassifier` fits them by default.
//!
//! A plain search visits every row for every code at every level of every tree. Here each code's sorted order is cut
//! into blocks ([`blocks`]), a node keeps only sums per block, and those sums bound the gain of any split inside a
//! block. Only the blocks whose bound reaches the best gain so far are searched row by row ([`split`]), so the split
//! found is the one that the plain search finds.

mod blocks;
mod divergence;
mod members;
mod regression;
mod split;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use blocks::SortedCodes;
pub(crate) use regression::regress;

use super::Labels;
use crate::random::mix;
use crate::vector::softmax;
use divergence::Watch;
use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;
use std::sync::Mutex;
use tree::{Grower, Target};

pub(crate) const STAGES: usize = 100;
pub(crate) const DEPTH: usize = 3;
pub(crate) const LEARNING_RATE: f64 = 0.1;

/// What is kept of a fitted classifier.
pub(crate) struct Boosted {
    /// Each code's share of the gains of all splits; zeros if nothing was gained.
    pub(crate) importance: Vec<f64>,
    /// The score of each label in each test row, `[labels, rows]`.
    pub(crate) test_scores: Array2<f64>,
    /// Whether steps overshot so far that the fit got worse on its own training rows.
    pub(crate) diverged: bool,
}

/// Fits one classifier, and applies each tree to `test`, `[codes, rows]`, as it is grown. `seed` breaks ties.
///
/// No tree moves a score by more than `bound`. scikit-learn has no such bound: a leaf that holds a row of its class
/// with p near 0 takes a step of about 1 / p, which makes the leaf's other rows as wrong, and so on.
pub(crate) fn fit(train: &SortedCodes, labels: &Labels, test: ArrayView2<f32>, bound: f64, seed: u64) -> Boosted {
    const TILE_ROWS: usize = 256;
    let classes = labels.counts.len();
    let prior = |rows| Array2::from_shape_fn((classes, rows), |(label, _)| (labels.counts[label] as f64).ln());
    let (mut scores, mut test_scores) = (prior(train.rows), prior(test.ncols()));
    let mut p = Array2::zeros(scores.dim());
    // Two classes have one tree per stage: the first class's score stays put, which makes the softmax a sigmoid.
    let (first, step) = if classes == 2 { (1, 1.0) } else { (0, (classes - 1) as f64 / classes as f64) };
    let idle = Mutex::new(Vec::new());
    let idle = || idle.lock().expect("nothing panics under this lock");
    let (mut gains, mut watch) = (vec![0.0; test.nrows()], Watch::default());

    for stage in 0..STAGES {
        crate::interrupt::check();
        let tiles = scores.axis_chunks_iter(Axis(1), TILE_ROWS).zip(p.axis_chunks_iter_mut(Axis(1), TILE_ROWS));
        tiles.collect::<Vec<_>>().into_par_iter().for_each(|(scores, p)| softmax(scores, p));
        watch.stage(labels.of_row.iter().enumerate().map(|(row, &label)| p[[usize::from(label), row]]));

        let per_class = scores.rows_mut().into_iter().zip(test_scores.rows_mut()).enumerate().skip(first);
        let trees = per_class.collect::<Vec<_>>().into_par_iter().map(|(label, (mut scores, mut test_scores))| {
            let p = p.row(label).to_slice().expect("a class's rows are adjacent");
            let target = Target { labels: &labels.of_row, label: label as u16, p };
            let reused = idle().pop();
            let mut grower = reused.unwrap_or_else(|| Grower::new(train));
            let tree = grower.grow(&target, LEARNING_RATE * step, bound, mix(seed, (stage * classes + label) as u64));
            grower.add_to_training_rows(&tree, scores.as_slice_mut().expect("a class's rows are adjacent"));
            idle().push(grower);
            tree.add_to(test, test_scores.as_slice_mut().expect("a class's rows are adjacent"));
            tree
        });
        for tree in trees.collect::<Vec<_>>() {
            watch.tree(&tree.values);
            tree.branches.iter().for_each(|branch| gains[branch.code] += branch.gain);
        }
    }
    Boosted { importance: shares(gains), test_scores, diverged: watch.diverged }
}

/// Each gain over their sum; zeros if nothing was gained.
fn shares(gains: Vec<f64>) -> Vec<f64> {
    let total: f64 = gains.iter().sum();
    if total > 0.0 { gains.into_iter().map(|gain| gain / total).collect() } else { gains }
}
