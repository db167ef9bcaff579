//! An experiment's networks on random weights and data: what devices and implementations are compared and timed on.

mod agreement;
#[cfg(feature = "gpu")]
mod gpu_agreement;
mod profile;

use std::{path::Path, rc::Rc};

use burn::tensor::{Device as BurnDevice, FloatDType, Tensor};
use factorflow_base::{
    Error, files,
    random::{keyed, normals},
};
use factorflow_data::Shape;
use factorflow_nn::{
    Device,
    params::{Init, Layout, Weights},
    tensors::{Dims, dims, read_back, upload, upload_items},
};
use rand::RngExt;

pub use self::{
    agreement::{Agreement, compare},
    profile::{KernelUse, Profile},
};
use crate::{
    config::Settings,
    descent::{Batches, LatentSource, Table, Task},
    method::{
        Batch, Experiment, Frozen, Objective, Pass, Stage, TrainConfig,
        feed::{Draws, Feed},
    },
    store::Named,
};

/// Named values, such as every loss term and gradient of all stages.
pub type Findings = Vec<(String, Vec<f32>)>;

/// An experiment's networks with every weight random, since zeroed layers hide errors, and a random batch.
pub struct Case {
    settings: Settings,
    shape: Shape,
    experiment: Experiment,
    /// Samples in a batch. Without it, each stage has the batch that it trains on.
    size: Option<usize>,
}

/// A stage of a case that descends a loss.
struct Part<'a> {
    name: &'static str,
    objective: &'a dyn Objective,
    settings: &'a TrainConfig,
    /// In a batch: two for each pair.
    samples: usize,
}

impl Part<'_> {
    fn task(&self) -> Task<'_> {
        Task::new(self.name, self.objective, self.settings)
    }
}

impl Case {
    /// A case of colour images, drawn by the seed.
    pub fn new(settings: &Settings, size: Option<usize>) -> Self {
        Self::of_shape(settings, size, settings.colour_images())
    }

    pub fn of_shape(settings: &Settings, size: Option<usize>, shape: Shape) -> Self {
        Self { settings: settings.clone(), shape, experiment: settings.build(shape), size }
    }

    /// Writes the weights, the batch, and the losses and gradients on `device` as safetensors. Dropout is off, so that
    /// another implementation can repeat the step.
    pub fn write(&self, device: &Device, path: &Path) -> Result<(), Error> {
        let case = Self::of_shape(&self.settings.without_dropout(), self.size, self.shape);
        let cpu = BurnDevice::flex();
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

    pub fn findings(&self, device: &BurnDevice, micro_batch: usize, compute: FloatDType) -> Result<Findings, Error> {
        let mut findings = Vec::new();
        for part in self.parts() {
            let (layout, batch) = (part.objective.layout(), self.batch(&part, device));
            let outcome = Pass::run(part.objective, &self.weights(layout, device), &batch, micro_batch, compute);
            let losses = outcome.terms.into_iter().map(|term| (format!("loss.{}", term.name), term.value));
            let learned = layout.entries.iter().zip(outcome.gradients).filter(|(entry, _)| entry.learned());
            let gradients = learned.map(|(entry, gradient)| {
                let gradient = gradient.unwrap_or_else(|| Tensor::zeros([entry.values()], device));
                (format!("gradient.{}", entry.name), gradient)
            });
            for (name, values) in losses.chain(gradients) {
                findings.push((name, read_back(values)?));
            }
        }
        Ok(findings)
    }

    fn parts(&self) -> Vec<Part<'_>> {
        let members = self.experiment.members(&self.experiment.main);
        let parts = self.experiment.stages().filter_map(|stage| {
            let (objective, settings) = stage.descent()?;
            let samples = self.size.map_or(settings.batch * self.experiment.members(stage), |size| size * members);
            Some(Part { name: stage.name, objective, settings, samples })
        });
        parts.collect()
    }

    fn weights(&self, layout: &Layout, device: &BurnDevice) -> Weights {
        Weights::new(layout.entries.iter().map(|entry| {
            let fan_in = entry.values() / entry.columns();
            let (centre, spread) = match entry.init {
                Init::Constant(value) if !entry.learned() => (value, 0.0),
                Init::Constant(value) if fan_in == 1 => (value, 0.2),
                Init::Constant(value) => (value, (fan_in as f32).sqrt().recip()),
                // Wide enough for codes to differ clearly in their distance from a latent.
                Init::Uniform(_) if entry.name.ends_with("codebook") => (0.0, 1.0),
                Init::Uniform(bound) => (0.0, 1.5 * bound),
            };
            let mut rng = keyed(self.settings.common.seed, &entry.name, 1);
            let values = (0..entry.values()).map(|_| centre + spread * (2.0 * rng.random::<f32>() - 1.0));
            upload(values.collect(), [entry.values()], device)
        }))
    }

    /// The number of the case's step: halfway, so that schedules have begun.
    fn step(&self) -> u64 {
        self.settings.common.train.steps / 2 + 1
    }

    fn batch(&self, part: &Part, device: &BurnDevice) -> Batch {
        let (size, noise_len) = (part.samples, part.objective.noise_len());
        let image = dims(self.shape);
        let mut rng = keyed(self.settings.common.seed, "case", 0);
        // Each image has a brightness of its own, so that the encoder's outputs differ between them.
        let pixels = (0..size).flat_map(|index| {
            let brightness = index as f32 / size as f32 - 0.5;
            normals(&mut rng, image.iter().product()).into_iter().map(move |value| (brightness + 0.4 * value).tanh())
        });
        let items = upload_items(pixels.collect(), image, device);
        let mut latents =
            |latent: Dims| upload_items(normals(&mut rng, size * latent.iter().product::<usize>()), latent, device);
        // Every stage draws latents if any takes them, which the stored reference values rest on.
        let kind = part.objective.latents().or_else(|| self.experiment.stages().find_map(Stage::latents));
        let latents = kind.map(|kind| latents(kind.dims));
        let noise = (noise_len > 0).then(|| upload(normals(&mut rng, size * noise_len), [size, noise_len], device));
        let draws = Draws {
            step: self.step(),
            uniform: (0..size).map(|_| rng.random()).collect(),
            keys: (0..size).map(|_| rng.random()).collect(),
            ..Draws::default()
        };
        let mut frozen = Frozen::default();
        for stage in self.experiment.earlier.iter().take_while(|stage| stage.name != part.name) {
            frozen.push(stage.name, self.weights(stage.layout(), device));
        }
        for (name, network) in
            self.experiment.stages().filter(|stage| stage.name == part.name).flat_map(|stage| &stage.needs)
        {
            frozen.push(name, self.weights(network.layout(), device));
        }
        Batch { items, frozen, latents, noise, feed: Rc::new(Feed::new(draws, device)), samples: 0..size }
    }

    /// Batches that are drawn from the samples of `batch`, as training draws them from tables on the device.
    fn batches<'a>(&self, part: &Part, batch: &'a Batch) -> Batches<'a> {
        let table = |values: &Tensor<4>| {
            let [_, dims @ ..] = values.dims();
            Table::Resident(Box::new(values.clone().flatten(1, 3)), dims)
        };
        let latents = batch.latents.as_ref().filter(|_| part.objective.latents().is_some());
        Batches {
            items: table(&batch.items),
            latents: latents.map_or(LatentSource::None, |latents| LatentSource::Table(table(latents))),
            frozen: &batch.frozen,
            pairs: None,
            augment: None,
            teacher: None,
            rows: part.samples,
            size: part.samples,
            noise_len: part.objective.noise_len(),
            seed: self.settings.common.seed,
            stage: part.name,
        }
    }
}
