//! EncDiff (Yang et al., 2024): the flow model's networks, trained as a latent diffusion model.

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use super::{
    Method, Noise,
    diffusion::{Diffusion, DiffusionConfig},
    loss_weights::LossWeights,
};
use crate::{
    Error, Representation, Sampler,
    autoencoder::AutoencoderConfig,
    config::rules::Checked,
    nn::conditioned::{Conditioned, ConditionedConfig},
    params::{Layout, Weights},
    tensors::Dims,
    train::{Batch, Objective, Pass, Term},
};

/// The tables of `method = "encdiff"`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EncDiffConfig {
    pub(super) autoencoder: AutoencoderConfig,
    pub(super) model: ConditionedConfig,
    diffusion: DiffusionConfig,
    loss: LossWeights,
}

impl Default for EncDiffConfig {
    fn default() -> Self {
        let (autoencoder, diffusion, mut model): (_, _, ConditionedConfig) = Default::default();
        model.routing_width = None;
        Self { autoencoder, model, diffusion, loss: LossWeights::new(&[("denoising", 1.0)]) }
    }
}

impl EncDiffConfig {
    pub(super) fn check(&self, image_size: usize) -> Checked {
        self.autoencoder.check(image_size)?;
        self.model.check(image_size, image_size >> self.autoencoder.halvings())?;
        self.diffusion.check()?;
        self.loss.check()
    }
}

pub(super) struct EncDiff {
    layout: Layout,
    networks: Conditioned,
    diffusion: Diffusion,
    loss: LossWeights,
}

impl EncDiff {
    pub(super) fn new(config: &EncDiffConfig, image: Dims, latent: Dims) -> Self {
        let mut layout = Layout::default();
        let networks = Conditioned::new(&mut layout, &config.model, image, latent);
        Self { layout, networks, diffusion: Diffusion::new(&config.diffusion), loss: config.loss.clone() }
    }

    /// The mean absolute error of the predicted noise, given the tokens `s`.
    fn denoising(&self, w: &Weights, batch: &Batch, s: Tensor<3>) -> Term {
        let noise = self.networks.shaped(batch.noise.clone().expect("diffusion asks for noise"));
        let (unet, z) = (&self.networks.unet, batch.latents.clone().expect("diffusion has a first stage"));
        let (diffusion, sinusoids) = (self.diffusion.clone(), unet.sinusoids());
        let steps = batch.each(move |u| sinusoids(diffusion.draw(u).0));
        let diffusion = self.diffusion.clone();
        let angles: Tensor<4> = batch.each(move |u| [diffusion.draw(u).1]).unsqueeze_dims(&[2, 3]);
        let z_n = z * angles.clone().cos() + noise.clone() * angles.sin();
        let predicted = unet.forward(w, z_n, steps, &unet.condition(w, s), Some(batch.keys())).output;
        self.loss.term("denoising", (predicted - noise).abs().mean())
    }
}

impl Objective for EncDiff {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn noise_len(&self) -> usize {
        self.networks.noise_len()
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        let scalars = self.networks.encoder.train(&pass.weights, batch.items.clone(), &mut pass.statistics);
        let tokens = self.codes(&pass.weights, scalars);
        pass.given_codes(batch, tokens, |w, batch, tokens| vec![self.denoising(w, batch, tokens)]);
    }
}

impl Method for EncDiff {
    fn units(&self) -> usize {
        self.networks.units
    }

    fn representation(&self) -> Representation {
        Representation::Scalars
    }

    fn encode(&self, w: &Weights, images: Tensor<4>) -> Tensor<3> {
        self.networks.encoder.infer(w, images)
    }

    fn codes(&self, w: &Weights, scalars: Tensor<3>) -> Tensor<3> {
        self.networks.tokens.forward(w, scalars)
    }

    fn decode(&self, w: &Weights, scalars: Tensor<3>, noise: Noise, sampler: &Sampler) -> Result<Tensor<4>, Error> {
        let (count, unet) = (scalars.dims()[0], &self.networks.unet);
        let condition = unet.condition(w, self.codes(w, scalars));
        let mut predict = |n: f64, z_n| unet.forward(w, z_n, unet.at(w, n as f32, count), &condition, None).output;
        self.diffusion.sample(&mut predict, self.networks.shaped(noise()), sampler)
    }
}
