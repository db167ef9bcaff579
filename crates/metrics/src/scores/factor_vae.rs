//! The FactorVAE score (Kim and Mnih, 2018).

use super::draws::{BATCH, TEST_POINTS, TRAIN_POINTS, fixable};
use crate::evaluation::{Evaluation, Outcome};
use crate::inputs::Inputs;
use crate::random::{Purpose, stream};
use crate::stats::{argmax, share};
use ndarray::{Array2, ArrayView2};
use rand::RngExt;
use rayon::prelude::*;

const VARIANCE_DRAWS: usize = 10_000;
/// A code whose standard deviation is below this has no vote.
const LEAST_DEVIATION: f64 = 0.05;

/// A batch that shares one factor votes for the code whose variance shrinks most. Each code is given the factor that
/// votes for it most; the score is how often new votes agree.
pub(crate) fn factor_vae(inputs: &Inputs, out: &mut Evaluation) -> Outcome {
    let groups = fixable(inputs.factors, out)?;
    let codes = inputs.codes;
    let mut rng = stream(inputs.seed, Purpose::Variances, 0);
    let overall = variances(codes, (0..VARIANCE_DRAWS).map(|_| rng.random_range(0..codes.nrows())));
    let active: Vec<usize> = (0..overall.len()).filter(|&code| overall[code].sqrt() >= LEAST_DEVIATION).collect();
    out.count("factor_vae.train_votes", TRAIN_POINTS);
    out.count("factor_vae.test_votes", TEST_POINTS);
    out.count("factor_vae.batch", BATCH);
    out.count("factor_vae.variance_draws", VARIANCE_DRAWS);
    out.count("factor_vae.active_codes", active.len());
    out.setting("factor_vae.least_deviation", LEAST_DEVIATION);
    if active.is_empty() {
        out.depart(format!("no code has a standard deviation of {LEAST_DEVIATION}, which makes the FactorVAE score 0"));
        return Ok(0.0);
    }

    let vote = |index| {
        let mut rng = stream(inputs.seed, Purpose::FactorVae, index);
        let factor = rng.random_range(0..groups.len());
        let first = groups[factor].draw(&mut rng);
        let within = variances(codes, (0..BATCH).map(|_| groups[factor].draw_like(first, &mut rng)));
        (argmax(active.iter().map(|&code| -within[code] / overall[code])), factor)
    };
    let votes: Vec<(usize, usize)> = (0..TRAIN_POINTS + TEST_POINTS).into_par_iter().map(vote).collect();
    let (train, test) = votes.split_at(TRAIN_POINTS);
    let mut tally = Array2::<f64>::zeros((active.len(), groups.len()));
    train.iter().for_each(|&vote| tally[vote] += 1.0);
    let factor_of: Vec<usize> = tally.rows().into_iter().map(|votes| argmax(votes.iter().copied())).collect();
    Ok(share(test.iter().map(|&(code, factor)| factor_of[code] == factor)).unwrap_or(0.0))
}

/// Each code's variance over two or more rows, with divisor n - 1.
fn variances(codes: ArrayView2<f32>, rows: impl Iterator<Item = usize>) -> Vec<f64> {
    let rows: Vec<usize> = rows.collect();
    let (origin, n) = (codes.row(rows[0]).to_vec(), rows.len() as f64);
    let mut sums = vec![(0.0, 0.0); origin.len()];
    for row in rows {
        for (((sum, squares), &z), &origin) in sums.iter_mut().zip(codes.row(row)).zip(&origin) {
            let z = f64::from(z) - f64::from(origin);
            *sum += z;
            *squares += z * z;
        }
    }
    sums.into_iter().map(|(sum, squares)| (squares - sum * sum / n) / (n - 1.0)).collect()
}
