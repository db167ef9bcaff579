//! What makes a generator's directions a method: an encoder of images, and a way from its codes back to a latent.

use std::sync::Arc;

use burn::tensor::Tensor;
use factorflow_base::{
    random::{keyed, normals},
    rules::{self, Checked},
};
use factorflow_kernels::{Activation, activate};
use factorflow_nn::{
    convnet::{ConvEncoder, ConvEncoderConfig},
    layers::Mlp,
    params::{Init, Layout, Param, Start, Weights},
    tensors::Dims,
};
use factorflow_train::method::{Batch, Frozen, LossWeights, Pass};
use serde::{Deserialize, Serialize};

use super::{GENERATOR, Gan};

/// The share of a batch's statistics in the running ones.
const MOMENTUM: f32 = 0.05;

/// `[model]`
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReaderConfig {
    /// The number of directions.
    pub(crate) units: usize,
    /// Widths of the hidden layers from codes to a latent.
    pub(crate) inverse: Vec<usize>,
    /// The deviation of the noise on the generated images that the encoder learns from.
    noise: f64,
    pub(crate) encoder: ConvEncoderConfig,
}

impl ReaderConfig {
    /// With an encoder of these widths.
    pub(crate) fn new(units: usize, widths: [usize; 4], hidden: &[usize]) -> Self {
        let encoder = ConvEncoderConfig { widths: widths.into(), kernels: vec![4], hidden: hidden.into() };
        Self { units, inverse: vec![512; 2], noise: 0.0, encoder }
    }

    pub(crate) fn check(&self, image_size: usize, latent_width: usize) -> Checked {
        rules::within("model.units", self.units, 1..=256)?;
        rules::require(self.units <= latent_width, "model.units", "must not be above `generator.width`")?;
        rules::widths("model.inverse", &self.inverse, 0)?;
        rules::within("model.noise", self.noise, 0.0..=10.0)?;
        self.encoder.check(image_size)
    }
}

pub(crate) struct Reader {
    pub(crate) gan: Arc<Gan>,
    pub(crate) units: usize,
    encoder: ConvEncoder,
    inverse: Mlp,
    noise: f32,
    /// Of the codes, which the inverse standardises.
    mean: Param<1>,
    variance: Param<1>,
    /// The values that the encoder keeps for a backward pass.
    pub(crate) kept: f64,
}

impl Reader {
    pub(crate) fn new(layout: &mut Layout, config: &ReaderConfig, gan: Arc<Gan>, image: Dims) -> Self {
        let units = config.units;
        Self {
            encoder: ConvEncoder::new(layout.scope("encoder").starting(Start::Glorot), &config.encoder, image, units),
            inverse: Mlp::new(layout.scope("inverse"), units, &config.inverse, gan.generator.width),
            mean: layout.scope("inverse").statistic("mean", [units], Init::ZERO),
            variance: layout.scope("inverse").statistic("variance", [units], Init::ONE),
            kept: config.encoder.kept((image[0] * image[1]) as f64),
            noise: config.noise as f32,
            gan,
            units,
        }
    }

    /// Images to `[batch, units]`.
    pub(crate) fn encode(&self, w: &Weights, images: Tensor<4>) -> Tensor<2> {
        w.output(self.encoder.forward(w, w.input(images)))
    }

    /// The codes of the latents' images. Noise hides a weak generator's flaws, which no real image has. Each `call` of a
    /// step has noise of its own.
    pub(crate) fn read(&self, w: &Weights, batch: &Batch, latents: Tensor<2>, call: usize) -> Tensor<2> {
        let images = self.images(w, &batch.frozen, latents);
        if self.noise == 0.0 {
            return self.encode(w, images);
        }
        let dims = images.dims();
        let noise = batch.values(move |chance| {
            normals(&mut keyed(chance.keys[0].into(), "flaws", call as u64), dims.iter().product())
        });
        self.encode(w, images + noise.reshape(dims) * self.noise)
    }

    /// Latents from standard normal values.
    pub(crate) fn latents(&self, frozen: &Frozen, z: Tensor<2>) -> Tensor<2> {
        self.gan.generator.latents(frozen.of(GENERATOR), z)
    }

    /// The frozen generator's images, in [-1, 1]. It computes in the type of `w`.
    fn images(&self, w: &Weights, frozen: &Frozen, latents: Tensor<2>) -> Tensor<4> {
        let generator = Weights { compute: w.compute, ..frozen.of(GENERATOR).clone() };
        self.gan.generator.images(&generator, latents).clamp(-1.0, 1.0)
    }

    /// The latents that `codes` stand for.
    fn invert(&self, w: &Weights, frozen: &Frozen, codes: Tensor<2>) -> Tensor<2> {
        let standard = (codes - w.get(self.mean).unsqueeze()) / (w.get(self.variance) + 1e-12).sqrt().unsqueeze();
        let offsets = self.inverse.forward(w, w.input(standard), |x| activate(x, Activation::Silu));
        w.output(offsets) + frozen.of(GENERATOR).get(self.gan.generator.mean)
    }

    /// `[batch, units, 1]` to images.
    pub(crate) fn decode(&self, w: &Weights, frozen: &Frozen, codes: Tensor<3>) -> Tensor<4> {
        self.images(w, frozen, self.invert(w, frozen, codes.flatten(1, 2)))
    }

    /// Trains the inverse, and not the encoder: on generated images' `codes` and `latents`, and on some real images.
    pub(crate) fn learn_inverse(
        &self,
        pass: &mut Pass,
        batch: &Batch,
        loss: &LossWeights,
        [codes, latents]: [Tensor<2>; 2],
    ) {
        let (w, frozen, codes) = (&pass.weights, &batch.frozen, codes.without_autodiff());
        let real = batch.items.clone().narrow(0, 0, batch.len().div_ceil(4));
        let rebuilt = self.decode(w, frozen, self.encode(&w.frozen(), real.clone()).unsqueeze_dim(2));
        let terms = vec![
            loss.term("inversion", (self.invert(w, frozen, codes.clone()) - latents).square().mean()),
            loss.term("reconstruction", (rebuilt - real).abs().mean()),
        ];
        let mean = codes.clone().mean_dim(0);
        let variance = (codes - mean.clone()).square().mean_dim(0);
        for (running, now) in [(self.mean, mean), (self.variance, variance)] {
            let next = pass.weights.get(running) * (1.0 - MOMENTUM) + now.flatten(0, 1) * MOMENTUM;
            pass.statistics.push((running, next));
        }
        pass.whole(terms);
    }
}
