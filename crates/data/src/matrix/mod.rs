//! Codes, factors and features from `.npy`, `.npz`, safetensors, HDF5, CSV, TSV and JSON Lines files.
//!
//! The format is told from a file's first bytes. Of several arrays in one file, `FILE:NAME` picks one.

mod columns;
mod elements;
mod error;
pub(crate) mod npy;
mod source;
mod statistics;
#[cfg(test)]
mod tests;
mod writer;

use std::path::Path;

use ndarray::{Array2, Array3, ArrayD, Axis};

use crate::Table;
pub(crate) use columns::{ROW_NAMES, class_key, truth};
pub use error::MatrixError;
use error::Problem;
use source::{Contents, Values};
pub use statistics::read_statistics;
pub use writer::NpyWriter;

/// The names under which each kind of array is looked for in a file of several, best first.
const CODE_NAMES: &[&str] = &["codes", "code", "representations", "representation", "latents", "embeddings", "z", "mu"];
const FACTOR_NAMES: &[&str] = &["factors", "factor", "latents_classes", "labels", "attributes", "targets", "y"];
const CODE_SHAPES: &str = "[n, d] or [n, units, width]";
const FEATURE_NAMES: &[&str] = &["features", "feature", "feats", "activations", "embeddings"];

/// A model's codes for `n` inputs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Codes {
    /// Shaped `[n, units, width]`. The width is 1 unless the file has three axes.
    pub values: Array3<f32>,
    /// 3 if the file has three axes, otherwise 2.
    pub axes: usize,
    /// The units' names, if the file is a table with a header.
    pub names: Option<Vec<String>>,
}

/// The true factors of `n` inputs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FactorTable {
    /// Shaped `[n, factors]`. Words become class numbers from 0, in sorted order; false and true become 0 and 1.
    /// Letter case is ignored in words of three letters or more.
    pub values: Array2<f64>,
    /// From a table's header or an archive's `factor_names`; otherwise `factor_0`, `factor_1` and so on.
    pub names: Vec<String>,
    /// For each factor, the word of each class; none if it is of numbers.
    pub(crate) words: Vec<Vec<String>>,
}

/// By what a caller can see of them.
impl PartialEq for FactorTable {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values && self.names == other.names
    }
}

/// How factors are read.
#[derive(Default)]
pub(crate) struct Reading {
    /// How many rows are expected.
    pub(crate) rows: Option<usize>,
    /// Those of a table that are wanted.
    pub(crate) columns: Option<Vec<usize>>,
    /// Whether a missing value becomes NaN.
    pub(crate) gaps: bool,
}

impl Reading {
    pub(crate) fn for_rows(rows: usize) -> Self {
        Self { rows: Some(rows), ..Self::default() }
    }
}

impl Codes {
    /// Codes in memory, under the rules of [`read_codes`]. Errors call them `codes`.
    pub fn new(values: ArrayD<f32>, names: Option<Vec<String>>) -> Result<Self, MatrixError> {
        let checked = match values.ndim() {
            1..=3 if !values.is_empty() => finite(values, false),
            _ => Err(Problem::Shape { found: values.shape().to_vec(), expected: CODE_SHAPES }),
        };
        let values = checked.map_err(|problem| problem.at(Path::new("codes")))?;
        Ok(Self { axes: values.ndim().max(2), values: with_axes(values), names })
    }
}

/// Reads codes shaped `[n]`, `[n, units]` or `[n, units, width]`. Every value is finite.
pub fn read_codes(path: impl AsRef<Path>) -> Result<Codes, MatrixError> {
    Ok(codes_and_table(path.as_ref())?.0)
}

/// The codes, and the table that they are from if they are not from an array.
pub(crate) fn codes_and_table(path: &Path) -> Result<(Codes, Option<Table>), MatrixError> {
    let (values, names, table) = read_floats(path, CODE_NAMES, CODE_SHAPES, 3)?;
    let axes = values.ndim().max(2);
    Ok((Codes { values: with_axes(values), axes, names }, table))
}

/// Reads features shaped `[n]` or `[n, d]`. Every value is finite.
pub fn read_features(path: impl AsRef<Path>) -> Result<Array2<f32>, MatrixError> {
    Ok(with_axes(read_floats(path.as_ref(), FEATURE_NAMES, "[n, d]", 2)?.0))
}

/// Reads factors shaped `[n]` or `[n, factors]`: finite numbers, booleans or words.
pub fn read_factors(path: impl AsRef<Path>) -> Result<FactorTable, MatrixError> {
    Ok(factors(path.as_ref(), Reading::default())?.0)
}

/// Like [`read_factors`], for factors that go with `rows` codes.
///
/// In a table of whole numbers, a first row of `0,1,2` can be data or the header that pandas writes. Here the count
/// settles it. Any other count is returned as it is, for the caller to report.
pub fn read_factors_for(path: impl AsRef<Path>, rows: usize) -> Result<FactorTable, MatrixError> {
    Ok(factors(path.as_ref(), Reading::for_rows(rows))?.0)
}

/// The factors, and the table that they are from if they are not from an array.
pub(crate) fn factors(path: &Path, reading: Reading) -> Result<(FactorTable, Option<Table>), MatrixError> {
    let Reading { rows, columns, gaps } = reading;
    let read = || match source::open::<f64>(path, FACTOR_NAMES, "[n] or [n, factors]", 2)? {
        Contents::Table(mut table) => {
            let columns = columns.map_or_else(|| columns::select(&mut table, rows), Ok)?;
            Ok((columns::factors(&table, &columns, gaps)?, Some(table)))
        }
        Contents::Array { values, factor_names } => {
            let names = |count: usize| {
                let numbered = || (0..count).map(|column| format!("factor_{column}")).collect();
                factor_names.filter(|names| names.len() == count).unwrap_or_else(numbered)
            };
            let factors = match values {
                Values::Numbers(numbers) => {
                    let values: Array2<f64> = with_axes(finite(numbers, gaps)?);
                    FactorTable { names: names(values.ncols()), words: vec![Vec::new(); values.ncols()], values }
                }
                Values::Words(words) => {
                    let words: Array2<String> = with_axes(words);
                    let place = |row, column| format!("row {row}, column {column} (counting from 0)");
                    columns::word_factors(&words, names(words.ncols()), gaps, place)?
                }
            };
            Ok((factors, None))
        }
    };
    read().map_err(|problem: Problem| problem.at(path))
}

impl FactorTable {
    /// The factors in these columns of a table.
    pub fn from_columns(table: &Table, columns: &[usize]) -> Result<Self, MatrixError> {
        Self::of_table(table, columns, false)
    }

    pub(crate) fn of_table(table: &Table, columns: &[usize], gaps: bool) -> Result<Self, MatrixError> {
        let width = table.width();
        if let Some(&column) = columns.iter().find(|&&column| column >= width) {
            return Err(Problem::NoSuchColumn { column, width }.at(table.path()));
        }
        columns::factors(table, columns, gaps).map_err(|problem| problem.at(table.path()))
    }

    /// The factors that `cells` spell, with a name for each column. Errors name the `origin`, and a cell's `place`
    /// from its row and its column's name.
    #[doc(hidden)]
    pub fn from_words(
        origin: &Path,
        cells: &Array2<String>,
        names: Vec<String>,
        gaps: bool,
        place: impl Fn(usize, &str) -> String,
    ) -> Result<Self, MatrixError> {
        let factors = columns::word_factors(cells, names.clone(), gaps, |row, column| place(row, &names[column]));
        factors.map_err(|problem| problem.at(origin))
    }
}

type Floats = (ArrayD<f32>, Option<Vec<String>>, Option<Table>);

fn read_floats(path: &Path, names: &[&str], shapes: &'static str, max_axes: usize) -> Result<Floats, MatrixError> {
    let read = || match source::open::<f32>(path, names, shapes, max_axes)? {
        Contents::Table(mut table) => {
            let columns = columns::select(&mut table, None)?;
            let columns = columns::without_remarks(&table, columns);
            let names = table.header().map(|_| columns::names(&table, &columns, "unit"));
            Ok((columns::floats(&table, &columns)?.into_dyn(), names, Some(table)))
        }
        Contents::Array { values: Values::Numbers(numbers), .. } => Ok((finite(numbers, false)?, None, None)),
        Contents::Array { values: Values::Words(_), .. } => Err(Problem::Words),
    };
    read().map_err(|problem: Problem| problem.at(path))
}

fn finite<T: Copy + Into<f64>>(values: ArrayD<T>, gaps: bool) -> Result<ArrayD<T>, Problem> {
    let is_fault = |value: f64| !(value.is_finite() || gaps && value.is_nan());
    let Some((at, &value)) = values.iter().enumerate().find(|&(_, &value)| is_fault(value.into())) else {
        return Ok(values);
    };
    let per_row = values.len() / values.len_of(Axis(0));
    let width = values.shape().get(2).copied().unwrap_or(1);
    let place = format!("row {}, column {} (counting from 0)", at / per_row, at % per_row / width);
    Err(Problem::NotFinite { place, value: value.into() })
}

/// Appends axes of length 1 until the array has as many as `D`.
fn with_axes<T, D: ndarray::Dimension>(mut values: ArrayD<T>) -> ndarray::Array<T, D> {
    while Some(values.ndim()) < D::NDIM {
        values.insert_axis_inplace(Axis(values.ndim()));
    }
    values.into_dimensionality().expect("arrays with more axes are refused when they are opened")
}
