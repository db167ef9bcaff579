//! EncDiff (Yang et al., 2024): the flow model's networks, trained as a latent diffusion model.

mod diffusion;

use std::sync::Arc;

use burn::tensor::Tensor;
use factorflow_base::{Error, rules::Checked};
use factorflow_data::Shape;
use factorflow_nn::{
    conditioned::{Conditioned, ConditionedConfig},
    params::{Layout, Weights},
    solver::{Sampler, Solver},
    tensors::{Dims, dims},
};
use factorflow_train::method::{
    Batch, Codec, Common, Experiment, Frozen, Latents, LossWeights, Maps, Noise, Objective, Pass, Recipe, Term,
};
use serde::{Deserialize, Serialize};

use self::diffusion::{Diffusion, DiffusionConfig};
use crate::autoencoder::{Autoencoder, AutoencoderConfig};

/// The tables of `method = "encdiff"`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EncDiffConfig {
    autoencoder: AutoencoderConfig,
    model: ConditionedConfig,
    diffusion: DiffusionConfig,
    loss: LossWeights,
}

impl Default for EncDiffConfig {
    fn default() -> Self {
        let (autoencoder, diffusion, mut model): (_, _, ConditionedConfig) = Default::default();
        model.routing_width = None;
        Self { autoencoder, model, diffusion, loss: LossWeights::new(&[("denoising", 1.0)]) }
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
        self.diffusion.check()?;
        self.loss.check()
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        let method = EncDiff::new(self, dims(shape));
        let first_stage = method.autoencoder.stage(common);
        Experiment::descending(common, method).after([first_stage])
    }

    fn without_dropout(&mut self) {
        self.model.unet.without_dropout();
    }
}

struct EncDiff {
    layout: Layout,
    autoencoder: Arc<Autoencoder>,
    networks: Conditioned,
    diffusion: Diffusion,
    loss: LossWeights,
    maps: Maps,
}

impl EncDiff {
    fn new(config: &EncDiffConfig, image: Dims) -> Self {
        let mut layout = Layout::default();
        let autoencoder = Autoencoder::new(&config.autoencoder, image);
        let networks = Conditioned::new(&mut layout, &config.model, image, autoencoder.latent);
        let diffusion = Diffusion::new(&config.diffusion);
        let [whole, in_parts] = config.model.kept(image, autoencoder.latent);
        Self { layout, autoencoder, networks, diffusion, loss: config.loss.clone(), maps: Maps { whole, in_parts } }
    }

    /// The mean absolute error of the predicted noise, given the tokens `s`.
    fn denoising(&self, w: &Weights, batch: &Batch, s: Tensor<3>) -> Term {
        let unet = &self.networks.unet;
        let (schedule, sinusoids) = (self.diffusion.clone(), unet.sinusoids());
        let n = batch.each(move |u| sinusoids(schedule.draw(u) as f32));
        let schedule = self.diffusion.clone();
        let a_n = batch.each(move |u| [schedule.angle(schedule.draw(u))]).unsqueeze_dims(&[2, 3]);

        let noise = self.networks.shaped(batch.noise());
        let z_n = diffusion::noised(batch.latents(), noise.clone(), a_n);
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

    fn encode(&self, w: &Weights, _: &Frozen, images: Tensor<4>) -> Tensor<3> {
        self.networks.encoder.infer(w, images)
    }

    fn codes(&self, w: &Weights, scalars: Tensor<3>) -> Tensor<3> {
        self.networks.tokens.forward(w, scalars)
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
