//! A mixture of Gaussians with full covariances, which starts small and grows by splitting. Points are columns.

use nalgebra::{DMatrix, DVector};
use rand::{Rng, RngExt};

/// The most components.
pub(super) const COMPONENTS: usize = 32;
const FIRST_COMPONENTS: usize = 8;
const ROUNDS: usize = 30;
/// These two are in units of the range of all coordinates: what is added to each variance, and the mean distance of a
/// component's members from their centre above which it is wide.
const RIDGE: f64 = 1e-6;
const WIDE: f64 = 0.5;
/// A component is dropped if it is responsible for fewer points.
const FEWEST: f64 = 10.0;

/// A component whose weighted log density is `level - |whitening (x - mean)|² / 2`, but for a constant.
pub(super) struct Quadratic {
    pub(super) mean: DVector<f64>,
    pub(super) whitening: DMatrix<f64>,
    pub(super) level: f64,
}

impl Quadratic {
    fn new(weight: f64, mean: DVector<f64>, covariance: DMatrix<f64>) -> Self {
        let identity = DMatrix::identity(mean.len(), mean.len());
        let factor = (covariance + &identity * RIDGE).cholesky().expect("the ridge keeps it positive").unpack();
        let level = weight.ln() - factor.diagonal().map(f64::ln).sum();
        Self { mean, whitening: factor.solve_lower_triangular_unchecked(&identity), level }
    }
}

fn centred(points: &DMatrix<f64>, centre: &DVector<f64>) -> DMatrix<f64> {
    DMatrix::from_fn(points.nrows(), points.ncols(), |i, point| points[(i, point)] - centre[i])
}

/// `[components, points]`, with columns that sum to 1.
fn responsibilities(points: &DMatrix<f64>, components: &[Quadratic]) -> DMatrix<f64> {
    let mut scores = DMatrix::zeros(components.len(), points.ncols());
    for (Quadratic { mean, whitening, level }, mut row) in components.iter().zip(scores.row_iter_mut()) {
        let white = whitening * centred(points, mean);
        row.iter_mut().zip(white.column_iter()).for_each(|(score, x)| *score = level - 0.5 * x.norm_squared());
    }
    for mut column in scores.column_iter_mut() {
        let top = column.max();
        column.apply(|score| *score = if *score > top - 30.0 { (*score - top).exp() } else { 0.0 });
        column /= column.sum();
    }
    scores
}

/// Expectation and maximisation. A component that loses all its points is gone.
fn improved(points: &DMatrix<f64>, mut components: Vec<Quadratic>) -> Vec<Quadratic> {
    for _ in 0..ROUNDS {
        let shares = responsibilities(points, &components);
        let refitted = shares.row_iter().filter(|shares| shares.sum() > 0.0).map(|shares| {
            let (own, total): (Vec<_>, _) = ((0..shares.len()).filter(|&at| shares[at] > 0.0).collect(), shares.sum());
            let mean = points * shares.transpose() / total;
            let offset = |i: usize, at: usize| (points[(i, own[at])] - mean[i]) * (shares[own[at]] / total).sqrt();
            let offsets = DMatrix::from_fn(points.nrows(), own.len(), offset);
            Quadratic::new(total / points.ncols() as f64, mean, &offsets * offsets.transpose())
        });
        components = refitted.collect();
    }
    components
}

/// So many components at random points, each with the `variance` in every direction, and then improved.
fn started(points: &DMatrix<f64>, count: usize, variance: f64, rng: &mut impl Rng) -> Vec<Quadratic> {
    let sphere = DMatrix::identity(points.nrows(), points.nrows()) * variance;
    let at = rand::seq::index::sample(rng, points.ncols(), count.min(points.ncols()));
    improved(points, at.iter().map(|at| Quadratic::new(1.0, points.column(at).into(), sphere.clone())).collect())
}

/// Rounds in which every wide component is split, and each other by the toss of a coin.
fn grown(points: &DMatrix<f64>, mut components: Vec<Quadratic>, rng: &mut impl Rng) -> Vec<Quadratic> {
    loop {
        let (shares, before) = (responsibilities(points, &components), components.len());
        for (index, shares) in shares.row_iter().enumerate() {
            let members: Vec<_> = (0..points.ncols()).filter(|&at| shares[at] > 0.5).collect();
            if components.len() == COMPONENTS || (members.len() as f64) < 2.0 * FEWEST {
                continue;
            }
            let members = points.select_columns(&members);
            let offsets = centred(&members, &members.column_mean());
            let spread = offsets.column_iter().map(|offset| offset.norm()).sum::<f64>() / members.ncols() as f64;
            if spread > WIDE || rng.random() {
                let share = (shares.sum() / points.ncols() as f64).ln();
                let children = started(&members, 2, spread * spread, rng).into_iter();
                let mut children = children.map(|child| Quadratic { level: child.level + share, ..child });
                components[index] = children.next().expect("some component has the points");
                components.extend(children);
            }
        }
        if components.len() == before {
            return components;
        }
    }
}

/// From 1 to [`COMPONENTS`] components. Directions in which the points vary by less than the ridge are left out, since
/// they tell no components apart: the tokens of one scalar lie on a curve, so that is most.
pub(super) fn fit(points: &DMatrix<f64>, rng: &mut impl Rng) -> Vec<Quadratic> {
    let (centre, range) = (points.column_mean(), points.max() - points.min() + 1e-6);
    let scaled = centred(points, &centre) / range;
    let eigen = (&scaled * scaled.transpose() / points.ncols() as f64).symmetric_eigen();
    let least = RIDGE.min(eigen.eigenvalues.max());
    let kept: Vec<_> = (0..centre.len()).filter(|&axis| eigen.eigenvalues[axis] >= least).collect();
    let axes = eigen.eigenvectors.select_columns(&kept);
    let points = axes.transpose() * scaled;

    let components = grown(&points, started(&points, FIRST_COMPONENTS, 1.0, rng), rng);
    let totals = responsibilities(&points, &components).column_sum();
    let large = components.into_iter().zip(&totals).filter(|(_, total)| **total >= FEWEST.min(totals.max()));
    let in_full = |Quadratic { mean, whitening, level }| Quadratic {
        mean: &centre + &axes * mean * range,
        whitening: whitening * axes.transpose() / range,
        level,
    };
    improved(&points, large.map(|(component, _)| component).collect()).into_iter().map(in_full).collect()
}

#[cfg(test)]
mod tests {
    use factorflow_base::random::{keyed, normals};

    use super::*;

    #[test]
    fn two_gaussians_are_recovered_with_their_weights() {
        let noise = normals(&mut keyed(0, "test", 0), 8000);
        // A quarter lie around 5 with a deviation of 0.5, and the rest around 0 with one of 1.
        let point = |_, at: usize| f64::from(if at.is_multiple_of(4) { 5.0 + 0.5 * noise[at] } else { noise[at] });
        let start = [1.0, 3.0].map(|at| Quadratic::new(1.0, DVector::from_element(1, at), DMatrix::identity(1, 1)));
        let found = improved(&DMatrix::from_fn(1, 8000, point), start.into());
        for (component, [weight, mean, deviation]) in found.iter().zip([[0.75, 0.0, 1.0], [0.25, 5.0, 0.5]]) {
            assert!((component.mean[0] - mean).abs() < 0.05 && (component.whitening[0] * deviation - 1.0).abs() < 0.05);
            assert!((component.level.exp() * deviation / weight - 1.0).abs() < 0.05);
        }
    }

    #[test]
    fn anchors_cover_a_curve_and_survive_points_that_are_few_or_all_alike() {
        let angle = |at: usize| at as f64 / 400.0;
        let arc = DMatrix::from_fn(3, 1000, |i, at| [angle(at).cos(), angle(at).sin(), 7.0][i]);
        let found = fit(&arc, &mut keyed(0, "test", 0));
        assert!((FIRST_COMPONENTS + 1..=COMPONENTS).contains(&found.len()), "{}", found.len());
        assert!(found.iter().all(|Quadratic { mean, .. }| (mean.rows(0, 2).norm() - 1.0).abs() < 0.05));
        for count in [1, 3, 500] {
            let found = fit(&DMatrix::from_element(2, count, 4.0), &mut keyed(0, "test", 0));
            assert!(!found.is_empty() && found.iter().all(|own| own.level.is_finite() && own.mean[1] == 4.0));
        }
    }
}
