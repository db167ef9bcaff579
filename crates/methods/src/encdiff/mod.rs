//! EncDiff (Yang et al., 2024): the flow model's networks, trained as a latent diffusion model.

pub(crate) mod diffusion;

use std::sync::Arc;

use burn::tensor::Tensor;
use factorflow_base::{Error, rules::Checked};
use factorflow_data::Shape;
use factorflow_nn::{
    conditioned::{Conditioned, ConditionedConfig},
    layers::Statistics,
    params::{Layout, Weights},
    solver::{Sampler, Solver},
    tensors::{Dims, dims},
};
use factorflow_train::method::{
    AfterStep, Batch, Codec, Common, Experiment, Frozen, Latents, LossWeights, Maps, Noise, Objective, Pass, Recipe,
    Representation, Term,
};
use serde::{Deserialize, Serialize};

use self::diffusion::{Diffusion, DiffusionConfig, Noised};
use crate::{
    autoencoder::{Autoencoder, AutoencoderConfig},
    dyga::anchors::{AnchorConfig, Anchors},
};

/// The tables of `method = "encdiff"`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EncDiffConfig {
    autoencoder: AutoencoderConfig,
    pub(crate) model: ConditionedConfig,
    diffusion: DiffusionConfig,
    pub(crate) anchors: AnchorConfig,
    loss: LossWeights,
}

impl Default for EncDiffConfig {
    fn default() -> Self {
        let (autoencoder, diffusion, anchors, mut model): (_, _, _, ConditionedConfig) = Default::default();
        model.routing_width = None;
        Self { autoencoder, model, diffusion, anchors, loss: LossWeights::new(&[("denoising", 1.0)]) }
    }
}

impl EncDiffConfig {
    pub(crate) fn experiment(&self, common: &Common, shape: Shape, representation: Representation) -> Experiment {
        let method = EncDiff::new(self, dims(shape), representation);
        let first_stage = method.autoencoder.stage(common);
        Experiment::descending(common, method).after([first_stage])
    }
}

impl Recipe for EncDiffConfig {
    fn common(&self) -> Common {
        let mut common = Common::default();
        common.sample.solver = Solver::Ddim;
        common.sample.steps = 200;
        common
    }

    fn check(&self, common: &Common) -> Checked {
        let size = common.data.size;
        self.autoencoder.check(size)?;
        self.model.check(size, size >> self.autoencoder.halvings())?;
        self.diffusion.check("diffusion")?;
        self.anchors.check(self.model.token_width)?;
        self.loss.check()
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        self.experiment(common, shape, Representation::Scalars)
    }

    fn without_dropout(&mut self) {
        self.model.unet.without_dropout();
    }
}

struct EncDiff {
    layout: Layout,
    autoencoder: Arc<Autoencoder>,
    networks: Conditioned,
    anchors: Option<Anchors>,
    diffusion: Diffusion,
    representation: Representation,
    loss: LossWeights,
    maps: Maps,
}

impl EncDiff {
    fn new(config: &EncDiffConfig, image: Dims, representation: Representation) -> Self {
        let mut layout = Layout::default();
        let autoencoder = Autoencoder::new(&config.autoencoder, image);
        let networks = Conditioned::new(&mut layout, &config.model, image, autoencoder.latent);
        let anchors = Anchors::new(&mut layout, config.anchors, [config.model.units, config.model.token_width]);
        let diffusion = Diffusion::new(&config.diffusion);
        let [whole, in_parts] = config.model.kept(image, autoencoder.latent);
        let (loss, maps) = (config.loss.clone(), Maps { whole, in_parts });
        Self { layout, autoencoder, networks, anchors, diffusion, representation, loss, maps }
    }

    /// The mean absolute error of the predicted noise, given the tokens `s`.
    fn denoising(&self, w: &Weights, batch: &Batch, s: Tensor<3>) -> Term {
        let unet = &self.networks.unet;
        let Noised { n, z_n, noise, .. } = self.diffusion.noised(batch, unet);
        let predicted = unet.forward(w, z_n, n, &unet.condition(w, s), Some(batch.keys())).output;
        self.loss.term("denoising", (predicted - noise).abs().mean())
    }

    fn generate(
        &self,
        w: &Weights,
        frozen: &Frozen,
        s: Tensor<3>,
        noise: Noise,
        sampler: &Sampler,
    ) -> Result<Tensor<4>, Error> {
        let (count, unet) = (s.dims()[0], &self.networks.unet);
        let condition = unet.condition(w, s);
        let mut predict = |n: f64, z_n| unet.forward(w, z_n, unet.at(w, n as f32, count), &condition, None).output;
        let start = self.networks.shaped(noise(self.noise_len()));
        let z = self.diffusion.sample(&mut predict, start, sampler)?;
        self.autoencoder.decode_generated(frozen, z)
    }
}

impl Objective for EncDiff {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn noise_len(&self) -> usize {
        self.networks.noise_len()
    }

    fn latents(&self) -> Option<Latents> {
        Some(self.autoencoder.as_latents())
    }

    fn maps(&self) -> Maps {
        self.maps
    }

    fn after_step(&self, step: &AfterStep) -> Result<Statistics, Error> {
        self.anchors.as_ref().map_or(Ok(Vec::new()), |anchors| anchors.refit(self, step))
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        let scalars = self.networks.encoder.train(&pass.weights, batch.items.clone(), &mut pass.statistics);
        let tokens = self.codes(&pass.weights, scalars);
        pass.given_codes(batch, tokens, |w, batch, tokens| vec![self.denoising(w, batch, tokens)]);
    }
}

impl Codec for EncDiff {
    fn units(&self) -> usize {
        self.networks.units
    }

    fn representation(&self) -> Representation {
        self.representation
    }

    fn encode(&self, w: &Weights, _: &Frozen, images: Tensor<4>) -> Tensor<3> {
        self.networks.encoder.infer(w, images)
    }

    fn codes(&self, w: &Weights, scalars: Tensor<3>) -> Tensor<3> {
        let tokens = self.networks.tokens.forward(w, scalars);
        self.anchors.iter().fold(tokens, |tokens, anchors| anchors.blend(w, tokens))
    }

    fn decode(
        &self,
        w: &Weights,
        frozen: &Frozen,
        scalars: Tensor<3>,
        noise: Noise,
        sampler: &Sampler,
    ) -> Result<Tensor<4>, Error> {
        self.generate(w, frozen, self.codes(w, scalars), noise, sampler)
    }

    fn decode_codes(
        &self,
        w: &Weights,
        frozen: &Frozen,
        s: Tensor<3>,
        noise: Noise,
        sampler: &Sampler,
    ) -> Option<Result<Tensor<4>, Error>> {
        Some(self.generate(w, frozen, s, noise, sampler))
    }
}
