//! How a stage is optimised.

use burn::tensor::FloatDType;
use serde::{Deserialize, Serialize};

use crate::{
    autoencoder::AutoencoderConfig,
    config::rules::{self, Checked},
};

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Optimizer {
    Adamw,
    /// Weight decay is added to the gradient.
    Adam,
    /// Muon for the hidden layers' weights, and AdamW for the rest.
    Muon,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Precision {
    F32,
    /// Networks compute in bfloat16. Weights, the optimiser and the losses stay float32.
    Bf16,
}

impl Precision {
    pub(crate) fn dtype(self) -> FloatDType {
        match self {
            Self::F32 => FloatDType::F32,
            Self::Bf16 => FloatDType::BF16,
        }
    }
}

/// `[train]`. Its schedules are in absolute steps, so that a longer run begins exactly as a shorter one.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TrainConfig {
    pub(crate) steps: u64,
    pub(crate) batch: usize,
    /// Samples in memory at once; 0 is the whole batch.
    pub(crate) micro_batch: usize,
    pub(super) optimizer: Optimizer,
    pub(super) learning_rate: f64,
    pub(super) warmup: u64,
    /// From this step to `decay_end` the rate falls linearly, to `decay_to` times itself. Both 0: it stays.
    decay_start: u64,
    decay_end: u64,
    decay_to: f64,
    pub(super) betas: [f64; 2],
    pub(super) weight_decay: f64,
    /// The largest norm of the whole gradient; 0 does not clip.
    pub(super) clip: f64,
    /// Decay of the weights' moving average; 0 keeps none.
    pub(crate) ema: f64,
    pub(crate) precision: Precision,
    pub(crate) save_every: u64,
    pub(super) keep: usize,
    pub(super) log_every: u64,
}

impl Default for TrainConfig {
    fn default() -> Self {
        Self {
            steps: 30_000,
            batch: 128,
            micro_batch: 0,
            optimizer: Optimizer::Adamw,
            learning_rate: 1e-4,
            warmup: 1_000,
            decay_start: 0,
            decay_end: 0,
            decay_to: 0.05,
            betas: [0.9, 0.999],
            weight_decay: 0.01,
            clip: 1.0,
            ema: 0.9999,
            precision: Precision::F32,
            save_every: 1_000,
            keep: 2,
            log_every: 50,
        }
    }
}

impl TrainConfig {
    /// Plain Adam: a flat rate, no clipping and no moving average.
    pub(crate) fn adam(steps: u64, batch: usize, learning_rate: f64, weight_decay: f64) -> Self {
        let plain = Self { optimizer: Optimizer::Adam, warmup: 0, clip: 0.0, ema: 0.0, ..Self::default() };
        Self { steps, batch, learning_rate, weight_decay, ..plain }
    }

    pub(crate) fn check(&self) -> Checked {
        rules::within("train.steps", self.steps, 1..=rules::MAX_STEPS)?;
        rules::within("train.batch", self.batch, 2..=rules::MAX_BATCH)?;
        rules::positive("train.learning_rate", self.learning_rate)?;
        rules::require(self.decay_start <= self.decay_end, "train.decay_start", "must not be after `train.decay_end`")?;
        rules::within("train.decay_to", self.decay_to, 0.0..=1.0)?;
        self.betas.iter().try_for_each(|&beta| rules::within("train.betas", beta, 0.0..=0.999_999))?;
        rules::weight("train.weight_decay", self.weight_decay)?;
        rules::weight("train.clip", self.clip)?;
        rules::within("train.ema", self.ema, 0.0..=0.999_999)?;
        rules::within("train.save_every", self.save_every, 1..=u64::MAX >> 1)?;
        rules::within("train.log_every", self.log_every, 1..=u64::MAX >> 1)?;
        let rule = "must be 2 or more, so that there is a checkpoint to fall back on";
        rules::require(self.keep >= 2, "train.keep", rule)
    }

    /// The first stage's settings. Only what cannot change its weights is taken from `self`, so that runs can share it.
    pub(super) fn for_first_stage(&self, first_stage: &AutoencoderConfig) -> Self {
        let AutoencoderConfig { steps, batch, optimizer, learning_rate, .. } = *first_stage;
        let Self { micro_batch, save_every, log_every, .. } = *self;
        Self {
            steps,
            batch,
            micro_batch,
            optimizer,
            learning_rate,
            warmup: (steps / 20).min(500),
            decay_start: steps / 2,
            decay_end: steps,
            betas: [0.9, 0.99],
            weight_decay: 0.0,
            ema: 0.0,
            save_every,
            log_every,
            ..Self::default()
        }
    }

    /// The rate of the update that completes `step`, counted from 1.
    pub(super) fn rate(&self, step: u64) -> f64 {
        let progress = |from: u64, to: u64| (step.saturating_sub(from) as f64 / (to - from).max(1) as f64).min(1.0);
        let fallen = if self.decay_end == 0 { 0.0 } else { progress(self.decay_start, self.decay_end) };
        self.learning_rate * progress(0, self.warmup) * (1.0 - fallen * (1.0 - self.decay_to))
    }

    /// The average forgets faster at first, so that it is not mostly the initial weights.
    pub(super) fn ema_decay(&self, step: u64) -> f64 {
        self.ema.min((1 + step) as f64 / (10 + step) as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_warms_up_holds_and_falls() {
        let flat = TrainConfig { learning_rate: 8.0, warmup: 4, ..TrainConfig::default() };
        assert_eq!([1, 2, 4, 1_000_000].map(|step| flat.rate(step)), [2.0, 4.0, 8.0, 8.0]);
        let falling = TrainConfig { decay_start: 10, decay_end: 20, decay_to: 0.25, warmup: 0, ..flat };
        assert_eq!([1, 10, 15, 20, 99].map(|step| falling.rate(step)), [8.0, 8.0, 5.0, 2.0, 2.0]);
    }
}
