//! DCI and downstream efficiency: the scores of gradient-boosted trees.

use crate::evaluation::{Evaluation, Outcome, factor_mean, need_two};
use crate::inputs::Inputs;
use crate::learn::Labels;
use crate::learn::boost::{self, SortedCodes};
use crate::random::{Purpose, derive};
use crate::stats::{argmax, entropy, share};
use ndarray::{Array2, ArrayView1, ArrayView2, Axis, aview1};
use rayon::prelude::*;

/// What the classifiers of all factors leave behind.
pub(crate) struct Fits {
    /// R, `[codes, factors]`.
    importance: Array2<f64>,
    /// On the test rows. `None` for a factor with one class in the training rows.
    accuracy: Vec<Option<f64>>,
}

/// Fits a classifier for each factor on all the training rows.
pub(crate) fn fit(inputs: &Inputs, out: &mut Evaluation) -> Outcome<Fits> {
    inputs.check_split(out)?;
    out.count("dci.stages", boost::STAGES);
    out.count("dci.depth", boost::DEPTH);
    out.setting("dci.learning_rate", boost::LEARNING_RATE);
    out.depart("trees may split between any two different values; scikit-learn needs a gap of 1e-7");
    let fits = fit_on(inputs, &inputs.train);
    factor_mean(&fits.accuracy).map(|_| fits)
}

fn fit_on(inputs: &Inputs, rows: &[usize]) -> Fits {
    let train = SortedCodes::new(inputs.columns(rows));
    let test = inputs.columns(&inputs.test);
    let fit_factor = |(factor, labels): (usize, Option<Labels>)| {
        let labels = labels?;
        let fit = boost::fit(&train, &labels, test.view(), derive(inputs.seed, Purpose::Ties, factor));
        Some((fit.importance, labels.accuracy(fit.test_scores.view(), &inputs.classes(factor, &inputs.test))))
    };
    let fits: Vec<Option<(Vec<f64>, f64)>> = inputs.labels(rows).into_par_iter().enumerate().map(fit_factor).collect();
    let mut importance = Array2::zeros((test.nrows(), fits.len()));
    for (mut column, fit) in importance.columns_mut().into_iter().zip(&fits) {
        if let Some((shares, _)) = fit {
            column.assign(&aview1(shares));
        }
    }
    Fits { importance, accuracy: fits.iter().map(|fit| fit.as_ref().map(|fit| fit.1)).collect() }
}

/// Disentanglement is the mean concentration of R's rows, and completeness of its columns, weighted by their sums.
pub(crate) fn dci(fits: &Fits, out: &mut Evaluation) {
    let fitted: Vec<usize> = (0..fits.accuracy.len()).filter(|&factor| fits.accuracy[factor].is_some()).collect();
    let r = fits.importance.select(Axis(1), &fitted);
    out.record("dci.disentanglement", need_two(r.ncols(), "factors that vary").map(|()| row_concentration(r.view())));
    out.record("dci.completeness", need_two(r.nrows(), "codes").map(|()| row_concentration(r.t())));
    if r.nrows() >= 2 {
        let columns = fits.importance.columns().into_iter().zip(&fits.accuracy);
        let each = columns.map(|(column, accuracy)| accuracy.map(|_| concentration(column))).collect();
        out.per_factor.push(("dci.completeness", each));
    }
    out.record_mean("dci.informativeness", Ok(fits.accuracy.clone()));
    out.importance = Some(fits.importance.clone());
}

/// 1 - H(shares) / ln(their number): 1 if one entry has everything, 0 if all are equal.
fn concentration(importances: ArrayView1<f64>) -> f64 {
    let spread = entropy(importances.iter().map(|importance| importance + 1e-11));
    (1.0 - spread / (importances.len() as f64).ln()).max(0.0)
}

fn row_concentration(r: ArrayView2<f64>) -> f64 {
    let weighted: f64 = r.rows().into_iter().map(|row| concentration(row) * row.sum()).sum();
    if r.sum() > 0.0 { weighted / r.sum() } else { 0.0 }
}

/// Accuracy from the first 100 and 1,000 training rows, and its ratio to the accuracy from all of them.
pub(crate) fn downstream(inputs: &Inputs, fits: &Fits, out: &mut Evaluation) {
    let from_first = |count: usize| -> Outcome<Vec<Option<f64>>> {
        let too_few = || format!("needs {count} training rows, and has {}", inputs.train.len());
        let rows = inputs.train.get(..count).ok_or_else(too_few)?;
        // A factor with one class among these rows is always predicted to have it.
        let always = |factor| {
            let classes = inputs.factors.classes(factor);
            share(inputs.test.iter().map(|&row| classes[row] == classes[rows[0]]))
        };
        let accuracies = fit_on(inputs, rows).accuracy.into_iter().zip(&fits.accuracy).enumerate();
        Ok(accuracies.map(|(factor, (few, all))| all.and(few.or_else(|| always(factor)))).collect())
    };
    let efficiency = |accuracy: &Outcome<Vec<Option<f64>>>| {
        let (few, all) = (factor_mean(accuracy.as_ref()?)?, factor_mean(&fits.accuracy)?);
        if all > 0.0 { Ok(few / all) } else { Err("the accuracy from all training rows is 0".to_owned()) }
    };
    let (hundred, thousand) = rayon::join(|| from_first(100), || from_first(1_000));
    let efficiencies = (efficiency(&hundred), efficiency(&thousand));
    out.record_mean("downstream.acc", Ok(fits.accuracy.clone()));
    out.record_mean("downstream.acc100", hundred);
    out.record_mean("downstream.acc1000", thousand);
    out.record("downstream.efficiency100", efficiencies.0);
    out.record("downstream.efficiency1000", efficiencies.1);
}

/// The factor that each unit matters most for, given `importance`, `[units, factors]`.
///
/// `None` for a unit of no importance: one that has less than a thousandth of every factor's total.
pub fn match_units(importance: ArrayView2<f64>) -> Vec<Option<usize>> {
    let totals = importance.sum_axis(Axis(0));
    let matters = |unit: &ArrayView1<f64>| unit.iter().zip(&totals).any(|(&r, total)| r > 0.0 && r >= 1e-3 * total);
    importance.rows().into_iter().map(|unit| matters(&unit).then(|| argmax(unit.iter().copied()))).collect()
}
