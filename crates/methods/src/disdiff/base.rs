//! DisDiff's second stage: a latent diffusion model that is told nothing of the image.

use std::sync::Arc;

use burn::tensor::Tensor;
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

/// What the U-Net's output is. The fields correct it, and the errors are measured in it.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Output {
    Noise,
    /// `cos(a) noise - sin(a) z`. Near pure noise, a small error in the noise is a huge one in `z`, and in this it is not.
    Velocity,
}

impl Output {
    /// How far the noise moves with the output, at the angles `a_n`.
    pub(super) fn gain(self, a_n: &Tensor<4>) -> Tensor<4> {
        match self {
            Self::Noise => a_n.ones_like(),
            Self::Velocity => a_n.clone().cos(),
        }
    }

    /// The noise that an `output` stands for.
    pub(super) fn noise(self, output: Tensor<4>, z_n: Tensor<4>, a_n: &Tensor<4>) -> Tensor<4> {
        match self {
            Self::Noise => output,
            Self::Velocity => output * self.gain(a_n) + z_n * a_n.clone().sin(),
        }
    }
}

/// `[base]`
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BaseConfig {
    output: Output,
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
        Self {
            output: Output::Noise,
            unet: UnetConfig::without_feed_forward(),
            diffusion: DiffusionConfig::default(),
            train,
        }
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
    pub(super) output: Output,
    pub(super) diffusion: Diffusion,
    /// The values that the U-Net keeps for a backward pass.
    pub(super) kept: f64,
}

impl Base {
    pub(super) fn new(config: &BaseConfig, autoencoder: Arc<Autoencoder>) -> Arc<Self> {
        let (mut layout, latent @ [height, width, _]) = (Layout::default(), autoencoder.latent);
        let unet = Unet::without_tokens(layout.scope(BASE), &config.unet, latent);
        let (diffusion, kept) = (Diffusion::new(&config.diffusion), config.unet.kept((height * width) as f64));
        Arc::new(Self { layout, train: config.train, autoencoder, unet, output: config.output, diffusion, kept })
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
            let Noised { n, a_n, z_n, noise } = self.diffusion.noised(batch, &self.unet);
            let output = self.unet.forward(w, z_n.clone(), n, &Condition::default(), Some(batch.keys())).output;
            let error = (self.output.noise(output, z_n, &a_n) - noise) / self.output.gain(&a_n);
            vec![Term::new("unconditional", 1.0, error.abs().mean())]
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, tensor};

    #[test]
    fn the_true_velocity_stands_for_the_noise() {
        // The latent is 2 and the noise -1, with a cosine of 0.6: `z_n` is 0.4, and the velocity -2.2.
        let [velocity, z_n, a_n] = [-2.2, 0.4, 0.6f32.acos()].map(|value| tensor(&[value], [1; 4]));
        assert_close(Output::Velocity.noise(velocity.clone(), z_n.clone(), &a_n), &[-1.0]);
        assert_close(Output::Noise.noise(velocity, z_n, &a_n), &[-2.2]);
        assert_close(Output::Velocity.gain(&a_n), &[0.6]);
    }
}
