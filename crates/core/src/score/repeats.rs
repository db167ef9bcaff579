//! Scoring with several seeds.

use super::{Report, Request};
use crate::Error;

/// Lets `score` add to a copy of `start` for each seed of the request. Gives the means, and logs their warnings.
///
/// The matrix and the protocol are those of the first seed.
pub(super) fn over_seeds(
    start: &Report,
    request: &Request,
    score: impl Fn(&mut Report, &Request) -> Result<(), Error>,
) -> Result<Report, Error> {
    let seeds: Vec<u64> = (0..request.repeats.max(1) as u64).map(|index| request.seed.wrapping_add(index)).collect();
    let with_seed = |&seed: &u64| {
        let mut report = start.clone();
        score(&mut report, &Request { seed, ..request.clone() }).map(|()| report)
    };
    let reports = seeds.iter().map(with_seed).collect::<Result<Vec<_>, _>>()?;
    let mut report = reports[0].clone();
    if seeds.len() > 1 {
        average(&mut report, &reports);
        report.record("seeds", seeds);
    }
    report.warn();
    Ok(report)
}

fn average(out: &mut Report, reports: &[Report]) {
    out.repeats = by_key(reports.iter().flat_map(|report| report.scores.iter().copied()));
    out.scores = out.repeats.iter().filter_map(|(key, values)| Some((*key, mean(values.iter().copied())?))).collect();
    out.skipped.retain(|(key, _)| out.scores.iter().all(|(scored, _)| scored != key));

    let parts = by_key(reports.iter().flat_map(|report| report.per_factor.iter().cloned()));
    let means = |seeds: &[Vec<Option<f64>>]| {
        (0..seeds[0].len()).map(|factor| mean(seeds.iter().filter_map(|values| values[factor]))).collect()
    };
    out.per_factor = parts.iter().map(|(key, seeds)| (*key, means(seeds))).collect();

    let marks = by_key(reports.iter().flat_map(|report| report.unsound.iter().cloned()));
    let counted = |reasons: &[String]| format!("{}, with {} of {} seeds", reasons[0], reasons.len(), reports.len());
    out.unsound = marks.iter().map(|(key, reasons)| (*key, counted(reasons))).collect();
    for note in reports.iter().flat_map(|report| &report.notes) {
        if !out.notes.contains(note) {
            out.notes.push(note.clone());
        }
    }
}

/// The values of each key, in the order in which the keys first come.
pub(super) fn by_key<K: PartialEq, T>(entries: impl Iterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for (key, value) in entries {
        match groups.iter_mut().find(|(other, _)| *other == key) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    ndarray::Array1::from_iter(values).mean()
}
