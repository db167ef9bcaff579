//! Arrays on their way in and out. They go by the buffer protocol, so the module is tied to no version of NumPy.

use bytemuck::Pod;
use factorflow_data::{Items, Shape};
use ndarray::{ArrayD, ArrayView, Dimension};
use pyo3::{
    buffer::{Element, PyBuffer},
    prelude::*,
    types::{PyByteArray, PyTuple},
};

use crate::call::exception;

/// A copy of an array of any stride, since other threads may change the original while the work goes on.
pub(crate) struct Given<T>(pub(crate) ArrayD<T>);

impl<T: Element> FromPyObject<'_, '_> for Given<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let buffer = PyBuffer::<T>::get(&object)?;
        Ok(Self(ArrayD::from_shape_vec(buffer.shape(), buffer.to_vec(object.py())?).map_err(exception)?))
    }
}

/// Becomes the bytes, NumPy's name of their type, and the shape.
pub(crate) struct Made {
    bytes: Vec<u8>,
    kind: &'static str,
    shape: Vec<usize>,
}

impl Made {
    pub(crate) fn of<T: Pod, D: Dimension>(values: ArrayView<T, D>, kind: &'static str) -> Self {
        let values = values.as_standard_layout();
        let bytes = bytemuck::cast_slice(values.as_slice().expect("the layout is standard")).to_vec();
        Self { bytes, kind, shape: values.shape().to_vec() }
    }

    pub(crate) fn of_items(items: Items, shape: Shape) -> Self {
        let (count, bytes, kind) = match items {
            Items::Images(pixels) => (pixels.len(), pixels, "uint8"),
            Items::Meshes(vertices) => (vertices.len(), bytemuck::cast_slice(&vertices).to_vec(), "float32"),
        };
        Self { bytes, kind, shape: [vec![count / shape.values()], sides(shape)].concat() }
    }
}

impl<'py> IntoPyObject<'py> for Made {
    type Target = PyTuple;
    type Output = Bound<'py, PyTuple>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        (PyByteArray::new(py, &self.bytes), self.kind, self.shape).into_pyobject(py)
    }
}

/// The shape of one row's array.
pub(crate) fn sides(shape: Shape) -> Vec<usize> {
    match shape {
        Shape::Image { height, width, channels } => vec![height, width, channels],
        Shape::Mesh { vertices } => vec![vertices, 3],
    }
}
