//! The convolutional encoder and decoder of the manifold paper's Table 9, and of disentanglement_lib.

use burn::tensor::Tensor;
use factorflow_base::rules::{self, Checked};
use factorflow_kernels::{Activation, Window, activate};
use serde::{Deserialize, Serialize};

use super::layers::{Conv, Doubling, Mlp};
use crate::{
    maps::pyramid,
    params::{Scope, Weights},
    tensors::Dims,
};

fn relu<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    activate(x, Activation::Relu)
}

/// `[model.encoder]`
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ConvEncoderConfig {
    /// Widths of the convolutions that each halve the map.
    pub widths: Vec<usize>,
    /// The size of each one's kernel. The last stands for any that follow.
    pub kernels: Vec<usize>,
    /// Widths of the fully connected layers before the last.
    pub hidden: Vec<usize>,
}

impl ConvEncoderConfig {
    /// The [values that it keeps](crate::maps) for an image of `area` pixels.
    pub fn kept(&self, area: f64) -> f64 {
        2.5 * pyramid(area / 4.0, self.widths.clone())
    }

    /// For square images of this side.
    pub fn check(&self, image_size: usize) -> Checked {
        rules::widths("model.encoder.widths", &self.widths, 1)?;
        rules::widths("model.encoder.kernels", &self.kernels, 1)?;
        let even = self.kernels.iter().all(|kernel| [2, 4, 6, 8].contains(kernel));
        rules::require(even, "model.encoder.kernels", "must each be 2, 4, 6 or 8")?;
        rules::widths("model.encoder.hidden", &self.hidden, 0)?;
        rules::halves("model.encoder.widths", image_size, self.widths.len())
    }
}

/// Convolutions that halve the map, and then fully connected layers.
pub struct ConvEncoder {
    down: Vec<Conv>,
    head: Mlp,
}

impl ConvEncoder {
    /// From images of these sides to `to` numbers.
    pub fn new(mut scope: Scope, config: &ConvEncoderConfig, [height, width, channels]: Dims, to: usize) -> Self {
        let (widths, levels) = ([&[channels], &config.widths[..]].concat(), config.widths.len());
        let down = widths.windows(2).enumerate().map(|(index, pair)| {
            let kernel = config.kernels[index.min(config.kernels.len() - 1)];
            let window = Window { stride: 2, before: kernel / 2 - 1, after: kernel / 2 - 1 };
            Conv::new(scope.sub(format!("down.{index}")), kernel, pair[0], pair[1], window)
        });
        let (down, flat) = (down.collect(), (height >> levels) * (width >> levels) * widths[levels]);
        Self { down, head: Mlp::new(scope.sub("head"), flat, &config.hidden, to) }
    }

    /// `[batch, height, width, channels]` to `[batch, to]`.
    pub fn forward(&self, w: &Weights, images: Tensor<4>) -> Tensor<2> {
        self.head.forward(w, self.features(w, images, |map| map), relu)
    }

    /// As [`Self::forward`], with one normalisation after each convolution's ReLU, and another after each hidden layer's.
    pub fn normalised(
        &self,
        w: &Weights,
        images: Tensor<4>,
        of_maps: fn(Tensor<4>) -> Tensor<4>,
        of_rows: impl Fn(Tensor<2>) -> Tensor<2>,
    ) -> Tensor<2> {
        self.head.forward(w, self.features(w, images, of_maps), |x| of_rows(relu(x)))
    }

    fn features(&self, w: &Weights, images: Tensor<4>, then: fn(Tensor<4>) -> Tensor<4>) -> Tensor<2> {
        self.down.iter().fold(images, |x, conv| then(relu(conv.forward(w, x)))).flatten(1, 3)
    }
}

/// `[model.decoder]`
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ConvDecoderConfig {
    /// Widths of the fully connected layers before the one that makes the first map.
    pub hidden: Vec<usize>,
    /// The channels that go into each transposed convolution.
    pub widths: Vec<usize>,
}

impl ConvDecoderConfig {
    pub(super) fn check(&self, image_size: usize) -> Checked {
        rules::widths("model.decoder.hidden", &self.hidden, 0)?;
        rules::widths("model.decoder.widths", &self.widths, 1)?;
        rules::halves("model.decoder.widths", image_size, self.widths.len())
    }
}

pub(super) struct ConvDecoder {
    stem: Mlp,
    first: Dims,
    up: Vec<Doubling>,
}

impl ConvDecoder {
    pub(super) fn new(mut scope: Scope, config: &ConvDecoderConfig, from: usize, image: Dims) -> Self {
        let (widths, levels) = ([&config.widths[..], &[image[2]]].concat(), config.widths.len());
        let first = [image[0] >> levels, image[1] >> levels, widths[0]];
        let stem = Mlp::new(scope.sub("stem"), from, &config.hidden, first.iter().product());
        let up = widths.windows(2).enumerate();
        let up = up.map(|(index, pair)| Doubling::new(scope.sub(format!("up.{index}")), pair[0], pair[1]));
        Self { stem, first, up: up.collect() }
    }

    pub(super) fn forward(&self, w: &Weights, z: Tensor<2>) -> Tensor<4> {
        let ([batch, _], [height, width, channels]) = (z.dims(), self.first);
        let map = self.stem.forward(w, z, relu).reshape([batch, height, width, channels]);
        self.up.iter().fold(map, |x, layer| layer.forward(w, relu(x)))
    }
}
