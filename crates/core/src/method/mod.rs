//! The seam between the methods and everything else.

mod flow;
mod path;
#[cfg(test)]
mod tests;

use burn::tensor::Tensor;
use serde::Serialize;

use self::flow::{Flow, FlowConfig};
use crate::{
    Config, Error, Representation, Sampler,
    autoencoder::{Autoencoder, AutoencoderConfig},
    config::{
        self,
        rules::{Broken, Checked},
    },
    params::Weights,
    tensors::Dims,
    train::Objective,
};

/// A way to learn units. It never sees a label.
///
/// *Scalars* are the encoder's own outputs, `[n, units, k]`: what swaps and traversals edit. *Codes* are what the
/// method makes of each unit's scalars, `[n, units, width]`.
pub(crate) trait Method: Objective {
    /// The number of units.
    fn units(&self) -> usize;

    /// The representation that the method's paper scores.
    fn representation(&self) -> Representation;

    /// Images to scalars.
    fn encode(&self, w: &Weights, images: Tensor<4>) -> Tensor<3>;

    /// Scalars to codes.
    fn codes(&self, w: &Weights, scalars: Tensor<3>) -> Tensor<3>;

    /// Scalars and noise, `[n, noise_len]`, to outputs: latents, if the method has a first stage.
    fn decode(&self, w: &Weights, scalars: Tensor<3>, noise: Tensor<2>, sampler: &Sampler) -> Result<Tensor<4>, Error>;
}

/// The `method` key, and the tables that belong to that method.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "method", rename_all = "kebab-case")]
pub(crate) enum MethodConfig {
    Flow(FlowConfig),
}

impl MethodConfig {
    pub(crate) fn defaults(name: Option<&str>) -> Result<Self, Broken> {
        match name {
            None | Some("flow") => Ok(Self::Flow(FlowConfig::default())),
            Some(name) => Err(Broken {
                key: "method".to_owned(),
                problem: format!("unknown method `{name}`. The methods are: flow"),
            }),
        }
    }

    /// This method's settings from its tables.
    pub(crate) fn parse(&self, tables: toml::Table) -> Result<Self, Broken> {
        match self {
            Self::Flow(_) => config::parse(tables).map(Self::Flow),
        }
    }

    pub(crate) fn check(&self, image_size: usize) -> Checked {
        match self {
            Self::Flow(flow) => flow.check(image_size),
        }
    }

    pub(crate) fn first_stage(&self) -> &AutoencoderConfig {
        match self {
            Self::Flow(flow) => &flow.autoencoder,
        }
    }

    pub(crate) fn without_dropout(&mut self) {
        match self {
            Self::Flow(flow) => flow.model.unet.without_dropout(),
        }
    }
}

/// The networks of an experiment, without their weights.
pub(crate) struct Architecture {
    pub(crate) image: Dims,
    pub(crate) first_stage: Autoencoder,
    pub(crate) method: Box<dyn Method>,
}

impl Architecture {
    pub(crate) fn new(config: &Config, channels: usize) -> Self {
        let image = [config.data().size, config.data().size, channels];
        let first_stage = Autoencoder::new(config.method.first_stage(), image);
        let method = match &config.method {
            MethodConfig::Flow(flow) => Box::new(Flow::new(flow, image, first_stage.latent)),
        };
        Self { image, first_stage, method }
    }

    /// The learned values of each top-level network.
    pub(crate) fn parameter_counts(&self) -> Vec<(String, usize)> {
        let mut counts: Vec<(String, usize)> = Vec::new();
        for layout in [self.first_stage.layout(), self.method.layout()] {
            for network in layout.entries.iter().filter_map(|entry| entry.name.split('.').next()) {
                if counts.iter().all(|(name, _)| name != network) {
                    counts.push((network.to_owned(), layout.count(&format!("{network}."))));
                }
            }
        }
        counts
    }
}
