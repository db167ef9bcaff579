//! The true factors of a dataset's rows, and the tables that give factors and pairs.

mod index;
mod join;
mod pairs;
mod table;

use std::collections::HashSet;

pub(crate) use index::Index;
pub use join::read_joined;
use ndarray::{Array2, ArrayView2};
pub(crate) use pairs::read_pairs;
pub(crate) use table::{is_table, read_labels};

/// The factors of every row. They need not form a full grid.
#[derive(Clone, Debug, PartialEq)]
pub struct Labels {
    names: Vec<String>,
    values: Array2<f64>,
}

impl Labels {
    pub(crate) fn new(names: Vec<String>, values: Array2<f64>) -> Self {
        debug_assert_eq!(names.len(), values.ncols());
        Self { names, values }
    }

    /// The first `rows` of the grid with these sizes, last factor fastest.
    pub(crate) fn grid(names: Vec<String>, sizes: &[usize], rows: usize) -> Self {
        let strides: Vec<usize> = (0..sizes.len()).map(|factor| sizes[factor + 1..].iter().product()).collect();
        let level = |(row, factor): (usize, usize)| (row / strides[factor] % sizes[factor]) as f64;
        Self::new(names, Array2::from_shape_fn((rows, sizes.len()), level))
    }

    /// The names of the factors.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// `[rows, factors]`, all finite: level numbers for a benchmark, class numbers for words, and numbers as given.
    pub fn values(&self) -> ArrayView2<'_, f64> {
        self.values.view()
    }

    /// The number of distinct values of each factor.
    pub fn levels(&self) -> Vec<usize> {
        // Adding zero makes -0 and 0 one value.
        let distinct = |values: ndarray::ArrayView1<f64>| {
            let mut seen = HashSet::new();
            values.iter().filter(|&value| seen.insert((value + 0.0).to_bits())).count()
        };
        self.values.columns().into_iter().map(distinct).collect()
    }
}
