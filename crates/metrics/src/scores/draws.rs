//! Rows that share a factor's value, for the BetaVAE and FactorVAE scores.

use crate::evaluation::{Evaluation, Outcome, need_two};
use crate::factors::Factors;
use crate::stats::class_counts;
use rand::{Rng, RngExt};

pub(crate) const TRAIN_POINTS: usize = 10_000;
pub(crate) const TEST_POINTS: usize = 5_000;
pub(crate) const BATCH: usize = 64;

/// One factor's rows, sorted by class.
pub(crate) struct Groups<'a> {
    classes: &'a [u16],
    rows: Vec<u32>,
    /// Where each class starts in `rows`, and then where the last ends.
    starts: Vec<usize>,
}

impl<'a> Groups<'a> {
    /// Keeps the classes that have `least` rows or more.
    pub(crate) fn new(classes: &'a [u16], least: usize) -> Self {
        let counts = class_counts(classes);
        let mut starts = vec![0];
        for (class, &count) in counts.iter().enumerate() {
            starts.push(starts[class] + if count >= least { count } else { 0 });
        }
        let (mut rows, mut next) = (vec![0; starts[counts.len()]], starts.clone());
        for (row, class) in classes.iter().map(|&class| usize::from(class)).enumerate() {
            if counts[class] >= least {
                rows[next[class]] = row as u32;
                next[class] += 1;
            }
        }
        Self { classes, rows, starts }
    }

    /// Any row.
    pub(crate) fn draw(&self, rng: &mut impl Rng) -> usize {
        self.rows[rng.random_range(0..self.rows.len())] as usize
    }

    /// A row of the same class as `row`.
    pub(crate) fn draw_like(&self, row: usize, rng: &mut impl Rng) -> usize {
        self.rows[rng.random_range(self.span(row))] as usize
    }

    /// A row of another class than `row`, if there is one.
    pub(crate) fn draw_unlike(&self, row: usize, rng: &mut impl Rng) -> Option<usize> {
        let own = self.span(row);
        let others = self.rows.len() - own.len();
        let place = (others > 0).then(|| rng.random_range(0..others))?;
        Some(self.rows[if place < own.start { place } else { place + own.len() }] as usize)
    }

    fn span(&self, row: usize) -> std::ops::Range<usize> {
        let class = usize::from(self.classes[row]);
        self.starts[class]..self.starts[class + 1]
    }
}

/// The factors that can be held fixed: they vary, and some rows share a value. On a full grid, drawing from their
/// groups is the published sampling.
pub(crate) fn fixable<'a>(factors: &'a Factors, out: &mut Evaluation) -> Outcome<Vec<Groups<'a>>> {
    let varying = factors.sizes().into_iter().enumerate().filter(|&(_, size)| size > 1);
    let groups = varying.map(|(factor, _)| Groups::new(factors.classes(factor), 2));
    let groups: Vec<_> = groups.filter(|groups| !groups.rows.is_empty()).collect();
    need_two(groups.len(), "factors that vary and repeat")?;
    if !out.protocol.full_grid {
        out.depart(
            "the rows are not a full grid, so BetaVAE and FactorVAE are variants that draw rows sharing a value",
        );
    }
    Ok(groups)
}
