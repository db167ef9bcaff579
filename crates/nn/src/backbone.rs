//! The plain encoder and decoder of the VAEs and of product manifold projection, for images or for meshes.

use burn::tensor::{Tensor, activation::sigmoid};
use factorflow_base::rules::{self, Checked};
use factorflow_data::Shape;
use factorflow_kernels::{self as kernels, summed_error};
use serde::{Deserialize, Serialize};

use super::{
    convnet::{ConvDecoder, ConvDecoderConfig, ConvEncoder, ConvEncoderConfig},
    layers::Statistics,
    pointnet::{MeshConfig, MeshDecoder, PointNet},
};
use crate::{
    maps::pyramid,
    params::{Layout, Start, Weights},
    tensors::dims,
};

/// How the error of an image is measured.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Likelihood {
    /// The squared difference of pixels in [0, 1].
    Squared,
    /// The cross-entropy of logits.
    Bernoulli,
}

/// `[model]`
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct BackboneConfig {
    /// The number of units.
    pub units: usize,
    /// The dimension of the space that subspaces lie in. Only `pmp` has the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<usize>,
    /// Of images. Meshes always have a squared error.
    pub likelihood: Likelihood,
    /// For images.
    pub encoder: ConvEncoderConfig,
    /// For images.
    pub decoder: ConvDecoderConfig,
    /// Both networks for meshes.
    pub mesh: MeshConfig,
}

impl BackboneConfig {
    /// For square images of this side.
    pub fn check(&self, image_size: usize) -> Checked {
        rules::within("model.units", self.units, 1..=256)?;
        rules::within("model.width", self.width.unwrap_or(1), 1..=1024)?;
        self.encoder.check(image_size)?;
        self.decoder.check(image_size)?;
        self.mesh.check()
    }

    /// The [values that are kept](crate::maps) by the encoder, and by the decoder.
    pub fn kept(&self, shape: Shape) -> [f64; 2] {
        let [height, width, channels] = dims(shape).map(|side| side as f64);
        let area = height * width;
        let item = area * channels;
        if let Shape::Mesh { .. } = shape {
            return [2.0 * area * self.mesh.points.iter().sum::<usize>() as f64, 6.0 * item];
        }
        let up = pyramid(area / 4.0, self.decoder.widths.iter().rev().copied());
        [self.encoder.kept(area) + item, 3.0 * up + 4.0 * item]
    }
}

enum Networks {
    Images(ConvEncoder, ConvDecoder),
    Meshes(PointNet, MeshDecoder),
}

/// The decoder's *outputs* are logits, pixels in [0, 1], or coordinates. *Items* are in the encoder's range.
pub struct Backbone {
    networks: Networks,
    likelihood: Likelihood,
}

impl Backbone {
    /// The encoder gives `encoded` numbers, and the decoder takes `decoded`.
    pub fn new(
        layout: &mut Layout,
        config: &BackboneConfig,
        shape: Shape,
        [encoded, decoded]: [usize; 2],
        start: Start,
    ) -> Self {
        match shape {
            Shape::Image { height, width, channels } => {
                let image = [height, width, channels];
                let encoder =
                    ConvEncoder::new(layout.scope("encoder").starting(start), &config.encoder, image, encoded);
                let decoder =
                    ConvDecoder::new(layout.scope("decoder").starting(start), &config.decoder, decoded, image);
                Self { networks: Networks::Images(encoder, decoder), likelihood: config.likelihood }
            }
            Shape::Mesh { vertices } => {
                let encoder = PointNet::new(layout.scope("encoder"), &config.mesh, encoded);
                let decoder = MeshDecoder::new(layout.scope("decoder"), &config.mesh, decoded, vertices);
                Self { networks: Networks::Meshes(encoder, decoder), likelihood: Likelihood::Squared }
            }
        }
    }

    /// Items to `[batch, encoded]`. Given `statistics`, normalisation is by the batch's own.
    pub fn encode(&self, w: &Weights, items: Tensor<4>, statistics: Option<&mut Statistics>) -> Tensor<2> {
        w.output(match &self.networks {
            Networks::Images(encoder, _) => encoder.forward(w, w.input(self.target(items))),
            Networks::Meshes(encoder, _) => encoder.forward(w, w.input(items), statistics),
        })
    }

    /// `[batch, decoded]` to outputs.
    pub fn decode(&self, w: &Weights, z: Tensor<2>) -> Tensor<4> {
        w.output(match &self.networks {
            Networks::Images(_, decoder) => decoder.forward(w, w.input(z)),
            Networks::Meshes(_, decoder) => decoder.forward(w, w.input(z)),
        })
    }

    /// Outputs to items.
    pub fn items(&self, outputs: Tensor<4>) -> Tensor<4> {
        match (&self.networks, self.likelihood) {
            (Networks::Meshes(..), _) => outputs,
            (_, Likelihood::Squared) => outputs * 2.0 - 1.0,
            (_, Likelihood::Bernoulli) => sigmoid(outputs) * 2.0 - 1.0,
        }
    }

    /// The error of each item's outputs, summed over its values and averaged over the batch.
    pub fn error(&self, outputs: Tensor<4>, items: Tensor<4>) -> Tensor<1> {
        let likelihood = match self.likelihood {
            Likelihood::Squared => kernels::Likelihood::Squared,
            Likelihood::Bernoulli => kernels::Likelihood::Bernoulli,
        };
        let batch = items.dims()[0] as f32;
        summed_error(outputs, self.target(items), likelihood) / batch
    }

    /// As [`Self::error`], but per value of an image, or per vertex of a mesh.
    pub fn mean_error(&self, outputs: Tensor<4>, items: Tensor<4>) -> Tensor<1> {
        let [_, height, width, channels] = items.dims();
        let parts = if matches!(self.networks, Networks::Meshes(..)) { height } else { height * width * channels };
        self.error(outputs, items) / parts as f32
    }

    fn target(&self, items: Tensor<4>) -> Tensor<4> {
        if matches!(self.networks, Networks::Meshes(..)) { items } else { items * 0.5 + 0.5 }
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;

    use super::*;
    use crate::tensors::{download, upload};

    #[test]
    fn errors_are_those_worked_out_by_hand() {
        let errors = |shape, likelihood| {
            let config = BackboneConfig {
                units: 1,
                width: None,
                likelihood,
                encoder: ConvEncoderConfig { widths: vec![4], kernels: vec![4], hidden: Vec::new() },
                decoder: ConvDecoderConfig { hidden: Vec::new(), widths: vec![4] },
                mesh: MeshConfig::default(),
            };
            let backbone = Backbone::new(&mut Layout::default(), &config, shape, [1, 1], Start::FanIn);
            let [outputs, items] =
                [[0.0; 12], [1.0; 12]].map(|all| upload(all.to_vec(), [2, 2, 1, 3], &Device::flex()));
            let summed = backbone.error(outputs.clone() - 1.0, items.clone());
            [summed, backbone.mean_error(outputs, -items)].map(|error| download(error)[0])
        };
        let image = Shape::Image { height: 16, width: 16, channels: 3 };
        // White is 1 and black is 0.
        assert_eq!(errors(image, Likelihood::Squared), [6.0 * 4.0, 0.0]);
        assert_eq!(errors(Shape::Mesh { vertices: 2 }, Likelihood::Bernoulli), [6.0 * 4.0, 3.0]);
        let [summed, mean] = errors(image, Likelihood::Bernoulli);
        assert!((summed - 6.0 * 1f32.exp().ln_1p()).abs() < 1e-5 && (mean - 2f32.ln()).abs() < 1e-6);
    }
}
