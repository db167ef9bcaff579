//! Separated attribute predictability (Kumar et al., 2018).

use crate::evaluation::{Evaluation, Outcome, need_two};
use crate::inputs::Inputs;
use crate::learn::{Labels, svm};
use crate::stats::{extent, mean, mean_and_variance, top_gap};
use rayon::prelude::*;

/// For each factor, the gap between the two codes that predict it best alone: by the test accuracy of a linear
/// classifier for `sap`, and by the squared correlation on the training rows for `sap.continuous`.
pub(crate) fn sap(inputs: &Inputs, out: &mut Evaluation) -> Outcome<()> {
    need_two(inputs.codes.ncols(), "codes")?;
    inputs.check_split(out)?;
    out.setting("sap.c", svm::C);
    let (train, test) = (inputs.columns(&inputs.train), inputs.columns(&inputs.test));
    let [train, test] = [&train, &test].map(|columns| {
        columns.as_slice().expect("a code's rows are adjacent").chunks(columns.ncols()).collect::<Vec<&[f32]>>()
    });

    let gaps = |(factor, labels): (usize, Option<Labels>)| {
        let Some(labels) = labels else { return (None, None) };
        let truth = inputs.classes(factor, &inputs.test);
        let values = standardised(&inputs.values(factor, &inputs.train));
        let of_code = |(train, test): (&&[f32], &&[f32])| {
            let correlation = mean(standardised(train).iter().zip(&values).map(|(z, y)| z * y)).unwrap_or(0.0);
            (labels.accuracy(svm::scores(train, &labels, test).view(), &truth), correlation.powi(2).min(1.0))
        };
        let (accuracies, correlations): (Vec<f64>, Vec<f64>) = train.par_iter().zip(&test).map(of_code).unzip();
        (Some(top_gap(accuracies)), Some(top_gap(correlations)))
    };
    let (discrete, continuous) = inputs.labels(&inputs.train).into_par_iter().enumerate().map(gaps).unzip();
    out.record_mean("sap", Ok(discrete));
    out.record_mean("sap.continuous", Ok(continuous));
    Ok(())
}

/// With mean 0 and variance 1; zeros for a constant.
fn standardised<T: Copy + Into<f64>>(values: &[T]) -> Vec<f64> {
    // Dividing by the largest first keeps the squares within range.
    let (_, largest) = extent(values.iter().map(|&value| value.into().abs()));
    let values = values.iter().map(|&value| value.into() / largest.max(f64::MIN_POSITIVE));
    let (centre, variance) = mean_and_variance(values.clone());
    values.map(|value| if variance > 0.0 { (value - centre) / variance.sqrt() } else { 0.0 }).collect()
}
