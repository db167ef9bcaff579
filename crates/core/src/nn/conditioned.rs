//! The networks that flow matching and diffusion share: an encoder, its tokens, and a U-Net that attends to them.

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use super::{
    encoder::{Encoder, EncoderConfig},
    tokens::Tokens,
    unet::{Unet, UnetConfig},
};
use crate::{
    config::rules::{self, Checked},
    params::Layout,
    tensors::Dims,
};

/// `[model]`. A key that is `None` is one that the method does not have.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ConditionedConfig {
    pub(crate) units: usize,
    /// The encoder's outputs for each unit, if not one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) width: Option<usize>,
    /// Widths of the hidden layers of each unit's MLP.
    token_hidden: Vec<usize>,
    pub(crate) token_width: usize,
    /// Width of the output attention's queries and keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) routing_width: Option<usize>,
    encoder: EncoderConfig,
    pub(crate) unet: UnetConfig,
}

impl Default for ConditionedConfig {
    fn default() -> Self {
        Self {
            units: 10,
            width: None,
            token_hidden: vec![64, 128],
            token_width: 16,
            routing_width: Some(64),
            encoder: EncoderConfig::default(),
            unet: UnetConfig::default(),
        }
    }
}

impl ConditionedConfig {
    pub(crate) fn check(&self, image_size: usize, latent_size: usize) -> Checked {
        rules::within("model.units", self.units, 1..=256)?;
        rules::within("model.width", self.width.unwrap_or(1), 1..=1024)?;
        rules::widths("model.token_hidden", &self.token_hidden, 0)?;
        rules::within("model.token_width", self.token_width, 1..=1024)?;
        rules::within("model.routing_width", self.routing_width.unwrap_or(1), 1..=1024)?;
        self.encoder.check(image_size)?;
        self.unet.check(latent_size)
    }
}

pub(crate) struct Conditioned {
    pub(crate) encoder: Encoder,
    pub(crate) tokens: Tokens,
    pub(crate) unet: Unet,
    pub(crate) units: usize,
    latent: Dims,
}

impl Conditioned {
    pub(crate) fn new(layout: &mut Layout, config: &ConditionedConfig, image: Dims, latent: Dims) -> Self {
        let (units, width) = (config.units, config.width.unwrap_or(1));
        let widths = [&[width], &config.token_hidden[..], &[config.token_width]].concat();
        Self {
            encoder: Encoder::new(layout.scope("encoder"), &config.encoder, image, [units, width]),
            tokens: Tokens::new(layout.scope("tokens"), units, &widths, factorflow_kernels::Activation::Elu),
            unet: Unet::new(layout.scope("unet"), &config.unet, latent, config.token_width),
            units,
            latent,
        }
    }

    pub(crate) fn noise_len(&self) -> usize {
        self.latent.iter().product()
    }

    /// `[n, noise_len]` in the shape of latents.
    pub(crate) fn shaped(&self, noise: Tensor<2>) -> Tensor<4> {
        let ([count, _], [height, width, channels]) = (noise.dims(), self.latent);
        noise.reshape([count, height, width, channels])
    }
}
