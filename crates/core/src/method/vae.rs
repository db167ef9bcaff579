//! beta-VAE, beta-TCVAE, FactorVAE and Ada-GVAE, with the networks and settings of disentanglement_lib.

use burn::tensor::Tensor;
use factorflow_data::{PairConfig, Shape};
use serde::{Deserialize, Serialize};

use super::{
    Method, Noise,
    discriminator::{Discriminator, DiscriminatorConfig},
    gaussian::Gaussian,
    loss_weights::LossWeights,
};
use crate::{
    Error, Representation, Sampler,
    config::rules::Checked,
    nn::{
        backbone::{Backbone, BackboneConfig, Likelihood},
        convnet::{ConvDecoderConfig, ConvEncoderConfig},
        layers::Statistics,
        pointnet::MeshConfig,
    },
    params::{Layout, Start, Weights},
    train::{Adversary, Batch, Objective, Pass},
};

const TOTAL_CORRELATION: &str = "total_correlation";

/// The tables of a VAE. Which of them, and which terms, a variant has is all that tells it from the others.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct VaeConfig {
    pub(super) model: BackboneConfig,
    #[serde(skip_serializing_if = "Option::is_none")]
    discriminator: Option<DiscriminatorConfig>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pairs: Option<PairConfig>,
    loss: LossWeights,
}

impl VaeConfig {
    fn with_terms(terms: &[(&str, f64)]) -> Self {
        let model = BackboneConfig {
            units: 10,
            width: None,
            likelihood: Likelihood::Bernoulli,
            encoder: ConvEncoderConfig { widths: vec![32, 32, 64, 64], kernels: vec![4, 4, 2, 2], hidden: vec![256] },
            decoder: ConvDecoderConfig { hidden: vec![256], widths: vec![64, 64, 32, 32] },
            mesh: MeshConfig::default(),
        };
        let loss = LossWeights::new(&[&[("reconstruction", 1.0)], terms].concat());
        Self { model, discriminator: None, pairs: None, loss }
    }

    /// beta is 4.
    pub(super) fn beta() -> Self {
        Self::with_terms(&[("kl", 4.0)])
    }

    /// beta is 6, of which the divergence holds 1.
    pub(super) fn total_correlation() -> Self {
        Self::with_terms(&[("kl", 1.0), (TOTAL_CORRELATION, 5.0)])
    }

    /// gamma is 30.
    pub(super) fn factor() -> Self {
        let terms = [("kl", 1.0), (TOTAL_CORRELATION, 30.0), ("discriminator", 1.0)];
        Self { discriminator: Some(DiscriminatorConfig::default()), ..Self::with_terms(&terms) }
    }

    /// beta is 1.
    pub(super) fn adaptive() -> Self {
        Self { pairs: Some(PairConfig::default()), ..Self::with_terms(&[("kl", 1.0)]) }
    }

    pub(super) fn check(&self, image_size: usize) -> Checked {
        self.model.check(image_size)?;
        self.discriminator.iter().try_for_each(DiscriminatorConfig::check)?;
        self.loss.check()
    }
}

pub(super) struct Vae {
    layout: Layout,
    backbone: Backbone,
    discriminator: Option<Discriminator>,
    paired: bool,
    units: usize,
    loss: LossWeights,
}

impl Vae {
    pub(super) fn new(config: &VaeConfig, shape: Shape) -> Self {
        let (units, mut layout) = (config.model.units, Layout::default());
        let backbone = Backbone::new(&mut layout, &config.model, shape, [2 * units, units], Start::Glorot);
        let discriminator = (config.discriminator.as_ref())
            .map(|config| Discriminator::new(layout.scope("discriminator").starting(Start::Glorot), config, units));
        Self { layout, backbone, discriminator, paired: config.pairs.is_some(), units, loss: config.loss.clone() }
    }

    fn posterior(&self, w: &Weights, x: Tensor<4>, statistics: Option<&mut Statistics>) -> Gaussian {
        let both = self.backbone.encode(w, x, statistics);
        Gaussian { mean: both.clone().narrow(1, 0, self.units), log_variance: both.narrow(1, self.units, self.units) }
    }
}

impl Objective for Vae {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn noise_len(&self) -> usize {
        self.units
    }

    fn adversary(&self) -> Option<Adversary> {
        self.discriminator.as_ref().map(|discriminator| discriminator.optimizer)
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        let q = self.posterior(&pass.weights, batch.items.clone(), Some(&mut pass.statistics));
        let q = if self.paired { q.shared() } else { q };
        let z = q.sample(batch.noise.clone().expect("a VAE asks for noise"));
        pass.given_codes(batch, z.clone().unsqueeze_dim(2), |w, batch, z| {
            let outputs = self.backbone.decode(w, z.flatten(1, 2));
            vec![self.loss.term("reconstruction", self.backbone.error(outputs, batch.items.clone()))]
        });

        let mut terms = vec![self.loss.term("kl", q.kl())];
        if let Some(discriminator) = &self.discriminator {
            terms.push(self.loss.term(TOTAL_CORRELATION, discriminator.total_correlation(&pass.weights, z.clone())));
            terms.push(self.loss.term("discriminator", discriminator.loss(&pass.weights, z, batch)));
        } else if self.loss.has(TOTAL_CORRELATION) {
            terms.push(self.loss.term(TOTAL_CORRELATION, q.total_correlation(z)));
        }
        pass.whole(terms);
    }
}

impl Method for Vae {
    fn units(&self) -> usize {
        self.units
    }

    fn representation(&self) -> Representation {
        Representation::Scalars
    }

    fn encode(&self, w: &Weights, items: Tensor<4>) -> Tensor<3> {
        self.posterior(w, items, None).mean.unsqueeze_dim(2)
    }

    fn decode(&self, w: &Weights, z: Tensor<3>, _: Noise, _: &Sampler) -> Result<Tensor<4>, Error> {
        Ok(self.backbone.items(self.backbone.decode(w, z.flatten(1, 2))))
    }
}
