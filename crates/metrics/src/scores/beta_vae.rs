//! The BetaVAE score (Higgins et al., 2017).

use super::draws::{BATCH, TEST_POINTS, TRAIN_POINTS, fixable};
use crate::evaluation::{Evaluation, Outcome};
use crate::inputs::Inputs;
use crate::learn::Labels;
use crate::learn::logistic::{Logistic, Scaler};
use crate::limits::check_fit;
use crate::random::{Purpose, stream};
use ndarray::{Array2, Axis};
use rand::RngExt;
use rayon::prelude::*;

/// A point is the mean of |z - z'| over pairs that share one factor. The score is the accuracy of a logistic
/// regression at telling which factor.
pub(crate) fn beta_vae(inputs: &Inputs, out: &mut Evaluation) -> Outcome {
    let groups = fixable(inputs.factors, out)?;
    let codes = inputs.codes;
    check_fit(TRAIN_POINTS + TEST_POINTS, codes.ncols(), groups.len())?;
    out.count("beta_vae.train_points", TRAIN_POINTS);
    out.count("beta_vae.test_points", TEST_POINTS);
    out.count("beta_vae.batch", BATCH);

    let mut points = vec![0.0; (TRAIN_POINTS + TEST_POINTS) * codes.ncols()];
    let fill = |(index, point): (usize, &mut [f64])| {
        let mut rng = stream(inputs.seed, Purpose::BetaVae, index);
        let factor = rng.random_range(0..groups.len());
        let pairs: [_; BATCH] = std::array::from_fn(|_| {
            let first = groups[factor].draw(&mut rng);
            (first, groups[factor].draw_like(first, &mut rng))
        });
        for (first, second) in pairs {
            for ((mean, &a), &b) in point.iter_mut().zip(codes.row(first)).zip(codes.row(second)) {
                *mean += (f64::from(a) - f64::from(b)).abs() / BATCH as f64;
            }
        }
        factor as u16
    };
    let fixed: Vec<u16> = points.par_chunks_mut(codes.ncols()).enumerate().map(fill).collect();
    let points = Array2::from_shape_vec((fixed.len(), codes.ncols()), points).expect("the sizes agree");
    let (train, test) = points.t().split_at(Axis(1), TRAIN_POINTS);
    let labels = Labels::new(&fixed[..TRAIN_POINTS]).ok_or("only one factor was drawn")?;

    // The published fit is on unscaled points. Scaling them and the penalty together has the same minimum, and
    // reaches it at any scale of the codes.
    let scaler = Scaler::new(train, 1.0 / TRAIN_POINTS as f64);
    let equal = vec![1.0; labels.counts.len()];
    let model = Logistic::fit(scaler.design(train).view(), &labels, &equal, &scaler.unscaled_penalties());
    Ok(labels.accuracy(model.probabilities(scaler.design(test).view()).view(), &fixed[TRAIN_POINTS..]))
}
