//! Activations and their slopes, alone and as gates.

use burn::tensor::Tensor;
use cubecl::prelude::*;

use super::buffer::{Buffer, cube_dim, vector_size, widened};
use super::call::{Call, takes};
use crate::Activation;
use crate::bridge::operand;

/// The standard normal distribution function.
#[cube]
fn normal_below(x: f32) -> f32 {
    0.5f32 + 0.5f32 * Erf::erf(x * std::f32::consts::FRAC_1_SQRT_2)
}

#[cube]
fn sigmoid(x: f32) -> f32 {
    // WGSL leaves an overflow undefined.
    1.0f32 / (1.0f32 + select(x < -80.0f32, 80.0f32, -x).exp())
}

/// Written with comparisons that keep a value that is not a number, so that a diverged run is noticed.
#[cube]
fn scalar_value(x: f32, #[comptime] activation: Activation) -> f32 {
    match activation {
        Activation::Identity => x,
        Activation::Relu => select(x < 0.0f32, 0.0f32, x),
        Activation::LeakyRelu => select(x > 0.0f32, x, 0.2f32 * x),
        Activation::Silu => x * sigmoid(x),
        Activation::Elu => select(x < 0.0f32, x.min(0.0f32).exp() - 1.0f32, x),
        Activation::Gelu => x * normal_below(x),
    }
}

#[cube]
fn scalar_pulled_back(gradient: f32, x: f32, #[comptime] activation: Activation) -> f32 {
    match activation {
        Activation::Identity => gradient,
        Activation::Relu => select(x > 0.0f32, gradient, 0.0f32),
        Activation::LeakyRelu => select(x > 0.0f32, gradient, 0.2f32 * gradient),
        Activation::Silu => {
            let s = sigmoid(x);
            gradient * s * (1.0f32 + x * (1.0f32 - s))
        }
        Activation::Elu => gradient * x.min(0.0f32).exp(),
        Activation::Gelu => gradient * (normal_below(x) + x * (-0.5f32 * x * x).exp() * 0.398_942_3f32),
    }
}

#[cube]
pub(super) fn value<N: Size>(x: Vector<f32, N>, #[comptime] activation: Activation) -> Vector<f32, N> {
    let mut y = x;
    let vector = N::value();
    #[unroll]
    for place in 0..vector {
        y.insert(place, scalar_value(x.extract(place), activation));
    }
    y
}

/// `gradient` times the activation's derivative at `x`.
#[cube]
pub(super) fn pulled_back<N: Size>(
    gradient: Vector<f32, N>,
    x: Vector<f32, N>,
    #[comptime] activation: Activation,
) -> Vector<f32, N> {
    let mut pulled = gradient;
    let vector = N::value();
    #[unroll]
    for place in 0..vector {
        pulled.insert(place, scalar_pulled_back(gradient.extract(place), x.extract(place), activation));
    }
    pulled
}

#[cube(launch)]
fn activate_forward<E: Float, N: Size>(
    x: &[Vector<E, N>],
    y: &mut [Vector<E, N>],
    #[comptime] activation: Activation,
    #[define(E)] _type: ElemType,
) {
    if ABSOLUTE_POS < x.len() {
        y[ABSOLUTE_POS] = Vector::cast_from(value(widened(x[ABSOLUTE_POS]), activation));
    }
}

#[cube(launch)]
fn activate_backward<E: Float, N: Size>(
    x: &[Vector<E, N>],
    dy: &[Vector<E, N>],
    dx: &mut [Vector<E, N>],
    #[comptime] activation: Activation,
    #[define(E)] _type: ElemType,
) {
    if ABSOLUTE_POS < x.len() {
        let gradient = pulled_back(widened(dy[ABSOLUTE_POS]), widened(x[ABSOLUTE_POS]), activation);
        dx[ABSOLUTE_POS] = Vector::cast_from(gradient);
    }
}

pub(crate) fn activate<const D: usize>(x: &Tensor<D>, activation: Activation) -> Option<Tensor<D>> {
    takes(x).then_some(())?;
    let dims = x.dims();
    let (call, [x], []) = Call::open([operand(x)], [])?;
    let (y, vector, element) = (x.twin(), vector_size(&[x.len()]), x.element());
    let grid = x.threads(x.len() / vector);
    activate_forward::launch(x.client(), grid.clone(), cube_dim(), vector, x.arg(), y.arg(), activation, element);
    call.finish(dims, y, move |dy, _| {
        let dx = x.twin();
        let [x_arg, dy_arg, dx_arg] = [&x, &dy, &dx].map(Buffer::arg);
        activate_backward::launch(x.client(), grid, cube_dim(), vector, x_arg, dy_arg, dx_arg, activation, element);
        vec![Some(dx)]
    })
}

/// A row of `x` has `width` vectors, and then their gates.
#[cube(launch)]
fn geglu_forward<E: Float, N: Size>(
    x: &[Vector<E, N>],
    y: &mut [Vector<E, N>],
    width: usize,
    #[define(E)] _type: ElemType,
) {
    if ABSOLUTE_POS < y.len() {
        let index = ABSOLUTE_POS + ABSOLUTE_POS / width * width;
        let gated = widened(x[index]);
        y[ABSOLUTE_POS] = Vector::cast_from(gated * value(widened(x[index + width]), Activation::Gelu));
    }
}

#[cube(launch)]
fn geglu_backward<E: Float, N: Size>(
    x: &[Vector<E, N>],
    dy: &[Vector<E, N>],
    dx: &mut [Vector<E, N>],
    width: usize,
    #[define(E)] _type: ElemType,
) {
    if ABSOLUTE_POS < dy.len() {
        let index = ABSOLUTE_POS + ABSOLUTE_POS / width * width;
        let gradient = widened(dy[ABSOLUTE_POS]);
        let gated = widened(x[index]);
        let gate = widened(x[index + width]);
        dx[index] = Vector::cast_from(gradient * value(gate, Activation::Gelu));
        dx[index + width] = Vector::cast_from(pulled_back(gradient * gated, gate, Activation::Gelu));
    }
}

/// `dims` are the result's.
pub(crate) fn geglu<const D: usize>(x: &Tensor<D>, dims: [usize; D]) -> Option<Tensor<D>> {
    takes(x).then_some(())?;
    let vector = vector_size(&[dims[D - 1]]);
    let width = dims[D - 1] / vector;
    let (call, [x], []) = Call::open([operand(x)], [])?;
    let y = x.beside(x.len() / 2, x.dtype());
    let grid = x.threads(y.len() / vector);
    geglu_forward::launch(x.client(), grid.clone(), cube_dim(), vector, x.arg(), y.arg(), width, x.element());
    call.finish(dims, y, move |dy: Buffer, _| {
        let dx = x.twin();
        geglu_backward::launch(x.client(), grid, cube_dim(), vector, x.arg(), dy.arg(), dx.arg(), width, x.element());
        vec![Some(dx)]
    })
}
