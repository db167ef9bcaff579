//! DAVA (Estermann and Wattenhofer, 2023): a VAE whose capacity grows while shuffled codes give images like the real ones.

mod critic;

use burn::tensor::Tensor;
use factorflow_base::{Error, rules::Checked};
use factorflow_data::Shape;
use factorflow_nn::{
    backbone::{Backbone, BackboneConfig},
    params::{Init, Layout, Param, Start, Weights},
    solver::Sampler,
    tensors::dims,
};
use factorflow_train::method::{
    Batch, Codec, Common, Experiment, Frozen, Group, LossWeights, Maps, Noise, Objective, Pass, Recipe, Term,
};
use serde::{Deserialize, Serialize};

use self::critic::{CapacityConfig, Critic};
use crate::vae::{self, Gaussian, shuffled};

/// The discriminator's targets lie up to this far from 0 and 1.
const SMOOTHING: f32 = 0.6;

/// The tables of `method = "dava"`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DavaConfig {
    model: BackboneConfig,
    capacity: CapacityConfig,
    loss: LossWeights,
}

impl Default for DavaConfig {
    fn default() -> Self {
        let mut model = vae::model();
        model.encoder.kernels = vec![4];
        let loss = LossWeights::new(&[
            ("reconstruction", 1.0),
            ("excess", 500.0),
            ("encoder_adversarial", 0.3),
            ("decoder_adversarial", 0.001),
            ("discriminator", 1.0),
        ]);
        Self { model, capacity: CapacityConfig::default(), loss }
    }
}

impl Recipe for DavaConfig {
    fn common(&self) -> Common {
        let mut common = vae::common();
        (common.train.steps, common.train.batch, common.train.clip) = (150_000, 128, 1.0);
        common
    }

    fn check(&self, common: &Common) -> Checked {
        self.model.check(common.data.size)?;
        self.capacity.check()?;
        self.loss.check()
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        let (units, mut layout) = (self.model.units, Layout::default());
        let [encoder, decoder] = self.model.kept(shape);
        let method = Dava {
            config: self.clone(),
            backbone: Backbone::new(&mut layout, &self.model, shape, [2 * units, units], Start::FanIn),
            critic: Critic::new(&mut layout, &self.model.encoder, dims(shape)),
            capacity: layout.scope("capacity").statistic("value", [1], Init::ZERO),
            group: common.train.group(&[critic::NETWORK]),
            maps: Maps { whole: 4.0 * encoder + decoder, in_parts: decoder },
            layout,
        };
        Experiment::descending(common, method)
    }
}

struct Dava {
    config: DavaConfig,
    layout: Layout,
    backbone: Backbone,
    critic: Critic,
    /// `C`, in nats for each unit.
    capacity: Param<1>,
    group: Group,
    maps: Maps,
}

impl Dava {
    /// The discriminator's term and those that it gives the encoder and the decoder, and its accuracy.
    ///
    /// Half of the batch is decoded from its codes `z`, and half from shuffled ones.
    fn adversarial(&self, w: &Weights, batch: &Batch, z: Tensor<2>) -> (Vec<Term>, Tensor<1>) {
        let (loss, half) = (&self.config.loss, batch.len() / 2);
        let decode = |w: &Weights, z: Tensor<2>| self.backbone.items(self.backbone.decode(w, z.narrow(0, 0, half)));
        let (x_hat, x_tilde) = (decode(&w.frozen(), z.clone()), decode(w, shuffled(z.without_autodiff(), batch)));
        let images = Tensor::cat(vec![x_hat, x_tilde], 0);

        let slack = batch.part(0, 2 * half).each(|u| [SMOOTHING * u]);
        let targets = Tensor::cat(vec![-slack.clone().narrow(0, 0, half) + 1.0, slack.narrow(0, half, half)], 0);
        let own = critic::error(self.critic.logits(w, images.clone().without_autodiff(), false), targets);

        let judged = self.critic.logits(w, images, true);
        let [real, fake] = [0, half].map(|start| judged.clone().narrow(0, start, half));
        let accuracy = critic::accuracy([real.clone(), fake.clone()]);
        let [on_encoder, on_decoder] = critic::pressures(accuracy.clone());
        // Each is a sum over a whole batch, so twice that over a half.
        let against = |logits, target: f32| critic::error(logits, Tensor::full([half, 1], target, &w.device())) * 2.0;
        let terms = vec![
            loss.term("encoder_adversarial", against(real, 0.0) * on_encoder),
            loss.term("decoder_adversarial", against(fake, 1.0) * on_decoder),
            loss.term("discriminator", own),
        ];
        (terms, accuracy)
    }
}

/// `(KL / units - C)⁴`
fn excess(q: &Gaussian, capacity: Tensor<1>) -> Tensor<1> {
    (q.kl() / q.mean.dims()[1] as f32 - capacity).square().square()
}

impl Objective for Dava {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn noise_len(&self) -> usize {
        self.units()
    }

    fn groups(&self) -> Vec<Group> {
        vec![self.group.clone()]
    }

    fn maps(&self) -> Maps {
        self.maps
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        let (loss, capacity) = (&self.config.loss, pass.weights.get(self.capacity));
        let q = Gaussian::new(self.backbone.encode(&pass.weights, batch.items.clone(), None));
        let z = q.sample(batch.noise());
        pass.given_codes(batch, z.clone().unsqueeze_dim(2), |w, batch, z| {
            let outputs = self.backbone.decode(w, z.flatten(1, 2));
            vec![loss.term("reconstruction", self.backbone.error(outputs, batch.items.clone()))]
        });

        let (mut terms, accuracy) = self.adversarial(&pass.weights, batch, z);
        terms.push(loss.term("excess", excess(&q, capacity.clone())));
        // These two are only logged.
        terms.extend([Term::new("capacity", 0.0, capacity.clone()), Term::new("accuracy", 0.0, accuracy.clone())]);
        pass.whole(terms);
        pass.statistics.push((self.capacity, self.config.capacity.next(capacity, accuracy)));
    }
}

impl Codec for Dava {
    fn units(&self) -> usize {
        self.config.model.units
    }

    fn encode(&self, w: &Weights, _: &Frozen, images: Tensor<4>) -> Tensor<3> {
        Gaussian::new(self.backbone.encode(w, images, None)).mean.unsqueeze_dim(2)
    }

    fn decode(&self, w: &Weights, _: &Frozen, z: Tensor<3>, _: Noise, _: &Sampler) -> Result<Tensor<4>, Error> {
        Ok(self.backbone.items(self.backbone.decode(w, z.flatten(1, 2))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, tensor, trained_by};

    #[test]
    fn the_excess_is_of_the_divergence_for_each_unit() {
        // The two units have divergences of 8 and 0.
        assert_close(excess(&Gaussian::new(tensor(&[4., 0., 0., 0.], [1, 4])), tensor(&[1.0], [1])), &[81.0]);
    }

    #[test]
    fn the_discriminators_term_trains_it_alone() {
        let networks = ["encoder.", "decoder.", "discriminator."];
        assert_eq!(trained_by("dava-rooms-small", "discriminator", networks), [false, false, true]);
        assert_eq!(trained_by("dava-rooms-small", "excess", networks), [true, false, false]);
    }
}
