//! The rows whose labels are used, and the pairs of them that a step learns from.

use std::ops::Range;

use factorflow_base::{
    Error,
    random::{distinct_rows, keyed},
};
use factorflow_data::Dataset;
use rand::RngExt;
use sha2::{Digest, Sha256};

use crate::{
    medium::Medium,
    method::{SuperviseConfig, feed::Draws},
    run::Rows,
};

/// Added to the logit of a row that is not to be picked.
const BARRED: f32 = -1e9;

pub(crate) struct Teacher<'a> {
    dataset: &'a Dataset,
    pub(super) medium: &'a Medium,
    ties: Vec<Tie>,
    pub(super) pairs: usize,
    pub(super) weight: f64,
    /// How many rows there are, with a hash of them and their labels.
    pub(crate) rows: Rows,
}

/// One factor.
struct Tie {
    column: usize,
    units: Vec<usize>,
    /// The rows that have a value, by their values.
    order: Vec<usize>,
    /// Each place in that order whose row has partners, and the places around it that those have.
    anchors: Vec<(usize, Range<usize>)>,
}

impl<'a> Teacher<'a> {
    /// None if no factor is tied. The seed picks the rows, if there are more than are wanted.
    pub(crate) fn new(
        config: &SuperviseConfig,
        dataset: &'a Dataset,
        medium: &'a Medium,
        seed: u64,
    ) -> Result<Option<Self>, Error> {
        if !config.is_used() {
            return Ok(None);
        }
        let refuse = |problem: String| Error::Config { place: "supervise.units".to_owned(), problem };
        let unlabelled = format!("{} has no labels. Give data.labels or data.labels_from", dataset.name());
        let labels = dataset.labels_with_gaps().ok_or_else(|| refuse(unlabelled))?;
        let columns = config.ties().map(|(name, _)| labels.factor(name).map_err(refuse));
        let (columns, values) = (columns.collect::<Result<Vec<_>, _>>()?, labels.values());

        let mut rows = distinct_rows(seed, "supervise", dataset.len(), dataset.len());
        rows.retain(|&row| columns.iter().any(|&column| !values[[row, column]].is_nan()));
        rows.truncate(if config.rows == 0 { usize::MAX } else { config.rows });
        let mut hash = Sha256::new();
        let mut tie = |((name, units), column): ((&str, &[usize]), usize)| {
            let value = |row: usize| values[[row, column]];
            let mut order: Vec<usize> = rows.iter().copied().filter(|&row| !value(row).is_nan()).collect();
            order.sort_by(|&a, &b| value(a).total_cmp(&value(b)));
            order.iter().for_each(|&row| hash.update([(row as u64).to_le_bytes(), value(row).to_le_bytes()].concat()));
            let anchors = anchors(&order.iter().map(|&row| value(row)).collect::<Vec<_>>());
            if anchors.is_empty() {
                let (count, advice) = (order.len(), "It needs two that agree and one that differs: label more rows");
                return Err(refuse(format!("{count} rows with a label for `{name}` are used. {advice}")));
            }
            Ok(Tie { column, units: units.to_vec(), order, anchors })
        };
        let ties = config.ties().zip(columns).map(&mut tie).collect::<Result<_, _>>()?;
        let rows = Rows { rows: rows.len(), fingerprint: hex::encode(hash.finalize()) };
        Ok(Some(Self { dataset, medium, ties, pairs: config.batch, weight: config.weight, rows }))
    }

    pub(super) fn units(&self) -> impl Iterator<Item = &[usize]> {
        self.ties.iter().map(|tie| &tie.units[..])
    }

    /// Adds the step's labelled pairs to its draws. The factors take turns to choose a pair, and each learns from all.
    pub(crate) fn draw(&self, draws: &mut Draws) {
        let mut rng = keyed(draws.seed, "supervise.pairs", draws.step);
        let mut within = |range: Range<usize>| rng.random_range(range.start as u64..range.end as u64) as usize;
        let chooser = |pair: usize| (draws.step as usize + pair) % self.ties.len();
        let mut rows = Vec::new();
        for Tie { order, anchors, .. } in (0..self.pairs).map(|pair| &self.ties[chooser(pair)]) {
            let (place, around) = &anchors[within(0..anchors.len())];
            let partner = within(around.start..around.end - 1);
            rows.extend([order[*place], order[partner + usize::from(partner >= *place)]]);
        }
        let labels = self.dataset.labels_with_gaps().expect("a teacher has labels").values();
        let matrices = self.ties.iter().enumerate().flat_map(|(factor, tie)| {
            let values: Vec<f64> = rows.iter().map(|&row| labels[[row, tie.column]]).collect();
            comparison(&rows, &values, |i, j| i / 2 == j / 2 && chooser(i / 2) == factor).concat()
        });
        draws.comparisons = matrices.collect();
        draws.labelled = self.medium.row_values(self.dataset, &rows);
    }
}

/// For `values` in order: a partner has the same value. Whole numbers are classes; among fractions, a value that is there
/// only once has its neighbours. There are none if all values are the same.
fn anchors(values: &[f64]) -> Vec<(usize, Range<usize>)> {
    let is_continuous = values.iter().any(|value| value.fract() != 0.0);
    let around = |(place, &value): (usize, &f64)| {
        let same = values.partition_point(|&other| other < value)..values.partition_point(|&other| other <= value);
        match same.len() {
            all if all == values.len() => None,
            1 => is_continuous.then(|| (place, place.saturating_sub(1)..values.len().min(place + 2))),
            _ => Some((place, same)),
        }
    };
    values.iter().enumerate().filter_map(around).collect()
}

/// For one factor, `[rows, rows]` each: the target, which sums to 1, and what is added to the logits.
pub(super) fn comparison(rows: &[usize], values: &[f64], are_partners: impl Fn(usize, usize) -> bool) -> [Vec<f32>; 2] {
    let count = rows.len();
    let compares = |i: usize, j: usize| rows[i] != rows[j] && !values[i].is_nan() && !values[j].is_nan();
    let is_like = |i: usize, j: usize| compares(i, j) && (values[i] == values[j] || are_partners(i, j));
    let likes: Vec<usize> = (0..count).map(|i| (0..count).filter(|&j| is_like(i, j)).count()).collect();
    let anchors = likes.iter().filter(|&&likes| likes > 0).count();
    let cells = || (0..count * count).map(|cell| (cell / count, cell % count));
    let target = cells().map(|(i, j)| if is_like(i, j) { 1.0 / (likes[i] * anchors) as f32 } else { 0.0 });
    [target.collect(), cells().map(|(i, j)| if compares(i, j) { 0.0 } else { BARRED }).collect()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partners_share_a_class_or_are_neighbours_among_fractions() {
        assert_eq!(anchors(&[1.0, 2.0, 2.0, 3.0]), [(1, 1..3), (2, 1..3)]);
        assert_eq!(anchors(&[0.1, 0.2, 0.7]), [(0, 0..2), (1, 0..3), (2, 1..3)]);
        assert!(anchors(&[4.0, 4.0]).is_empty() && anchors(&[0.5]).is_empty() && anchors(&[]).is_empty());
    }
}
