//! The factor encoder (the flow paper's Table 5): an image to a few scalars per unit, and in the paper one.

use burn::tensor::Tensor;
use factorflow_base::rules::{self, Checked};
use factorflow_kernels::{Activation, activate};
use serde::{Deserialize, Serialize};

use super::layers::{Conv, Linear, NormalisedConv, Statistics};
use crate::{
    maps::pyramid,
    params::{Scope, Weights},
    tensors::Dims,
};

/// `[model.encoder]`
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct EncoderConfig {
    /// Width of a first 7x7 convolution at full size; 0 leaves it out.
    pub stem: usize,
    /// Widths of the convolutions that each halve the map.
    pub widths: Vec<usize>,
    /// Widths of the fully connected layers before the last.
    pub hidden: Vec<usize>,
}

impl Default for EncoderConfig {
    fn default() -> Self {
        Self { stem: 64, widths: vec![128, 256, 256, 256], hidden: vec![256, 256] }
    }
}

impl EncoderConfig {
    /// For square images of this side.
    pub fn check(&self, image_size: usize) -> Checked {
        rules::within("model.encoder.stem", self.stem, 0..=rules::MAX_WIDTH)?;
        rules::widths("model.encoder.widths", &self.widths, 1)?;
        rules::widths("model.encoder.hidden", &self.hidden, 0)?;
        rules::halves("model.encoder.widths", image_size, self.widths.len())
    }

    /// The [values that it keeps](crate::maps) for an image of `area` pixels.
    pub fn kept(&self, area: f64) -> f64 {
        3.0 * (area * self.stem as f64 + pyramid(area / 4.0, self.widths.clone()))
    }
}

/// Convolutions with batch normalisation, and then fully connected layers.
pub struct Encoder {
    convs: Vec<NormalisedConv>,
    hidden: Vec<Linear>,
    out: Linear,
    units: usize,
}

impl Encoder {
    /// From images of these sides to so many `scalars` for each of `units`.
    pub fn new(
        mut scope: Scope,
        config: &EncoderConfig,
        [height, width, channels]: Dims,
        [units, scalars]: [usize; 2],
    ) -> Self {
        let mut convs = Vec::new();
        let mut from = channels;
        if config.stem > 0 {
            let conv = Conv::same(scope.sub("stem.conv"), 7, from, config.stem);
            convs.push(NormalisedConv::new(conv, scope.sub("stem.norm"), config.stem));
            from = config.stem;
        }
        for (index, &to) in config.widths.iter().enumerate() {
            let conv = Conv::halving(scope.sub(format!("down.{index}.conv")), from, to);
            convs.push(NormalisedConv::new(conv, scope.sub(format!("down.{index}.norm")), to));
            from = to;
        }
        from *= (height >> config.widths.len()) * (width >> config.widths.len());
        let mut hidden = Vec::new();
        for (index, &to) in config.hidden.iter().enumerate() {
            hidden.push(Linear::new(scope.sub(format!("hidden.{index}")), from, to));
            from = to;
        }
        Self { convs, hidden, out: Linear::new(scope.sub("out"), from, units * scalars), units }
    }

    /// `[batch, height, width, channels]` to `[batch, units, scalars]`, normalised across the batch.
    pub fn train(&self, w: &Weights, images: Tensor<4>, statistics: &mut Statistics) -> Tensor<3> {
        self.head(w, self.convs.iter().fold(w.input(images), |x, conv| conv.train(w, x, statistics)))
    }

    /// As [`Self::train`], but each image's result depends on that image alone.
    pub fn infer(&self, w: &Weights, images: Tensor<4>) -> Tensor<3> {
        self.head(w, self.convs.iter().fold(images, |x, conv| conv.infer(w, x)))
    }

    fn head(&self, w: &Weights, map: Tensor<4>) -> Tensor<3> {
        let flat: Tensor<2> = map.flatten(1, 3);
        let x = self.hidden.iter().fold(flat, |x, layer| activate(layer.forward(w, x), Activation::Relu));
        w.output(self.out.forward(w, x)).reshape([0, self.units as i32, -1])
    }
}
