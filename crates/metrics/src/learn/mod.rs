//! The classifiers and the clustering that the scores are defined by.

pub(crate) mod boost;
pub(crate) mod kmeans;
mod lbfgs;
pub(crate) mod logistic;
pub(crate) mod svm;

use crate::stats::{argmax, class_counts, share};
use ndarray::ArrayView2;

/// The classes of the training rows, renumbered so that each of 0..K occurs, with K >= 2.
pub(crate) struct Labels {
    pub(crate) of_row: Vec<u16>,
    /// The rows with each label.
    pub(crate) counts: Vec<usize>,
    /// The class that each label stands for.
    pub(crate) classes: Vec<u16>,
}

impl Labels {
    /// `None` if fewer than two classes occur.
    pub(crate) fn new(of_row: &[u16]) -> Option<Self> {
        let (classes, counts): (Vec<u16>, Vec<usize>) =
            (0..).zip(class_counts(of_row)).filter(|&(_, count)| count > 0).unzip();
        let of_row = of_row.iter().map(|class| classes.partition_point(|other| other < class) as u16).collect();
        (classes.len() >= 2).then_some(Self { of_row, counts, classes })
    }

    /// n / (K n_k) for each label: the weights that make all count equally.
    pub(crate) fn balanced_weights(&self) -> Vec<f64> {
        self.counts.iter().map(|&count| self.of_row.len() as f64 / (self.counts.len() * count) as f64).collect()
    }

    /// How often the largest of `scores`, `[labels, rows]`, is the row's true class. A class never seen is wrong.
    pub(crate) fn accuracy(&self, scores: ArrayView2<f64>, truth: &[u16]) -> f64 {
        let predictions = scores.columns().into_iter().map(|scores| self.classes[argmax(scores.iter().copied())]);
        share(predictions.zip(truth).map(|(predicted, &class)| predicted == class)).unwrap_or(0.0)
    }
}
