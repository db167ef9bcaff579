//! Parameters, kept apart from the networks that use them.
//!
//! A network holds only [`Param`] handles and is evaluated at some [`Weights`]. So one network serves the raw weights,
//! their moving average and any precision, and can be counted without allocating anything.

use burn::tensor::{Device, FloatDType, Tensor};
use rand::RngExt;

use crate::{random::keyed, tensors};

/// How a parameter starts.
#[derive(Clone, Copy)]
pub(crate) enum Init {
    Constant(f32),
    /// Uniform within plus or minus this bound.
    Uniform(f32),
}

impl Init {
    pub(crate) const ZERO: Self = Self::Constant(0.0);
    pub(crate) const ONE: Self = Self::Constant(1.0);

    /// PyTorch's default for weights and biases: uniform within `1 / sqrt(fan_in)`.
    pub(crate) fn fan_in(fan_in: usize) -> Self {
        Self::Uniform((fan_in as f32).sqrt().recip())
    }
}

/// How the layers of a network start.
#[derive(Clone, Copy)]
pub(crate) enum Start {
    /// As in PyTorch.
    FanIn,
    /// As in TensorFlow: Glorot's uniform weights, and zero biases.
    Glorot,
}

/// One named tensor of a model.
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) shape: Vec<usize>,
    pub(crate) init: Init,
    pub(crate) role: Role,
}

/// What an optimiser needs to know of a tensor.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Role {
    /// Not learned.
    Statistic,
    /// A hidden layer's weight: a matrix whose columns are its last axis, and whose sides are both 16 or more.
    Matrix,
    /// Learned against the rest, by an optimiser of its own.
    Adversary,
    Other,
}

impl Entry {
    pub(crate) fn learned(&self) -> bool {
        self.role != Role::Statistic
    }

    pub(crate) fn columns(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

/// Every tensor of a model, in the order of [`Weights`].
#[derive(Default)]
pub(crate) struct Layout {
    pub(crate) entries: Vec<Entry>,
}

impl Layout {
    pub(crate) fn scope(&mut self, name: &str) -> Scope<'_> {
        Scope { layout: self, prefix: name.to_owned(), role: None, start: Start::FanIn }
    }

    /// The number of learned values whose names start with `prefix`.
    pub(crate) fn count(&self, prefix: &str) -> usize {
        self.entries.iter().filter(|entry| entry.learned() && entry.name.starts_with(prefix)).map(Entry::len).sum()
    }

    /// Fresh weights. Each tensor depends only on the seed and its own name.
    pub(crate) fn initialise(&self, seed: u64, device: &Device) -> Weights {
        Weights::new(self.entries.iter().map(|entry| {
            let mut rng = keyed(seed, &entry.name, 0);
            let values = match entry.init {
                Init::Constant(value) => vec![value; entry.len()],
                Init::Uniform(bound) => (0..entry.len()).map(|_| bound * (2.0 * rng.random::<f32>() - 1.0)).collect(),
            };
            tensors::upload(values, [entry.len()], device)
        }))
    }
}

/// A place in the dotted names of a [`Layout`].
pub(crate) struct Scope<'a> {
    layout: &'a mut Layout,
    prefix: String,
    /// The role of all that is learned here, if it does not follow from the shape.
    role: Option<Role>,
    start: Start,
}

impl Scope<'_> {
    pub(crate) fn sub(&mut self, name: impl std::fmt::Display) -> Scope<'_> {
        Scope { layout: self.layout, prefix: format!("{}.{name}", self.prefix), role: self.role, start: self.start }
    }

    /// Marks what is added here as embedding something, such as a time, and so not as a hidden layer.
    pub(crate) fn embedding(self) -> Self {
        Self { role: Some(Role::Other), ..self }
    }

    pub(crate) fn adversary(self) -> Self {
        Self { role: Some(Role::Adversary), ..self }
    }

    pub(crate) fn starting(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// How a layer's weight and bias start here.
    pub(crate) fn inits(&self, fan_in: usize, fan_out: usize) -> [Init; 2] {
        match self.start {
            Start::FanIn => [Init::fan_in(fan_in); 2],
            Start::Glorot => [Init::Uniform((6.0 / (fan_in + fan_out) as f32).sqrt()), Init::ZERO],
        }
    }

    pub(crate) fn param<const D: usize>(&mut self, name: &str, shape: [usize; D], init: Init) -> Param<D> {
        let sides = [shape[..D - 1].iter().product(), shape[D - 1]];
        let by_shape = if sides.iter().all(|&side| side >= 16) { Role::Matrix } else { Role::Other };
        self.add(name, shape, init, self.role.unwrap_or(by_shape))
    }

    pub(crate) fn statistic(&mut self, name: &str, len: usize, init: Init) -> Param<1> {
        self.add(name, [len], init, Role::Statistic)
    }

    fn add<const D: usize>(&mut self, name: &str, shape: [usize; D], init: Init, role: Role) -> Param<D> {
        let index = self.layout.entries.len();
        let name = format!("{}.{name}", self.prefix);
        self.layout.entries.push(Entry { name, shape: shape.to_vec(), init, role });
        Param { index, shape }
    }
}

/// A handle on one tensor of a model.
#[derive(Clone, Copy)]
pub(crate) struct Param<const D: usize> {
    index: usize,
    shape: [usize; D],
}

/// Values for every entry of a [`Layout`]: flat, and always float32.
#[derive(Clone)]
pub(crate) struct Weights {
    pub(crate) tensors: Vec<Tensor<1>>,
    /// The type that networks compute in.
    pub(crate) compute: FloatDType,
}

impl Weights {
    pub(crate) fn new(tensors: impl IntoIterator<Item = Tensor<1>>) -> Self {
        Self { tensors: tensors.into_iter().collect(), compute: FloatDType::F32 }
    }

    /// The same values, which no gradient reaches.
    pub(crate) fn frozen(&self) -> Self {
        Self { compute: self.compute, ..Self::new(self.tensors.iter().cloned().map(Tensor::without_autodiff)) }
    }

    pub(crate) fn device(&self) -> Device {
        self.tensors[0].device().without_autodiff()
    }

    /// The parameter in its own shape. The kernels round it to the type of their input.
    pub(crate) fn get<const D: usize>(&self, param: Param<D>) -> Tensor<D> {
        self.tensors[param.index].clone().reshape(param.shape)
    }

    pub(crate) fn set(&mut self, param: Param<1>, value: Tensor<1>) {
        self.tensors[param.index] = value;
    }

    /// Casts a float32 tensor on its way into a network.
    pub(crate) fn input<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        if self.compute == FloatDType::F32 { x } else { x.cast(self.compute) }
    }

    /// Casts a network's result back to float32, in which losses are computed.
    pub(crate) fn output<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        if self.compute == FloatDType::F32 { x } else { x.cast(FloatDType::F32) }
    }
}
