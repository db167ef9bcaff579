//! What can be wrong with the inputs.

use crate::limits::{MAX_CLASSES, MAX_CODES, MAX_FACTORS, MAX_FEATURES, MAX_PCA_WIDTH, MAX_ROWS};
use ndarray::{ArrayView2, Axis};
use rayon::prelude::*;

/// The result of a function of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Which input an [`Error`] is about, so that the caller can name its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// The codes, or the units that they come from.
    Codes,
    /// The factors.
    Factors,
    /// The first of two feature sets.
    FirstFeatures,
    /// The second of two feature sets.
    SecondFeatures,
}

impl std::fmt::Display for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Codes => "the codes",
            Self::Factors => "the factors",
            Self::FirstFeatures => "the first features",
            Self::SecondFeatures => "the second features",
        })
    }
}

/// An input that nothing can be scored from. Rows and columns count from 0.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error("{input} have {value} at row {row}, column {column} (counting from 0); remove or repair that row")]
    NonFinite { input: Input, row: usize, column: usize, value: f64 },
    #[error("{input} are empty: {rows} rows of {columns} columns")]
    Empty { input: Input, rows: usize, columns: usize },
    #[error("the codes have {codes} rows and the factors have {factors}; each needs one row per observation")]
    RowCounts { codes: usize, factors: usize },
    #[error("there are {names} factor names for {columns} columns")]
    NameCount { names: usize, columns: usize },
    #[error("the factors have {0} rows and the limit is {MAX_ROWS}; score a sample of them")]
    TooManyRows(usize),
    #[error("there are {0} factors and the limit is {MAX_FACTORS}; is the table transposed?")]
    TooManyFactors(usize),
    #[error("there are {0} codes per row and the limit is {MAX_CODES}; reduce them first, by PCA for instance")]
    TooManyCodes(usize),
    #[error("the units are {0} wide and the limit for PCA is {MAX_PCA_WIDTH}; are the last two axes swapped?")]
    TooWideForPca(usize),
    #[error(
        "factor `{name}` has {classes} different whole numbers or labels and the limit is {MAX_CLASSES}; \
         drop the column if it is an identifier, or add 0.5 to it if it is a measurement, to have it taken as continuous"
    )]
    TooManyClasses { name: String, classes: usize },
    #[error("cannot split {rows} rows into {train} to fit and {test} to test; each needs 1 or more, within the total")]
    Split { train: usize, test: usize, rows: usize },
    #[error("unknown {kind} `{name}`; choose from {known}")]
    UnknownName { kind: &'static str, name: String, known: String },
    #[error("the feature sets are {first} and {second} wide; make both with the same network")]
    FeatureWidths { first: usize, second: usize },
    #[error("the features are {0} wide and the limit is {MAX_FEATURES}; pool them first")]
    TooManyFeatures(usize),
    #[error("{0} have one row, and a distance between distributions needs two or more")]
    OneRow(Input),
    #[error("the saved statistics of {0} are not a mean and a covariance; save numpy.cov(features, rowvar=False)")]
    NotCovariance(Input),
}

impl Error {
    /// The input at fault, if it is one alone.
    pub fn input(&self) -> Option<Input> {
        match self {
            Self::NonFinite { input, .. }
            | Self::Empty { input, .. }
            | Self::OneRow(input)
            | Self::NotCovariance(input) => Some(*input),
            Self::TooManyCodes(_) | Self::TooWideForPca(_) => Some(Input::Codes),
            Self::NameCount { .. } | Self::TooManyRows(_) | Self::TooManyFactors(_) | Self::TooManyClasses { .. } => {
                Some(Input::Factors)
            }
            _ => None,
        }
    }
}

/// Refuses a matrix without rows or without columns.
pub(crate) fn check_filled(input: Input, (rows, columns): (usize, usize)) -> Result<()> {
    if rows == 0 || columns == 0 { Err(Error::Empty { input, rows, columns }) } else { Ok(()) }
}

/// Refuses a matrix with a NaN or an infinity, naming the first.
pub(crate) fn check_finite<T: Copy + Sync + Into<f64>>(input: Input, values: ArrayView2<T>) -> Result<()> {
    check_finite_rows(input, values.nrows(), |row| values.index_axis(Axis(0), row))
}

/// [`check_finite`] for rows of any shape; columns count along the flattened row.
pub(crate) fn check_finite_rows<'a, T: Copy + Into<f64> + 'a, D: ndarray::Dimension>(
    input: Input,
    rows: usize,
    row_at: impl Fn(usize) -> ndarray::ArrayView<'a, T, D> + Sync,
) -> Result<()> {
    let fault = (0..rows).into_par_iter().find_map_first(|row| {
        let values = row_at(row);
        if values.fold(true, |finite, &value| finite & value.into().is_finite()) {
            return None;
        }
        let (column, value) = values.iter().map(|&value| value.into()).enumerate().find(|(_, v)| !v.is_finite())?;
        Some(Error::NonFinite { input, row, column, value })
    });
    fault.map_or(Ok(()), Err)
}
