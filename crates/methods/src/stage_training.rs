//! How a stage that runs share is optimised: `[base.train]` and `[generator.train]`.

use factorflow_base::rules::{self, Checked};
use factorflow_train::method::{Optimizer, TrainConfig};
use serde::{Deserialize, Serialize};

/// The keys mean what those of `[train]` mean.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StageTraining {
    pub(crate) steps: u64,
    pub(crate) batch: usize,
    pub(crate) optimizer: Optimizer,
    pub(crate) learning_rate: f64,
    pub(crate) warmup: u64,
    /// From this step to the last the rate falls; 0 is never.
    pub(crate) decay_start: u64,
    pub(crate) ema: f64,
    /// Apart from the run's seed, so that runs share the stage.
    pub(crate) seed: u64,
}

impl StageTraining {
    pub(crate) fn check(&self, stage: &str) -> Checked {
        let key = |name: &str| format!("{stage}.train.{name}");
        rules::within(&key("steps"), self.steps, 1..=rules::MAX_STEPS)?;
        rules::within(&key("batch"), self.batch, 2..=rules::MAX_BATCH)?;
        rules::positive(&key("learning_rate"), self.learning_rate)?;
        rules::within(&key("ema"), self.ema, 0.0..=0.999_999)
    }

    /// Only what cannot change the weights is taken from the run's `[train]`.
    pub(crate) fn settings(&self, train: &TrainConfig) -> TrainConfig {
        let Self { steps, batch, optimizer, learning_rate, warmup, decay_start, ema, .. } = *self;
        let (decay_start, decay_end) = if (1..steps).contains(&decay_start) { (decay_start, steps) } else { (0, 0) };
        TrainConfig {
            steps,
            batch,
            optimizer,
            learning_rate,
            warmup,
            decay_start,
            decay_end,
            ema,
            ..train.incidental()
        }
    }
}
