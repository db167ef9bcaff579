//! What codes that know nothing score, for inputs with so few rows that noise looks good.

use super::score;
use crate::evaluation::{Chance, Evaluation, Options};
use crate::inputs::Inputs;
use crate::random::{Purpose, stream};
use crate::stats::mean;
use rand::seq::SliceRandom;

/// Rows are few below either of these.
const ENOUGH_ROWS: usize = 1_000;
const ENOUGH_PER_CLASS: usize = 10;
const SHUFFLES: usize = 3;

/// `None` if there are enough rows, or no scores.
pub(super) fn chance(inputs: &Inputs, options: &Options, scored: &Evaluation) -> Option<Chance> {
    let (factors, sizes) = (inputs.factors, inputs.factors.sizes());
    let enough_rows = sizes.iter().fold(ENOUGH_ROWS, |rows, size| rows.max(ENOUGH_PER_CLASS * size));
    let used = inputs.train.len() + inputs.test.len();
    if used >= enough_rows || against_factors(scored).next().is_none() {
        return None;
    }

    let varying = || (0..sizes.len()).filter(|&factor| sizes[factor] > 1);
    let level = |key: &str| match key.split_once('.').unwrap_or((key, "")) {
        ("beta_vae" | "factor_vae", _) => Some(1.0 / varying().count() as f64),
        (_, "informativeness" | "acc" | "acc100" | "acc1000") => mean(varying().map(|factor| inputs.guessing(factor))),
        ("explicitness", _) => Some(0.5),
        ("dci" | "dci_stable" | "mig" | "mig_pca" | "mig_km" | "sap" | "tad", _) | (_, "explicitness") => Some(0.0),
        _ => None,
    };
    let shuffle = |index| {
        let mut rows: Vec<usize> = (0..factors.rows()).collect();
        rows.shuffle(&mut stream(inputs.seed, Purpose::Shuffles, index));
        score(&inputs.against(&factors.reordered(&rows)), options)
    };
    // Many rows take long, and vary less.
    let shuffles: Vec<_> = (0..if factors.rows() < ENOUGH_ROWS { SHUFFLES } else { 1 }).map(shuffle).collect();
    let shuffled = |key| Some((key, mean(shuffles.iter().filter_map(|shuffled| shuffled.score(key)))?));
    let keys = || against_factors(scored);
    Some(Chance {
        enough_rows,
        levels: keys().filter_map(|key| Some((key, level(key)?))).collect(),
        shuffled: keys().filter_map(shuffled).collect(),
    })
}

/// The keys of the scores that shuffling the factors can change.
fn against_factors(scored: &Evaluation) -> impl Iterator<Item = &'static str> {
    scored.scores.iter().map(|&(key, _)| key).filter(|key| !crate::Metric::Unsupervised.keys().contains(key))
}
