//! FactorVAE's discriminator, which tells real codes from codes whose units are shuffled across the batch.

use burn::tensor::{Tensor, activation::leaky_relu};
use factorflow_base::{
    random::keyed,
    rules::{self, Checked},
};
use factorflow_kernels::{Likelihood, summed_error};
use factorflow_nn::{
    layers::Mlp,
    params::{Layout, Start, Weights},
};
use factorflow_train::method::{Batch, Group};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

const NETWORK: &str = "discriminator";

/// `[discriminator]`
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DiscriminatorConfig {
    hidden: Vec<usize>,
    learning_rate: f64,
    betas: [f64; 2],
}

impl Default for DiscriminatorConfig {
    fn default() -> Self {
        Self { hidden: vec![1000; 6], learning_rate: 1e-4, betas: [0.5, 0.9] }
    }
}

impl DiscriminatorConfig {
    pub(super) fn check(&self) -> Checked {
        rules::widths("discriminator.hidden", &self.hidden, 1)?;
        rules::positive("discriminator.learning_rate", self.learning_rate)?;
        self.betas.iter().try_for_each(|&beta| rules::within("discriminator.betas", beta, 0.0..=0.999_999))
    }
}

pub(super) struct Discriminator {
    layers: Mlp,
    pub(super) group: Group,
}

impl Discriminator {
    pub(super) fn new(layout: &mut Layout, config: &DiscriminatorConfig, units: usize) -> Self {
        let group = Group::adam(NETWORK, config.learning_rate, config.betas);
        Self { layers: Mlp::new(layout.scope(NETWORK).starting(Start::Glorot), units, &config.hidden, 2), group }
    }

    /// The log odds that each code is real, `[batch, 1]`.
    fn odds(&self, w: &Weights, z: Tensor<2>) -> Tensor<2> {
        let logits = w.output(self.layers.forward(w, w.input(z), |x| leaky_relu(x, 0.2)));
        logits.clone().narrow(1, 0, 1) - logits.narrow(1, 1, 1)
    }

    /// The density-ratio estimate. Its gradient reaches `z`, and not the discriminator.
    pub(super) fn total_correlation(&self, w: &Weights, z: Tensor<2>) -> Tensor<1> {
        self.odds(&w.frozen(), z).mean()
    }

    /// The mean cross-entropy on real and shuffled codes. Its gradient reaches the discriminator, and not `z`.
    pub(super) fn loss(&self, w: &Weights, z: Tensor<2>, batch: &Batch) -> Tensor<1> {
        let (z, count) = (z.without_autodiff(), batch.len());
        let real = Tensor::ones([count, 1], &w.device());
        let odds = self.odds(w, Tensor::cat(vec![z.clone(), shuffled(z, batch)], 0));
        summed_error(odds, Tensor::cat(vec![real.clone(), real * 0.0], 0), Likelihood::Bernoulli) / (2 * count) as f32
    }
}

/// Each column of `z` in an order of its own.
pub(crate) fn shuffled(z: Tensor<2>, batch: &Batch) -> Tensor<2> {
    let [count, units] = z.dims();
    let orders = batch.indices(move |chance| {
        let mut rng = keyed(chance.keys[0].into(), "shuffle", 0);
        let mut orders: Vec<usize> = (0..count * units).map(|index| index % count).collect();
        orders.chunks_mut(count).for_each(|order| order.shuffle(&mut rng));
        orders
    });
    z.transpose().gather(1, orders.reshape([units, count])).transpose()
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;
    use factorflow_nn::tensors::{download, upload};

    use super::*;

    #[test]
    fn shuffling_keeps_each_units_values_and_breaks_their_ties() {
        let twins = (0..100).flat_map(|row| [row as f32, -(row as f32)]).collect();
        let rows = download(shuffled(upload(twins, [100, 2], &Device::flex()), &Batch::drawn(1, &[0.0; 100])));
        assert!(rows.chunks(2).filter(|row| row[0] == -row[1]).count() < 8);
        for (unit, sign) in [(0, 1.0), (1, -1.0)] {
            let mut values: Vec<usize> = rows.chunks(2).map(|row| (sign * row[unit]) as usize).collect();
            values.sort_unstable();
            assert!(values.into_iter().eq(0..100));
        }
    }
}
