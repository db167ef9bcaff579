//! One training step's losses and gradients, in a form that can be compared across devices and implementations.

use std::path::Path;

use burn::tensor::{Device as BurnDevice, FloatDType};
use factorflow_data::Shape;
use rand::RngExt;

use super::{Batch, Objective, Pass, TrainConfig};
use crate::{
    Config, Device, Error, files,
    medium::dims,
    method::Architecture,
    params::{Init, Layout, Weights},
    random::{keyed, normals},
    run::Named,
    tensors::{Dims, download, upload, upload_items},
};

/// How far one loss term or gradient is from its reference.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Agreement {
    /// `loss.TERM`, or `gradient.PARAMETER`.
    pub name: String,
    /// The Euclidean norm of the difference.
    pub distance: f64,
    /// The distance that rounding explains.
    pub allowed: f64,
}

/// Named values: every loss term and gradient of both stages.
pub(crate) type Findings = Vec<(String, Vec<f32>)>;

/// An experiment's networks with every weight random, since zeroed layers hide errors, and a random batch.
pub struct Case {
    config: Config,
    architecture: Architecture,
    size: usize,
}

impl Case {
    /// A case of `size` colour images, or pairs of them, drawn by the config's seed.
    pub fn new(config: &Config, size: usize) -> Self {
        let side = config.data().size;
        Self::of_shape(config, size, Shape::Image { height: side, width: side, channels: 3 })
    }

    pub(crate) fn of_shape(config: &Config, size: usize, shape: Shape) -> Self {
        Self { config: config.clone(), architecture: Architecture::new(config, shape), size }
    }

    /// Compares `device`, in the config's precision and micro-batches, with the CPU in float32 on the whole batch.
    pub fn compare(&self, device: &Device) -> Result<Vec<Agreement>, Error> {
        let TrainConfig { micro_batch, precision, .. } = self.config.common.train;
        let exact = precision.dtype() == FloatDType::F32;
        if !exact {
            device.require_bf16()?;
        }
        let found = self.findings(device.inner(), micro_batch, precision.dtype());
        // GPUs may multiply float32 matrices with 10 bits of mantissa; bfloat16 has 7.
        let tolerance = if exact { 5e-3 } else { 0.15 };
        Ok(compare(&found, &self.findings(&BurnDevice::flex(), 0, FloatDType::F32), tolerance))
    }

    /// Writes the weights, the batch, and the losses and gradients on `device` as safetensors. Dropout is off, so that
    /// another implementation can repeat the step.
    pub fn write(&self, device: &Device, path: &Path) -> Result<(), Error> {
        let mut config = self.config.clone();
        config.method.without_dropout();
        let (case, cpu) = (Self::of_shape(&config, self.size, self.architecture.shape), BurnDevice::flex());
        let mut tensors = Vec::new();
        for (stage, objective) in case.stages() {
            let Batch { items, latents, noise, uniform, .. } = case.batch(objective, &cpu);
            let name = |input: &str| format!("input.{stage}.{input}");
            tensors.extend(Named::all("weight.", objective.layout(), &case.weights(objective.layout(), &cpu)));
            tensors.push(Named::new(&name("images"), items));
            tensors.extend(latents.map(|latents| Named::new(&name("latents"), latents)));
            tensors.extend(noise.map(|noise| Named::new(&name("noise"), noise)));
            tensors.push(Named::new(&name("uniform"), upload(uniform.clone(), [uniform.len()], &cpu)));
        }
        for (name, values) in case.findings(device.inner(), 0, FloatDType::F32) {
            tensors.push(Named::new(&name, upload(values.clone(), [values.len()], &cpu)));
        }
        files::write_atomically(path, &Named::to_bytes(&tensors))
    }

    pub(crate) fn findings(&self, device: &BurnDevice, micro_batch: usize, compute: FloatDType) -> Findings {
        let mut findings = Vec::new();
        for (_, objective) in self.stages() {
            let (layout, batch) = (objective.layout(), self.batch(objective, device));
            let outcome = Pass::run(objective, &self.weights(layout, device), &batch, micro_batch, compute);
            findings
                .extend(outcome.terms.into_iter().map(|term| (format!("loss.{}", term.name), download(term.value))));
            let learned = layout.entries.iter().filter(|entry| entry.learned()).zip(outcome.gradients);
            findings.extend(learned.map(|(entry, gradient)| (format!("gradient.{}", entry.name), download(gradient))));
        }
        findings
    }

    fn stages(&self) -> impl Iterator<Item = (&'static str, &dyn Objective)> {
        let first = self.architecture.first_stage.iter().map(|stage| ("autoencoder", stage as &dyn Objective));
        first.chain([("main", &*self.architecture.method as &dyn Objective)])
    }

    fn weights(&self, layout: &Layout, device: &BurnDevice) -> Weights {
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

    fn batch(&self, objective: &dyn Objective, device: &BurnDevice) -> Batch {
        let size = self.size * (1 + usize::from(self.config.method.pairs().is_some()));
        let (image, first_stage) = (dims(self.architecture.shape), self.architecture.first_stage.as_ref());
        let mut rng = keyed(self.config.seed(), "case", 0);
        // Each image has a brightness of its own, so that the encoder's outputs differ between them.
        let pixels = (0..size).flat_map(|index| {
            let brightness = index as f32 / size as f32 - 0.5;
            normals(&mut rng, image.iter().product()).into_iter().map(move |value| (brightness + 0.4 * value).tanh())
        });
        let items = upload_items(pixels.collect(), image, device);
        let noise_len = objective.noise_len();
        let latents =
            |latent: Dims| upload_items(normals(&mut rng, size * latent.iter().product::<usize>()), latent, device);
        Batch {
            // Halfway, so that schedules have begun.
            step: self.config.common.train.steps / 2 + 1,
            items,
            first_stage: first_stage.map(|stage| self.weights(stage.layout(), device)),
            latents: first_stage.map(|stage| stage.latent).map(latents),
            noise: (noise_len > 0).then(|| upload(normals(&mut rng, size * noise_len), [size, noise_len], device)),
            uniform: (0..size).map(|_| rng.random()).collect(),
            keys: (0..size).map(|_| rng.random()).collect(),
        }
    }
}

/// Each value may be off by `tolerance` of its norm. The floor is for gradients that are zero but for rounding, such
/// as that of a bias before a normalisation.
pub(crate) fn compare(found: &Findings, reference: &Findings, tolerance: f64) -> Vec<Agreement> {
    let norm = |values: &mut dyn Iterator<Item = f32>| values.map(|value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    let rows = found.iter().zip(reference).map(|((name, found), (_, reference))| Agreement {
        name: name.clone(),
        distance: norm(&mut found.iter().zip(reference).map(|(a, b)| a - b)),
        allowed: tolerance * (norm(&mut reference.iter().copied()) + 1e-2),
    });
    rows.collect()
}
