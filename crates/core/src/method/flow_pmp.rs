//! The flow model on pairs, with its units as the subspaces of a product manifold.

use burn::tensor::Tensor;
use factorflow_data::PairConfig;
use serde::{Deserialize, Serialize};

use super::{
    Method, Noise,
    flow::{Flow, FlowConfig},
    loss_weights::LossWeights,
    path::TimeConfig,
    subspaces::SubspaceConfig,
};
use crate::{
    Error, Representation, Sampler,
    autoencoder::{Autoencoder, AutoencoderConfig},
    config::rules::Checked,
    nn::conditioned::ConditionedConfig,
    params::{Layout, Weights},
    tensors::Dims,
    train::{Batch, Objective, Pass},
};

/// The tables of `method = "flow-pmp"`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FlowPmpConfig {
    pub(super) autoencoder: AutoencoderConfig,
    pub(super) model: ConditionedConfig,
    time: TimeConfig,
    pub(super) pairs: PairConfig,
    subspaces: SubspaceConfig,
    loss: LossWeights,
}

impl Default for FlowPmpConfig {
    fn default() -> Self {
        let FlowConfig { autoencoder, mut model, time, .. } = FlowConfig::default();
        let loss = LossWeights::new(&[
            ("flow", 1.0),
            ("orthogonality", 0.01),
            ("distance", 0.05),
            ("contrast", 0.1),
            ("sparsity", 0.0),
            ("consistency", 0.0),
            ("regularisation", 0.01),
        ]);
        model.width = Some(1);
        Self { autoencoder, model, time, pairs: PairConfig::default(), subspaces: SubspaceConfig::for_tokens(), loss }
    }
}

impl FlowPmpConfig {
    fn flow(&self) -> FlowConfig {
        let Self { autoencoder, model, time, loss, .. } = self.clone();
        FlowConfig { autoencoder, model, time, loss }
    }

    pub(super) fn check(&self, image_size: usize) -> Checked {
        self.flow().check(image_size)?;
        self.subspaces.check(self.model.units)
    }
}

pub(super) struct FlowPmp {
    flow: Flow,
    first_stage: Autoencoder,
    subspaces: SubspaceConfig,
}

impl FlowPmp {
    pub(super) fn new(config: &FlowPmpConfig, image: Dims, first_stage: Autoencoder) -> Self {
        Self { flow: Flow::new(&config.flow(), image, first_stage.latent), first_stage, subspaces: config.subspaces }
    }

    /// The tokens of the images that `s` stands for. Those are the flow's estimates in one step, `z_0 + v(z_0, s, 0)`.
    fn round_trip(&self, w: &Weights, batch: &Batch, s: Tensor<3>) -> Tensor<3> {
        let (networks, batch) = (&self.flow.networks, batch.part(0, s.dims()[0]));
        let z_0 = networks.shaped(batch.noise.clone().expect("the flow asks for noise"));
        let (condition, times) = (networks.unet.condition(w, s), self.flow.times(&batch, |_| 0.0));
        let v = networks.unet.forward(w, z_0.clone(), times, &condition, None).output;
        let images = self.first_stage.decode(batch.first_stage.as_ref().expect("the flow has a first stage"), z_0 + v);
        self.codes(w, networks.encoder.train(w, images, &mut Vec::new()))
    }
}

impl Objective for FlowPmp {
    fn layout(&self) -> &Layout {
        self.flow.layout()
    }

    fn noise_len(&self) -> usize {
        self.flow.noise_len()
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        let scalars = self.flow.networks.encoder.train(&pass.weights, batch.items.clone(), &mut pass.statistics);
        let tokens = self.codes(&pass.weights, scalars);
        let decoded = self.subspaces.decoded.filter(|&most| most > 0).map_or(batch.len(), |most| most.min(batch.len()));
        let given = self.subspaces.exchanged(tokens.clone(), batch).narrow(0, 0, decoded);
        pass.given_codes(&batch.part(0, decoded), given, |w, batch, tokens| self.flow.terms(w, batch, tokens));
        let w = &pass.weights;
        pass.whole(self.subspaces.terms(&self.flow.loss, batch, tokens, |s| self.round_trip(w, batch, s)));
    }
}

impl Method for FlowPmp {
    fn units(&self) -> usize {
        self.flow.units()
    }

    fn representation(&self) -> Representation {
        self.flow.representation()
    }

    fn encode(&self, w: &Weights, images: Tensor<4>) -> Tensor<3> {
        self.flow.encode(w, images)
    }

    fn codes(&self, w: &Weights, scalars: Tensor<3>) -> Tensor<3> {
        self.flow.codes(w, scalars)
    }

    fn decode(&self, w: &Weights, scalars: Tensor<3>, noise: Noise, sampler: &Sampler) -> Result<Tensor<4>, Error> {
        self.flow.decode(w, scalars, noise, sampler)
    }

    fn routing(&self, w: &Weights, scalars: Tensor<3>, latents: Tensor<4>, noise: Noise) -> Option<Tensor<4>> {
        self.flow.routing(w, scalars, latents, noise)
    }
}
