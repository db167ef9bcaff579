//! The scores of how much the codes depend on each other, which read no factor.

use super::mig::BINS;
use crate::Metric;
use crate::evaluation::{Evaluation, Outcome, need_two};
use crate::inputs::Inputs;
use crate::limits::MAX_PAIRED_CODES;
use crate::moments::mean_and_covariance;
use crate::stats::{equal_bins, mutual_information};
use nalgebra::DMatrix;
use ndarray::{Array2, Axis};
use rayon::prelude::*;

/// Float32 codes cannot tell an eigenvalue of their correlations below this from 0.
const SINGULAR: f64 = 1e-12;

pub(crate) fn unsupervised(inputs: &Inputs, out: &mut Evaluation) -> Outcome<()> {
    let &[total, wasserstein, normalised, information] = Metric::Unsupervised.keys() else {
        unreachable!("it has four")
    };
    let codes = inputs.codes.ncols();
    need_two(codes, "codes")?;
    if codes > MAX_PAIRED_CODES {
        return Err(format!("too many pairs: {codes} codes, where the limit is {MAX_PAIRED_CODES}"));
    }
    let (_, s) = mean_and_covariance(inputs.codes.select(Axis(0), &inputs.sample).view());
    let varying: Vec<usize> = (0..codes).filter(|&code| s[[code, code]] > 0.0).collect();
    need_two(varying.len(), "codes that vary")?;
    if varying.len() < codes {
        out.depart(format!(
            "the total correlation leaves out the constant codes, {} of {codes}",
            codes - varying.len()
        ));
    }
    let s = s.select(Axis(0), &varying).select(Axis(1), &varying);

    out.record(total, total_correlation(&s));
    let (distance, trace) = (wasserstein_correlation(&s), s.diag().sum());
    out.record(wasserstein, Ok(distance));
    out.record(normalised, Ok(distance / trace));
    out.record(information, Ok(mean_information(inputs)));
    Ok(())
}

/// The eigenvalues of D^power S D^power, where D is the diagonal of S.
fn scaled_eigenvalues(s: &Array2<f64>, power: f64) -> Vec<f64> {
    let scales = s.diag().mapv(|variance| variance.powf(power));
    let scaled = DMatrix::from_fn(s.nrows(), s.ncols(), |i, j| scales[i] * s[[i, j]] * scales[j]);
    scaled.symmetric_eigenvalues().iter().copied().collect()
}

/// (sum_i ln S_ii - ln det S) / 2
fn total_correlation(s: &Array2<f64>) -> Outcome {
    let eigenvalues = scaled_eigenvalues(s, -0.5);
    if eigenvalues.iter().any(|&eigenvalue| eigenvalue < SINGULAR) {
        return Err("is infinite, since in these rows a code is a linear function of the others".to_owned());
    }
    Ok((-0.5 * eigenvalues.into_iter().map(f64::ln).sum::<f64>()).max(0.0))
}

/// 2 tr S - 2 tr sqrt(D S)
fn wasserstein_correlation(s: &Array2<f64>) -> f64 {
    let roots: f64 = scaled_eigenvalues(s, 0.5).into_iter().map(|eigenvalue| eigenvalue.max(0.0).sqrt()).sum();
    2.0 * (s.diag().sum() - roots).max(0.0)
}

/// Over all pairs of different codes, in equal-width bins.
fn mean_information(inputs: &Inputs) -> f64 {
    let codes = inputs.codes.ncols();
    let bins: Vec<_> = (0..codes).into_par_iter().map(|code| equal_bins(&inputs.sampled(code), BINS)).collect();
    let with_earlier = |code: usize| {
        crate::interrupt::check();
        bins[..code].iter().map(|other| mutual_information(&bins[code], other)).sum()
    };
    let sums: Vec<f64> = (0..codes).into_par_iter().map(with_earlier).collect();
    sums.iter().sum::<f64>() / (codes * (codes - 1) / 2) as f64
}
