//! The config of each VAE, with the settings of disentanglement_lib.

use factorflow_base::rules::{self, Checked};
use factorflow_data::{PairConfig, Shape};
use factorflow_nn::{
    backbone::{BackboneConfig, Likelihood},
    convnet::{ConvDecoderConfig, ConvEncoderConfig},
    pointnet::MeshConfig,
};
use factorflow_train::method::{Common, Experiment, LossWeights, Recipe, TrainConfig};
use serde::{Deserialize, Serialize};

use super::{
    TOTAL_CORRELATION, Vae, Variant,
    discriminator::{Discriminator, DiscriminatorConfig},
};

/// The estimate of total correlation compares every sample with every other.
const MAX_COMPARED: usize = 1024;

pub(crate) fn model() -> BackboneConfig {
    BackboneConfig {
        units: 10,
        width: None,
        likelihood: Likelihood::Bernoulli,
        encoder: ConvEncoderConfig { widths: vec![32, 32, 64, 64], kernels: vec![4, 4, 2, 2], hidden: vec![256] },
        decoder: ConvDecoderConfig { hidden: vec![256], widths: vec![64, 64, 32, 32] },
        mesh: MeshConfig::default(),
    }
}

pub(crate) fn common() -> Common {
    let mut common = Common { train: TrainConfig::adam(300_000, 64, 1e-4, 0.0), ..Common::default() };
    // The error is a sum over pixels, where other methods have a mean.
    common.supervise.weight = 10.0;
    common
}

/// beta-VAE (Higgins et al., 2017). beta is 4.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BetaVaeConfig {
    model: BackboneConfig,
    loss: LossWeights,
}

impl Default for BetaVaeConfig {
    fn default() -> Self {
        let loss = LossWeights::new(&[("reconstruction", 1.0), ("kl", 4.0)]);
        Self { model: model(), loss }
    }
}

impl Recipe for BetaVaeConfig {
    fn common(&self) -> Common {
        common()
    }

    fn check(&self, common: &Common) -> Checked {
        self.model.check(common.data.size)?;
        self.loss.check()
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        let vae = Vae::new(&self.model, &self.loss, shape, |_| Variant::Beta);
        Experiment::descending(common, vae)
    }

    fn mesh_vertices(&self) -> Option<usize> {
        Some(self.model.mesh.vertices)
    }
}

/// beta-TCVAE (Chen et al., 2018). beta is 6, of which the divergence holds 1.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BetaTcvaeConfig {
    model: BackboneConfig,
    loss: LossWeights,
}

impl Default for BetaTcvaeConfig {
    fn default() -> Self {
        let loss = LossWeights::new(&[("reconstruction", 1.0), ("kl", 1.0), (TOTAL_CORRELATION, 5.0)]);
        Self { model: model(), loss }
    }
}

impl Recipe for BetaTcvaeConfig {
    fn common(&self) -> Common {
        common()
    }

    fn check(&self, common: &Common) -> Checked {
        self.model.check(common.data.size)?;
        rules::within("train.batch", common.train.batch, 2..=MAX_COMPARED)?;
        self.loss.check()
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        let vae = Vae::new(&self.model, &self.loss, shape, |_| Variant::TotalCorrelation);
        Experiment::descending(common, vae)
    }

    fn mesh_vertices(&self) -> Option<usize> {
        Some(self.model.mesh.vertices)
    }
}

/// FactorVAE (Kim and Mnih, 2018). gamma is 30.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FactorVaeConfig {
    model: BackboneConfig,
    discriminator: DiscriminatorConfig,
    loss: LossWeights,
}

impl Default for FactorVaeConfig {
    fn default() -> Self {
        let loss = LossWeights::new(&[
            ("reconstruction", 1.0),
            ("kl", 1.0),
            (TOTAL_CORRELATION, 30.0),
            ("discriminator", 1.0),
        ]);
        Self { model: model(), discriminator: DiscriminatorConfig::default(), loss }
    }
}

impl Recipe for FactorVaeConfig {
    fn common(&self) -> Common {
        common()
    }

    fn check(&self, common: &Common) -> Checked {
        self.model.check(common.data.size)?;
        self.discriminator.check()?;
        self.loss.check()
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        let vae = Vae::new(&self.model, &self.loss, shape, |layout| {
            Variant::Factor(Discriminator::new(layout, &self.discriminator, self.model.units))
        });
        Experiment::descending(common, vae)
    }

    fn mesh_vertices(&self) -> Option<usize> {
        Some(self.model.mesh.vertices)
    }
}

/// Ada-GVAE (Locatello et al., 2020). beta is 1.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AdaGvaeConfig {
    model: BackboneConfig,
    pairs: PairConfig,
    loss: LossWeights,
}

impl Default for AdaGvaeConfig {
    fn default() -> Self {
        let loss = LossWeights::new(&[("reconstruction", 1.0), ("kl", 1.0)]);
        Self { model: model(), pairs: PairConfig::default(), loss }
    }
}

impl Recipe for AdaGvaeConfig {
    fn common(&self) -> Common {
        common()
    }

    fn check(&self, common: &Common) -> Checked {
        self.model.check(common.data.size)?;
        self.loss.check()
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        let vae = Vae::new(&self.model, &self.loss, shape, |_| Variant::Adaptive);
        Experiment::descending(common, vae).on_pairs(&self.pairs)
    }

    fn mesh_vertices(&self) -> Option<usize> {
        Some(self.model.mesh.vertices)
    }
}
