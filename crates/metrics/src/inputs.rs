//! The checked inputs of an evaluation, and the rows that each score reads.

use crate::error::{Error, Input, Result, check_filled, check_finite, check_finite_rows};
use crate::evaluation::{Evaluation, Options, Outcome};
use crate::factors::Factors;
use crate::learn::Labels;
use crate::limits::{MAX_CODES, check_fit};
use crate::random::{Purpose, stream};
use crate::stats::class_counts;
use ndarray::{Array2, ArrayView2, ArrayView3, Axis};

const TRAIN_ROWS: usize = 10_000;
const TEST_ROWS: usize = 5_000;

#[derive(Clone)]
pub(crate) struct Inputs<'a> {
    /// `[rows, codes]`.
    pub(crate) codes: ArrayView2<'a, f32>,
    /// `[rows, units, width]`.
    pub(crate) units: ArrayView3<'a, f32>,
    pub(crate) factors: &'a Factors,
    pub(crate) seed: u64,
    bin_continuous: bool,
    pub(crate) train: Vec<usize>,
    pub(crate) test: Vec<usize>,
    /// The rows of the scores that have no test.
    pub(crate) sample: Vec<usize>,
}

impl<'a> Inputs<'a> {
    pub(crate) fn new(
        codes: ArrayView2<'a, f32>,
        units: Option<ArrayView3<'a, f32>>,
        factors: &'a Factors,
        options: &Options,
    ) -> Result<Self> {
        let rows = factors.rows();
        check_shape(codes.dim(), rows)?;
        if let Some(units) = units {
            let (unit_rows, count, width) = units.dim();
            check_shape((unit_rows, count.max(width) * usize::from(!units.is_empty())), rows)?;
            check_finite_rows(Input::Codes, rows, |row| units.index_axis(Axis(0), row))?;
        }
        check_finite(Input::Codes, codes)?;

        let (train, test, sample) = match options.split {
            Some((train, test)) if train == 0 || test == 0 || train.saturating_add(test) > rows => {
                return Err(Error::Split { train, test, rows });
            }
            Some((train, test)) => ((0..train).collect(), (train..train + test).collect(), (0..rows).collect()),
            None => {
                let count = rows.min(TRAIN_ROWS + TEST_ROWS);
                let drawn =
                    rand::seq::index::sample(&mut stream(options.seed, Purpose::Rows, 0), rows, count).into_vec();
                let (train, test) = drawn.split_at(count - count / 3);
                (train.to_vec(), test.to_vec(), drawn[..count.min(TRAIN_ROWS)].to_vec())
            }
        };
        let units = units.unwrap_or(codes.insert_axis(Axis(2)));
        Ok(Self {
            codes,
            units,
            factors,
            seed: options.seed,
            bin_continuous: options.bin_continuous,
            train,
            test,
            sample,
        })
    }

    /// The same codes and rows, against other factors.
    pub(crate) fn against<'b>(&'b self, factors: &'b Factors) -> Inputs<'b> {
        let Self { seed, bin_continuous, train, test, sample, .. } = self.clone();
        Inputs {
            codes: self.codes.view(),
            units: self.units.view(),
            factors,
            seed,
            bin_continuous,
            train,
            test,
            sample,
        }
    }

    /// The codes of these rows, transposed: `[codes, rows]`.
    pub(crate) fn columns(&self, rows: &[usize]) -> Array2<f32> {
        let mut columns = Array2::zeros((self.codes.ncols(), rows.len()));
        for (mut column, &row) in columns.columns_mut().into_iter().zip(rows) {
            column.assign(&self.codes.row(row));
        }
        columns
    }

    /// One code in each of the sampled rows.
    pub(crate) fn sampled(&self, code: usize) -> Vec<f64> {
        self.sample.iter().map(|&row| self.codes[[row, code]].into()).collect()
    }

    /// A factor's class in each of these rows.
    pub(crate) fn classes(&self, factor: usize, rows: &[usize]) -> Vec<u16> {
        let classes = self.factors.classes(factor);
        rows.iter().map(|&row| classes[row]).collect()
    }

    /// A factor's value in each of these rows.
    pub(crate) fn values(&self, factor: usize, rows: &[usize]) -> Vec<f64> {
        rows.iter().map(|&row| self.factors.value(factor, row)).collect()
    }

    /// Whether the trees fit a factor's values, and not its classes.
    pub(crate) fn regresses(&self, factor: usize) -> bool {
        !self.bin_continuous && self.factors.is_continuous(factor)
    }

    /// The test accuracy, or R^2, of the best guess that ignores the codes.
    pub(crate) fn guessing(&self, factor: usize) -> f64 {
        let commonest = class_counts(self.factors.classes(factor)).into_iter().max().unwrap_or(0);
        if self.regresses(factor) { 0.0 } else { commonest as f64 / self.factors.rows() as f64 }
    }

    /// Each factor's labels in these rows; `None` for one that does not vary there.
    pub(crate) fn labels(&self, rows: &[usize]) -> Vec<Option<Labels>> {
        (0..self.factors.count()).map(|factor| Labels::new(&self.classes(factor, rows))).collect()
    }

    /// Whether classifiers can be fitted on the training rows and tested. Notes how those differ from the published.
    pub(crate) fn check_split(&self, out: &mut Evaluation) -> Outcome<()> {
        let (train, test) = (self.train.len(), self.test.len());
        if test == 0 {
            return Err("needs three or more rows, to fit on some and test on the rest".to_owned());
        }
        self.check_fit(train + test)?;
        out.depart("training and test rows are disjoint; the published protocol draws both with replacement");
        if (train, test) != (TRAIN_ROWS, TEST_ROWS) {
            out.depart(format!(
                "classifiers use {train} training and {test} test rows, not {TRAIN_ROWS} and {TEST_ROWS}"
            ));
        }
        self.note_unvaried(&self.train, "training", out);
        Ok(())
    }

    /// Notes how the rows of the scores without a test differ from the published.
    pub(crate) fn note_sample(&self, out: &mut Evaluation) {
        let rows = self.sample.len();
        out.depart(format!("mutual information uses {rows} different rows, not {TRAIN_ROWS} draws with replacement"));
        self.note_unvaried(&self.sample, "sampled", out);
    }

    /// Whether a classifier for each factor on this many rows is within the limits.
    pub(crate) fn check_fit(&self, rows: usize) -> Outcome<()> {
        check_fit(rows, self.codes.ncols(), self.factors.sizes().iter().sum())
    }

    fn note_unvaried(&self, rows: &[usize], which: &str, out: &mut Evaluation) {
        for ((labels, size), name) in self.labels(rows).iter().zip(self.factors.sizes()).zip(self.factors.names()) {
            if labels.is_none() && size > 1 {
                out.depart(format!("factor `{name}` has one value in the {which} rows and is left out there"));
            }
        }
    }
}

fn check_shape((rows, columns): (usize, usize), factor_rows: usize) -> Result<()> {
    check_filled(Input::Codes, (rows, columns))?;
    if rows != factor_rows {
        Err(Error::RowCounts { codes: rows, factors: factor_rows })
    } else if columns > MAX_CODES {
        Err(Error::TooManyCodes(columns))
    } else {
        Ok(())
    }
}
