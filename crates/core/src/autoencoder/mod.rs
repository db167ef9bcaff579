//! The first stage: an autoencoder, trained beforehand and then frozen, in whose latent space the flow runs.

mod plain;
mod vq;

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use self::{plain::Plain, vq::Vq};
use crate::{
    config::rules::{self, Checked},
    params::{Init, Layout, Param, Weights},
    tensors::Dims,
    train::{Batch, Objective, Optimizer, Pass, Term},
};

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    /// The paper's: residual blocks, attention and a codebook.
    Vq,
    /// A few convolutions and no codebook.
    Plain,
}

/// `[autoencoder]`
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AutoencoderConfig {
    kind: Kind,
    /// How often the map halves is one less than their number for `vq`, and their number for `plain`.
    widths: Vec<usize>,
    /// Residual blocks: per level for `vq`, and in the decoder for `plain`.
    blocks: usize,
    /// Channels of the latent.
    channels: usize,
    /// Entries of the codebook.
    codes: usize,
    groups: usize,
    /// Standard deviation of the noise on the latent while `plain` learns.
    noise: f64,
    pub(crate) steps: u64,
    pub(crate) batch: usize,
    pub(crate) optimizer: Optimizer,
    pub(crate) learning_rate: f64,
    /// Apart from the run's seed, so that runs share a first stage.
    pub(crate) seed: u64,
}

impl Default for AutoencoderConfig {
    fn default() -> Self {
        Self {
            kind: Kind::Vq,
            widths: vec![32, 64, 128],
            blocks: 2,
            channels: 3,
            codes: 2048,
            groups: 32,
            noise: 0.0,
            steps: 10_000,
            batch: 128,
            optimizer: Optimizer::Adamw,
            learning_rate: 1e-3,
            seed: 0,
        }
    }
}

impl AutoencoderConfig {
    pub(crate) fn check(&self, image_size: usize) -> Checked {
        rules::widths("autoencoder.widths", &self.widths, 1)?;
        rules::halves("autoencoder.widths", image_size, self.halvings())?;
        rules::within("autoencoder.blocks", self.blocks, usize::from(self.kind == Kind::Vq)..=16)?;
        rules::within("autoencoder.channels", self.channels, 1..=256)?;
        rules::within("autoencoder.codes", self.codes, 2..=65_536)?;
        rules::within("autoencoder.noise", self.noise, 0.0..=1.0)?;
        rules::within("autoencoder.steps", self.steps, 0..=rules::MAX_STEPS)?;
        rules::within("autoencoder.batch", self.batch, 1..=rules::MAX_BATCH)?;
        rules::positive("autoencoder.learning_rate", self.learning_rate)?;
        let mut normalised = self.widths.iter().filter(|_| self.kind == Kind::Vq);
        normalised.try_for_each(|&width| rules::divides("autoencoder.groups", self.groups, "autoencoder.widths", width))
    }

    pub(crate) fn halvings(&self) -> usize {
        self.widths.len() - usize::from(self.kind == Kind::Vq)
    }
}

enum Network {
    Vq(Box<Vq>),
    Plain(Box<Plain>),
}

pub(crate) struct Autoencoder {
    layout: Layout,
    network: Network,
    /// What is taken from each channel of the latent, and the one number that it is then divided by.
    mean: Param<1>,
    deviation: Param<1>,
    noise: f32,
    pub(crate) latent: Dims,
}

impl Autoencoder {
    pub(crate) fn new(config: &AutoencoderConfig, [height, width, channels]: Dims) -> Self {
        let mut layout = Layout::default();
        let mut scope = layout.scope("autoencoder");
        let depth = config.channels;
        let (mean, deviation) =
            (scope.statistic("mean", depth, Init::ZERO), scope.statistic("deviation", 1, Init::ONE));
        let network = match config.kind {
            Kind::Vq => Network::Vq(Box::new(Vq::new(scope, config, channels))),
            Kind::Plain => Network::Plain(Box::new(Plain::new(scope, config, channels))),
        };
        let latent = [height >> config.halvings(), width >> config.halvings(), depth];
        Self { layout, network, mean, deviation, noise: config.noise as f32, latent }
    }

    /// Images to latents, before any quantisation, centred and of unit variance once calibrated.
    pub(crate) fn encode(&self, w: &Weights, images: Tensor<4>) -> Tensor<4> {
        let z = match &self.network {
            Network::Vq(vq) => vq.encode(w, images),
            Network::Plain(plain) => plain.encode(w, images),
        };
        (z - w.get(self.mean).unsqueeze()) / w.get(self.deviation).unsqueeze()
    }

    pub(crate) fn decode(&self, w: &Weights, latents: Tensor<4>) -> Tensor<4> {
        let z = latents * w.get(self.deviation).unsqueeze() + w.get(self.mean).unsqueeze();
        match &self.network {
            Network::Vq(vq) => vq.decode(w, vq.quantise(w, z)),
            Network::Plain(plain) => plain.decode(w, z),
        }
    }

    /// Sets the latent's mean and deviation from a sample of the latents that `w` gave before this.
    pub(crate) fn calibrate(&self, w: &mut Weights, latents: Tensor<4>) {
        let values: Tensor<2> = latents.flatten(0, 2);
        let mean = values.clone().mean_dim(0);
        w.set(self.deviation, (values - mean.clone()).square().mean().sqrt().clamp_min(1e-6));
        w.set(self.mean, mean.flatten(0, 1));
    }
}

impl Objective for Autoencoder {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn noise_len(&self) -> usize {
        if self.noise > 0.0 { self.latent.iter().product() } else { 0 }
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        pass.per_sample(batch, |w, batch| match &self.network {
            Network::Vq(vq) => vq.losses(w, batch.items.clone()),
            Network::Plain(plain) => {
                let mut z = plain.encode(w, batch.items.clone());
                if let Some(noise) = batch.noise.clone() {
                    z = z.clone() + noise.reshape(z.dims()) * self.noise;
                }
                vec![reconstruction(plain.decode(w, z), batch.items.clone())]
            }
        });
    }
}

/// The mean absolute error, which keeps edges sharper than the squared one.
fn reconstruction(output: Tensor<4>, images: Tensor<4>) -> Term {
    Term::new("reconstruction", 1.0, (output - images).abs().mean())
}
