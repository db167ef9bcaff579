//! DCI and downstream efficiency: the scores of gradient-boosted trees.

use crate::Metric;
use crate::evaluation::{Evaluation, Outcome, factor_mean, need_two};
use crate::inputs::Inputs;
use crate::learn::Labels;
use crate::learn::boost::{self, SortedCodes};
use crate::random::{Purpose, derive};
use crate::stats::{entropy, share};
use ndarray::{Array2, ArrayView1, ArrayView2, Axis, aview1};
use rayon::prelude::*;

/// The most that one of `dci_stable`'s trees adds to a class's score.
const STABLE_BOUND: f64 = 2.0;

/// What the trees of all factors leave behind.
pub(crate) struct Fits {
    /// R, `[codes, factors]`.
    pub(super) importance: Array2<f64>,
    /// On the test rows; R^2 for a regression. `None` for a factor with one class in the training rows.
    pub(super) accuracy: Vec<Option<f64>>,
    /// The factors whose boosting diverged.
    diverged: Vec<usize>,
}

/// Fits each factor on all the training rows, for [`Metric::DciStable`] or else as published.
pub(crate) fn fit(inputs: &Inputs, metric: Metric, out: &mut Evaluation) -> Outcome<Fits> {
    inputs.check_split(out)?;
    out.count("dci.stages", boost::STAGES);
    out.count("dci.depth", boost::DEPTH);
    out.setting("dci.learning_rate", boost::LEARNING_RATE);
    out.depart("trees may split between any two different values; scikit-learn needs a gap of 1e-7");
    let bound = if metric == Metric::DciStable {
        out.setting("dci_stable.largest_step", STABLE_BOUND);
        STABLE_BOUND
    } else {
        f64::INFINITY
    };
    let fits = fit_on(inputs, &inputs.train, bound);
    factor_mean(&fits.accuracy).map(|_| fits)
}

fn fit_on(inputs: &Inputs, rows: &[usize], bound: f64) -> Fits {
    let train = SortedCodes::new(inputs.columns(rows));
    let test = inputs.columns(&inputs.test);
    let fit_factor = |(factor, labels): (usize, Option<Labels>)| {
        let (labels, seed) = (labels?, derive(inputs.seed, Purpose::Ties, factor));
        if inputs.regresses(factor) {
            let [y, truth] = [rows, &inputs.test].map(|rows| inputs.values(factor, rows));
            let (importance, explained) = boost::regress(&train, &y, test.view(), &truth, seed);
            return Some((importance, explained, false));
        }
        let fit = boost::fit(&train, &labels, test.view(), bound, seed);
        let accuracy = labels.accuracy(fit.test_scores.view(), &inputs.classes(factor, &inputs.test));
        Some((fit.importance, accuracy, fit.diverged))
    };
    let each: Vec<_> = inputs.labels(rows).into_par_iter().enumerate().map(fit_factor).collect();
    let importance = Array2::zeros((test.nrows(), each.len()));
    let mut fits = Fits { importance, accuracy: vec![None; each.len()], diverged: Vec::new() };
    for (factor, fit) in each.into_iter().enumerate() {
        let Some((shares, accuracy, diverged)) = fit else { continue };
        fits.importance.column_mut(factor).assign(&aview1(&shares));
        fits.accuracy[factor] = Some(accuracy);
        fits.diverged.extend(diverged.then_some(factor));
    }
    fits
}

/// Marks those of the scores that were recorded, if the fit of any factor behind them `diverged`.
pub(super) fn mark(diverged: &[usize], keys: &[&'static str], out: &mut Evaluation) {
    let names: Vec<_> = diverged.iter().map(|&factor| format!("`{}`", out.protocol.factors[factor])).collect();
    for &key in keys {
        let is_new = out.score(key).is_some() && out.unsound.iter().all(|(marked, _)| *marked != key);
        if is_new && !names.is_empty() {
            out.unsound.push((key, format!("the boosting diverged on {}", names.join(", "))));
        }
    }
}

/// Disentanglement is the mean concentration of R's rows, and completeness of its columns, weighted by their sums.
pub(crate) fn dci(fits: &Fits, metric: Metric, out: &mut Evaluation) {
    let &[disentanglement, completeness, informativeness] = metric.keys() else { unreachable!("DCI has three parts") };
    let fitted: Vec<usize> = (0..fits.accuracy.len()).filter(|&factor| fits.accuracy[factor].is_some()).collect();
    let r = fits.importance.select(Axis(1), &fitted);
    out.record(disentanglement, need_two(r.ncols(), "factors that vary").map(|()| row_concentration(r.view())));
    out.record(completeness, need_two(r.nrows(), "codes").map(|()| row_concentration(r.t())));
    if r.nrows() >= 2 {
        let columns = fits.importance.columns().into_iter().zip(&fits.accuracy);
        let each = columns.map(|(column, accuracy)| accuracy.map(|_| concentration(column))).collect();
        out.per_factor.push((completeness, each));
    }
    out.record_mean(informativeness, Ok(fits.accuracy.clone()));
    mark(&fits.diverged, metric.keys(), out);
    let matrix = if metric == Metric::DciStable { &mut out.stable_importance } else { &mut out.importance };
    *matrix = Some(fits.importance.clone());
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
    let from_first = |count: usize| -> Outcome<Fits> {
        let too_few = || format!("needs {count} training rows, and has {}", inputs.train.len());
        let rows = inputs.train.get(..count).ok_or_else(too_few)?;
        // A factor with one class among these rows is always predicted to have it.
        let always = |factor| {
            let classes = inputs.factors.classes(factor);
            share(inputs.test.iter().map(|&row| !inputs.regresses(factor) && classes[row] == classes[rows[0]]))
        };
        let few = fit_on(inputs, rows, f64::INFINITY);
        let accuracies = few.accuracy.iter().zip(&fits.accuracy).enumerate();
        let accuracy = accuracies.map(|(factor, (few, all))| all.and(few.or_else(|| always(factor)))).collect();
        Ok(Fits { accuracy, ..few })
    };
    let efficiency = |few: &Outcome<Fits>| {
        let few = factor_mean(&few.as_ref()?.accuracy)?;
        let all = factor_mean(&fits.accuracy)?;
        if all > 0.0 { Ok(few / all) } else { Err("the accuracy from all training rows is 0".to_owned()) }
    };
    let (hundred, thousand) = rayon::join(|| from_first(100), || from_first(1_000));
    let parts = [
        ("downstream.acc100", "downstream.efficiency100", hundred),
        ("downstream.acc1000", "downstream.efficiency1000", thousand),
    ];
    out.record_mean("downstream.acc", Ok(fits.accuracy.clone()));
    for (key, _, few) in &parts {
        out.record_mean(key, few.as_ref().map(|few| few.accuracy.clone()).map_err(String::clone));
    }
    for (_, key, few) in &parts {
        out.record(key, efficiency(few));
    }
    mark(&fits.diverged, &["downstream.acc", parts[0].1, parts[1].1], out);
    for (accuracy, efficiency, few) in &parts {
        few.iter().for_each(|few| mark(&few.diverged, &[accuracy, efficiency], out));
    }
}
