//! The networks that flow matching and diffusion share: an encoder, its tokens, and a U-Net that attends to them.

use burn::tensor::Tensor;
use factorflow_base::rules::{self, Checked};
use serde::{Deserialize, Serialize};

use super::{
    encoder::{Encoder, EncoderConfig},
    tokens::Tokens,
    unet::{Unet, UnetConfig},
};
use crate::{params::Layout, tensors::Dims};

/// `[model]`. A key that is `None` is one that the method does not have.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ConditionedConfig {
    /// The number of tokens.
    pub units: usize,
    /// The encoder's outputs for each unit, if not one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<usize>,
    /// Widths of the hidden layers of each unit's MLP.
    pub token_hidden: Vec<usize>,
    /// The values in a token.
    pub token_width: usize,
    /// Width of the output attention's queries and keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing_width: Option<usize>,
    /// Whether the encoder looks at the first stage's latent, in place of the image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reads_latents: Option<bool>,
    /// How many images of a batch the U-Net learns from; 0 is all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decoded: Option<usize>,
    /// `[model.encoder]`
    pub encoder: EncoderConfig,
    /// `[model.unet]`
    pub unet: UnetConfig,
}

impl Default for ConditionedConfig {
    fn default() -> Self {
        Self {
            units: 10,
            width: None,
            token_hidden: vec![64, 128],
            token_width: 16,
            routing_width: Some(64),
            reads_latents: None,
            decoded: None,
            encoder: EncoderConfig::default(),
            unet: UnetConfig::default(),
        }
    }
}

impl ConditionedConfig {
    /// For square images and latents of these sides.
    pub fn check(&self, image_size: usize, latent_size: usize) -> Checked {
        rules::within("model.units", self.units, 1..=256)?;
        rules::within("model.width", self.width.unwrap_or(1), 1..=1024)?;
        rules::widths("model.token_hidden", &self.token_hidden, 0)?;
        rules::within("model.token_width", self.token_width, 1..=1024)?;
        rules::within("model.routing_width", self.routing_width.unwrap_or(1), 1..=1024)?;
        self.encoder.check(self.read(image_size, latent_size))?;
        self.unet.check(latent_size)
    }

    /// The one of these that the encoder looks at.
    fn read<T>(&self, image: T, latent: T) -> T {
        if self.reads_latents == Some(true) { latent } else { image }
    }

    /// The [values that are kept](crate::maps) by the encoder, and by the U-Net with what looks at its last map.
    pub fn kept(&self, image: Dims, latent: Dims) -> [f64; 2] {
        let [pixels, positions] = [image, latent].map(|[height, width, _]| height as f64 * width as f64);
        let routing = 2 * (self.routing_width.unwrap_or(0) + 2 * self.units);
        [self.encoder.kept(self.read(pixels, positions)), self.unet.kept(positions) + positions * routing as f64]
    }
}

/// The three networks.
pub struct Conditioned {
    /// Images to scalars.
    pub encoder: Encoder,
    /// Scalars to tokens.
    pub tokens: Tokens,
    /// Latents, times and tokens to a prediction.
    pub unet: Unet,
    /// The number of tokens.
    pub units: usize,
    latent: Dims,
}

impl Conditioned {
    /// Adds the networks `encoder`, `tokens` and `unet` to the layout.
    pub fn new(layout: &mut Layout, config: &ConditionedConfig, image: Dims, latent: Dims) -> Self {
        let (units, width) = (config.units, config.width.unwrap_or(1));
        let widths = [&[width], &config.token_hidden[..], &[config.token_width]].concat();
        Self {
            encoder: Encoder::new(layout.scope("encoder"), &config.encoder, config.read(image, latent), [units, width]),
            tokens: Tokens::new(layout.scope("tokens"), units, &widths, factorflow_kernels::Activation::Elu),
            unet: Unet::new(layout.scope("unet"), &config.unet, latent, config.token_width),
            units,
            latent,
        }
    }

    /// The values in one latent.
    pub fn noise_len(&self) -> usize {
        self.latent.iter().product()
    }

    /// `[n, noise_len]` in the shape of latents.
    pub fn shaped(&self, noise: Tensor<2>) -> Tensor<4> {
        let [count, _] = noise.dims();
        let [height, width, channels] = self.latent;
        noise.reshape([count, height, width, channels])
    }
}
