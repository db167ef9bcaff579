//! Seeded inputs, and the comparison of two implementations forward and backward.

use burn::tensor::{DType, Device, Tensor, TensorData};
use factorflow_kernels::Activation;

pub(crate) const ACTIVATIONS: [Activation; 6] = [
    Activation::Identity,
    Activation::Relu,
    Activation::Silu,
    Activation::Elu,
    Activation::Gelu,
    Activation::LeakyRelu,
];

/// A linear congruential generator with Knuth's constants.
pub(crate) struct Random(pub(crate) u64);

impl Random {
    fn next(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 40) as u32
    }

    pub(crate) fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.next() as usize % options.len()]
    }

    /// From 1 to `most`.
    pub(crate) fn size(&mut self, most: usize) -> usize {
        1 + self.next() as usize % most
    }

    /// Uniform within ±2.
    pub(crate) fn values(&mut self, len: usize) -> Vec<f32> {
        (0..len).map(|_| self.next() as f32 / (1 << 22) as f32 - 2.0).collect()
    }
}

pub(crate) fn tensor<const D: usize>(values: &[f32], dims: [usize; D]) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values.to_vec(), dims), &Device::flex())
}

pub(crate) fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.try_into_vec_as().unwrap()
}

/// Asserts that the distance is within `tolerance` of the norm of `expected`, or of 1 if that is less.
#[track_caller]
pub(crate) fn assert_close(actual: &[f32], expected: &[f32], tolerance: f64, what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    let norm = expected.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
    let distance = actual.iter().zip(expected).map(|(&a, &b)| f64::from(a - b).powi(2)).sum::<f64>().sqrt();
    assert!(distance <= tolerance * norm.max(1.0), "{what}: off by {distance:e} at a norm of {norm:e}");
}

/// How an input lies in memory. The gaps hold values that are not numbers.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "gpu"), allow(dead_code))]
pub(crate) enum Storage {
    Dense,
    /// With a gap after each row.
    Padded,
    /// With gaps on all sides.
    Sliced,
    /// With its first and last axes exchanged.
    Permuted,
}

impl Storage {
    fn of<const D: usize>(self, x: Tensor<D>) -> Tensor<D> {
        let surround = |x: Tensor<D>, axis: usize, before: usize| {
            let gap = || x.clone().detach() * f32::NAN;
            let parts = (0..before).map(|_| gap()).chain([x.clone(), gap()]);
            Tensor::cat(parts.collect(), axis).narrow(axis, before * x.dims()[axis], x.dims()[axis])
        };
        match self {
            Self::Dense => x,
            Self::Padded => surround(x, D - 1, 0),
            Self::Sliced => surround(surround(x, D - 1, 1), 0, 1),
            Self::Permuted => surround(x.swap_dims(0, D - 1), D - 1, 0).swap_dims(0, D - 1),
        }
    }
}

/// Makes an operation's inputs, which are the same on each run, and remembers those that want a gradient.
pub(crate) struct Inputs {
    random: Random,
    leaves: Vec<Tensor<1>>,
    dtype: DType,
    pub(crate) device: Device,
    pub(crate) storage: Storage,
    /// The index of an input that has no autodiff.
    frozen: Option<usize>,
    made: usize,
    /// A shift of the values of every input, as a multiple of a fixed direction.
    nudge: f32,
    directions: Vec<Vec<f32>>,
}

impl Inputs {
    pub(crate) fn new() -> Self {
        Self {
            random: Random(7),
            leaves: vec![],
            dtype: DType::F32,
            device: Device::flex(),
            storage: Storage::Dense,
            frozen: None,
            made: 0,
            nudge: 0.0,
            directions: vec![],
        }
    }

    pub(crate) fn in_precision(dtype: DType) -> Self {
        Self { dtype, ..Self::new() }
    }

    pub(crate) fn with_frozen(index: usize) -> Self {
        Self { frozen: Some(index), ..Self::new() }
    }

    pub(crate) fn next<const D: usize>(&mut self, dims: [usize; D]) -> Tensor<D> {
        let len = dims.iter().product();
        let (values, direction) = (self.random.values(len), self.random.values(len));
        let values: Vec<_> = values.iter().zip(&direction).map(|(value, step)| value + self.nudge * step).collect();
        let mut leaf = tensor(&values, [len]).to_device(&self.device);
        if self.frozen != Some(self.made) {
            leaf = leaf.autodiff().require_grad();
            self.leaves.push(leaf.clone());
            self.directions.push(direction);
        }
        self.made += 1;
        self.storage.of(leaf.cast(self.dtype).reshape(dims))
    }
}

/// An operation on inputs of its own making, giving a shape and values. The flag chooses tuned over plain.
type Operation = dyn Fn(&mut Inputs, bool) -> (Vec<usize>, Tensor<1>) + Send + Sync;

pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) operation: Box<Operation>,
}

/// `case!(|inputs| operation(arguments), "what to call it")`
macro_rules! case {
    (|$inputs:ident| $operation:ident($($argument:expr),*)$(.$field:tt)?, $($name:tt)*) => {
        Case {
            name: format!("{} {}", stringify!($operation), format!($($name)*)),
            operation: Box::new(move |$inputs, tuned| {
                use factorflow_kernels as kernels;
                let operation = if tuned { kernels::$operation } else { kernels::plain::$operation };
                let y = operation($($argument),*)$(.$field)?;
                (y.dims().to_vec(), y.reshape([-1]))
            }),
        }
    };
}
pub(crate) use case;

#[derive(Debug, PartialEq)]
pub(crate) struct Outcome {
    pub(crate) dims: Vec<usize>,
    pub(crate) result: Vec<f32>,
    /// Of a random weighted sum of the result.
    pub(crate) gradients: Vec<Vec<f32>>,
}

impl Case {
    pub(crate) fn run(&self, inputs: &mut Inputs, tuned: bool) -> Outcome {
        let (dims, y) = (self.operation)(inputs, tuned);
        let y = y.cast(DType::F32);
        let [len] = y.dims();
        let mut gradients = vec![];
        if !inputs.leaves.is_empty() {
            let weights = tensor(&Random(11).values(len), [len]).to_device(&inputs.device);
            let all = (y.clone() * weights).sum().backward();
            gradients.extend(inputs.leaves.iter().map(|leaf| values(leaf.grad(&all).unwrap())));
        }
        Outcome { dims, result: values(y), gradients }
    }

    /// The derivative of the weighted sum along one direction: by central differences, then from the gradients.
    pub(crate) fn slopes(&self, tuned: bool, step: f32) -> [f32; 2] {
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
        let loss = |nudge| {
            let result = self.run(&mut Inputs { nudge, ..Inputs::new() }, tuned).result;
            dot(&result, &Random(11).values(result.len()))
        };
        let mut inputs = Inputs::new();
        let gradients = self.run(&mut inputs, tuned).gradients;
        let exact: f64 = gradients.iter().zip(&inputs.directions).map(|(gradient, step)| dot(gradient, step)).sum();
        [(loss(step) - loss(-step)) as f32 / (2.0 * step), exact as f32]
    }
}

impl Outcome {
    #[track_caller]
    pub(crate) fn assert_close(&self, expected: &Self, tolerance: f64, name: &str) {
        assert_eq!((&self.dims, self.gradients.len()), (&expected.dims, expected.gradients.len()), "{name}");
        assert_close(&self.result, &expected.result, tolerance, name);
        for (index, (actual, expected)) in self.gradients.iter().zip(&expected.gradients).enumerate() {
            assert_close(actual, expected, tolerance, &format!("{name}, gradient {index}"));
        }
    }
}
