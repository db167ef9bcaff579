//! All that the host gives a step. Each input keeps the function that made it, so that a recorded step can be fed anew.

use std::cell::{Cell, RefCell};

use burn::{
    backend::DispatchTensor,
    tensor::{DType, Device, Element, Int, Tensor, TensorData},
};

/// A batch as far as the host can take it.
#[derive(Default)]
pub(crate) struct Draws {
    /// Counted from 1.
    pub(crate) step: u64,
    /// The stage's seed and name.
    pub(crate) seed: u64,
    pub(crate) stage: &'static str,
    pub(crate) rows: Vec<usize>,
    /// These two are empty if their table is on the device.
    pub(crate) items: Vec<f32>,
    pub(crate) latents: Vec<f32>,
    pub(crate) noise: Vec<f32>,
    pub(crate) uniform: Vec<f32>,
    pub(crate) keys: Vec<u32>,
    /// The labelled items, and the matrices of their loss. No method can reach these.
    pub(crate) labelled: Vec<f32>,
    pub(crate) comparisons: Vec<f32>,
}

/// It is called once for each step, so it may take its values out of the draws.
type Source = Box<dyn Fn(&mut Draws) -> TensorData>;
type Condition = Box<dyn Fn(u64) -> bool>;

pub(crate) struct Feed {
    device: Device,
    draws: RefCell<Draws>,
    inputs: RefCell<Vec<(DispatchTensor, Source)>>,
    /// How many inputs the current pass has asked for.
    given: Cell<usize>,
    /// Whether a step would make the choices that this one made.
    conditions: RefCell<Vec<Condition>>,
}

impl Feed {
    pub(crate) fn new(draws: Draws, device: &Device) -> Self {
        let (inputs, given, conditions) = Default::default();
        Self { device: device.clone(), draws: RefCell::new(draws), inputs, given, conditions }
    }

    pub(crate) fn floats(&self, values: impl Fn(&mut Draws) -> Vec<f32> + 'static) -> Tensor<1> {
        let source = move |draws: &mut Draws| flat(values(draws));
        let upload = |data| Tensor::<1>::from_data(data, &self.device).into_dispatch();
        Tensor::from_dispatch(self.input(Box::new(source), &upload))
    }

    pub(crate) fn integers(&self, values: impl Fn(&Draws) -> Vec<i32> + 'static) -> Tensor<1, Int> {
        let source = move |draws: &mut Draws| flat(values(draws));
        let upload = |data| Tensor::<1, Int>::from_data(data, (&self.device, DType::I32)).into_dispatch();
        Tensor::from_dispatch(self.input(Box::new(source), &upload))
    }

    fn input(&self, source: Source, upload: &dyn Fn(TensorData) -> DispatchTensor) -> DispatchTensor {
        let index = self.given.get();
        self.given.set(index + 1);
        let mut inputs = self.inputs.borrow_mut();
        if index == inputs.len() {
            inputs.push((upload(source(&mut self.draws.borrow_mut())), source));
        }
        inputs[index].0.clone()
    }

    /// The value of `schedule` in this step.
    pub(crate) fn scheduled<T: PartialEq>(&self, schedule: impl Fn(u64) -> T + 'static) -> T {
        let now = self.draws.borrow().step;
        let value = schedule(now);
        self.conditions.borrow_mut().push(Box::new(move |step| schedule(step) == schedule(now)));
        value
    }

    /// Whether every schedule that was asked for has the same value in `step`.
    pub(crate) fn holds_in(&self, step: u64) -> bool {
        self.conditions.borrow().iter().all(|holds| holds(step))
    }

    /// Begins the same pass again. It gets the same tensors, and uploads nothing.
    pub(crate) fn rewind(&self) {
        self.given.set(0);
    }

    /// How many tensors have been uploaded.
    pub(crate) fn uploads(&self) -> usize {
        self.inputs.borrow().len()
    }

    /// Writes another step's values over those of every input.
    #[cfg(feature = "gpu")]
    pub(crate) fn refresh(&self, mut draws: Draws) {
        for (tensor, source) in self.inputs.borrow().iter() {
            factorflow_kernels::gpu::overwrite(tensor.clone(), source(&mut draws).into_bytes());
        }
    }
}

fn flat<E: Element>(values: Vec<E>) -> TensorData {
    let len = values.len();
    TensorData::new(values, [len])
}

#[cfg(test)]
mod tests {
    use factorflow_nn::tensors::download;

    use super::*;

    #[test]
    fn a_second_pass_gets_the_inputs_of_the_first() {
        let feed = Feed::new(Draws { noise: vec![1.0, 2.0], ..Draws::default() }, &Device::flex());
        for _ in 0..2 {
            feed.rewind();
            assert_eq!(download(feed.floats(|draws| std::mem::take(&mut draws.noise))), [1.0, 2.0]);
            assert_eq!(download(feed.floats(|_| vec![3.0])), [3.0]);
        }
        assert_eq!(feed.uploads(), 2);
    }

    #[test]
    fn a_step_holds_while_all_its_schedules_keep_their_values() {
        let feed = Feed::new(Draws { step: 12, ..Draws::default() }, &Device::flex());
        assert_eq!((feed.scheduled(|step| step / 10), feed.scheduled(|step| step < 15)), (1, true));
        assert_eq!([9, 10, 14, 15].map(|step| feed.holds_in(step)), [false, true, true, false]);
    }
}
