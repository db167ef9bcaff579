//! How a stage is optimised.

use burn::tensor::FloatDType;
use factorflow_base::{
    Error,
    rules::{self, Checked},
};
use factorflow_nn::Device;
use serde::{Deserialize, Serialize};

use super::{Group, Optimizer, Schedule, Turns};

/// What networks compute in.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// Float32.
    F32,
    /// Networks compute in bfloat16. Weights, the optimiser and the losses stay float32.
    Bf16,
}

impl Precision {
    /// Refuses a device that cannot compute in it.
    pub(crate) fn require(self, device: &Device) -> Result<(), Error> {
        if self == Self::Bf16 { device.require_bf16() } else { Ok(()) }
    }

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
pub struct TrainConfig {
    /// Updates in all.
    pub steps: u64,
    /// Samples, or pairs, in one.
    pub batch: usize,
    /// Samples in memory at once; 0 is the whole batch.
    pub micro_batch: usize,
    /// The rule.
    pub optimizer: Optimizer,
    /// The rate after the warm-up.
    pub learning_rate: f64,
    /// Steps in which the rate rises from 0.
    pub warmup: u64,
    /// From this step to `decay_end` the rate falls linearly, to `decay_to` times itself. Both 0: it stays.
    pub decay_start: u64,
    /// See `decay_start`.
    pub decay_end: u64,
    /// See `decay_start`.
    pub decay_to: f64,
    /// Adam's.
    pub betas: [f64; 2],
    /// 0 is none.
    pub weight_decay: f64,
    /// The largest norm of the whole gradient; 0 does not clip.
    pub clip: f64,
    /// Decay of the weights' moving average; 0 keeps none.
    pub ema: f64,
    /// Of the networks.
    pub precision: Precision,
    /// Steps between checkpoints.
    pub save_every: u64,
    /// How many of the newest checkpoints stay.
    pub keep: usize,
    /// Steps between lines of the log.
    pub log_every: u64,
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
    pub fn adam(steps: u64, batch: usize, learning_rate: f64, weight_decay: f64) -> Self {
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

    /// The defaults, with those of these settings that cannot change the weights. A shared stage starts from them.
    pub fn incidental(&self) -> Self {
        let Self { micro_batch, save_every, log_every, .. } = *self;
        Self { micro_batch, save_every, log_every, ..Self::default() }
    }

    /// An optimiser with these settings for the `networks`.
    pub fn group(&self, networks: &[&'static str]) -> Group {
        let Self { optimizer, betas, weight_decay, clip, .. } = *self;
        Group {
            networks: networks.to_vec(),
            optimizer,
            rate: self.rate(),
            betas,
            weight_decay,
            clip,
            turns: Turns::ALWAYS,
        }
    }

    /// Whether a stage that nothing stops saves this step.
    #[doc(hidden)]
    pub fn saves_at(&self, step: u64) -> bool {
        step == self.steps || step.is_multiple_of(self.save_every)
    }

    pub(crate) fn rate(&self) -> Schedule {
        let decay = [self.decay_start, self.decay_end];
        Schedule { peak: self.learning_rate, warmup: self.warmup, decay, floor: self.decay_to }
    }

    /// The average forgets faster at first, so that it is not mostly the initial weights.
    pub(crate) fn ema_decay(&self, step: u64) -> f64 {
        self.ema.min((1 + step) as f64 / (10 + step) as f64)
    }
}
