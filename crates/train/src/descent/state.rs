//! Everything that a step changes: the weights, their moving average and the optimiser's moments.

use burn::tensor::{Device, Tensor};
use factorflow_base::Error;
use factorflow_kernels::{self as kernels, Slot};
use factorflow_nn::{
    params::{Layout, Weights},
    tensors::read_back,
};

use crate::{
    method::TrainConfig,
    store::{Checkpoint, EMA, Named, OPTIMIZER, WEIGHTS},
};

const MOMENTS: [&str; 2] = ["first.", "second."];

pub(crate) struct State {
    /// Steps taken, and the seconds that they took.
    pub(crate) step: u64,
    pub(crate) seconds: f64,
    pub(crate) weights: Weights,
    pub(crate) ema: Option<Weights>,
    /// Like the weights, these cover every entry; those that are not needed stay zero.
    moments: [Weights; 2],
}

impl State {
    /// Before the first step.
    pub(crate) fn at(weights: Weights, settings: &TrainConfig) -> Self {
        Self {
            step: 0,
            seconds: 0.0,
            ema: (settings.ema > 0.0).then(|| weights.clone()),
            moments: MOMENTS.map(|_| Weights::new(weights.tensors.iter().map(Tensor::zeros_like))),
            weights,
        }
    }

    pub(crate) fn load(checkpoint: &Checkpoint, layout: &Layout, device: &Device) -> Result<Self, Error> {
        let optimizer = checkpoint.tensors(OPTIMIZER)?;
        Ok(Self {
            step: checkpoint.step(),
            seconds: checkpoint.seconds(),
            weights: checkpoint.weights(WEIGHTS, layout, device)?,
            ema: checkpoint.has(EMA).then(|| checkpoint.weights(EMA, layout, device)).transpose()?,
            moments: [optimizer.weights(MOMENTS[0], layout, device)?, optimizer.weights(MOMENTS[1], layout, device)?],
        })
    }

    /// The files of a checkpoint.
    pub(crate) fn files(&self, layout: &Layout) -> Vec<(&'static str, Vec<Named>)> {
        let moments = MOMENTS.iter().zip(&self.moments).flat_map(|(prefix, moment)| Named::all(prefix, layout, moment));
        let mut files = vec![(WEIGHTS, Named::all("", layout, &self.weights)), (OPTIMIZER, moments.collect())];
        files.extend(self.ema.iter().map(|ema| (EMA, Named::all("", layout, ema))));
        files
    }

    /// Reads back from the device.
    pub(crate) fn is_finite(&self) -> Result<bool, Error> {
        let norms = [&self.weights, &self.moments[1]].map(|all| kernels::squared_norm(&all.tensors));
        Ok(read_back(Tensor::cat(norms.into(), 0))?.iter().all(|norm| norm.is_finite()))
    }

    /// The reverse of [`Self::take_slots`].
    pub(crate) fn put_slots(&mut self, slots: impl IntoIterator<Item = Slot>) {
        for Slot { weight, first, second, ema } in slots {
            self.weights.tensors.push(weight);
            self.moments[0].tensors.push(first);
            self.moments[1].tensors.push(second);
            if let Some(average) = &mut self.ema {
                average.tensors.extend(ema);
            }
        }
    }

    pub(crate) fn take_slots(&mut self) -> impl Iterator<Item = Slot> + use<> {
        let take = |weights: &mut Weights| std::mem::take(&mut weights.tensors).into_iter();
        let mut ema = self.ema.as_mut().map(take);
        let [first, second] = self.moments.each_mut().map(take);
        take(&mut self.weights).zip(first).zip(second).map(move |((weight, first), second)| Slot {
            weight,
            first,
            second,
            ema: ema.as_mut().and_then(Iterator::next),
        })
    }
}
