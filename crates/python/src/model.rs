//! A trained run.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, ensure};
use factorflow::host;
use factorflow_core::{self as core, Encoded, Swap, Traversal};
use factorflow_data::{Cache, Codes, Items, Progress, Shape};
use ndarray::{Array2, Axis};
use pyo3::{exceptions::PyRuntimeError, prelude::*};

use crate::{
    arrays::{Given, Made, sides},
    call::{Call, call},
};

/// Images or meshes.
#[derive(FromPyObject)]
enum Input {
    /// Of the model's own shape.
    Images(Given<u8>),
    Meshes(Given<f32>),
    /// What `--data` takes, with the cache to import it into if that is not the usual one.
    Data(String, Option<PathBuf>),
}

impl Input {
    /// As the model sees them, and how many they are.
    fn items(self, model: &core::Model, call: &Call) -> Result<(Items, usize)> {
        Ok(match self {
            Self::Images(Given(images)) => {
                let count = images.len_of(Axis(0));
                (model.prepare(Items::Images(images.into_raw_vec_and_offset().0), model.shape())?, count)
            }
            Self::Meshes(Given(meshes)) => {
                let &[count, vertices, 3] = meshes.shape() else {
                    anyhow::bail!("meshes have the shape [n, vertices, 3], and not {:?}", meshes.shape())
                };
                (model.prepare(Items::Meshes(meshes.into_raw_vec_and_offset().0), Shape::Mesh { vertices })?, count)
            }
            Self::Data(source, cache) => {
                let dataset = open(model, &source, cache, call)?;
                (model.try_rows(&dataset, &(0..dataset.len()).collect::<Vec<_>>())?, dataset.len())
            }
        })
    }

    /// Of the only one.
    fn scalars(self, model: &core::Model, call: &Call) -> Result<Array2<f32>> {
        let (items, count) = self.items(model, call)?;
        ensure!(count == 1, "a traversal starts from one image, and goes to one. Here are {count}");
        Ok(model.encode(&items)?.index_axis_move(Axis(0), 0))
    }
}

fn open(model: &core::Model, source: &str, cache: Option<PathBuf>, call: &Call) -> Result<factorflow_data::Dataset> {
    Ok(model.dataset(Some(source), &[], &cache.map_or_else(Cache::locate, |root| Ok(Cache::at(root)))?, call)?)
}

/// What `make` gives for the numbers below `count`. A batch at a time, so that it can be stopped.
fn in_batches(
    model: &core::Model,
    count: usize,
    call: &Call,
    make: impl Fn(&[usize]) -> Result<Items, core::Error>,
) -> Result<Made> {
    let mut items = None::<Items>;
    for numbers in (0..count).collect::<Vec<_>>().chunks(model.batch()) {
        call.update("generating", numbers[0] as u64, Some(count as u64));
        let batch = make(numbers)?;
        match &mut items {
            Some(items) => items.append(batch),
            None => items = Some(batch),
        }
    }
    Ok(Made::of_items(items.context("nothing is asked for: the count is 0")?, model.shape()))
}

#[pyclass(frozen)]
pub(crate) struct Model(Arc<core::Model>);

impl Model {
    fn with<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&core::Model, &Call) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let model = self.0.clone();
        call(py, move |call| work(&model, call))
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn train(
        py: Python,
        config: String,
        overrides: Vec<(String, String)>,
        out: Option<PathBuf>,
        flags: Vec<String>,
    ) -> PyResult<Self> {
        // Batches are drawn ahead on Rayon's global threads, which a fork does not copy.
        static PROCESS: OnceLock<u32> = OnceLock::new();
        if *PROCESS.get_or_init(std::process::id) != std::process::id() {
            let advice = "Start it with multiprocessing.get_context(\"spawn\")";
            return Err(PyRuntimeError::new_err(format!("this process is a fork of one that has trained. {advice}")));
        }
        call(py, move |call| {
            Ok(Self(Arc::new(host::train(&config, &overrides, out, &flags, call, call.stop.clone())?)))
        })
    }

    #[staticmethod]
    fn load(py: Python, run: PathBuf, flags: Vec<String>) -> PyResult<Self> {
        call(py, move |_| Ok(Self(Arc::new(host::open(&run, &flags)?))))
    }

    fn folder(&self) -> PathBuf {
        self.0.folder().to_owned()
    }

    fn step(&self) -> u64 {
        self.0.step()
    }

    fn subspaces(&self) -> Vec<Vec<usize>> {
        self.0.subspaces()
    }

    fn shape(&self) -> Vec<usize> {
        sides(self.0.shape())
    }

    fn held_out(&self, py: Python) -> PyResult<Vec<usize>> {
        self.with(py, |model, _| Ok(model.held_out()?))
    }

    fn encode(&self, py: Python, input: Input, representation: Option<String>) -> PyResult<Made> {
        self.with(py, move |model, call| {
            let representation =
                representation.map(|name| name.parse().map_err(anyhow::Error::msg::<String>)).transpose()?;
            let encoded = match input {
                Input::Data(source, cache) => Encoded::new(model, &open(model, &source, cache, call)?, call)?,
                input => Encoded::of_items(model, &input.items(model, call)?.0, call)?,
            };
            Ok(match representation {
                Some(representation) => Made::of(encoded.represent(representation)?.view(), "float32"),
                None => Made::of(encoded.codes(), "float32"),
            })
        })
    }

    fn decode(&self, py: Python, codes: Given<f32>, seed: u64, flags: Vec<String>) -> PyResult<Made> {
        self.with(py, move |model, call| {
            let (codes, sampler) =
                (model.decodable(Codes::new(codes.0, None)?.values.view())?, host::sampler(model, &flags)?);
            in_batches(model, codes.rows(), call, |rows| model.decode(&codes, rows, seed, &sampler))
        })
    }

    fn swap(
        &self,
        py: Python,
        inputs: (Input, Input),
        units: Vec<usize>,
        invert: bool,
        seed: u64,
        flags: Vec<String>,
    ) -> PyResult<Made> {
        self.with(py, move |model, call| {
            let sampler = host::sampler(model, &flags)?;
            let ((mut items, sources), (more, targets)) = (inputs.0.items(model, call)?, inputs.1.items(model, call)?);
            let are_paired = sources == targets || sources == 1 || targets == 1;
            ensure!(
                are_paired,
                "there are {sources} sources and {targets} targets. Give as many of each, or one of either"
            );
            items.append(more);
            let size = model.shape().values();
            in_batches(model, sources.max(targets), call, |pairs| {
                let rows = pairs.iter().flat_map(|pair| [pair % sources, sources + pair % targets]);
                let spans = rows.map(|row| row * size..(row + 1) * size);
                let own = match &items {
                    Items::Images(all) => Items::Images(spans.flat_map(|span| &all[span]).copied().collect()),
                    Items::Meshes(all) => Items::Meshes(spans.flat_map(|span| &all[span]).copied().collect()),
                };
                let swap = |(at, &pair): (usize, &usize)| Swap::new(2 * at, 2 * at + 1, units.clone()).with_noise(pair);
                let swaps: Vec<_> = pairs.iter().enumerate().map(swap).collect();
                match invert {
                    true => model.swap_inverted(&own, &swaps, &sampler),
                    false => model.swap(model.encode(&own)?.view(), &swaps, seed, &sampler),
                }
            })
        })
    }

    fn traverse(
        &self,
        py: Python,
        ends: (Option<Input>, Option<Input>),
        units: Vec<usize>,
        frames: usize,
        seed: u64,
        flags: Vec<String>,
    ) -> PyResult<Made> {
        self.with(py, move |model, call| {
            let start =
                ends.0.map_or_else(|| Ok(model.remembered(seed as usize)), |input| input.scalars(model, call))?;
            let mut traversal = Traversal::new(start, frames);
            (traversal.end, traversal.jointly) = (ends.1.map(|input| input.scalars(model, call)).transpose()?, true);
            Ok(Made::of_items(model.traverse(&traversal, &units, seed, &host::sampler(model, &flags)?)?, model.shape()))
        })
    }

    fn sample(&self, py: Python, count: usize, seed: u64, flags: Vec<String>) -> PyResult<Made> {
        self.with(py, move |model, call| {
            ensure!(host::COUNTS.contains(&count), "the count is {count}, outside {:?}", host::COUNTS);
            let sampler = host::sampler(model, &flags)?;
            in_batches(model, count, call, |numbers| model.sample(numbers, seed, &sampler))
        })
    }

    fn evaluate(&self, py: Python, flags: Vec<String>) -> PyResult<String> {
        self.with(py, move |model, call| {
            let report = host::evaluate(model, &flags, call)?;
            host::require_scores(&report).map(|()| report.to_json())
        })
    }
}
