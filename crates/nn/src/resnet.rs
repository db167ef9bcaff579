//! A residual network that learns from scratch (He et al., arXiv 1512.03385): an image to one vector.

use burn::tensor::Tensor;
use factorflow_base::rules::{self, Checked};
use factorflow_kernels::{Activation, Window, activate, downsample};
use serde::{Deserialize, Serialize};

use crate::{
    layers::{Conv, NormalisedConv, Statistics},
    maps::pyramid,
    params::{Scope, Weights},
};

/// `[model.encoder]`. The default is ResNet-18.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ResNetConfig {
    /// One for each level. The first is at a quarter of the image's side, and each other halves the map.
    widths: Vec<usize>,
    /// In each level.
    blocks: usize,
}

impl Default for ResNetConfig {
    fn default() -> Self {
        Self { widths: vec![64, 128, 256, 512], blocks: 2 }
    }
}

impl ResNetConfig {
    /// For square images of this side.
    pub fn check(&self, image_size: usize) -> Checked {
        rules::widths("model.encoder.widths", &self.widths, 1)?;
        rules::halves("model.encoder.widths", image_size, self.widths.len() + 1)?;
        rules::within("model.encoder.blocks", self.blocks, 1..=16)
    }

    /// The length of the vector.
    pub fn outputs(&self) -> usize {
        self.widths[self.widths.len() - 1]
    }

    /// The [values that it keeps](crate::maps) for an image of `area` pixels.
    pub fn kept(&self, area: f64) -> f64 {
        area * self.widths[0] as f64 + 7.0 * self.blocks as f64 * pyramid(area / 16.0, self.widths.clone())
    }
}

struct Block {
    convs: [NormalisedConv; 2],
    shortcut: Option<NormalisedConv>,
}

/// The stem's map is pooled by its mean, where the paper takes the maximum.
pub struct ResNet {
    stem: NormalisedConv,
    blocks: Vec<Block>,
}

impl ResNet {
    /// For images of so many `channels`.
    pub fn new(mut scope: Scope, config: &ResNetConfig, channels: usize) -> Self {
        let layer = |mut scope: Scope, kernel: usize, [from, to]: [usize; 2], stride| {
            let window = Window { stride, before: kernel / 2, after: kernel / 2 };
            NormalisedConv::new(Conv::new(scope.sub("conv"), kernel, from, to, window), scope.sub("norm"), to)
        };
        let mut from = config.widths[0];
        let stem = layer(scope.sub("stem"), 7, [channels, from], 2);
        let blocks = (0..config.widths.len() * config.blocks).map(|index| {
            let (mut scope, to) = (scope.sub(format!("blocks.{index}")), config.widths[index / config.blocks]);
            let stride = if index > 0 && index.is_multiple_of(config.blocks) { 2 } else { 1 };
            let widths = [std::mem::replace(&mut from, to), to];
            Block {
                convs: [layer(scope.sub(0), 3, widths, stride), layer(scope.sub(1), 3, [to; 2], 1).without_relu()],
                shortcut: (stride > 1).then(|| layer(scope.sub("shortcut"), 1, widths, stride).without_relu()),
            }
        });
        Self { stem, blocks: blocks.collect() }
    }

    /// Images to `[batch, outputs]`, in the type that networks compute in. Given `statistics`, normalisation is by the
    /// batch's own.
    pub fn forward(&self, w: &Weights, images: Tensor<4>, mut statistics: Option<&mut Statistics>) -> Tensor<2> {
        let mut x = downsample(self.stem.forward(w, w.input(images), &mut statistics));
        for Block { convs, shortcut } in &self.blocks {
            let branch = convs.iter().fold(x.clone(), |x, conv| conv.forward(w, x, &mut statistics));
            let shortcut = shortcut.iter().fold(x, |x, conv| conv.forward(w, x, &mut statistics));
            x = activate(branch + shortcut, Activation::Relu);
        }
        x.flatten::<3>(1, 2).mean_dim(1).flatten(1, 2)
    }
}
