//! The true factors of a dataset's rows, and the tables that give factors and pairs.

mod index;
mod join;
mod pairs;
mod paths;
mod table;

use std::collections::HashSet;

pub(crate) use index::Index;
pub use join::{read_codes_of, read_joined};
use ndarray::{Array2, ArrayView2, Axis};
pub(crate) use pairs::read_pairs;
pub(crate) use paths::from_paths;
pub(crate) use table::{is_table, read_labels};

use crate::FactorTable;
use crate::error::{Error, some_of};
use crate::matrix::{class_key, truth};
use crate::table::same_name;

/// The factors of every row. They need not form a full grid.
#[derive(Clone, Debug)]
pub struct Labels {
    names: Vec<String>,
    values: Array2<f64>,
    /// For each factor, the word of each class; none if it is of numbers.
    pub(crate) words: Vec<Vec<String>>,
}

/// By what a caller can see of them.
impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values && self.names == other.names
    }
}

impl From<FactorTable> for Labels {
    fn from(FactorTable { values, names, words }: FactorTable) -> Self {
        Self { names, values, words }
    }
}

impl Labels {
    pub(crate) fn new(names: Vec<String>, values: Array2<f64>) -> Self {
        debug_assert_eq!(names.len(), values.ncols());
        Self { words: vec![Vec::new(); names.len()], names, values }
    }

    pub(crate) fn of_rows(&self, rows: &[usize]) -> Self {
        Self { names: self.names.clone(), values: self.values.select(Axis(0), rows), words: self.words.clone() }
    }

    /// Only the factors that `data.factors` names, in its order.
    pub(crate) fn of_factors(&self, names: &[String]) -> Result<Self, Error> {
        let factors = chosen(names, |name| self.factor(name))?;
        let (names, words) = factors.iter().map(|&at| (self.names[at].clone(), self.words[at].clone())).unzip();
        Ok(Self { names, values: self.values.select(Axis(1), &factors), words })
    }

    /// The place of the factor of this name, however it is spelt; or a sentence that lists the names.
    #[doc(hidden)]
    pub fn factor(&self, name: &str) -> Result<usize, String> {
        let exact = self.names.iter().position(|own| own == name);
        let found = exact.or_else(|| self.names.iter().position(|own| same_name(own, name)));
        found.ok_or_else(|| format!("there is no factor `{name}`. The factors are {}", some_of(&self.names)))
    }

    /// The value that a word or a number stands for, if a row has it; or a sentence that lists the values.
    pub(crate) fn value_of(&self, factor: usize, text: &str) -> Result<f64, String> {
        let (words, values) = (&self.words[factor], self.values.column(factor));
        let found = match words.is_empty() {
            // Arrays often hold single precision, in which 0.1 is another number.
            true => text.parse().ok().or(truth(text)).and_then(|wanted: f64| {
                values.iter().copied().find(|&value| value == wanted || value == f64::from(wanted as f32))
            }),
            false => words.iter().position(|word| *word == class_key(text)).map(|class| class as f64),
        };
        found.ok_or_else(|| {
            let mut levels: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
            levels.sort_by(f64::total_cmp);
            levels.dedup();
            let known = if words.is_empty() { levels.iter().map(f64::to_string).collect() } else { words.clone() };
            format!("no row has `{text}` as its {}. Its values are {}", self.names[factor], some_of(&known))
        })
    }

    /// The rows that lack no label.
    pub(crate) fn complete_rows(&self) -> Vec<usize> {
        (0..self.values.nrows()).filter(|&row| self.values.row(row).iter().all(|value| !value.is_nan())).collect()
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
            values.iter().filter(|&value| !value.is_nan() && seen.insert((value + 0.0).to_bits())).count()
        };
        self.values.columns().into_iter().map(distinct).collect()
    }
}

/// What `find` makes of each name in `data.factors`.
fn chosen(names: &[String], find: impl Fn(&str) -> Result<usize, String>) -> Result<Vec<usize>, Error> {
    let mut seen = HashSet::new();
    let once = |name: &String| match find(name)? {
        place if seen.insert(place) => Ok(place),
        _ => Err(format!("`{name}` is named twice")),
    };
    names.iter().map(once).collect::<Result<_, _>>().map_err(|problem| Error::Setting { key: "factors", problem })
}
