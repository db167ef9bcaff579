//! Swapping: a source's scalars, with some units taken from a target.

use burn::tensor::Tensor;
use factorflow_data::Items;
use factorflow_nn::tensors::read_finite;
use ndarray::{Array3, ArrayView3, Axis, s};

use crate::{
    Error, Model, Sampler,
    arguments::{require_below, require_sampler},
};

/// One output of [`Model::swap`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Swap {
    /// The row of scalars that is changed.
    pub source: usize,
    /// The row that gives the units.
    pub target: usize,
    /// The units that are taken from the target, all together.
    pub units: Vec<usize>,
    /// The number of the noise that the output starts from. Outputs that share it differ only by their units.
    pub noise: usize,
}

impl Swap {
    /// It starts from noise number 0.
    pub fn new(source: usize, target: usize, units: Vec<usize>) -> Self {
        Self { source, target, units, noise: 0 }
    }

    /// The same swap, from another noise.
    pub fn with_noise(self, noise: usize) -> Self {
        Self { noise, ..self }
    }
}

impl Model {
    /// Generates one item for each of the `swaps`, whose sources and targets are rows of `scalars`, `[n, units, k]`.
    ///
    /// ```no_run
    /// # use factorflow_core::{Error, Model, Swap};
    /// # fn example(model: &Model, dataset: &factorflow_data::Dataset) -> Result<(), Error> {
    /// // Row 12 of the data, with units 0 and 3 of row 345.
    /// let scalars = model.encode(&model.try_rows(dataset, &[12, 345])?)?;
    /// let image = model.swap(scalars.view(), &[Swap::new(0, 1, vec![0, 3])], 0, &model.config().sampler())?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn swap(&self, scalars: ArrayView3<f32>, swaps: &[Swap], seed: u64, sampler: &Sampler) -> Result<Items, Error> {
        let noise: Vec<usize> = swaps.iter().map(|swap| swap.noise).collect();
        self.generate(self.swapped(scalars, swaps)?.view(), &noise, seed, sampler)
    }

    /// As [`Self::swap`] for the scalars of `items`, but each output starts from its source's own noise, which is found
    /// by running the flow backwards. It keeps what the units do not hold, so a swap of no units gives the first stage's
    /// reconstruction. Only the flow methods can do this.
    pub fn swap_inverted(&self, items: &Items, swaps: &[Swap], sampler: &Sampler) -> Result<Items, Error> {
        require_sampler(sampler)?;
        let swapped = self.swapped(self.encode(items)?.view(), swaps)?;
        let (items, mut outputs) = (self.upload_items(items), self.medium.items(&[]));
        for (swaps, scalars) in swaps.chunks(self.batch()).zip(swapped.axis_chunks_iter(Axis(0), self.batch())) {
            // Neighbours that share a source share its inversion.
            let runs: Vec<_> = swaps.chunk_by(|a, b| a.source == b.source).collect();
            let inverted = Tensor::cat(runs.iter().map(|run| items.clone().narrow(0, run[0].source, 1)).collect(), 0);
            let sources: Vec<usize> = runs.iter().enumerate().flat_map(|(place, run)| vec![place; run.len()]).collect();
            let edited =
                self.codec().edit(&self.weights, &self.frozen, inverted, &sources, self.upload(scalars), sampler);
            let edited = edited.ok_or_else(|| Error::Config {
                place: self.folder().display().to_string(),
                problem: format!("{} has no flow to run backwards. Swap without inverting", self.config().method()),
            })?;
            outputs.append(self.medium.items(&read_finite(edited?)?));
        }
        Ok(outputs)
    }

    fn swapped(&self, scalars: ArrayView3<f32>, swaps: &[Swap]) -> Result<Array3<f32>, Error> {
        self.require_scalars("scalars", scalars)?;
        for swap in swaps {
            require_below("swaps", "row", &[swap.source, swap.target], scalars.len_of(Axis(0)))?;
            require_below("swaps", "unit", &swap.units, self.units())?;
        }
        let sources: Vec<usize> = swaps.iter().map(|swap| swap.source).collect();
        let mut swapped = scalars.select(Axis(0), &sources);
        for (mut output, swap) in swapped.outer_iter_mut().zip(swaps) {
            for &unit in &swap.units {
                output.row_mut(unit).assign(&scalars.slice(s![swap.target, unit, ..]));
            }
        }
        Ok(swapped)
    }
}
