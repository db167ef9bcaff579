//! A stage that methods share: a StyleGAN2 generator, trained beforehand and then frozen, in which they seek directions.

mod discriminator;
mod generator;
mod layers;
pub(crate) mod reader;
mod regression;

use std::sync::Arc;

use burn::tensor::Tensor;
use factorflow_base::{
    Error,
    random::{keyed, normals},
    rules::{self, Checked},
};
use factorflow_kernels::matmul;
use factorflow_nn::{
    maps::pyramid,
    params::{Layout, Weights},
    tensors::{Dims, upload},
};
use factorflow_train::method::{
    Batch, Common, Group, Maps, Objective, Optimizer, Pass, Samples, Stage, Term, TrainConfig,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use self::discriminator::{Discriminator, error};
pub(crate) use self::{
    generator::Generator,
    regression::{Directions, RegressionConfig},
};
use crate::stage_training::StageTraining;

/// The name of the stage, and of its table.
pub(crate) const GENERATOR: &str = "generator";
const DISCRIMINATOR: &str = "discriminator";
/// The latents' mean and covariance are taken from so many chunks of so many.
const CALIBRATION: [usize; 2] = [100, 3_000];

/// `[generator]`
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GeneratorConfig {
    /// Of a latent.
    pub(crate) width: usize,
    /// The mapping's layers, and their share of the learning rate.
    mapping: usize,
    mapping_rate: f64,
    /// The mapping's matrices start as the identity, and the styles' at half their size.
    calm_start: bool,
    /// One for each size of map, from the smallest.
    widths: Vec<usize>,
    /// At each size, in both networks: 2, or 1, with which the discriminator has no stem and no shortcuts.
    convolutions: usize,
    /// Its widths, each of which halves the map.
    discriminator: Vec<usize>,
    /// The share of images whose fine layers get a second latent.
    mixing: f64,
    /// R1's `γ`.
    r1: f64,
    train: StageTraining,
}

impl Default for GeneratorConfig {
    fn default() -> Self {
        let train = StageTraining {
            steps: 300_000,
            batch: 32,
            optimizer: Optimizer::Adam,
            learning_rate: 2e-3,
            warmup: 0,
            decay_start: 0,
            ema: 0.9978,
            seed: 0,
        };
        let (widths, discriminator) = (vec![256; 5], vec![64; 4]);
        Self {
            width: 512,
            mapping: 3,
            mapping_rate: 0.01,
            calm_start: false,
            widths,
            convolutions: 2,
            discriminator,
            mixing: 0.9,
            r1: 10.0,
            train,
        }
    }
}

impl GeneratorConfig {
    pub(crate) fn check(&self, image_size: usize) -> Checked {
        rules::within("generator.width", self.width, 1..=2048)?;
        rules::within("generator.mapping", self.mapping, 1..=16)?;
        rules::within("generator.mapping_rate", self.mapping_rate, 1e-4..=1.0)?;
        rules::within("generator.convolutions", self.convolutions, 1..=2)?;
        for (key, widths, unhalved) in
            [("generator.widths", &self.widths, 1), ("generator.discriminator", &self.discriminator, 0)]
        {
            rules::widths(key, widths, 1)?;
            rules::halves(key, image_size, widths.len() - unhalved)?;
        }
        rules::within("generator.mixing", self.mixing, 0.0..=1.0)?;
        rules::weight("generator.r1", self.r1)?;
        self.train.check(GENERATOR)
    }

    fn training(&self, train: &TrainConfig) -> TrainConfig {
        TrainConfig { betas: [0.0, 0.99], weight_decay: 0.0, clip: 0.0, ..self.train.settings(train) }
    }
}

/// Both networks.
pub(crate) struct Gan {
    config: GeneratorConfig,
    layout: Layout,
    pub(crate) generator: Generator,
    discriminator: Discriminator,
    /// The [values that are kept](factorflow_nn::maps) by the generator, and by the discriminator.
    pub(crate) kept: [f64; 2],
}

impl Gan {
    pub(crate) fn new(config: &GeneratorConfig, image: Dims) -> Arc<Self> {
        let (mut layout, area) = (Layout::default(), (image[0] * image[1]) as f64);
        let generator = Generator::new(layout.scope(GENERATOR), config, image);
        let discriminator = Discriminator::new(layout.scope(DISCRIMINATOR), config, image);
        let up = pyramid(area, config.widths.iter().rev().copied());
        let down = pyramid(area / 4.0, config.discriminator.clone());
        let kept = if config.convolutions == 2 { [10.0 * up, 24.0 * down] } else { [5.0 * up, 2.0 * down] };
        Arc::new(Self { config: config.clone(), layout, generator, discriminator, kept })
    }

    pub(crate) fn stage(self: &Arc<Self>, common: &Common) -> Stage {
        Stage::descend(GENERATOR, self.clone(), self.config.training(&common.train), self.config.train.seed).shared()
    }

    /// Images from the batch's noise. From some layer on, a share of them have a second latent.
    fn fakes(&self, w: &Weights, batch: &Batch) -> Tensor<4> {
        let (generator, count) = (&self.generator, batch.len());
        let latents = generator.latents(w, batch.noise().reshape([2 * count, generator.width]));
        let [first, second] = [0, count].map(|start| latents.clone().narrow(0, start, count));
        let (depth, mixing) = (generator.depth(), self.config.mixing);
        let is_second = batch.values(move |chance| {
            let rngs = chance.keys.iter().map(|&key| keyed(key.into(), "mixing", 0));
            let turns = rngs.map(|mut rng| if rng.random_bool(mixing) { rng.random_range(1..depth) } else { depth });
            turns.flat_map(|turn| (0..depth).map(move |layer| f32::from(layer >= turn))).collect()
        });
        let (is_second, change) = (is_second.reshape([count, depth]), second - first.clone());
        generator.synthesise(w, count, |layer| first.clone() + change.clone() * is_second.clone().narrow(1, layer, 1))
    }
}

impl Objective for Gan {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn noise_len(&self) -> usize {
        2 * self.generator.width
    }

    fn groups(&self) -> Vec<Group> {
        vec![self.config.training(&TrainConfig::default()).group(&[DISCRIMINATOR])]
    }

    fn maps(&self) -> Maps {
        Maps { whole: self.kept[0] + 3.5 * self.kept[1], in_parts: 0.0 }
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        let (w, fixed) = (&pass.weights, &pass.weights.frozen());
        let d = |w: &Weights, images| self.discriminator.logits(w, images);
        let (real, fake) = (batch.items.clone(), self.fakes(w, batch));
        let some = real.clone().narrow(0, 0, (batch.len() / 4).max(2));
        let terms = vec![
            Term::new("generator", 1.0, error(d(fixed, fake.clone()), true)),
            Term::new("discriminator", 1.0, error(d(w, real), true) + error(d(w, fake.without_autodiff()), false)),
            Term::new("r1", self.config.r1, self.discriminator.penalty(w, some)),
        ];
        pass.whole(terms);
    }

    /// Sets the latents' mean and covariance.
    fn conclude(&self, w: &mut Weights, samples: &Samples) -> Result<(), Error> {
        let (Generator { width, mean, covariance, .. }, [chunks, rows]) = (&self.generator, CALIBRATION);
        let latents = |chunk: usize| {
            let z = normals(&mut keyed(samples.seed, "calibration", chunk as u64), rows * width);
            self.generator.latents(w, upload(z, [rows, *width], samples.device))
        };
        // Moments about a point near the mean lose little to rounding.
        let near = latents(0).mean_dim(0);
        let outer = |x: Tensor<2>| matmul(x.clone().transpose().unsqueeze(), x.unsqueeze()).flatten::<2>(0, 1);
        let moments = (0..chunks).map(|chunk| latents(chunk) - near.clone()).map(|x| (x.clone().sum_dim(0), outer(x)));
        let (first, second) = moments.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).expect("there is a chunk");
        let offset = first / (chunks * rows) as f32;
        w.set(*covariance, second / (chunks * rows) as f32 - outer(offset.clone()));
        w.set(*mean, near + offset);
        Ok(())
    }
}
