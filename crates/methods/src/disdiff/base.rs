//! DisDiff's second stage: a latent diffusion model that is told nothing of the image.

use std::sync::Arc;

use factorflow_base::rules::Checked;
use factorflow_nn::{
    params::Layout,
    unet::{Condition, Unet, UnetConfig},
};
use factorflow_train::method::{Batch, Common, Latents, Maps, Objective, Optimizer, Pass, Stage, Term};
use serde::{Deserialize, Serialize};

use crate::{
    autoencoder::Autoencoder,
    encdiff::diffusion::{Diffusion, DiffusionConfig, Noised},
    stage_training::StageTraining,
};

/// The name of the stage, and of its table.
pub(super) const BASE: &str = "base";

/// `[base]`
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BaseConfig {
    pub(super) unet: UnetConfig,
    diffusion: DiffusionConfig,
    train: StageTraining,
}

impl Default for BaseConfig {
    fn default() -> Self {
        let train = StageTraining {
            steps: 30_000,
            batch: 128,
            optimizer: Optimizer::Adamw,
            learning_rate: 2.56e-4,
            warmup: 10_000,
            decay_start: 0,
            ema: 0.9999,
            seed: 0,
        };
        Self { unet: UnetConfig::without_feed_forward(), diffusion: DiffusionConfig::default(), train }
    }
}

impl BaseConfig {
    pub(super) fn check(&self, latent_size: usize) -> Checked {
        self.unet.check_table("base.unet", latent_size)?;
        self.diffusion.check("base.diffusion")?;
        self.train.check(BASE)
    }
}

pub(super) struct Base {
    layout: Layout,
    train: StageTraining,
    pub(super) autoencoder: Arc<Autoencoder>,
    pub(super) unet: Unet,
    pub(super) diffusion: Diffusion,
    /// The values that the U-Net keeps for a backward pass.
    pub(super) kept: f64,
}

impl Base {
    pub(super) fn new(config: &BaseConfig, autoencoder: Arc<Autoencoder>) -> Arc<Self> {
        let (mut layout, latent @ [height, width, _]) = (Layout::default(), autoencoder.latent);
        let unet = Unet::without_tokens(layout.scope(BASE), &config.unet, latent);
        let (diffusion, kept) = (Diffusion::new(&config.diffusion), config.unet.kept((height * width) as f64));
        Arc::new(Self { layout, train: config.train, autoencoder, unet, diffusion, kept })
    }

    pub(super) fn stage(self: &Arc<Self>, common: &Common) -> Stage {
        Stage::descend(BASE, self.clone(), self.train.settings(&common.train), self.train.seed).shared()
    }
}

impl Objective for Base {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn noise_len(&self) -> usize {
        self.autoencoder.latent.iter().product()
    }

    fn latents(&self) -> Option<Latents> {
        Some(self.autoencoder.as_latents())
    }

    fn maps(&self) -> Maps {
        Maps { whole: 0.0, in_parts: self.kept }
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        pass.per_sample(batch, |w, batch| {
            let Noised { n, z_n, noise, .. } = self.diffusion.noised(batch, &self.unet);
            let predicted = self.unet.forward(w, z_n, n, &Condition::default(), Some(batch.keys())).output;
            vec![Term::new("unconditional", 1.0, (predicted - noise).abs().mean())]
        });
    }
}
