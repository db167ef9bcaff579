//! beta-VAE, beta-TCVAE, FactorVAE and Ada-GVAE, with the networks and settings of disentanglement_lib.

mod discriminator;
mod gaussian;
#[cfg(test)]
mod tests;
mod variants;

use burn::tensor::Tensor;
use factorflow_base::Error;
use factorflow_data::Shape;
use factorflow_nn::{
    backbone::{Backbone, BackboneConfig},
    layers::Statistics,
    params::{Layout, Start, Weights},
    solver::Sampler,
};
use factorflow_train::method::{Batch, Codec, Frozen, Group, LossWeights, Maps, Noise, Objective, Pass};

use self::discriminator::Discriminator;
pub(crate) use self::{
    discriminator::shuffled,
    gaussian::Gaussian,
    variants::{AdaGvaeConfig, BetaTcvaeConfig, BetaVaeConfig, FactorVaeConfig, common, model},
};

const TOTAL_CORRELATION: &str = "total_correlation";

/// What is added to the weighted evidence bound.
enum Variant {
    Beta,
    /// The total correlation, estimated from the batch.
    TotalCorrelation,
    /// The total correlation, estimated by an adversary.
    Factor(Discriminator),
    /// The members of a pair share the posteriors in which they differ little.
    Adaptive,
}

struct Vae {
    layout: Layout,
    backbone: Backbone,
    variant: Variant,
    units: usize,
    loss: LossWeights,
    maps: Maps,
}

impl Vae {
    fn new(
        model: &BackboneConfig,
        loss: &LossWeights,
        shape: Shape,
        variant: impl FnOnce(&mut Layout) -> Variant,
    ) -> Self {
        let (units, mut layout) = (model.units, Layout::default());
        let backbone = Backbone::new(&mut layout, model, shape, [2 * units, units], Start::Glorot);
        let variant = variant(&mut layout);
        let [whole, in_parts] = model.kept(shape);
        Self { layout, backbone, variant, units, loss: loss.clone(), maps: Maps { whole, in_parts } }
    }

    fn posterior(&self, w: &Weights, x: Tensor<4>, statistics: Option<&mut Statistics>) -> Gaussian {
        Gaussian::new(self.backbone.encode(w, x, statistics))
    }
}

impl Objective for Vae {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn noise_len(&self) -> usize {
        self.units
    }

    fn groups(&self) -> Vec<Group> {
        match &self.variant {
            Variant::Factor(discriminator) => vec![discriminator.group.clone()],
            Variant::Beta | Variant::TotalCorrelation | Variant::Adaptive => Vec::new(),
        }
    }

    fn maps(&self) -> Maps {
        self.maps
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        let q = self.posterior(&pass.weights, batch.items.clone(), Some(&mut pass.statistics));
        let q = if matches!(self.variant, Variant::Adaptive) { q.shared() } else { q };
        let z = q.sample(batch.noise());
        pass.given_codes(batch, z.clone().unsqueeze_dim(2), |w, batch, z| {
            let outputs = self.backbone.decode(w, z.flatten(1, 2));
            vec![self.loss.term("reconstruction", self.backbone.error(outputs, batch.items.clone()))]
        });

        let mut terms = vec![self.loss.term("kl", q.kl())];
        match &self.variant {
            Variant::Beta | Variant::Adaptive => {}
            Variant::TotalCorrelation => terms.push(self.loss.term(TOTAL_CORRELATION, q.total_correlation(z))),
            Variant::Factor(discriminator) => {
                terms
                    .push(self.loss.term(TOTAL_CORRELATION, discriminator.total_correlation(&pass.weights, z.clone())));
                terms.push(self.loss.term("discriminator", discriminator.loss(&pass.weights, z, batch)));
            }
        }
        pass.whole(terms);
    }
}

impl Codec for Vae {
    fn units(&self) -> usize {
        self.units
    }

    fn encode(&self, w: &Weights, _: &Frozen, items: Tensor<4>) -> Tensor<3> {
        self.posterior(w, items, None).mean.unsqueeze_dim(2)
    }

    fn decode(&self, w: &Weights, _: &Frozen, z: Tensor<3>, _: Noise, _: &Sampler) -> Result<Tensor<4>, Error> {
        Ok(self.backbone.items(self.backbone.decode(w, z.flatten(1, 2))))
    }
}
