//! Factor-conditioned flow matching (Chi et al., arXiv 2602.05214).

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use super::{
    Method, Noise,
    loss_weights::LossWeights,
    path::{self, TimeConfig},
};
use crate::{
    Error, Representation, Sampler,
    autoencoder::AutoencoderConfig,
    config::rules::Checked,
    nn::{
        conditioned::{Conditioned, ConditionedConfig},
        routing::{self, Routing},
        unet::{Condition, Prediction},
    },
    params::{Layout, Weights},
    tensors::{Dims, upload},
    train::{Batch, Objective, Pass, Term},
};

/// The tables of `method = "flow"`. The defaults are the paper's.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FlowConfig {
    pub(super) autoencoder: AutoencoderConfig,
    pub(super) model: ConditionedConfig,
    pub(super) time: TimeConfig,
    pub(super) loss: LossWeights,
}

impl Default for FlowConfig {
    fn default() -> Self {
        let (autoencoder, model, time) = Default::default();
        Self { autoencoder, model, time, loss: LossWeights::new(&[("flow", 1.0), ("orthogonality", 0.01)]) }
    }
}

impl FlowConfig {
    pub(super) fn check(&self, image_size: usize) -> Checked {
        self.autoencoder.check(image_size)?;
        self.model.check(image_size, image_size >> self.autoencoder.halvings())?;
        self.time.check()?;
        self.loss.check()
    }
}

pub(super) struct Flow {
    layout: Layout,
    pub(super) networks: Conditioned,
    routing: Routing,
    time: TimeConfig,
    pub(super) loss: LossWeights,
}

impl Flow {
    pub(super) fn new(config: &FlowConfig, image: Dims, latent: Dims) -> Self {
        let (model, mut layout) = (&config.model, Layout::default());
        let networks = Conditioned::new(&mut layout, model, image, latent);
        let width = model.routing_width.expect("the flow's defaults have it");
        let routing = Routing::new(layout.scope("routing"), model.unet.hidden_width(), model.token_width, width);
        Self { layout, networks, routing, time: config.time, loss: config.loss.clone() }
    }

    /// `v(z_t, s, t)` at one time for all samples, and the U-Net's last hidden map.
    fn velocity(&self, w: &Weights, z_t: Tensor<4>, t: f32, s: &Condition) -> Prediction {
        let times = self.networks.unet.at(w, self.time.for_network(t), z_t.dims()[0]);
        self.networks.unet.forward(w, z_t, times, s, None)
    }

    /// What the U-Net takes for the time `t(u)` of each sample of a batch, whose draw is `u`.
    pub(super) fn times(&self, batch: &Batch, t: impl Fn(f32) -> f32 + 'static) -> Tensor<2> {
        let (time, sinusoids) = (self.time, self.networks.unet.sinusoids());
        batch.each(move |u| sinusoids(time.for_network(t(u))))
    }

    /// Algorithm 1, lines 7 to 14, given the tokens `s`.
    pub(super) fn terms(&self, w: &Weights, batch: &Batch, s: Tensor<3>) -> Vec<Term> {
        let z_0 = self.networks.shaped(batch.noise.clone().expect("the flow asks for noise"));
        let z_1 = batch.latents.clone().expect("the flow has a first stage");
        let (time, unet) = (self.time, &self.networks.unet);
        let (z_t, u_t) = path::linear(z_0, z_1, batch.each(move |u| [time.draw(u)]).unsqueeze_dims(&[2, 3]));

        let (condition, times) = (unet.condition(w, s.clone()), self.times(batch, move |u| time.draw(u)));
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

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        let scalars = self.networks.encoder.train(&pass.weights, batch.items.clone(), &mut pass.statistics);
        let tokens = self.codes(&pass.weights, scalars);
        pass.given_codes(batch, tokens, |w, batch, tokens| self.terms(w, batch, tokens));
    }
}

impl Method for Flow {
    fn units(&self) -> usize {
        self.networks.units
    }

    fn representation(&self) -> Representation {
        Representation::Pca
    }

    fn encode(&self, w: &Weights, images: Tensor<4>) -> Tensor<3> {
        self.networks.encoder.infer(w, images)
    }

    fn codes(&self, w: &Weights, scalars: Tensor<3>) -> Tensor<3> {
        self.networks.tokens.forward(w, scalars)
    }

    fn decode(&self, w: &Weights, scalars: Tensor<3>, noise: Noise, sampler: &Sampler) -> Result<Tensor<4>, Error> {
        let condition = self.networks.unet.condition(w, self.codes(w, scalars));
        let mut velocity = |t: f64, z_t| self.velocity(w, z_t, t as f32, &condition).output;
        sampler.solve(&mut velocity, self.networks.shaped(noise()))
    }

    /// At the median of the times that training looks at.
    fn routing(&self, w: &Weights, scalars: Tensor<3>, z_1: Tensor<4>, noise: Noise) -> Option<Tensor<4>> {
        let (t, s) = (self.time.draw(0.5), self.codes(w, scalars));
        let (z_t, _) = path::linear(self.networks.shaped(noise()), z_1, upload(vec![t], [1; 4], &w.device()));
        let h = self.velocity(w, z_t, t, &self.networks.unet.condition(w, s.clone())).hidden;
        Some(self.routing.shares(w, h, s))
    }
}
