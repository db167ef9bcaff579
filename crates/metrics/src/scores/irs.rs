//! The interventional robustness score (Suter et al., 2019).

use super::mig::BINS;
use crate::evaluation::{Evaluation, Outcome};
use crate::inputs::Inputs;
use crate::stats::{equal_bins, extent, mean, mean_and_variance};
use rayon::prelude::*;

const QUANTILE: f64 = 0.99;

/// sum_l m_l max_i (1 - d_li / m_l) / sum_l m_l, where m_l is the furthest that code l lies from its mean, and d_li is
/// how far it strays while factor i is held.
pub(crate) fn irs(inputs: &Inputs, out: &mut Evaluation) -> Outcome {
    out.setting("irs.quantile", QUANTILE);
    let factors = (0..inputs.factors.count()).map(|factor| bins(inputs, factor));
    let factors: Vec<_> = factors.filter(|bins| bins.len() > 1).collect();
    if factors.is_empty() {
        return Err("no factor varies in the rows used".to_owned());
    }
    let of_code = |code| {
        let z = inputs.sampled(code);
        let strays = |bins: &Vec<Vec<usize>>| {
            let in_bin = |places: &Vec<usize>| quantile(deviations(places.iter().map(|&place| z[place])));
            mean(bins.iter().map(in_bin)).expect("there are bins")
        };
        let (_, m) = extent(deviations(z.iter().copied()));
        (m, extent(factors.iter().map(strays)).0)
    };
    let codes: Vec<(f64, f64)> = (0..inputs.codes.ncols()).into_par_iter().map(of_code).collect();
    let (m, d) = codes.into_iter().fold((0.0, 0.0), |sums, (m, d)| (sums.0 + m, sums.1 + d));
    Ok(if m > 0.0 { 1.0 - d / m } else { 0.0 })
}

/// The places in the sample of the rows in each bin of the factor that has any.
fn bins(inputs: &Inputs, factor: usize) -> Vec<Vec<usize>> {
    let values = if inputs.factors.is_continuous(factor) {
        inputs.values(factor, &inputs.sample)
    } else {
        inputs.classes(factor, &inputs.sample).into_iter().map(f64::from).collect()
    };
    let mut bins = vec![Vec::new(); BINS];
    for (place, bin) in equal_bins(&values, BINS).into_iter().enumerate() {
        bins[usize::from(bin)].push(place);
    }
    bins.retain(|places| !places.is_empty());
    bins
}

fn deviations(values: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let (centre, _) = mean_and_variance(values.clone());
    values.map(|value| (value - centre).abs()).collect()
}

/// Between the two nearest values, linearly.
fn quantile(mut values: Vec<f64>) -> f64 {
    let place = QUANTILE * (values.len() - 1) as f64;
    let (_, &mut below, rest) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    let above = rest.iter().copied().reduce(f64::min).unwrap_or(below);
    below + (above - below) * place.fract()
}
