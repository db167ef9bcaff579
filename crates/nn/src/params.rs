//! Parameters, kept apart from the networks that use them.
//!
//! A network holds only [`Param`] handles and is evaluated at some [`Weights`]. So one network serves the raw weights,
//! their moving average and any precision, and can be counted without allocating anything.

use burn::tensor::{Device, FloatDType, Tensor};
use factorflow_base::random::keyed;
use rand::RngExt;

use crate::tensors;

/// How a parameter starts.
#[derive(Clone, Copy)]
pub enum Init {
    /// Every value is this.
    Constant(f32),
    /// Uniform within plus or minus this bound.
    Uniform(f32),
}

impl Init {
    /// All 0.
    pub const ZERO: Self = Self::Constant(0.0);
    /// All 1.
    pub const ONE: Self = Self::Constant(1.0);

    /// PyTorch's default for weights and biases: uniform within `1 / sqrt(fan_in)`.
    pub fn fan_in(fan_in: usize) -> Self {
        Self::Uniform((fan_in as f32).sqrt().recip())
    }
}

/// How the layers of a network start.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Start {
    /// As in PyTorch.
    FanIn,
    /// As in TensorFlow: Glorot's uniform weights, and zero biases.
    Glorot,
}

/// One named tensor of a model.
#[doc(hidden)]
pub struct Entry {
    /// Dotted, and its name in a checkpoint.
    pub name: String,
    /// Its sides.
    pub shape: Vec<usize>,
    /// How it starts.
    pub init: Init,
    /// How it learns.
    pub role: Role,
}

/// What an optimiser needs to know of a tensor.
#[derive(Clone, Copy, Eq, PartialEq)]
#[doc(hidden)]
pub enum Role {
    /// Not learned.
    Statistic,
    /// A hidden layer's weight: a matrix whose columns are its last axis, and whose sides are both 16 or more.
    Matrix,
    /// Anything else that is learned.
    Other,
}

impl Entry {
    /// The first part of its name.
    pub fn network(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    /// Whether an optimiser changes it.
    pub fn learned(&self) -> bool {
        self.role != Role::Statistic
    }

    /// Its last side.
    pub fn columns(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// How many values it has.
    pub fn values(&self) -> usize {
        self.shape.iter().product()
    }
}

/// Every tensor of a model, in the order of [`Weights`].
#[derive(Default)]
pub struct Layout {
    /// In the order in which they were added.
    #[doc(hidden)]
    pub entries: Vec<Entry>,
}

impl Layout {
    /// Begins the network `name`.
    pub fn scope(&mut self, name: &str) -> Scope<'_> {
        Scope { layout: self, prefix: name.to_owned(), role: None, start: Start::FanIn }
    }

    /// Fresh weights. Each tensor depends only on the seed and its own name.
    pub fn initialise(&self, seed: u64, device: &Device) -> Weights {
        Weights::new(self.entries.iter().map(|entry| {
            let mut rng = keyed(seed, &entry.name, 0);
            let values = match entry.init {
                Init::Constant(value) => vec![value; entry.values()],
                Init::Uniform(bound) => {
                    (0..entry.values()).map(|_| bound * (2.0 * rng.random::<f32>() - 1.0)).collect()
                }
            };
            tensors::upload(values, [entry.values()], device)
        }))
    }
}

/// A place in the dotted names of a [`Layout`].
pub struct Scope<'a> {
    layout: &'a mut Layout,
    prefix: String,
    /// The role of all that is learned here, if it does not follow from the shape.
    role: Option<Role>,
    start: Start,
}

impl Scope<'_> {
    /// A place below this one.
    pub fn sub(&mut self, name: impl std::fmt::Display) -> Scope<'_> {
        Scope { layout: self.layout, prefix: format!("{}.{name}", self.prefix), role: self.role, start: self.start }
    }

    /// Marks what is added here as embedding something, such as a time, and so not as a hidden layer.
    pub fn embedding(self) -> Self {
        Self { role: Some(Role::Other), ..self }
    }

    /// Chooses how the layers that are added here start.
    pub fn starting(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// How a layer's weight and bias start here.
    pub(crate) fn inits(&self, fan_in: usize, fan_out: usize) -> [Init; 2] {
        match self.start {
            Start::FanIn => [Init::fan_in(fan_in); 2],
            Start::Glorot => [Init::Uniform((6.0 / (fan_in + fan_out) as f32).sqrt()), Init::ZERO],
        }
    }

    /// Adds a learned tensor.
    pub fn param<const D: usize>(&mut self, name: &str, shape: [usize; D], init: Init) -> Param<D> {
        let sides = [shape[..D - 1].iter().product(), shape[D - 1]];
        let by_shape = if sides.iter().all(|&side| side >= 16) { Role::Matrix } else { Role::Other };
        self.add(name, shape, init, self.role.unwrap_or(by_shape))
    }

    /// Adds a tensor that is stored with the weights, and that no optimiser changes.
    pub fn statistic<const D: usize>(&mut self, name: &str, shape: [usize; D], init: Init) -> Param<D> {
        self.add(name, shape, init, Role::Statistic)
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
pub struct Param<const D: usize> {
    index: usize,
    shape: [usize; D],
}

impl<const D: usize> Param<D> {
    /// The same tensor, seen as one row.
    pub fn flat(self) -> Param<1> {
        Param { index: self.index, shape: [self.shape.iter().product()] }
    }

    /// Its place in the layout.
    #[doc(hidden)]
    pub fn index(self) -> usize {
        self.index
    }
}

/// Values for every entry of a [`Layout`]: flat, and always float32.
#[derive(Clone)]
pub struct Weights {
    /// One for each entry.
    pub tensors: Vec<Tensor<1>>,
    /// The type that networks compute in.
    pub compute: FloatDType,
}

impl Weights {
    /// Weights that compute in float32.
    pub fn new(tensors: impl IntoIterator<Item = Tensor<1>>) -> Self {
        Self { tensors: tensors.into_iter().collect(), compute: FloatDType::F32 }
    }

    /// The same values, which no gradient reaches.
    pub fn frozen(&self) -> Self {
        Self { compute: self.compute, ..Self::new(self.tensors.iter().cloned().map(Tensor::without_autodiff)) }
    }

    /// As [`Self::frozen`] but for one parameter, whose gradient a backward pass then has under the flat tensor.
    pub fn tracking_only<const D: usize>(&self, param: Param<D>) -> (Self, Tensor<1>) {
        let mut weights = self.frozen();
        let leaf = weights.tensors[param.index].clone().autodiff().require_grad();
        weights.tensors[param.index] = leaf.clone();
        (weights, leaf)
    }

    /// Where they are.
    pub fn device(&self) -> Device {
        self.tensors[0].device().without_autodiff()
    }

    /// The parameter in its own shape. The kernels round it to the type of their input.
    pub fn get<const D: usize>(&self, param: Param<D>) -> Tensor<D> {
        self.tensors[param.index].clone().reshape(param.shape)
    }

    /// Replaces a parameter's values.
    ///
    /// # Panics
    /// Unless the value has the parameter's shape.
    pub fn set<const D: usize>(&mut self, param: Param<D>, value: Tensor<D>) {
        assert_eq!(value.dims(), param.shape, "a parameter keeps its shape");
        self.tensors[param.index] = value.flatten(0, D - 1);
    }

    /// Casts a float32 tensor on its way into a network.
    pub fn input<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        if self.compute == FloatDType::F32 { x } else { x.cast(self.compute) }
    }

    /// Casts a network's result back to float32, in which losses are computed.
    pub fn output<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        if self.compute == FloatDType::F32 { x } else { x.cast(FloatDType::F32) }
    }
}
