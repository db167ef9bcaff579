//! Which method an experiment uses, and what the rest of the program needs to know of its settings.

use factorflow_data::{PairConfig, Shape};
use serde::Serialize;

use super::{encdiff::EncDiffConfig, flow::FlowConfig, flow_pmp::FlowPmpConfig, pmp::PmpConfig, vae::VaeConfig};
use crate::{
    Sampler, Solver,
    autoencoder::AutoencoderConfig,
    config::{
        Common, parse_over,
        rules::{self, Broken, Checked},
    },
    nn::backbone::BackboneConfig,
    train::TrainConfig,
};

/// The largest batch of a method that compares every sample with every other.
const MAX_COMPARED: usize = 1024;

/// The `method` key, and the tables that belong to that method.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "method", rename_all = "kebab-case")]
pub(crate) enum MethodConfig {
    Flow(FlowConfig),
    Pmp(PmpConfig),
    FlowPmp(FlowPmpConfig),
    Encdiff(EncDiffConfig),
    BetaVae(VaeConfig),
    BetaTcvae(VaeConfig),
    FactorVae(VaeConfig),
    AdaGvae(VaeConfig),
}

impl MethodConfig {
    /// Every method, with its published settings.
    pub(crate) fn all() -> [Self; 8] {
        [
            Self::Flow(FlowConfig::default()),
            Self::Pmp(PmpConfig::default()),
            Self::FlowPmp(FlowPmpConfig::default()),
            Self::Encdiff(EncDiffConfig::default()),
            Self::BetaVae(VaeConfig::beta()),
            Self::BetaTcvae(VaeConfig::total_correlation()),
            Self::FactorVae(VaeConfig::factor()),
            Self::AdaGvae(VaeConfig::adaptive()),
        ]
    }

    pub(crate) fn name(&self) -> String {
        let tables = serde_json::to_value(self).expect("settings are plain data");
        tables["method"].as_str().expect("the tag is text").to_owned()
    }

    pub(crate) fn defaults(name: Option<&str>) -> Result<Self, Broken> {
        let name = name.unwrap_or("flow");
        Self::all().into_iter().find(|method| method.name() == name).ok_or_else(|| {
            let names = Self::all().map(|method| method.name()).join(", ");
            Broken { key: "method".to_owned(), problem: format!("unknown method `{name}`. The methods are: {names}") }
        })
    }

    /// The method's defaults for the tables that all methods have.
    pub(crate) fn common(&self) -> Common {
        let common = Common::default();
        match self {
            Self::Flow(_) | Self::FlowPmp(_) => common,
            Self::Encdiff(_) => {
                Common { sample: Sampler { solver: Solver::Ddim, steps: 200, ..common.sample }, ..common }
            }
            Self::Pmp(_) => Common { train: TrainConfig::adam(16_470, 32, 5e-4, 1e-6), ..common },
            _ => Common { train: TrainConfig::adam(300_000, 64, 1e-4, 0.0), ..common },
        }
    }

    /// These settings, changed by a user's tables.
    pub(crate) fn parse(&self, tables: toml::Table) -> Result<Self, Broken> {
        match self {
            Self::Flow(own) => parse_over(own, tables).map(Self::Flow),
            Self::Pmp(own) => parse_over(own, tables).map(Self::Pmp),
            Self::FlowPmp(own) => parse_over(own, tables).map(Self::FlowPmp),
            Self::Encdiff(own) => parse_over(own, tables).map(Self::Encdiff),
            Self::BetaVae(own) => parse_over(own, tables).map(Self::BetaVae),
            Self::BetaTcvae(own) => parse_over(own, tables).map(Self::BetaTcvae),
            Self::FactorVae(own) => parse_over(own, tables).map(Self::FactorVae),
            Self::AdaGvae(own) => parse_over(own, tables).map(Self::AdaGvae),
        }
    }

    pub(crate) fn check(&self, common: &Common) -> Checked {
        if matches!(self, Self::Pmp(_) | Self::FlowPmp(_) | Self::BetaTcvae(_)) {
            rules::within("train.batch", common.train.batch, 2..=MAX_COMPARED)?;
        }
        let size = common.data.size;
        match self {
            Self::Flow(own) => own.check(size),
            Self::Pmp(own) => own.check(size),
            Self::FlowPmp(own) => own.check(size),
            Self::Encdiff(own) => own.check(size),
            Self::BetaVae(own) | Self::BetaTcvae(own) | Self::FactorVae(own) | Self::AdaGvae(own) => own.check(size),
        }
    }

    pub(crate) fn first_stage(&self) -> Option<&AutoencoderConfig> {
        match self {
            Self::Flow(own) => Some(&own.autoencoder),
            Self::FlowPmp(own) => Some(&own.autoencoder),
            Self::Encdiff(own) => Some(&own.autoencoder),
            _ => None,
        }
    }

    /// How pairs are drawn, if the method learns from them.
    pub(crate) fn pairs(&self) -> Option<&PairConfig> {
        match self {
            Self::Pmp(own) => Some(&own.pairs),
            Self::FlowPmp(own) => Some(&own.pairs),
            Self::AdaGvae(own) => own.pairs.as_ref(),
            _ => None,
        }
    }

    /// The methods that have one can learn from meshes.
    pub(crate) fn backbone(&self) -> Option<&BackboneConfig> {
        match self {
            Self::Pmp(own) => Some(&own.model),
            Self::BetaVae(own) | Self::BetaTcvae(own) | Self::FactorVae(own) | Self::AdaGvae(own) => Some(&own.model),
            _ => None,
        }
    }

    /// What the networks see of data of this shape.
    pub(crate) fn sees(&self, shape: Shape) -> Shape {
        match (shape, self.backbone().map(|model| model.mesh.vertices)) {
            (Shape::Mesh { vertices }, Some(most @ 1..)) => Shape::Mesh { vertices: vertices.min(most) },
            _ => shape,
        }
    }

    pub(crate) fn without_dropout(&mut self) {
        match self {
            Self::Flow(own) => own.model.unet.without_dropout(),
            Self::FlowPmp(own) => own.model.unet.without_dropout(),
            Self::Encdiff(own) => own.model.unet.without_dropout(),
            _ => {}
        }
    }
}
