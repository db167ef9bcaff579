//! A trained run, opened to encode and generate. It needs neither the training data nor the cache.

use std::path::{Path, PathBuf};

use burn::tensor::Tensor;
use factorflow_data::{Cache, DataConfig, Dataset, Progress, Shape};
use ndarray::{Array1, Array2, Array3, ArrayView3, Axis};

use crate::{
    Config, Device, Error, Representation, Sampler,
    method::Architecture,
    params::Weights,
    prior::Prior,
    random::{keyed, normals},
    run::{Checkpoint, EMA, PRIOR, Run, WEIGHTS},
    tensors::{Dims, chunk_rows, download, from_pixels, to_pixels, upload, upload_items},
    train::Objective,
};

/// Which of a checkpoint's weights to use.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum WeightSet {
    /// Their moving average over the steps.
    Ema,
    /// As the last step left them.
    Raw,
}

impl WeightSet {
    /// `ema` or `raw`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ema => "ema",
            Self::Raw => "raw",
        }
    }
}

/// A method with its weights, on a device.
///
/// Images are bytes, `[n, height, width, channels]`. *Scalars*, `[n, units, k]`, are the encoder's own outputs, and
/// are what to edit before generating. *Codes*, `[n, units, width]`, are what the method makes of them.
pub struct Model {
    pub(crate) run: Run,
    pub(crate) device: Device,
    pub(crate) set: WeightSet,
    /// The SHA-256 of the file that the weights came from.
    pub(crate) hash: String,
    step: u64,
    architecture: Architecture,
    weights: Weights,
    first_stage: Weights,
    prior: Prior,
}

/// The dimensions of a dataset's images.
pub(crate) fn image_dims(name: &str, shape: Shape) -> Result<Dims, Error> {
    let Shape::Image { height, width, channels } = shape else {
        let reason = "it holds meshes, and this method learns from images. Give images as data.source".to_owned();
        return Err(Error::UnsuitableData { name: name.to_owned(), reason });
    };
    Ok([height, width, channels])
}

impl Model {
    /// Opens a run folder at its newest sound checkpoint, or one checkpoint folder inside it.
    ///
    /// Without a `set`, the moving average is taken where there is one.
    pub fn open(path: &Path, device: &Device, set: Option<WeightSet>) -> Result<Self, Error> {
        let (run, chosen) = Run::open(path)?;
        let architecture = Architecture::new(&run.config, run.info.dataset.channels);
        let method = &architecture.method;
        let (step, set, hash, weights, prior) = run.load(chosen, |checkpoint| {
            let (set, file) = match (set, checkpoint.has(EMA)) {
                (Some(WeightSet::Ema), false) => return Err(Error::NoAverage),
                (Some(WeightSet::Raw), _) | (None, false) => (WeightSet::Raw, WEIGHTS),
                (_, true) => (WeightSet::Ema, EMA),
            };
            let weights = checkpoint.weights(file, method.layout(), device.inner())?;
            let prior = Prior::read(&checkpoint.tensors(PRIOR)?, set, method.units())?;
            Ok((checkpoint.step(), set, checkpoint.hash(file).unwrap_or_default().to_owned(), weights, prior))
        })?;
        let layout = architecture.first_stage.layout();
        let first_stage = Checkpoint::open(&run.first_stage())?.weights(WEIGHTS, layout, device.inner())?;
        Ok(Self { run, device: device.clone(), set, hash, step, architecture, weights, first_stage, prior })
    }

    /// The experiment.
    pub fn config(&self) -> &Config {
        &self.run.config
    }

    /// The run's folder of pictures.
    pub fn figures(&self) -> PathBuf {
        self.run.figures()
    }

    /// The step of the checkpoint.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The number of units.
    pub fn units(&self) -> usize {
        self.architecture.method.units()
    }

    /// Height, width and channels of the images.
    pub fn image(&self) -> [usize; 3] {
        self.architecture.image
    }

    /// The representation that the method's paper scores.
    pub fn representation(&self) -> Representation {
        self.architecture.method.representation()
    }

    /// The training data, or another `source`, with `(dotted key, value)` overrides of the `[data]` table.
    ///
    /// Other data is cropped, fitted and sized as the training data was. The keys that describe one file, such as its
    /// labels, carry over only to a copy of the training data.
    pub fn dataset(
        &self,
        source: Option<&str>,
        overrides: &[(String, String)],
        cache: &Cache,
        progress: &dyn Progress,
    ) -> Result<Dataset, Error> {
        let trained = self.config().data();
        let source_key = source.map(|source| ("data.source".to_owned(), source.to_owned()));
        let overrides: Vec<_> = source_key.into_iter().chain(overrides.iter().cloned()).collect();
        let moved = Config::load_data(trained, &overrides)?;
        let open = |data: &DataConfig| -> Result<Dataset, Error> {
            let dataset = Dataset::open(&DataConfig { size: trained.size, ..data.clone() }, cache, progress)?;
            if image_dims(dataset.name(), dataset.shape())? == self.image() {
                return Ok(dataset);
            }
            let fitted = DataConfig { size: trained.size, channels: Some(self.image()[2]), ..data.clone() };
            Ok(Dataset::open(&fitted, cache, progress)?)
        };
        if moved.source == trained.source {
            let dataset = open(&moved)?;
            if !self.was_trained_on(&dataset) {
                tracing::warn!("the images of {} are not those that the run was trained on", moved.source);
            }
            return Ok(dataset);
        }
        let general =
            DataConfig { array: None, layout: None, range: None, labels: None, pairs: None, ..trained.clone() };
        let other = Config::load_data(&general, &overrides)?;
        let copy = (other != moved).then(|| open(&moved).ok()).flatten().filter(|dataset| self.was_trained_on(dataset));
        copy.map_or_else(|| open(&other), Ok)
    }

    pub(crate) fn was_trained_on(&self, dataset: &Dataset) -> bool {
        dataset.fingerprint() == self.run.info.dataset.fingerprint
    }

    /// An image file, treated as the training images were.
    pub fn load_image(&self, path: &Path) -> Result<Vec<u8>, Error> {
        Ok(factorflow_data::load_image(path, self.config().data(), self.image()[2])?)
    }

    /// How many images are best given at once to [`Self::encode`] or [`Self::generate`].
    pub fn batch(&self) -> usize {
        chunk_rows(self.image(), self.device.inner())
    }

    /// Images to scalars.
    pub fn encode(&self, images: &[u8]) -> Result<Array3<f32>, Error> {
        let chunks = images.chunks(self.batch() * self.image().iter().product::<usize>()).map(|images| {
            let images = upload_items(from_pixels(images), self.image(), self.device.inner());
            self.architecture.method.encode(&self.weights, images)
        });
        to_array(Tensor::cat(chunks.collect(), 0))
    }

    /// Scalars to codes.
    pub fn codes(&self, scalars: ArrayView3<f32>) -> Result<Array3<f32>, Error> {
        to_array(self.architecture.method.codes(&self.weights, self.upload(scalars)))
    }

    /// Scalars to images. Image `i` starts from noise number `noise[i]` of the seed, whatever else is in the batch.
    pub fn generate(
        &self,
        scalars: ArrayView3<f32>,
        noise: &[usize],
        seed: u64,
        sampler: &Sampler,
    ) -> Result<Vec<u8>, Error> {
        let (Architecture { method, first_stage, .. }, mut images) = (&self.architecture, Vec::new());
        for (scalars, noise) in scalars.axis_chunks_iter(Axis(0), self.batch()).zip(noise.chunks(self.batch())) {
            let values =
                noise.iter().flat_map(|&index| normals(&mut keyed(seed, "noise", index as u64), method.noise_len()));
            let noise = upload(values.collect(), [noise.len(), method.noise_len()], self.device.inner());
            let latents = method.decode(&self.weights, self.upload(scalars), noise, sampler)?;
            images.extend(to_pixels(&finite(download(first_stage.decode(&self.first_stage, latents)))?));
        }
        Ok(images)
    }

    /// Draw `index` of the seed from the prior that was fitted to the training images' scalars: `[units, k]`.
    pub fn draw_from_prior(&self, seed: u64, index: usize) -> Array2<f32> {
        self.prior.draw(seed, index)
    }

    /// The scalars of one of the training images that the checkpoint remembers: `[units, k]`.
    pub fn remembered(&self, index: usize) -> Array2<f32> {
        self.prior.example(index).to_owned()
    }

    /// The two ends of a unit's range in the training data: `[k]` each.
    pub fn range(&self, unit: usize) -> [Array1<f32>; 2] {
        self.prior.range(unit)
    }

    fn upload(&self, scalars: ArrayView3<f32>) -> Tensor<3> {
        upload(scalars.iter().copied().collect(), scalars.dim().into(), self.device.inner())
    }
}

fn finite(values: Vec<f32>) -> Result<Vec<f32>, Error> {
    if values.iter().all(|value| value.is_finite()) { Ok(values) } else { Err(Error::NotFinite) }
}

fn to_array(tensor: Tensor<3>) -> Result<Array3<f32>, Error> {
    Ok(Array3::from_shape_vec(tensor.dims(), finite(download(tensor))?).expect("a tensor has its own shape"))
}
