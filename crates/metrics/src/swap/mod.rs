//! The swap score: when one factor's units are swapped, does the output change in that factor, and only in it?

mod difference;
mod nearest;
mod sketch;

pub use nearest::NearestImage;

use crate::Factors;
use crate::random::{Purpose, stream};
use crate::scores::draws::Groups;
use crate::stats::mean;
use serde::Serialize;

/// Draws `count` pairs of rows, `(source, target)`, that differ in `factor` and freely in the others.
///
/// Empty for a constant factor. Panics if there is no such factor.
pub fn swap_pairs(factors: &Factors, factor: usize, count: usize, seed: u64) -> Vec<(usize, usize)> {
    let groups = Groups::new(factors.classes(factor), 1);
    let mut rng = stream(seed, Purpose::Pairs, factor);
    let pair = |_| {
        let source = groups.draw(&mut rng);
        Some((source, groups.draw_unlike(source, &mut rng)?))
    };
    (0..count).map_while(pair).collect()
}

/// Counts what a judge saw in swapped and reconstructed outputs. The judge names a row of the data whose factors the
/// output has. Recording a factor or a row that does not exist panics.
#[derive(Clone, Debug)]
pub struct SwapTally<'a> {
    factors: &'a Factors,
    counts: Vec<Counts>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    success: Rate,
    preservation: Rate,
    judge: Rate,
}

#[derive(Clone, Copy, Debug, Default)]
struct Rate {
    hits: usize,
    trials: usize,
}

impl Rate {
    fn add(&mut self, hit: bool) {
        self.hits += usize::from(hit);
        self.trials += 1;
    }

    fn value(self) -> Option<f64> {
        (self.trials > 0).then(|| self.hits as f64 / self.trials as f64)
    }
}

/// The swap score. Each figure is a mean over the factors that have it, and `None` if none has.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SwapScores {
    /// How often the output has the target's value of the swapped factor.
    pub success: Option<f64>,
    /// How often the other factors in which the pair differs keep the source's value.
    pub preservation: Option<f64>,
    /// How often the judge reads a factor correctly from a reconstruction: about the most a swap can score.
    pub judge_accuracy: Option<f64>,
    /// The same figures for each factor.
    pub per_factor: Vec<FactorSwapScores>,
}

/// One factor's part in [`SwapScores`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FactorSwapScores {
    /// The factor's name.
    pub name: String,
    /// The swaps of this factor that were counted.
    pub pairs: usize,
    /// How often swapping this factor gives the target's value of it.
    pub success: Option<f64>,
    /// How often swapping this factor leaves the other differing factors as in the source.
    pub preservation: Option<f64>,
    /// How often the judge reads this factor correctly from a reconstruction.
    pub judge_accuracy: Option<f64>,
}

impl<'a> SwapTally<'a> {
    /// An empty tally.
    pub fn new(factors: &'a Factors) -> Self {
        Self { factors, counts: vec![Counts::default(); factors.count()] }
    }

    /// The source, with the target's units of `factor`, decoded to something like `judged_row`.
    ///
    /// A pair that agrees in `factor` shows nothing about swapping it, and is not counted.
    pub fn record(&mut self, factor: usize, source_row: usize, target_row: usize, judged_row: usize) {
        let same =
            |factor: usize, a: usize, b: usize| self.factors.classes(factor)[a] == self.factors.classes(factor)[b];
        if same(factor, source_row, target_row) {
            return;
        }
        let counts = &mut self.counts[factor];
        counts.success.add(same(factor, judged_row, target_row));
        for other in (0..self.factors.count()).filter(|&other| other != factor && !same(other, source_row, target_row))
        {
            counts.preservation.add(same(other, judged_row, source_row));
        }
    }

    /// `row`, encoded and decoded without a swap, looked like `judged_row`.
    pub fn record_reconstruction(&mut self, row: usize, judged_row: usize) {
        for (factor, size) in self.factors.sizes().into_iter().enumerate() {
            let classes = self.factors.classes(factor);
            if size > 1 {
                self.counts[factor].judge.add(classes[row] == classes[judged_row]);
            }
        }
    }

    /// The scores of everything recorded.
    pub fn finish(self) -> SwapScores {
        let overall = |rate: fn(&Counts) -> Rate| mean(self.counts.iter().filter_map(|counts| rate(counts).value()));
        let per_factor = self.factors.names().iter().zip(&self.counts).map(|(name, counts)| FactorSwapScores {
            name: name.clone(),
            pairs: counts.success.trials,
            success: counts.success.value(),
            preservation: counts.preservation.value(),
            judge_accuracy: counts.judge.value(),
        });
        SwapScores {
            success: overall(|counts| counts.success),
            preservation: overall(|counts| counts.preservation),
            judge_accuracy: overall(|counts| counts.judge),
            per_factor: per_factor.collect(),
        }
    }
}
