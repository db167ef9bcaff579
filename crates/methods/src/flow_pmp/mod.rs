//! The flow model on pairs, with its units as the subspaces of a product manifold.

use burn::tensor::Tensor;
use factorflow_base::{Error, rules::Checked};
use factorflow_data::{PairConfig, Shape};
use factorflow_nn::{
    conditioned::ConditionedConfig,
    params::{Layout, Weights},
    solver::Sampler,
    tensors::dims,
};
use factorflow_train::method::{
    Batch, Codec, Common, Experiment, Frozen, Latents, LossWeights, Maps, Noise, Objective, Pass, Recipe,
    Representation,
};
use serde::{Deserialize, Serialize};

use crate::{
    autoencoder::{AUTOENCODER, AutoencoderConfig},
    flow::{Flow, FlowConfig, path::TimeConfig},
    pmp::subspaces::{SubspaceConfig, with_round_trip},
};

/// The tables of `method = "flow-pmp"`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FlowPmpConfig {
    autoencoder: AutoencoderConfig,
    model: ConditionedConfig,
    time: TimeConfig,
    pairs: PairConfig,
    subspaces: SubspaceConfig,
    loss: LossWeights,
}

impl Default for FlowPmpConfig {
    fn default() -> Self {
        let (autoencoder, mut model, time): (_, ConditionedConfig, _) = Default::default();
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
        FlowConfig { autoencoder, model, time, loss, ..FlowConfig::default() }
    }
}

impl Recipe for FlowPmpConfig {
    fn check(&self, common: &Common) -> Checked {
        self.flow().check(common)?;
        self.subspaces.check(self.model.units, common.train.batch)
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        let flow = Flow::new(&self.flow(), dims(shape));
        let first_stage = flow.autoencoder.stage(common);
        Experiment::descending(common, FlowPmp { flow, subspaces: self.subspaces })
            .after([first_stage])
            .on_pairs(&self.pairs)
    }

    fn without_dropout(&mut self) {
        self.model.unet.without_dropout();
    }

    fn unfinished(&self, method: &str, step: u64) -> Option<String> {
        self.subspaces.unfinished(&self.loss, method, step)
    }
}

struct FlowPmp {
    flow: Flow,
    subspaces: SubspaceConfig,
}

impl FlowPmp {
    /// The tokens of the images that `s` stands for. Those are the flow's estimates in one step, `z_0 + v(z_0, s, 0)`.
    fn round_trip(&self, w: &Weights, batch: &Batch, s: Tensor<3>) -> Tensor<3> {
        let networks = &self.flow.networks;
        let batch = batch.part(0, s.dims()[0]);
        let z_0 = networks.shaped(batch.noise());
        let condition = networks.unet.condition(w, s);
        let times = self.flow.times(&batch, |_| 0.0);
        let v = networks.unet.forward(w, z_0.clone(), times, &condition, None).output;
        let images = self.flow.autoencoder.decode(batch.frozen.of(AUTOENCODER), z_0 + v);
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

    fn latents(&self) -> Option<Latents> {
        self.flow.latents()
    }

    fn maps(&self) -> Maps {
        let [_, to_pixels] = self.flow.autoencoder.kept;
        with_round_trip(self.flow.maps(), to_pixels, &self.flow.loss)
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

impl Codec for FlowPmp {
    fn units(&self) -> usize {
        self.flow.units()
    }

    fn units_per_subspace(&self) -> usize {
        self.subspaces.tokens()
    }

    fn representation(&self) -> Representation {
        self.flow.representation()
    }

    fn encode(&self, w: &Weights, frozen: &Frozen, images: Tensor<4>) -> Tensor<3> {
        self.flow.encode(w, frozen, images)
    }

    fn codes(&self, w: &Weights, scalars: Tensor<3>) -> Tensor<3> {
        self.flow.codes(w, scalars)
    }

    fn decode(
        &self,
        w: &Weights,
        frozen: &Frozen,
        scalars: Tensor<3>,
        noise: Noise,
        sampler: &Sampler,
    ) -> Result<Tensor<4>, Error> {
        self.flow.decode(w, frozen, scalars, noise, sampler)
    }

    fn decode_codes(
        &self,
        w: &Weights,
        frozen: &Frozen,
        s: Tensor<3>,
        noise: Noise,
        sampler: &Sampler,
    ) -> Option<Result<Tensor<4>, Error>> {
        self.flow.decode_codes(w, frozen, s, noise, sampler)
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
        self.flow.edit(w, frozen, images, sources, scalars, sampler)
    }

    fn routing(&self, w: &Weights, frozen: &Frozen, images: Tensor<4>, noise: Noise) -> Option<Tensor<4>> {
        self.flow.routing(w, frozen, images, noise)
    }
}
