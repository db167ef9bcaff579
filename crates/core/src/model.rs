//! A trained run, opened to encode and generate. It needs neither the training data nor the cache.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use burn::tensor::Tensor;
use factorflow_base::random::{keyed, normals};
use factorflow_data::{Dataset, Items, Mesh, Shape};
use factorflow_nn::{
    params::Weights,
    tensors::{chunk_rows, read_back, read_finite, upload, upload_items},
};
use factorflow_train::{
    medium::{Medium, Template},
    method::{Codec, Experiment, Frozen, Noise},
    run::Run,
    store::{EMA, PRIOR, WEIGHTS},
};
use ndarray::{Array1, Array2, Array3, Array4, ArrayView3, Axis};

use crate::{Config, Device, Error, Representation, Sampler, WeightSet, arguments, method::registry, prior::Prior};

/// A method with its weights, on a device.
///
/// It takes and gives images or meshes of its own [`shape`](Self::shape). *Scalars*, `[n, units, k]`, are the encoder's own outputs, and
/// are what to edit before generating. *Codes*, `[n, units, width]`, are what the method makes of them.
pub struct Model {
    pub(crate) run: Run,
    pub(crate) device: Device,
    pub(crate) set: WeightSet,
    /// The SHA-256 of the file that the weights came from.
    pub(crate) hash: String,
    step: u64,
    config: Config,
    experiment: Experiment,
    pub(crate) medium: Medium,
    pub(crate) weights: Weights,
    pub(crate) frozen: Frozen,
    pub(crate) prior: Prior,
}

impl Model {
    /// Opens a run folder at its newest sound checkpoint, or one checkpoint folder inside it.
    ///
    /// Without a `set`, the moving average is taken where there is one.
    pub fn open(path: &Path, device: &Device, set: Option<WeightSet>) -> Result<Self, Error> {
        let (run, chosen) = Run::open(path, registry())?;
        let shape = run.shape()?;
        let experiment = run.settings.build(shape);
        let (step, set, hash, weights, prior) = run.load(chosen, |checkpoint| {
            let (set, file) = match (set, checkpoint.has(EMA)) {
                (Some(WeightSet::Ema), false) => return Err(Error::NoAverage),
                (Some(WeightSet::Raw), _) | (_, false) => (WeightSet::Raw, WEIGHTS),
                (_, true) => (WeightSet::Ema, EMA),
            };
            let weights = checkpoint.tensors(file)?.finite(None)?.weights("", experiment.layout(), device.inner())?;
            let prior =
                Prior::read(&checkpoint.tensors(PRIOR)?.finite(Some(set.name()))?, set, experiment.codec().units())?;
            Ok((checkpoint.step(), set, checkpoint.hash(file).unwrap_or_default().to_owned(), weights, prior))
        })?;
        let frozen = run.frozen(&experiment, device.inner())?;
        let template = match shape {
            Shape::Mesh { vertices } => Some(Template::read(&run.template(), vertices)?),
            Shape::Image { .. } => None,
        };
        let medium = Medium { shape, template };
        let config = Config(run.settings.clone());
        Ok(Self { run, config, device: device.clone(), set, hash, step, experiment, medium, weights, frozen, prior })
    }

    /// The experiment.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The run's folder.
    pub fn folder(&self) -> &Path {
        &self.run.path
    }

    /// The run's folder of pictures.
    pub fn figures(&self) -> PathBuf {
        self.run.figures()
    }

    /// The step of the checkpoint.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The SHA-256 of the file that the weights came from.
    #[doc(hidden)]
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// What it was given besides the data, in a sentence each.
    #[doc(hidden)]
    pub fn provenance(&self) -> Vec<String> {
        let info = &self.run.info;
        let labels =
            info.dataset.labelled.iter().map(|own| format!("training was given the labels of {} rows", own.rows));
        let origin = info.from.iter().map(|from| {
            let given = match (from.uses_labels, from.uses_pairs) {
                (true, _) => ", which was given labels",
                (_, true) => ", which was given pairs",
                _ => "",
            };
            let name = from.run.file_name().unwrap_or_default().display();
            format!("training started from step {} of {name}, a run on {}{given}", from.step, from.dataset)
        });
        labels.chain(origin).collect()
    }

    /// The number of units.
    pub fn units(&self) -> usize {
        self.codec().units()
    }

    /// The units of each subspace. For most methods, each unit is one.
    pub fn subspaces(&self) -> Vec<Vec<usize>> {
        let units: Vec<usize> = (0..self.units()).collect();
        units.chunks(self.codec().units_per_subspace().max(1)).map(<[usize]>::to_vec).collect()
    }

    /// The shape of what it takes and gives. Meshes may have fewer vertices than the data's.
    pub fn shape(&self) -> Shape {
        self.medium.shape
    }

    /// The triangles of its meshes. Empty for images and point clouds.
    pub fn faces(&self) -> &[[u32; 3]] {
        self.medium.template.as_ref().map_or(&[], |template| &template.faces)
    }

    /// How far its training meshes reach from their centres. 1 for images.
    pub fn radius(&self) -> f32 {
        self.medium.radius()
    }

    /// The representation that the method's paper scores.
    pub fn representation(&self) -> Representation {
        self.codec().representation()
    }

    pub(crate) fn require_shape(&self, name: &str, found: Shape) -> Result<(), Error> {
        let whole = self.medium.template.as_ref().map(|template| Shape::Mesh { vertices: template.vertices });
        let expected = whole.unwrap_or(self.shape());
        let reason = format!("its shape is {found}, and the run was trained on {expected}. Give data of that kind");
        if found == expected { Ok(()) } else { Err(Error::UnsuitableData { name: name.to_owned(), reason }) }
    }

    /// Rows of a [`dataset`](Self::dataset), as the model sees them.
    ///
    /// # Panics
    /// Where [`Self::try_rows`] gives an error.
    pub fn rows(&self, dataset: &Dataset, rows: &[usize]) -> Items {
        self.try_rows(dataset, rows).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Rows of a dataset, as the model sees them, if it has those rows and the training data's shape.
    pub fn try_rows(&self, dataset: &Dataset, rows: &[usize]) -> Result<Items, Error> {
        self.require_shape(dataset.name(), dataset.shape())?;
        arguments::require_below("rows", "row", rows, dataset.len())?;
        Ok(self.medium.seen(dataset.items(rows)))
    }

    /// Images or meshes from anywhere, as the model sees them, if their `shape` is that of the training data.
    ///
    /// [`Items`] do not know their shape, so without this, four images of 32 pixels a side would pass for one of 64.
    pub fn prepare(&self, items: Items, shape: Shape) -> Result<Items, Error> {
        self.require_shape("the items", shape)?;
        arguments::require_items(&items, shape)?;
        Ok(self.medium.seen(items))
    }

    /// An image or mesh file, treated as the training data was.
    pub fn load(&self, path: &Path) -> Result<Items, Error> {
        if let Shape::Image { channels, .. } = self.shape() {
            return Ok(Items::Images(factorflow_data::load_image(path, self.config().data(), channels)?));
        }
        let mesh = Mesh::read(path).map_err(factorflow_data::Error::from)?;
        self.require_shape(&path.display().to_string(), Shape::Mesh { vertices: mesh.vertex_count() })?;
        Ok(self.medium.seen(Items::Meshes(mesh.vertices)))
    }

    /// How many items are best given at once to [`Self::encode`] or [`Self::generate`].
    pub fn batch(&self) -> usize {
        chunk_rows(self.medium.dims(), self.device.inner())
    }

    /// One or more items to scalars. The items are those of [`Self::try_rows`], [`Self::load`] or [`Self::prepare`].
    pub fn encode(&self, items: &Items) -> Result<Array3<f32>, Error> {
        arguments::require_items(items, self.shape())?;
        let chunks = self.upload_items(items).split(self.batch(), 0).into_iter();
        to_array(Tensor::cat(chunks.map(|items| self.codec().encode(&self.weights, &self.frozen, items)).collect(), 0))
    }

    /// Scalars to codes.
    pub fn codes(&self, scalars: ArrayView3<f32>) -> Result<Array3<f32>, Error> {
        self.require_scalars("scalars", scalars)?;
        arguments::require("scalars", !scalars.is_empty(), || "has no rows".to_owned())?;
        to_array(self.codec().codes(&self.weights, self.upload(scalars)))
    }

    /// Scalars to items. Item `i` starts from noise number `noise[i]` of the seed, whatever else is in the batch.
    pub fn generate(
        &self,
        scalars: ArrayView3<f32>,
        noise: &[usize],
        seed: u64,
        sampler: &Sampler,
    ) -> Result<Items, Error> {
        self.require_scalars("scalars", scalars)?;
        self.generate_with(scalars, noise, seed, sampler, |scalars, noise| {
            self.codec().decode(&self.weights, &self.frozen, scalars, noise, sampler)
        })
    }

    /// Lets `decode` make items of the `units`, a batch at a time.
    pub(crate) fn generate_with(
        &self,
        units: ArrayView3<f32>,
        noise: &[usize],
        seed: u64,
        sampler: &Sampler,
        decode: impl Fn(Tensor<3>, Noise) -> Result<Tensor<4>, Error>,
    ) -> Result<Items, Error> {
        arguments::require_noise(noise, units)?;
        arguments::require_sampler(sampler)?;
        let mut items = self.medium.items(&[]);
        for (units, noise) in units.axis_chunks_iter(Axis(0), self.batch()).zip(noise.chunks(self.batch())) {
            let outputs = decode(self.upload(units), &|len| self.noise(seed, noise, len))?;
            items.append(self.medium.items(&read_finite(outputs)?));
        }
        Ok(items)
    }

    /// Each unit's share of the velocity at each position of a few images' latents, `[n, height, width, units]`.
    ///
    /// None unless the method routes its velocity to the units, and the images have its shape.
    pub fn routing(&self, images: &Items, seed: u64) -> Option<Array4<f32>> {
        arguments::require_items(images, self.shape()).ok()?;
        let images = self.upload_items(images);
        let indices: Vec<usize> = (0..images.dims()[0]).collect();
        let shares =
            self.codec().routing(&self.weights, &self.frozen, images, &|len| self.noise(seed, &indices, len))?;
        let (dims, shares) = (shares.dims(), read_back(shares));
        Array4::from_shape_vec(dims, shares.inspect_err(|error| tracing::warn!("there is no routing: {error}")).ok()?)
            .ok()
    }

    /// Draw `index` of the seed from the prior that was fitted to the training images' scalars: `[units, k]`.
    pub fn draw_from_prior(&self, seed: u64, index: usize) -> Array2<f32> {
        self.prior.draw(seed, index)
    }

    /// The scalars of one of the training images that the checkpoint remembers: `[units, k]`.
    pub fn remembered(&self, index: usize) -> Array2<f32> {
        self.prior.example(index).to_owned()
    }

    /// Several of the [remembered](Self::remembered) scalars: `[n, units, k]`.
    #[doc(hidden)]
    pub fn remembered_rows(&self, indices: Range<usize>) -> Array3<f32> {
        self.prior.examples(indices)
    }

    /// Each of the remembered scalars once.
    pub(crate) fn all_remembered(&self) -> ArrayView3<'_, f32> {
        self.prior.all()
    }

    /// The two ends of a unit's range in the training data: `[k]` each.
    ///
    /// # Panics
    /// If the model has no such unit.
    pub fn range(&self, unit: usize) -> [Array1<f32>; 2] {
        self.prior.range(unit)
    }

    /// Any number of rows of `[units, k]`, all finite.
    pub(crate) fn require_scalars(&self, name: &'static str, scalars: ArrayView3<f32>) -> Result<(), Error> {
        let (_, units, k) = scalars.dim();
        let expected = self.remembered(0);
        arguments::require(name, (units, k) == expected.dim(), || {
            format!("has [{units}, {k}] for [units, k], and the model has {:?}", expected.shape())
        })?;
        arguments::require(name, scalars.iter().all(|value| value.is_finite()), || {
            "has a value that is not finite".to_owned()
        })
    }

    pub(crate) fn codec(&self) -> &dyn Codec {
        self.experiment.codec()
    }

    fn noise(&self, seed: u64, indices: &[usize], len: usize) -> Tensor<2> {
        let values = indices.iter().flat_map(|&index| normals(&mut keyed(seed, "noise", index as u64), len));
        upload(values.collect(), [indices.len(), len], self.device.inner())
    }

    pub(crate) fn upload_items(&self, items: &Items) -> Tensor<4> {
        upload_items(self.medium.values(items), self.medium.dims(), self.device.inner())
    }

    pub(crate) fn upload(&self, scalars: ArrayView3<f32>) -> Tensor<3> {
        upload(scalars.iter().copied().collect(), scalars.dim().into(), self.device.inner())
    }
}

fn to_array(tensor: Tensor<3>) -> Result<Array3<f32>, Error> {
    Ok(Array3::from_shape_vec(tensor.dims(), read_finite(tensor)?).expect("a tensor has its own shape"))
}
