//! Unfairness (Locatello et al., 2019): how the prediction of a target factor depends on another, sensitive one.

use super::dci;
use crate::Metric;
use crate::evaluation::{Evaluation, Outcome, need_two};
use crate::inputs::Inputs;
use crate::learn::Labels;
use crate::learn::boost::{self, SortedCodes};
use crate::random::{Purpose, derive, stream};
use crate::stats::{argmax, extent, mean};
use rand::RngExt;
use rayon::prelude::*;

/// The combinations of the other factors that each value of a sensitive one is tried with.
const DRAWS: usize = 100;

/// For each target and each sensitive factor, the mean and the largest of the [`distances`]; then their means.
pub(crate) fn unfairness(inputs: &Inputs, out: &mut Evaluation) -> Outcome<()> {
    let sizes = inputs.factors.sizes();
    let varying: Vec<usize> = (0..sizes.len()).filter(|&factor| sizes[factor] > 1).collect();
    need_two(varying.len(), "factors that vary")?;
    let grid = inputs.factors.grid().ok_or("needs every combination of the factors, equally often")?;
    inputs.check_fit(inputs.train.len() + DRAWS * sizes.iter().sum::<usize>())?;
    out.count("unfairness.draws", DRAWS);
    let tried: Vec<_> = varying.iter().map(|&factor| (factor, interventions(inputs, &grid, factor))).collect();

    let train = SortedCodes::new(inputs.columns(&inputs.train));
    let of_target = |(target, labels): (usize, Option<Labels>)| {
        let (labels, seed) = (labels?, derive(inputs.seed, Purpose::Ties, target));
        let others = || tried.iter().filter(move |(sensitive, _)| *sensitive != target).map(|(_, rows)| rows);
        let rows: Vec<usize> = others().flatten().copied().collect();
        let fit = boost::fit(&train, &labels, inputs.columns(&rows).view(), f64::INFINITY, seed);
        let mut predicted = fit.test_scores.columns().into_iter().map(|scores| argmax(scores.iter().copied()));
        let of_sensitive = |rows: &Vec<usize>| {
            let distances = distances(&predicted.by_ref().take(rows.len()).collect::<Vec<_>>(), labels.counts.len());
            [mean(distances.iter().copied()), Some(extent(distances).1)]
        };
        let pairs: Vec<_> = others().map(of_sensitive).collect();
        Some(([0, 1].map(|part| mean(pairs.iter().filter_map(|pair| pair[part]))), fit.diverged))
    };
    let targets: Vec<_> = inputs.labels(&inputs.train).into_par_iter().enumerate().map(of_target).collect();

    let keys = Metric::Unfairness.keys();
    for (part, key) in keys.iter().enumerate() {
        out.record_mean(key, Ok(targets.iter().map(|target| target.and_then(|(parts, _)| parts[part])).collect()));
    }
    let diverged = (0..targets.len()).filter(|&target| targets[target].is_some_and(|(_, diverged)| diverged));
    dci::mark(&diverged.collect::<Vec<_>>(), keys, out);
    Ok(())
}

/// The rows of the same [`DRAWS`] combinations, with each class of the `sensitive` factor in turn.
fn interventions(inputs: &Inputs, grid: &[u32], sensitive: usize) -> Vec<usize> {
    let (factors, mut rng) = (inputs.factors, stream(inputs.seed, Purpose::Interventions, sensitive));
    let drawn: Vec<usize> = (0..DRAWS).map(|_| rng.random_range(0..factors.rows())).collect();
    let with_class = |row: usize, class: u16| {
        grid[factors.cell(|factor| if factor == sensitive { class } else { factors.classes(factor)[row] })] as usize
    };
    let classes = 0..factors.sizes()[sensitive] as u16;
    classes.flat_map(|class| drawn.iter().map(move |&row| with_class(row, class))).collect()
}

/// The total variation between the labels that are `predicted` for each class, and for all classes together.
fn distances(predicted: &[usize], labels: usize) -> Vec<f64> {
    let shares = |predicted: &[usize]| {
        let mut counts = vec![0.0; labels];
        predicted.iter().for_each(|&label| counts[label] += 1.0);
        counts.into_iter().map(|count| count / predicted.len() as f64).collect::<Vec<_>>()
    };
    let pooled = shares(predicted);
    let distance = |own: &[usize]| shares(own).iter().zip(&pooled).map(|(p_c, p)| (p_c - p).abs()).sum::<f64>() / 2.0;
    predicted.chunks(DRAWS).map(distance).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distances_are_from_the_pooled_predictions() {
        // A quarter of all predictions are 1.
        let predicted = [vec![0; 3 * DRAWS], vec![1; DRAWS]].concat();
        assert_eq!(distances(&predicted, 2), [0.25, 0.25, 0.25, 0.75]);
    }
}
