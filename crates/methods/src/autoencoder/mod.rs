//! A first stage that methods share: an autoencoder, trained beforehand and then frozen, in whose latents they work.

mod config;
mod lpips;
mod objective;
mod patches;
mod plain;
#[cfg(test)]
mod tests;
mod vq;

use std::sync::Arc;

use burn::tensor::Tensor;
use factorflow_base::Error;
use factorflow_nn::{
    params::{Init, Layout, Param, Weights},
    tensors::{Dims, read_finite},
};
use factorflow_train::method::{Common, Frozen, Latents, Stage};

pub use self::{config::AutoencoderConfig, lpips::Lpips};
use self::{config::Kind, patches::PatchDiscriminator, plain::Plain, vq::Vq};

/// The name of the stage, and of its table in a method's config.
pub const AUTOENCODER: &str = "autoencoder";

enum Network {
    Vq(Box<Vq>),
    Plain(Box<Plain>),
}

impl Network {
    /// The decoder's last layer.
    fn head(&self, w: &Weights, h: Tensor<4>) -> Tensor<4> {
        match self {
            Self::Vq(vq) => vq.head(w, h),
            Self::Plain(plain) => plain.head(w, h),
        }
    }

    fn head_weight(&self) -> Param<4> {
        match self {
            Self::Vq(vq) => vq.last.weight(),
            Self::Plain(plain) => plain.last.weight(),
        }
    }
}

/// Its networks.
pub struct Autoencoder {
    config: AutoencoderConfig,
    layout: Layout,
    network: Network,
    lpips: Option<Arc<Lpips>>,
    discriminator: Option<PatchDiscriminator>,
    pixels: f64,
    /// What is taken from each channel of the latent, and the one number that it is then divided by.
    mean: Param<1>,
    deviation: Param<1>,
    /// The sides of a latent.
    pub latent: Dims,
    /// The values that the encoder keeps for a backward pass, and the decoder.
    pub(crate) kept: [f64; 2],
}

impl Autoencoder {
    /// For images of these sides.
    pub fn new(config: &AutoencoderConfig, [height, width, channels]: Dims) -> Arc<Self> {
        let mut layout = Layout::default();
        let mut scope = layout.scope(AUTOENCODER);
        let mean = scope.statistic("mean", [config.channels], Init::ZERO);
        let deviation = scope.statistic("deviation", [1], Init::ONE);
        let network = match config.kind {
            Kind::Vq => Network::Vq(Box::new(Vq::new(scope, config, channels))),
            Kind::Plain => Network::Plain(Box::new(Plain::new(scope, config, channels))),
        };
        let latent = [height >> config.halvings(), width >> config.halvings(), config.channels];
        let lpips = (config.perceptual > 0.0).then(Arc::default);
        let discriminator = (config.adversarial > 0.0)
            .then(|| PatchDiscriminator::new(&mut layout, config.discriminator, [height, width, channels]));
        let pixels = height as f64 * width as f64;
        let kept = config.kept(pixels);
        Arc::new(Self {
            config: config.clone(),
            layout,
            network,
            lpips,
            discriminator,
            pixels,
            mean,
            deviation,
            latent,
            kept,
        })
    }

    /// The stage that trains it.
    pub fn stage(self: &Arc<Self>, common: &Common) -> Stage {
        let defaults = AutoencoderConfig::default();
        let stage = Stage::descend(AUTOENCODER, self.clone(), self.config.training(&common.train), self.config.seed)
            .shared()
            .with_added_key("perceptual", defaults.perceptual)
            .with_added_key("adversarial", defaults.adversarial)
            .with_added_key("adversarial_start", defaults.adversarial_start)
            .with_added_key("discriminator", defaults.discriminator);
        self.lpips.iter().fold(stage, |stage, lpips| stage.needing(Lpips::NAME, lpips.clone()))
    }

    /// What a later stage declares, to have the latents in its batches.
    pub fn as_latents(self: &Arc<Self>) -> Latents {
        let own = self.clone();
        Latents { stage: AUTOENCODER, dims: self.latent, encode: Arc::new(move |w, images| own.encode(w, images)) }
    }

    /// Images to latents, before any quantisation, centred and of unit variance once the stage has ended.
    pub fn encode(&self, w: &Weights, images: Tensor<4>) -> Tensor<4> {
        let z = match &self.network {
            Network::Vq(vq) => vq.encode(w, images),
            Network::Plain(plain) => plain.encode(w, images),
        };
        (z - w.get(self.mean).unsqueeze()) / w.get(self.deviation).unsqueeze()
    }

    /// Latents to images.
    pub fn decode(&self, w: &Weights, latents: Tensor<4>) -> Tensor<4> {
        self.decode_with(w, latents, |vq, z| vq.quantise(w, z))
    }

    /// As [`Self::decode`] without any codebook, so that a gradient reaches the latents.
    pub(crate) fn decode_unquantised(&self, w: &Weights, latents: Tensor<4>) -> Tensor<4> {
        self.decode_with(w, latents, |_, z| z)
    }

    fn decode_with(&self, w: &Weights, latents: Tensor<4>, codes: impl Fn(&Vq, Tensor<4>) -> Tensor<4>) -> Tensor<4> {
        let z = latents * w.get(self.deviation).unsqueeze() + w.get(self.mean).unsqueeze();
        let h = match &self.network {
            Network::Vq(vq) => vq.body(w, codes(vq, z)),
            Network::Plain(plain) => plain.body(w, z),
        };
        self.network.head(w, h)
    }

    /// As [`Self::decode`], for generated latents, which it waits for.
    pub fn decode_generated(&self, frozen: &Frozen, latents: Tensor<4>) -> Result<Tensor<4>, Error> {
        // A codebook would turn any latent into a picture. Its distances are squares, so those must be finite.
        read_finite(latents.clone().square())?;
        Ok(self.decode(frozen.of(AUTOENCODER), latents))
    }
}
