//! An experiment's networks on random weights and data: what devices and implementations are compared and timed on.

use std::{path::Path, rc::Rc};

use burn::tensor::{Device as BurnDevice, FloatDType, Tensor};
use factorflow_data::Shape;
use rand::RngExt;

use super::{
    Batch, Batches, Latents, Objective, Pass, Table, TrainConfig,
    feed::{Draws, Feed},
};
use crate::{
    Config, Device, Error, files,
    medium::dims,
    method::Architecture,
    params::{Init, Layout, Weights},
    random::{keyed, normals},
    run::Named,
    tensors::{Dims, read_back, upload, upload_items},
};

/// Named values, such as every loss term and gradient of both stages.
pub(crate) type Findings = Vec<(String, Vec<f32>)>;

/// An experiment's networks with every weight random, since zeroed layers hide errors, and a random batch.
pub struct Case {
    pub(super) config: Config,
    architecture: Architecture,
    /// Without it, each stage has the batch that it trains on.
    size: Option<usize>,
}

/// One stage of a case.
pub(super) struct Part<'a> {
    pub(super) name: &'static str,
    pub(super) objective: &'a dyn Objective,
    pub(super) settings: TrainConfig,
    /// In a batch: two for each pair.
    samples: usize,
}

impl Case {
    /// A case of `size` colour images, or pairs of them, drawn by the config's seed.
    pub fn new(config: &Config, size: usize) -> Self {
        Self { size: Some(size), ..Self::as_trained(config) }
    }

    /// A case in which each stage has the batch that it trains on. A GPU's kernels depend on that.
    pub fn as_trained(config: &Config) -> Self {
        let side = config.data().size;
        Self::of_shape(config, None, Shape::Image { height: side, width: side, channels: 3 })
    }

    pub(crate) fn of_shape(config: &Config, size: Option<usize>, shape: Shape) -> Self {
        Self { config: config.clone(), architecture: Architecture::new(config, shape), size }
    }

    /// Writes the weights, the batch, and the losses and gradients on `device` as safetensors. Dropout is off, so that
    /// another implementation can repeat the step.
    pub fn write(&self, device: &Device, path: &Path) -> Result<(), Error> {
        let mut config = self.config.clone();
        config.method.without_dropout();
        let (case, cpu) = (Self::of_shape(&config, self.size, self.architecture.shape), BurnDevice::flex());
        let mut tensors = Vec::new();
        for part in case.parts() {
            let (batch, layout) = (case.batch(&part, &cpu), part.objective.layout());
            let name = |input: &str| format!("input.{}.{input}", part.name);
            tensors.extend(Named::all("weight.", layout, &case.weights(layout, &cpu)));
            tensors.push(Named::new(&name("uniform"), batch.values(|chance| chance.uniform.to_vec())));
            tensors.push(Named::new(&name("images"), batch.items));
            tensors.extend(batch.latents.map(|latents| Named::new(&name("latents"), latents)));
            tensors.extend(batch.noise.map(|noise| Named::new(&name("noise"), noise)));
        }
        for (name, values) in case.findings(device.inner(), 0, FloatDType::F32)? {
            tensors.push(Named::new(&name, upload(values.clone(), [values.len()], &cpu)));
        }
        files::write_atomically(path, &Named::to_bytes(&tensors)?)
    }

    pub(crate) fn findings(
        &self,
        device: &BurnDevice,
        micro_batch: usize,
        compute: FloatDType,
    ) -> Result<Findings, Error> {
        let mut findings = Vec::new();
        for part in self.parts() {
            let (layout, batch) = (part.objective.layout(), self.batch(&part, device));
            let outcome = Pass::run(part.objective, &self.weights(layout, device), &batch, micro_batch, compute);
            let losses = outcome.terms.into_iter().map(|term| (format!("loss.{}", term.name), term.value));
            let learned = layout.entries.iter().filter(|entry| entry.learned());
            let gradients = learned.map(|entry| format!("gradient.{}", entry.name)).zip(outcome.gradients);
            for (name, values) in losses.chain(gradients) {
                findings.push((name, read_back(values)?));
            }
        }
        Ok(findings)
    }

    pub(super) fn parts(&self) -> Vec<Part<'_>> {
        let (method, train) = (&self.config.method, &self.config.common.train);
        let members = 1 + usize::from(method.pairs().is_some());
        let samples = |trained: usize| self.size.map_or(trained, |size| size * members);
        let first = self.architecture.first_stage.as_ref().zip(method.first_stage()).map(|(objective, config)| Part {
            name: "autoencoder",
            objective,
            settings: train.for_first_stage(config),
            samples: samples(config.batch),
        });
        let (objective, samples) = (&*self.architecture.method, samples(train.batch * members));
        first.into_iter().chain([Part { name: "main", objective, settings: train.clone(), samples }]).collect()
    }

    pub(super) fn weights(&self, layout: &Layout, device: &BurnDevice) -> Weights {
        Weights::new(layout.entries.iter().map(|entry| {
            let fan_in = entry.len() / entry.columns();
            let (centre, spread) = match entry.init {
                Init::Constant(value) if !entry.learned() => (value, 0.0),
                Init::Constant(value) if fan_in == 1 => (value, 0.2),
                Init::Constant(value) => (value, (fan_in as f32).sqrt().recip()),
                // Wide enough for codes to differ clearly in their distance from a latent.
                Init::Uniform(_) if entry.name.ends_with("codebook") => (0.0, 1.0),
                Init::Uniform(bound) => (0.0, 1.5 * bound),
            };
            let mut rng = keyed(self.config.seed(), &entry.name, 1);
            let values = (0..entry.len()).map(|_| centre + spread * (2.0 * rng.random::<f32>() - 1.0));
            upload(values.collect(), [entry.len()], device)
        }))
    }

    /// The number of the case's step: halfway, so that schedules have begun.
    pub(super) fn step(&self) -> u64 {
        self.config.common.train.steps / 2 + 1
    }

    pub(super) fn batch(&self, part: &Part, device: &BurnDevice) -> Batch {
        let (size, noise_len) = (part.samples, part.objective.noise_len());
        let (image, first_stage) = (dims(self.architecture.shape), self.architecture.first_stage.as_ref());
        let mut rng = keyed(self.config.seed(), "case", 0);
        // Each image has a brightness of its own, so that the encoder's outputs differ between them.
        let pixels = (0..size).flat_map(|index| {
            let brightness = index as f32 / size as f32 - 0.5;
            normals(&mut rng, image.iter().product()).into_iter().map(move |value| (brightness + 0.4 * value).tanh())
        });
        let items = upload_items(pixels.collect(), image, device);
        let latents =
            |latent: Dims| upload_items(normals(&mut rng, size * latent.iter().product::<usize>()), latent, device);
        let latents = first_stage.map(|stage| stage.latent).map(latents);
        let noise = (noise_len > 0).then(|| upload(normals(&mut rng, size * noise_len), [size, noise_len], device));
        let draws = Draws {
            step: self.step(),
            uniform: (0..size).map(|_| rng.random()).collect(),
            keys: (0..size).map(|_| rng.random()).collect(),
            ..Draws::default()
        };
        let first_stage = first_stage.map(|stage| self.weights(stage.layout(), device));
        Batch { items, first_stage, latents, noise, feed: Rc::new(Feed::new(draws, device)), samples: 0..size }
    }

    /// Batches that are drawn from the samples of `batch`, as training draws them from tables on the device.
    pub(super) fn batches<'a>(&self, part: &Part, batch: &'a Batch) -> Batches<'a> {
        let table = |values: &Tensor<4>| {
            let [_, dims @ ..] = values.dims();
            Table::Resident(Box::new(values.clone().flatten(1, 3)), dims)
        };
        let latents = batch.latents.as_ref().filter(|_| part.name == "main");
        Batches {
            items: table(&batch.items),
            latents: latents.map_or(Latents::None, |latents| Latents::Table(table(latents))),
            first_stage: batch.first_stage.as_ref(),
            pairs: None,
            rows: part.samples,
            size: part.samples,
            noise_len: part.objective.noise_len(),
            seed: self.config.seed(),
            purpose: part.name,
        }
    }
}
