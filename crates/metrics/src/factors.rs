//! The known factors of variation, as classes.

use crate::error::{Error, Input, Result, check_filled, check_finite};
use crate::limits::{MAX_CLASSES, MAX_FACTORS, MAX_ROWS};
use ndarray::{ArrayView1, ArrayView2};
use rayon::prelude::*;
use std::collections::BTreeSet;

/// A continuous factor is cut into this many bins of equal count.
pub(crate) const FACTOR_BINS: usize = 20;
/// A column with fractions and more different values than this is continuous.
pub(crate) const MAX_LEVELS: usize = 256;

/// The value of each factor in each row.
#[derive(Clone, Debug)]
pub struct Factors {
    names: Vec<String>,
    columns: Vec<Column>,
}

#[derive(Clone, Debug)]
struct Column {
    classes: Vec<u16>,
    size: usize,
    values: Values,
}

#[derive(Clone, Debug)]
enum Values {
    /// The value of each class.
    Levels(Vec<f64>),
    /// The value of each row.
    Continuous(Vec<f64>),
    /// Every row has a whole number of its own. Such a column has one class, so no score counts it.
    Identifier,
}

impl Factors {
    /// Makes classes of `values`, `[rows, factors]`, numbered in rising order of value.
    ///
    /// - Whole numbers are classes, up to 1,000 of them. More than 20 that never repeat are an identifier, and are
    ///   not scored.
    /// - Other numbers are classes if there are at most 20, or at most 256 with two rows for each on average.
    ///   Otherwise the column is continuous: trees fit its values, and other scores take 20 bins of equal count.
    pub fn new(values: ArrayView2<f64>, names: Vec<String>) -> Result<Self> {
        check_shape(values.dim(), &names)?;
        check_finite(Input::Factors, values)?;
        Self::from_columns(names, |factor, name| {
            let values = values.column(factor);
            // Adding zero turns -0 into 0.
            let mut sorted: Vec<f64> = values.iter().map(|value| value + 0.0).collect();
            sorted.sort_unstable_by(f64::total_cmp);
            let levels: Vec<f64> = sorted.chunk_by(|a, b| a == b).map(|run| run[0]).collect();
            let few = levels.len() <= (values.len() / 2).clamp(FACTOR_BINS, MAX_LEVELS);
            if few || levels.iter().all(|level| level.fract() == 0.0) {
                Column::discrete(values, levels, name)
            } else {
                Ok(Column::binned(values, &sorted))
            }
        })
    }

    /// [`Factors::new`] for whole numbers, `[rows, factors]`. Keeps two bytes for each.
    pub fn from_classes(classes: ArrayView2<u32>, names: Vec<String>) -> Result<Self> {
        check_shape(classes.dim(), &names)?;
        Self::from_columns(names, |factor, name| {
            let mut levels = BTreeSet::new();
            levels.extend(classes.column(factor).iter().copied());
            Column::discrete(classes.column(factor), levels.into_iter().map(f64::from).collect(), name)
        })
    }

    fn from_columns(names: Vec<String>, column: impl Fn(usize, &str) -> Result<Column> + Sync) -> Result<Self> {
        let columns: Vec<_> = names.par_iter().enumerate().map(|(factor, name)| column(factor, name)).collect();
        Ok(Self { names, columns: columns.into_iter().collect::<Result<_>>()? })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.columns[0].classes.len()
    }

    /// The name of each factor.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The number of classes of each factor: 1 for a constant or an identifier.
    pub fn sizes(&self) -> Vec<usize> {
        self.columns.iter().map(|column| column.size).collect()
    }

    pub(crate) fn count(&self) -> usize {
        self.columns.len()
    }

    /// The class of every row.
    pub(crate) fn classes(&self, factor: usize) -> &[u16] {
        &self.columns[factor].classes
    }

    /// The number as it was given.
    pub(crate) fn value(&self, factor: usize, row: usize) -> f64 {
        let column = &self.columns[factor];
        match &column.values {
            Values::Levels(levels) => levels[usize::from(column.classes[row])],
            Values::Continuous(values) => values[row],
            Values::Identifier => 0.0,
        }
    }

    pub(crate) fn is_continuous(&self, factor: usize) -> bool {
        matches!(self.columns[factor].values, Values::Continuous(_))
    }

    /// The same rows in another order.
    pub(crate) fn reordered(&self, rows: &[usize]) -> Self {
        let reorder = |column: &Column| Column {
            classes: rows.iter().map(|&row| column.classes[row]).collect(),
            size: column.size,
            values: match &column.values {
                Values::Continuous(values) => Values::Continuous(rows.iter().map(|&row| values[row]).collect()),
                other => other.clone(),
            },
        };
        Self { names: self.names.clone(), columns: self.columns.iter().map(reorder).collect() }
    }

    /// A sentence for each factor that is not scored as it was given.
    pub(crate) fn notes(&self, bin_continuous: bool) -> impl Iterator<Item = String> {
        self.names.iter().zip(&self.columns).filter_map(move |(name, column)| match column.values {
            Values::Identifier => Some(format!("factor `{name}` never repeats, like an identifier, and is left out")),
            Values::Continuous(_) if bin_continuous => {
                Some(format!("factor `{name}` is continuous and is cut into {FACTOR_BINS} bins of equal count"))
            }
            Values::Continuous(_) => Some(format!(
                "factor `{name}` is continuous: DCI and downstream fit it by regression, with R^2 for accuracy, and \
                 other scores cut it into {FACTOR_BINS} bins of equal count"
            )),
            Values::Levels(_) => (column.size == 1).then(|| format!("factor `{name}` is constant and is left out")),
        })
    }

    /// Whether every combination of classes occurs, and equally often.
    pub(crate) fn is_full_grid(&self) -> bool {
        self.grid().is_some()
    }

    /// On a full grid, the first row in each [cell](Self::cell).
    pub(crate) fn grid(&self) -> Option<Vec<u32>> {
        let cells = self.columns.iter().try_fold(1usize, |cells, column| cells.checked_mul(column.size));
        let cells = cells.filter(|&cells| self.rows().is_multiple_of(cells))?;
        let (mut counts, mut first) = (vec![0u32; cells], vec![0; cells]);
        for row in (0..self.rows()).rev() {
            let cell = self.cell(|factor| self.classes(factor)[row]);
            counts[cell] += 1;
            first[cell] = row as u32;
        }
        counts.iter().all(|&count| count == counts[0]).then_some(first)
    }

    /// The number of the combination that has this `class` of each factor.
    pub(crate) fn cell(&self, class: impl Fn(usize) -> u16) -> usize {
        self.columns
            .iter()
            .enumerate()
            .fold(0, |cell, (factor, column)| cell * column.size + usize::from(class(factor)))
    }
}

fn check_shape((rows, columns): (usize, usize), names: &[String]) -> Result<()> {
    check_filled(Input::Factors, (rows, columns))?;
    if rows > MAX_ROWS {
        Err(Error::TooManyRows(rows))
    } else if columns > MAX_FACTORS {
        Err(Error::TooManyFactors(columns))
    } else if names.len() != columns {
        Err(Error::NameCount { names: names.len(), columns })
    } else {
        Ok(())
    }
}

impl Column {
    fn discrete<T: Copy + Into<f64>>(values: ArrayView1<T>, levels: Vec<f64>, name: &str) -> Result<Self> {
        let size = levels.len();
        if size == values.len() && size > FACTOR_BINS {
            return Ok(Self { classes: vec![0; size], size: 1, values: Values::Identifier });
        }
        if size > MAX_CLASSES {
            return Err(Error::TooManyClasses { name: name.to_owned(), classes: size });
        }
        let classes =
            values.iter().map(|&value| levels.partition_point(|&level| level < value.into()) as u16).collect();
        Ok(Self { classes, size, values: Values::Levels(levels) })
    }

    /// Equal values share the bin of their middle rank, and bins left empty by that are dropped.
    fn binned(values: ArrayView1<f64>, sorted: &[f64]) -> Self {
        let mut lower_edges = Vec::new();
        let (mut rank, mut last_bin) = (0, None);
        for run in sorted.chunk_by(|a, b| a == b) {
            let bin = Some((rank + run.len() / 2) * FACTOR_BINS / sorted.len());
            if bin != last_bin {
                lower_edges.push(run[0]);
            }
            (rank, last_bin) = (rank + run.len(), bin);
        }
        let classes = values.iter().map(|value| lower_edges.partition_point(|edge| edge <= value) as u16 - 1).collect();
        Self { classes, size: lower_edges.len(), values: Values::Continuous(values.to_vec()) }
    }
}
