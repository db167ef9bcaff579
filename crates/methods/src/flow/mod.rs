//! Factor-conditioned flow matching (Chi et al., arXiv 2602.05214).

mod generate;
mod guess;
mod lookalikes;
pub(crate) mod path;
mod routing;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use burn::tensor::Tensor;
use factorflow_base::{Error, rules::Checked};
use factorflow_data::Shape;
use factorflow_nn::{
    conditioned::{Conditioned, ConditionedConfig},
    layers::Statistics,
    params::{Layout, Weights},
    solver::Sampler,
    tensors::{Dims, dims, upload},
    unet::{Condition, Prediction},
};
use factorflow_train::method::{
    AfterStep, Batch, Codec, Common, Experiment, Frozen, Latents, LossWeights, Maps, Noise, Objective, Pass, Recipe,
    Representation, Term,
};
use serde::{Deserialize, Serialize};

use self::{
    guess::{Guess, GuessConfig, Origin},
    lookalikes::LookalikeConfig,
    path::TimeConfig,
    routing::Routing,
};
use crate::{
    autoencoder::{AUTOENCODER, Autoencoder, AutoencoderConfig},
    dyga::anchors::{AnchorConfig, Anchors},
};

/// The tables of `method = "flow"`. The defaults are the paper's.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FlowConfig {
    pub(crate) autoencoder: AutoencoderConfig,
    pub(crate) model: ConditionedConfig,
    pub(crate) time: TimeConfig,
    pub(crate) guess: GuessConfig,
    pub(crate) lookalikes: LookalikeConfig,
    pub(crate) anchors: AnchorConfig,
    pub(crate) loss: LossWeights,
}

impl Default for FlowConfig {
    fn default() -> Self {
        let (autoencoder, mut model, time, guess, lookalikes): (_, ConditionedConfig, _, _, _) = Default::default();
        (model.reads_latents, model.decoded) = (Some(false), Some(0));
        let loss = LossWeights::new(&[
            ("flow", 1.0),
            ("orthogonality", 0.01),
            ("guess", 0.5),
            ("locality", 0.15),
            ("layout_drift", 0.004),
            ("correlation", 0.003),
            ("colour_drift", 0.004),
            ("contrast", 0.002),
        ]);
        Self { autoencoder, model, time, guess, lookalikes, anchors: AnchorConfig::default(), loss }
    }
}

impl Recipe for FlowConfig {
    fn check(&self, common: &Common) -> Checked {
        let size = common.data.size;
        self.autoencoder.check(size)?;
        self.model.check(size, size >> self.autoencoder.halvings())?;
        self.time.check()?;
        self.guess.check()?;
        self.anchors.check(self.model.token_width)?;
        self.lookalikes.check(self.model.units, common.train.batch)?;
        self.loss.check()
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        let flow = Flow::new(self, dims(shape));
        let first_stage = flow.autoencoder.stage(common);
        let experiment = Experiment::descending(common, flow).after([first_stage]);
        if self.lookalikes.are_used() { experiment.on_pairs(&self.lookalikes.pairs()) } else { experiment }
    }

    fn without_dropout(&mut self) {
        self.model.unet.without_dropout();
    }
}

pub(crate) struct Flow {
    layout: Layout,
    pub(crate) autoencoder: Arc<Autoencoder>,
    pub(crate) networks: Conditioned,
    routing: Routing,
    guess: Option<Guess>,
    anchors: Option<Anchors>,
    lookalikes: LookalikeConfig,
    reads_latents: bool,
    decoded: usize,
    time: TimeConfig,
    pub(crate) loss: LossWeights,
    maps: Maps,
}

impl Flow {
    pub(crate) fn new(config: &FlowConfig, image: Dims) -> Self {
        let (model, mut layout) = (&config.model, Layout::default());
        let autoencoder = Autoencoder::new(&config.autoencoder, image);
        let networks = Conditioned::new(&mut layout, model, image, autoencoder.latent);
        let width = model.routing_width.expect("the flow's defaults have it");
        let routing = Routing::new(layout.scope("routing"), model.unet.hidden_width(), model.token_width, width);
        let (tokens, latent) = (model.units * model.token_width, autoencoder.latent);
        let guess = Guess::new(layout.scope("guess"), config.guess, tokens, latent, model.unet.width);
        let anchors = Anchors::new(&mut layout, config.anchors, [model.units, model.token_width]);
        let [whole, in_parts] = model.kept(image, latent);
        Self {
            layout,
            autoencoder,
            networks,
            routing,
            guess,
            anchors,
            lookalikes: config.lookalikes,
            reads_latents: model.reads_latents == Some(true),
            decoded: model.decoded.filter(|&most| most > 0).unwrap_or(usize::MAX),
            time: config.time,
            loss: config.loss.clone(),
            maps: Maps { whole: whole + config.guess.kept(latent.iter().product()), in_parts },
        }
    }

    /// What the U-Net is told of the tokens `s`, and what its variable is measured from.
    fn condition(&self, w: &Weights, s: Tensor<3>) -> (Condition, Origin) {
        let condition = self.networks.unet.condition(w, s.clone());
        match &self.guess {
            Some(guess) => guess.begin(w, s, condition),
            None => (condition, Origin::NONE),
        }
    }

    /// `v(z_t, s, t)` at one time for all samples, and the U-Net's last hidden map.
    fn velocity(&self, w: &Weights, z_t: Tensor<4>, t: f32, s: &Condition) -> Prediction {
        let times = self.networks.unet.at(w, self.time.for_network(t), z_t.dims()[0]);
        self.networks.unet.forward(w, z_t, times, s, None)
    }

    /// What the U-Net takes for the time `t(u)` of each sample of a batch, whose draw is `u`.
    pub(crate) fn times(&self, batch: &Batch, t: impl Fn(f32) -> f32 + 'static) -> Tensor<2> {
        let (time, sinusoids) = (self.time, self.networks.unet.sinusoids());
        batch.each(move |u| sinusoids(time.for_network(t(u))))
    }

    /// Algorithm 1, lines 7 to 14, given the tokens `s`: the two terms of Eq. 20.
    pub(crate) fn terms(&self, w: &Weights, batch: &Batch, s: Tensor<3>) -> Vec<Term> {
        let (time, unet) = (self.time, &self.networks.unet);
        let z_0 = self.networks.shaped(batch.noise());
        let (condition, origin) = self.condition(w, s.clone());
        let z_1 = origin.end(batch.latents());
        let t = batch.each(move |u| [time.draw(u)]).unsqueeze_dims(&[2, 3]);
        let (z_t, u_t) = path::linear(z_0, z_1, t);

        let times = self.times(batch, move |u| time.draw(u));
        let Prediction { output: v, hidden: h } = unet.forward(w, z_t, times, &condition, Some(batch.keys()));
        let inner_products = self.routing.inner_products(w, h, s, v.clone());
        vec![
            self.loss.term("flow", path::flow_matching(v, u_t)),
            self.loss.term("orthogonality", routing::orthogonality(inner_products)),
        ]
    }
}

impl Objective for Flow {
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
        let input = if self.reads_latents { batch.latents() } else { batch.items.clone() };
        let mut scalars = self.networks.encoder.train(&pass.weights, input, &mut pass.statistics);
        if self.lookalikes.are_used() {
            pass.whole(self.lookalikes.terms(&self.loss, batch, scalars.clone()));
            scalars = self.lookalikes.noisy(batch, scalars);
        }
        let mut tokens = self.codes(&pass.weights, scalars);
        if let Some(guess) = &self.guess {
            pass.whole(guess.terms(&pass.weights, &self.loss, batch, tokens.clone()));
        }
        let part = (self.decoded < batch.len()).then(|| batch.part(0, self.decoded));
        if part.is_some() {
            tokens = tokens.narrow(0, 0, self.decoded);
        }
        pass.given_codes(part.as_ref().unwrap_or(batch), tokens, |w, batch, tokens| self.terms(w, batch, tokens));
    }
}

impl Codec for Flow {
    fn units(&self) -> usize {
        self.networks.units
    }

    fn families(&self) -> Option<Vec<usize>> {
        self.lookalikes.families(self.units())
    }

    fn representation(&self) -> Representation {
        // The lookalikes' losses shape the scalars themselves.
        if self.lookalikes.are_used() { Representation::Scalars } else { Representation::Pca }
    }

    fn encode(&self, w: &Weights, frozen: &Frozen, images: Tensor<4>) -> Tensor<3> {
        let input = if self.reads_latents { self.autoencoder.encode(frozen.of(AUTOENCODER), images) } else { images };
        self.networks.encoder.infer(w, input)
    }

    /// With [`Self::encode`], Eq. 9.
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

    fn edit(
        &self,
        w: &Weights,
        frozen: &Frozen,
        images: Tensor<4>,
        sources: &[usize],
        scalars: Tensor<3>,
        sampler: &Sampler,
    ) -> Option<Result<Tensor<4>, Error>> {
        Some(self.invert(w, frozen, images, sources, scalars, sampler))
    }

    /// At the median of the times that training looks at.
    fn routing(&self, w: &Weights, frozen: &Frozen, images: Tensor<4>, noise: Noise) -> Option<Tensor<4>> {
        let t = self.time.draw(0.5);
        let s = self.codes(w, self.encode(w, frozen, images.clone()));
        let z_0 = self.networks.shaped(noise(self.noise_len()));
        let (condition, origin) = self.condition(w, s.clone());
        let z_1 = origin.end(self.autoencoder.encode(frozen.of(AUTOENCODER), images));
        let (z_t, _) = path::linear(z_0, z_1, upload(vec![t], [1; 4], &w.device()));
        let h = self.velocity(w, z_t, t, &condition).hidden;
        Some(self.routing.shares(w, h, s))
    }
}
