//! Parameters that share an optimiser: its rule, its rate, and the steps in which it acts.

use serde::{Deserialize, Serialize};

/// A rule for a step.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Optimizer {
    /// Weight decay shrinks the weights.
    Adamw,
    /// Weight decay is added to the gradient.
    Adam,
    /// Muon for the hidden layers' weights, and AdamW for the rest.
    Muon,
}

/// A learning rate over the stage's steps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Schedule {
    /// The rate after the warm-up.
    pub peak: f64,
    /// Steps in which it rises from 0.
    pub warmup: u64,
    /// From the first of these steps to the second it falls linearly. Both 0: it stays.
    pub decay: [u64; 2],
    /// The share of the peak that it falls to.
    pub floor: f64,
}

impl Schedule {
    /// The rate of the update that completes `step`, counted from 1.
    pub fn at(&self, step: u64) -> f64 {
        let progress =
            |from: u64, to: u64| (step.saturating_sub(from) as f64 / to.saturating_sub(from).max(1) as f64).min(1.0);
        let [start, end] = self.decay;
        let fallen = if end == 0 { 0.0 } else { progress(start, end) };
        self.peak * progress(0, self.warmup) * (1.0 - fallen * (1.0 - self.floor))
    }
}

/// The steps `first`, `first + every`, `first + 2 every` and so on. Steps count from 1.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "as above")]
pub struct Turns {
    pub first: u64,
    pub every: u64,
}

impl Turns {
    /// Every step.
    pub const ALWAYS: Self = Self { first: 1, every: 1 };

    /// Which turn `step` is, counted from 1, if it is one.
    pub fn number(self, step: u64) -> Option<u64> {
        let since = step.checked_sub(self.first)?;
        since.is_multiple_of(self.every).then(|| since / self.every.max(1) + 1)
    }
}

/// Networks with an optimiser of their own.
///
/// One pass gives all groups their gradients. So an adversary's terms keep it apart from the rest, with
/// [`Weights::frozen`](factorflow_nn::params::Weights::frozen) and `without_autodiff`.
#[derive(Clone, Debug)]
pub struct Group {
    /// The first parts of their parameters' names.
    pub networks: Vec<&'static str>,
    /// The rule.
    pub optimizer: Optimizer,
    /// The learning rate.
    pub rate: Schedule,
    /// Adam's.
    pub betas: [f64; 2],
    /// 0 is none.
    pub weight_decay: f64,
    /// The largest norm of the group's gradient; 0 does not clip.
    pub clip: f64,
    /// In other steps its weights, moments and average rest, and it needs no gradient.
    pub turns: Turns,
}

impl Group {
    /// Plain Adam at a flat rate, in every step.
    pub fn adam(network: &'static str, learning_rate: f64, betas: [f64; 2]) -> Self {
        Self {
            networks: vec![network],
            optimizer: Optimizer::Adam,
            rate: Schedule { peak: learning_rate, ..Schedule::default() },
            betas,
            weight_decay: 0.0,
            clip: 0.0,
            turns: Turns::ALWAYS,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_warms_up_holds_and_falls() {
        let flat = Schedule { peak: 8.0, warmup: 4, ..Schedule::default() };
        assert_eq!([1, 2, 4, 1_000_000].map(|step| flat.at(step)), [2.0, 4.0, 8.0, 8.0]);
        let falling = Schedule { decay: [10, 20], floor: 0.25, warmup: 0, ..flat };
        assert_eq!([1, 10, 15, 20, 99].map(|step| falling.at(step)), [8.0, 8.0, 5.0, 2.0, 2.0]);
    }

    #[test]
    fn turns_are_counted_from_the_first() {
        let turns = Turns { first: 2, every: 3 };
        assert_eq!([1, 2, 3, 5, 8].map(|step| turns.number(step)), [None, Some(1), None, Some(2), Some(3)]);
        assert_eq!(Turns::ALWAYS.number(7), Some(7));
    }
}
