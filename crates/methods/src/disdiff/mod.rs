//! DisDiff (Yang et al., 2023): each code has a field that corrects the prediction of a frozen diffusion model.

mod base;
mod losses;

use std::sync::Arc;

use burn::tensor::{Int, Tensor};
use factorflow_base::{
    Error,
    rules::{self, Checked},
};
use factorflow_data::Shape;
use factorflow_nn::{
    encoder::{Encoder, EncoderConfig},
    params::{Layout, Weights},
    solver::{Sampler, Solver},
    tensors::{dims, identity},
    unet::{self, Condition, Guide},
};
use factorflow_train::method::{
    Batch, Codec, Common, Experiment, Frozen, Latents, LossWeights, Maps, Noise, Objective, Pass, Recipe,
    Representation, Term,
};
use serde::{Deserialize, Serialize};

use self::base::{BASE, Base, BaseConfig};
use crate::{
    autoencoder::{AUTOENCODER, Autoencoder, AutoencoderConfig},
    encdiff::diffusion::Noised,
};

/// `[model]`
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct ModelConfig {
    units: usize,
    /// Of each unit's code.
    width: usize,
    /// How many images of a batch the disentangling loss decodes; 0 is all.
    decoded: usize,
    encoder: EncoderConfig,
}

/// The tables of `method = "disdiff"`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DisDiffConfig {
    autoencoder: AutoencoderConfig,
    base: BaseConfig,
    model: ModelConfig,
    loss: LossWeights,
}

impl Default for DisDiffConfig {
    fn default() -> Self {
        let encoder = EncoderConfig { stem: 0, widths: vec![128; 4], hidden: Vec::new() };
        Self {
            autoencoder: AutoencoderConfig::default(),
            base: BaseConfig::default(),
            model: ModelConfig { units: 6, width: 32, decoded: 0, encoder },
            loss: LossWeights::new(&[("denoising", 1.0), ("disentangling", 0.05)]),
        }
    }
}

impl Recipe for DisDiffConfig {
    fn common(&self) -> Common {
        let mut common = Common::default();
        (common.train.learning_rate, common.train.warmup) = (2.56e-4, 10_000);
        (common.sample.solver, common.sample.steps) = (Solver::Ddim, 200);
        common
    }

    fn check(&self, common: &Common) -> Checked {
        let size = common.data.size;
        self.autoencoder.check(size)?;
        self.base.check(size >> self.autoencoder.halvings())?;
        rules::within("model.units", self.model.units, 1..=256)?;
        rules::within("model.width", self.model.width, 1..=1024)?;
        self.model.encoder.check(size)?;
        self.loss.check()
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        let (image, mut layout) = (dims(shape), Layout::default());
        let base = Base::new(&self.base, Autoencoder::new(&self.autoencoder, image));
        let stages = [base.autoencoder.stage(common), base.stage(common)];
        let ModelConfig { units, width, decoded, .. } = self.model;
        let encoder = Encoder::new(layout.scope("encoder"), &self.model.encoder, image, [units, width]);
        let guide = Guide::new(layout.scope("guide"), &self.base.unet, base.autoencoder.latent[2], [units, width]);
        let whole = self.model.encoder.kept((image[0] * image[1]) as f64);
        // The way up is two thirds of a U-Net.
        let maps =
            Maps { whole, in_parts: (units + 1) as f64 * base.kept * 2.0 / 3.0 + base.autoencoder.kept[1] + whole };
        let decoded = if decoded == 0 { usize::MAX } else { decoded };
        let method = DisDiff { layout, base, encoder, guide, units, decoded, loss: self.loss.clone(), maps };
        Experiment::descending(common, method).after(stages)
    }

    fn without_dropout(&mut self) {
        self.base.unet.without_dropout();
    }
}

struct DisDiff {
    layout: Layout,
    base: Arc<Base>,
    encoder: Encoder,
    guide: Guide,
    units: usize,
    decoded: usize,
    loss: LossWeights,
    maps: Maps,
}

impl DisDiff {
    /// The frozen model's prediction `e` of the noise, and its maps. It computes in the type of `w`.
    fn unguided(
        &self,
        w: &Weights,
        frozen: &Frozen,
        z_n: Tensor<4>,
        n: Tensor<2>,
        a_n: &Tensor<4>,
    ) -> (Tensor<4>, unet::Maps) {
        let base = Weights { compute: w.compute, ..frozen.of(BASE).clone() };
        let (prediction, maps) = self.base.unet.forward_with_maps(&base, z_n.clone(), n, &Condition::default(), None);
        (self.base.output.noise(prediction.output, z_n, a_n), maps)
    }

    /// `Σ_c g_c`. The units' fields are one batch, in which each unit has all the samples in turn.
    fn summed_fields(
        &self,
        w: &Weights,
        maps: unet::Maps,
        n: Tensor<2>,
        z: Tensor<3>,
        keys: Option<Tensor<1, Int>>,
    ) -> Tensor<4> {
        let ([count, units, width], rows) = (z.dims(), z.dims()[0] * self.units);
        let codes = z.swap_dims(0, 1).reshape([rows, width]);
        let marks = identity(units, &w.device()).swap_dims(0, 1).expand([units, count, units]).reshape([rows, units]);
        let keys =
            keys.map(|keys| Tensor::cat((0..units as i32).map(|c| keys.clone().bitwise_xor_scalar(c)).collect(), 0));
        let fields = self.guide.forward(w, maps.repeated(units), [Tensor::cat(vec![n; units], 0), codes, marks], keys);
        let [_, height, width, channels] = fields.dims();
        fields.reshape([units, count * height * width * channels]).sum_dim(0).reshape([count, height, width, channels])
    }

    fn denoising(&self, w: &Weights, batch: &Batch, z: Tensor<3>) -> Term {
        let Base { diffusion, unet, output, .. } = &*self.base;
        let Noised { n, a_n, z_n, noise } = diffusion.noised(batch, unet);
        let (e, maps) = self.unguided(w, &batch.frozen, z_n, n.clone(), &a_n);
        let g = self.summed_fields(w, maps, n, z, Some(batch.keys()));
        let error = g * diffusion.of_steps(batch, losses::coefficient) + (noise - e) / output.gain(&a_n);
        self.loss.term("denoising", error.abs().mean())
    }

    /// Each image is estimated without guidance, and with that of one unit. Both estimates are decoded and encoded.
    fn disentangling(&self, w: &Weights, batch: &Batch, z: Tensor<3>) -> Term {
        let (Base { diffusion, unet, output, autoencoder, .. }, units) = (&*self.base, self.units);
        let marks = move |key: &u32| [*key as usize % units].into_iter().cycle().zip(0..units);
        let chosen =
            batch.values(move |chance| chance.keys.iter().flat_map(marks).map(|(c, k)| f32::from(c == k)).collect());
        let chosen = chosen.reshape([batch.len(), units]);
        let z_c = (z.clone() * chosen.clone().unsqueeze_dim(2)).sum_dim(1).flatten(1, 2);

        let Noised { n, a_n, z_n, .. } = diffusion.noised(batch, unet);
        let (e, maps) = self.unguided(w, &batch.frozen, z_n.clone(), n.clone(), &a_n);
        let g_c = self.guide.forward(w, maps, [n, z_c, chosen.clone()], Some(batch.keys())) * output.gain(&a_n);
        let (sin, cos) = (a_n.clone().sin(), a_n.cos());
        let (u, change) = ((z_n - e * sin.clone()) / cos.clone(), g_c * (sin.square() / cos));

        let fixed = Weights::new(w.frozen().tensors);
        let encode = |u| self.encoder.infer(&fixed, autoencoder.decode_unquantised(batch.frozen.of(AUTOENCODER), u));
        let entropies =
            losses::disentangling(z.without_autodiff(), encode(u.clone()), encode(change.clone() + u), chosen);
        let weights = change.without_autodiff().square().flatten::<2>(1, 3).mean_dim(1);
        self.loss.term("disentangling", (entropies * weights).mean())
    }
}

impl Objective for DisDiff {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn noise_len(&self) -> usize {
        self.base.noise_len()
    }

    fn latents(&self) -> Option<Latents> {
        self.base.latents()
    }

    fn maps(&self) -> Maps {
        self.maps
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        let z = self.encoder.train(&pass.weights, batch.items.clone(), &mut pass.statistics);
        pass.given_codes(batch, z.clone(), |w, batch, z| vec![self.denoising(w, batch, z)]);
        let count = self.decoded.min(batch.len());
        pass.given_codes(&batch.part(0, count), z.narrow(0, 0, count), |w, batch, z| {
            vec![self.disentangling(w, batch, z)]
        });
    }
}

impl Codec for DisDiff {
    fn units(&self) -> usize {
        self.units
    }

    fn representation(&self) -> Representation {
        Representation::Pca
    }

    fn encode(&self, w: &Weights, _: &Frozen, images: Tensor<4>) -> Tensor<3> {
        self.encoder.infer(w, images)
    }

    fn decode(
        &self,
        w: &Weights,
        frozen: &Frozen,
        z: Tensor<3>,
        noise: Noise,
        sampler: &Sampler,
    ) -> Result<Tensor<4>, Error> {
        let (Base { diffusion, unet, output, autoencoder, .. }, count) = (&*self.base, z.dims()[0]);
        let mut predict = |step: f64, z_n| {
            let n = unet.at(w, step as f32, count);
            let a_n = Tensor::full([1; 4], diffusion.angle_at(step), &w.device());
            let (e, maps) = self.unguided(w, frozen, z_n, n.clone(), &a_n);
            e - self.summed_fields(w, maps, n, z.clone(), None) * (output.gain(&a_n) * a_n.sin())
        };
        let [height, width, channels] = autoencoder.latent;
        let start = noise(self.noise_len()).reshape([count, height, width, channels]);
        autoencoder.decode_generated(frozen, diffusion.sample(&mut predict, start, sampler)?)
    }
}
