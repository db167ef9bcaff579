//! From a vector per unit to the numbers that are scored.

use crate::error::{Error, Result};
use crate::limits::{MAX_CODES, MAX_PCA_WIDTH};
use crate::moments::mean_and_covariance;
use crate::stats::argmax;
use ndarray::{Array1, Array2, ArrayView2, ArrayView3, ArrayViewMut1, Axis};
use rayon::prelude::*;

/// How `[rows, units, width]` becomes `[rows, codes]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Representation {
    /// Each unit, centred and projected on its own first principal component: `units` codes.
    Pca,
    /// The sum of the units: `width` codes.
    Sum,
    /// Every coordinate as it is: `units * width` codes.
    Flat,
    /// As [`Self::Pca`], with 36 components shared evenly among the units, and at least one each: FDAE's protocol.
    Pca36,
}

impl Representation {
    /// Refuses a shape that [`represent`] would spend too long on, or that gives too many codes to score.
    pub fn check(self, units: usize, width: usize) -> Result<()> {
        let codes = match self {
            Self::Pca | Self::Pca36 if width > MAX_PCA_WIDTH => return Err(Error::TooWideForPca(width)),
            Self::Pca | Self::Pca36 => units * self.components(units, width),
            Self::Sum => width,
            Self::Flat => units.saturating_mul(width),
        };
        if codes > MAX_CODES { Err(Error::TooManyCodes(codes)) } else { Ok(()) }
    }

    /// The principal components that each unit keeps.
    fn components(self, units: usize, width: usize) -> usize {
        if self == Self::Pca36 { (36 / units.max(1)).min(width).max(1) } else { 1 }
    }

    /// The name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pca => "pca",
            Self::Pca36 => "pca36",
            Self::Sum => "sum",
            Self::Flat => "flat",
        }
    }
}

impl std::str::FromStr for Representation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        crate::metric::choose("representation", text, &[Self::Pca, Self::Sum, Self::Flat, Self::Pca36], Self::name)
    }
}

/// Reduces `units`, `[rows, units, width]`, to `[rows, codes]`, without copying them.
///
/// A principal component is taken over all rows and is not rescaled. Its largest loading is positive, and a constant
/// unit gives zeros. A NaN or an infinity stays in its own row, where [`evaluate`](crate::evaluate) reports it.
/// Put a shape from a user through [`Representation::check`] first.
pub fn represent(units: ArrayView3<f32>, how: Representation) -> Array2<f32> {
    let (_, count, width) = units.dim();
    match how {
        Representation::Flat => map_rows(units, count * width, |row, mut codes| {
            codes.iter_mut().zip(row).for_each(|(code, &value)| *code = value);
        }),
        Representation::Sum => map_rows(units, width, |row, mut codes| {
            for (code, column) in codes.iter_mut().zip(row.columns()) {
                *code = column.fold(0.0, |sum, &value| sum + f64::from(value)) as f32;
            }
        }),
        Representation::Pca | Representation::Pca36 => project(units, how.components(count, width)),
    }
}

/// Each unit's first `kept` principal components.
fn project(units: ArrayView3<f32>, kept: usize) -> Array2<f32> {
    let count = units.len_of(Axis(1));
    if units.is_empty() {
        return Array2::zeros((units.len_of(Axis(0)), count * kept));
    }
    let of_unit = |unit| {
        let (mean, mut covariance) = mean_and_covariance(units.index_axis(Axis(1), unit));
        let next = |_| {
            let v = leading_eigenvector(covariance.clone());
            let variance = v.dot(&covariance.dot(&v));
            covariance.indexed_iter_mut().for_each(|((i, j), value)| *value -= variance * v[i] * v[j]);
            mean.iter().copied().zip(v).collect()
        };
        (0..kept).map(next).collect::<Vec<_>>()
    };
    let components: Vec<Vec<(f64, f64)>> = (0..count).into_par_iter().flat_map_iter(of_unit).collect();
    map_rows(units, count * kept, |row, mut codes| {
        for (index, (code, component)) in codes.iter_mut().zip(&components).enumerate() {
            let unit = row.row(index / kept);
            let terms = unit.iter().zip(component).map(|(&x, (mean, loading))| (f64::from(x) - mean) * loading);
            *code = terms.sum::<f64>() as f32;
        }
    })
}

fn map_rows(
    units: ArrayView3<f32>,
    codes: usize,
    fill: impl Fn(ArrayView2<f32>, ArrayViewMut1<f32>) + Sync,
) -> Array2<f32> {
    const TILE_ROWS: usize = 1024;
    let mut out = Array2::zeros((units.len_of(Axis(0)), codes));
    if !units.is_empty() {
        let tiles = units.axis_chunks_iter(Axis(0), TILE_ROWS).zip(out.axis_chunks_iter_mut(Axis(0), TILE_ROWS));
        tiles.collect::<Vec<_>>().into_par_iter().for_each(|(units, mut out)| {
            units.outer_iter().zip(out.rows_mut()).for_each(|(row, codes)| fill(row, codes));
        });
    }
    out
}

/// Squares the matrix until only its leading direction is left. Zeros for a matrix of zeros.
fn leading_eigenvector(mut power: Array2<f64>) -> Array1<f64> {
    for _ in 0..48 {
        let trace = power.diag().sum();
        if trace <= 0.0 {
            return Array1::zeros(power.nrows());
        }
        power /= trace;
        power = power.dot(&power);
        // The eigenvalues summed to 1, so their squares do only when one is left.
        if power.diag().sum() > 1.0 - 1e-12 {
            break;
        }
    }
    // Row i of v v^T is v_i v, whose entry i is positive.
    let vector = power.row(argmax(power.diag().iter().copied()));
    &vector / vector.dot(&vector).sqrt()
}
