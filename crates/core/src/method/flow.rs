//! Factor-conditioned flow matching (Chi et al., arXiv 2602.05214).

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use super::{
    Method,
    path::{self, TimeConfig},
};
use crate::{
    Error, Representation, Sampler,
    autoencoder::AutoencoderConfig,
    config::rules::{self, Checked},
    nn::{
        encoder::{Encoder, EncoderConfig},
        routing::{self, Routing},
        tokens::Tokens,
        unet::{Condition, Prediction, Unet, UnetConfig},
    },
    params::{Layout, Weights},
    tensors::{Dims, upload},
    train::{Batch, Objective, Pass, Term},
};

/// The tables of `method = "flow"`. The defaults are the paper's.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FlowConfig {
    pub(super) autoencoder: AutoencoderConfig,
    pub(super) model: ModelConfig,
    time: TimeConfig,
    loss: LossConfig,
}

/// `[model]`
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ModelConfig {
    units: usize,
    /// Widths of the hidden layers of each unit's MLP.
    token_hidden: Vec<usize>,
    token_width: usize,
    /// Width of the output attention's queries and keys.
    routing_width: usize,
    encoder: EncoderConfig,
    pub(super) unet: UnetConfig,
}

impl Default for ModelConfig {
    fn default() -> Self {
        Self {
            units: 10,
            token_hidden: vec![64, 128],
            token_width: 16,
            routing_width: 64,
            encoder: EncoderConfig::default(),
            unet: UnetConfig::default(),
        }
    }
}

/// `[loss]`: one weight per term of Eq. 20.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct LossConfig {
    flow: f64,
    orthogonality: f64,
}

impl Default for LossConfig {
    fn default() -> Self {
        Self { flow: 1.0, orthogonality: 0.01 }
    }
}

impl FlowConfig {
    pub(super) fn check(&self, image_size: usize) -> Checked {
        let model = &self.model;
        self.autoencoder.check(image_size)?;
        rules::within("model.units", model.units, 1..=256)?;
        rules::widths("model.token_hidden", &model.token_hidden, 0)?;
        rules::within("model.token_width", model.token_width, 1..=1024)?;
        rules::within("model.routing_width", model.routing_width, 1..=1024)?;
        model.encoder.check(image_size)?;
        model.unet.check(image_size >> self.autoencoder.halvings())?;
        self.time.check()?;
        rules::weight("loss.flow", self.loss.flow)?;
        rules::weight("loss.orthogonality", self.loss.orthogonality)
    }
}

pub(super) struct Flow {
    layout: Layout,
    encoder: Encoder,
    tokens: Tokens,
    unet: Unet,
    routing: Routing,
    units: usize,
    latent: Dims,
    time: TimeConfig,
    loss: LossConfig,
}

impl Flow {
    pub(super) fn new(config: &FlowConfig, image: Dims, latent: Dims) -> Self {
        let ModelConfig { units, token_width, routing_width, ref token_hidden, ref encoder, ref unet } = config.model;
        let mut layout = Layout::default();
        Self {
            encoder: Encoder::new(layout.scope("encoder"), encoder, image, units),
            tokens: Tokens::new(layout.scope("tokens"), units, token_hidden, token_width),
            unet: Unet::new(layout.scope("unet"), unet, latent, token_width),
            routing: Routing::new(layout.scope("routing"), unet.hidden_width(), token_width, routing_width),
            layout,
            units,
            latent,
            time: config.time,
            loss: config.loss,
        }
    }

    /// `[n, noise_len]` as the start of the path.
    fn z_0(&self, noise: Tensor<2>) -> Tensor<4> {
        let ([count, _], [height, width, channels]) = (noise.dims(), self.latent);
        noise.reshape([count, height, width, channels])
    }

    /// `v(z_t, s, t)`, and the U-Net's last hidden map.
    fn velocity(&self, w: &Weights, z_t: Tensor<4>, t: &[f32], s: &Condition, keys: Option<&[u32]>) -> Prediction {
        let times: Vec<f32> = t.iter().map(|&t| self.time.for_network(t)).collect();
        self.unet.forward(w, z_t, &times, s, keys)
    }

    /// Algorithm 1, lines 7 to 14, given the tokens `s`.
    fn terms(&self, w: &Weights, batch: &Batch, s: Tensor<3>) -> Vec<Term> {
        let z_0 = self.z_0(batch.noise.clone().expect("the flow asks for noise"));
        let z_1 = batch.latents.clone().expect("the flow has a first stage");
        let t: Vec<f32> = batch.uniform.iter().map(|&u| self.time.draw(u)).collect();
        let (z_t, u_t) = path::linear(z_0, z_1, upload(t.clone(), [batch.len(), 1, 1, 1], &w.device()));

        let condition = self.unet.condition(w, s.clone());
        let Prediction { output: v, hidden: h } = self.velocity(w, z_t, &t, &condition, Some(&batch.keys));
        let inner_products = self.routing.inner_products(w, h, s, v.clone());
        vec![
            Term::new("flow", self.loss.flow, path::flow_matching(v, u_t)),
            Term::new("orthogonality", self.loss.orthogonality, routing::orthogonality(inner_products)),
        ]
    }
}

impl Objective for Flow {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn noise_len(&self) -> usize {
        self.latent.iter().product()
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        let scalars = self.encoder.train(&pass.weights, batch.images.clone(), &mut pass.statistics);
        let tokens = self.tokens.forward(&pass.weights, scalars);
        pass.per_sample(batch, Some(tokens), |w, batch, tokens| self.terms(w, batch, tokens.expect("given above")));
    }
}

impl Method for Flow {
    fn units(&self) -> usize {
        self.units
    }

    fn representation(&self) -> Representation {
        Representation::Pca
    }

    fn encode(&self, w: &Weights, images: Tensor<4>) -> Tensor<3> {
        self.encoder.infer(w, images)
    }

    fn codes(&self, w: &Weights, scalars: Tensor<3>) -> Tensor<3> {
        self.tokens.forward(w, scalars)
    }

    fn decode(&self, w: &Weights, scalars: Tensor<3>, noise: Tensor<2>, sampler: &Sampler) -> Result<Tensor<4>, Error> {
        let count = scalars.dims()[0];
        let condition = self.unet.condition(w, self.codes(w, scalars));
        let mut velocity = |t: f64, z_t| self.velocity(w, z_t, &vec![t as f32; count], &condition, None).output;
        sampler.solve(&mut velocity, self.z_0(noise))
    }
}
