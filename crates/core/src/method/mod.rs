//! The seam between the methods and everything else.

mod config;
mod diffusion;
mod discriminator;
mod encdiff;
mod flow;
mod flow_pmp;
mod gaussian;
mod loss_weights;
mod path;
mod pmp;
mod subspaces;
#[cfg(test)]
mod tests;
mod vae;

use burn::tensor::Tensor;
use factorflow_data::Shape;

pub(crate) use self::config::MethodConfig;
use self::{encdiff::EncDiff, flow::Flow, flow_pmp::FlowPmp, pmp::Pmp, vae::Vae};
use crate::{
    Config, Error, Representation, Sampler, autoencoder::Autoencoder, medium::dims, params::Weights, train::Objective,
};

/// Gives `[n, noise_len]` standard normal values, to a method that wants them.
pub(crate) type Noise<'a> = &'a dyn Fn() -> Tensor<2>;

/// A way to learn units. It never sees a label.
///
/// *Scalars* are the encoder's own outputs, `[n, units, k]`: what swaps and traversals edit. *Codes* are what the
/// method makes of each unit's scalars, `[n, units, width]`.
pub(crate) trait Method: Objective {
    /// The number of units.
    fn units(&self) -> usize;

    /// The representation that the method's paper scores.
    fn representation(&self) -> Representation;

    /// Images or meshes to scalars.
    fn encode(&self, w: &Weights, items: Tensor<4>) -> Tensor<3>;

    /// Scalars to codes.
    fn codes(&self, _: &Weights, scalars: Tensor<3>) -> Tensor<3> {
        scalars
    }

    /// Scalars to items, or to latents if the method has a first stage.
    fn decode(&self, w: &Weights, scalars: Tensor<3>, noise: Noise, sampler: &Sampler) -> Result<Tensor<4>, Error>;

    /// Each unit's share of each position of the latents, `[n, height, width, units]`, if the method routes them.
    fn routing(&self, _: &Weights, _scalars: Tensor<3>, _latents: Tensor<4>, _: Noise) -> Option<Tensor<4>> {
        None
    }
}

/// The networks of an experiment, without their weights.
pub(crate) struct Architecture {
    /// What they take and give.
    pub(crate) shape: Shape,
    pub(crate) first_stage: Option<Autoencoder>,
    pub(crate) method: Box<dyn Method>,
}

impl Architecture {
    /// For data of a `shape` that the method [accepts](Config::accepts).
    pub(crate) fn new(config: &Config, shape: Shape) -> Self {
        let shape = config.method.sees(shape);
        let stage = |config| Autoencoder::new(config, dims(shape));
        let method: Box<dyn Method> = match &config.method {
            MethodConfig::Flow(flow) => Box::new(Flow::new(flow, dims(shape), stage(&flow.autoencoder).latent)),
            MethodConfig::FlowPmp(joint) => Box::new(FlowPmp::new(joint, dims(shape), stage(&joint.autoencoder))),
            MethodConfig::Encdiff(own) => Box::new(EncDiff::new(own, dims(shape), stage(&own.autoencoder).latent)),
            MethodConfig::Pmp(pmp) => Box::new(Pmp::new(pmp, shape)),
            MethodConfig::BetaVae(vae)
            | MethodConfig::BetaTcvae(vae)
            | MethodConfig::FactorVae(vae)
            | MethodConfig::AdaGvae(vae) => Box::new(Vae::new(vae, shape)),
        };
        Self { shape, first_stage: config.method.first_stage().map(stage), method }
    }

    /// The learned values of each top-level network.
    pub(crate) fn parameter_counts(&self) -> Vec<(String, usize)> {
        let mut counts: Vec<(String, usize)> = Vec::new();
        for layout in self.first_stage.iter().map(Objective::layout).chain([self.method.layout()]) {
            for network in layout.entries.iter().filter_map(|entry| entry.name.split('.').next()) {
                if counts.iter().all(|(name, _)| name != network) {
                    counts.push((network.to_owned(), layout.count(&format!("{network}."))));
                }
            }
        }
        counts
    }
}
