//! Between Burn's tensors and the slices that kernels work on, and from a kernel's backward pass to Burn's autodiff.

use std::fmt;
use std::ops::Deref;

use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::flex::{FlexTensor, Layout};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, BackendTensor, DispatchAutodiffContext, DispatchTensor, DispatchTensorKind, Flex};
use burn::tensor::{Bytes, DType, Shape, Tensor};

/// The most tensors that an operation takes.
const INPUTS: usize = 4;

type Recorded = FloatTensor<Autodiff<Flex>>;

/// The values of an `f32` tensor on the CPU, in row-major order. Clones share them.
#[derive(Clone)]
pub(crate) struct Array(FlexTensor);

impl Array {
    fn new(tensor: FlexTensor) -> Self {
        Self(if tensor.is_contiguous() { tensor } else { tensor.to_contiguous() })
    }

    /// The values of `tensor`, if the tuned kernels can take it.
    pub(crate) fn of<const D: usize>(tensor: &Tensor<D>) -> Option<Self> {
        unwrap(operand(tensor).kind).map(|(values, _)| values)
    }

    /// The values for writing, copied first if they are shared.
    pub(crate) fn make_mut(&mut self) -> &mut [f32] {
        self.0 = self.0.to_contiguous();
        self.0.storage_mut()
    }

    /// A tensor without autodiff.
    pub(crate) fn into_tensor<const D: usize>(self, dims: [usize; D]) -> Tensor<D> {
        Tensor::from_primitive::<Flex>(self.0.reshape(dims.into()))
    }
}

impl From<Vec<f32>> for Array {
    fn from(values: Vec<f32>) -> Self {
        let layout = Layout::contiguous([values.len()].into());
        Self(FlexTensor::new(Bytes::from_elems(values), layout, DType::F32))
    }
}

impl Deref for Array {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.0.as_slice().expect("an array is contiguous f32")
    }
}

/// A tensor of any rank, for [`Call::open`].
pub(crate) fn operand<const D: usize>(tensor: &Tensor<D>) -> DispatchTensor {
    tensor.clone().into_dispatch()
}

fn unwrap(kind: DispatchTensorKind) -> Option<(Array, Option<Recorded>)> {
    let (tensor, recorded) = match kind {
        DispatchTensorKind::Autodiff(inner) => return unwrap(*inner),
        DispatchTensorKind::Flex(BackendTensor::Float(tensor)) => (tensor, None),
        DispatchTensorKind::Flex(BackendTensor::Autodiff(tensor)) => (tensor.primitive().clone(), Some(tensor)),
        _ => return None,
    };
    (tensor.dtype() == DType::F32 && tensor.layout().num_elements() > 0).then(|| (Array::new(tensor), recorded))
}

/// Maps the result's gradient, and which inputs want one, to the inputs' gradients in their order.
type Pullback = Box<dyn FnOnce(Array, [bool; INPUTS]) -> Vec<Option<Array>> + Send>;

/// One use of a tuned operation.
#[derive(Default)]
pub(crate) struct Call {
    inputs: [Option<Recorded>; INPUTS],
    context: DispatchAutodiffContext,
}

impl Call {
    /// Takes the inputs' values, or gives `None` unless all are `f32` on the CPU and none is empty.
    pub(crate) fn open<const R: usize, const O: usize>(
        required: [DispatchTensor; R],
        optional: [Option<DispatchTensor>; O],
    ) -> Option<(Self, [Array; R], [Option<Array>; O])> {
        let mut call = Self::default();
        let mut values = call.take(&mut required.into_iter().map(Some).chain(optional))?.into_iter();
        let required = std::array::from_fn(|_| values.next().flatten().expect("a required input is present"));
        Some((call, required, std::array::from_fn(|_| values.next().flatten())))
    }

    fn take(&mut self, inputs: &mut dyn Iterator<Item = Option<DispatchTensor>>) -> Option<[Option<Array>; INPUTS]> {
        let mut arrays = [const { None }; INPUTS];
        for (index, input) in inputs.enumerate() {
            let Some(input) = input else { continue };
            self.context = self.context.merge(input.autodiff);
            let (values, recorded) = unwrap(input.kind)?;
            (arrays[index], self.inputs[index]) = (Some(values), recorded);
        }
        Some(arrays)
    }

    /// Makes the result a tensor. `pullback`, with all that it holds, is kept only if an input wants a gradient.
    pub(crate) fn finish<const D: usize>(
        self,
        dims: [usize; D],
        result: Vec<f32>,
        pullback: impl FnOnce(Array, [bool; INPUTS]) -> Vec<Option<Array>> + Send + 'static,
    ) -> Tensor<D> {
        Tensor::from_dispatch(self.record(dims.into(), result, Box::new(pullback)))
    }

    fn record(self, shape: Shape, result: Vec<f32>, pullback: Pullback) -> DispatchTensor {
        let result = FlexTensor::new(Bytes::from_elems(result), Layout::contiguous(shape), DType::F32);
        let Some(first) = self.inputs.iter().flatten().next() else {
            return DispatchTensor {
                kind: DispatchTensorKind::Flex(BackendTensor::Float(result)),
                autodiff: self.context,
            };
        };
        // Burn wants a node for each place. Places without one repeat another, and have no shape to mark them unused.
        let nodes = self.inputs.each_ref().map(|input| input.as_ref().unwrap_or(first).node());
        let shapes = self.inputs.each_ref().map(|input| Some(input.as_ref()?.primitive().layout().shape().clone()));
        let result = match (Step { shapes, pullback }).prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
            OpsKind::Tracked(step) => step.finish((), result),
            OpsKind::UnTracked(step) => step.finish(result),
        };
        let inner = DispatchTensorKind::Flex(BackendTensor::Autodiff(result));
        DispatchTensor { kind: DispatchTensorKind::Autodiff(Box::new(inner)), autodiff: self.context }
    }
}

struct Step {
    shapes: [Option<Shape>; INPUTS],
    pullback: Pullback,
}

impl fmt::Debug for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Step").field("shapes", &self.shapes).finish_non_exhaustive()
    }
}

impl Backward<Flex, INPUTS> for Step {
    type State = ();

    fn backward(self, ops: Ops<(), INPUTS>, grads: &mut Gradients, _: &mut Checkpointer) {
        let wanted = std::array::from_fn(|index| ops.parents[index].is_some() && self.shapes[index].is_some());
        let gradients = (self.pullback)(Array::new(grads.consume::<Flex>(&ops.node)), wanted);
        for ((parent, shape), gradient) in ops.parents.into_iter().zip(self.shapes).zip(gradients) {
            if let (Some(parent), Some(shape), Some(gradient)) = (parent, shape, gradient) {
                // The flat handle goes first, so that Burn can add to the values in place.
                let shaped = gradient.0.reshape(shape);
                drop(gradient);
                grads.register::<Flex>(parent.id, shaped);
            }
        }
    }
}
