//! Activations and their slopes, alone and as gates.

use burn::tensor::Tensor;
use cubecl::prelude::*;

use super::buffer::{Buffer, cube_dim};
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
pub(super) fn value(x: f32, #[comptime] activation: Activation) -> f32 {
    match activation {
        Activation::Identity => x,
        Activation::Relu => select(x < 0.0f32, 0.0f32, x),
        Activation::Silu => x * sigmoid(x),
        Activation::Elu => select(x < 0.0f32, x.min(0.0f32).exp() - 1.0f32, x),
        Activation::Gelu => x * normal_below(x),
    }
}

/// `gradient` times the activation's derivative at `x`.
#[cube]
pub(super) fn pulled_back(gradient: f32, x: f32, #[comptime] activation: Activation) -> f32 {
    match activation {
        Activation::Identity => gradient,
        Activation::Relu => select(x > 0.0f32, gradient, 0.0f32),
        Activation::Silu => {
            let s = sigmoid(x);
            gradient * s * (1.0f32 + x * (1.0f32 - s))
        }
        Activation::Elu => gradient * x.min(0.0f32).exp(),
        Activation::Gelu => gradient * (normal_below(x) + x * (-0.5f32 * x * x).exp() * 0.398_942_3f32),
    }
}

#[cube(launch)]
fn activate_forward<E: Float>(x: &[E], y: &mut [E], #[comptime] activation: Activation, #[define(E)] _type: ElemType) {
    if ABSOLUTE_POS < x.len() {
        y[ABSOLUTE_POS] = E::cast_from(value(f32::cast_from(x[ABSOLUTE_POS]), activation));
    }
}

#[cube(launch)]
fn activate_backward<E: Float>(
    x: &[E],
    dy: &[E],
    dx: &mut [E],
    #[comptime] activation: Activation,
    #[define(E)] _type: ElemType,
) {
    if ABSOLUTE_POS < x.len() {
        let gradient = f32::cast_from(dy[ABSOLUTE_POS]);
        dx[ABSOLUTE_POS] = E::cast_from(pulled_back(gradient, f32::cast_from(x[ABSOLUTE_POS]), activation));
    }
}

pub(crate) fn activate<const D: usize>(x: &Tensor<D>, activation: Activation) -> Option<Tensor<D>> {
    takes(x).then_some(())?;
    let dims = x.dims();
    let (call, [x], []) = Call::open([operand(x)], [])?;
    let y = x.twin();
    activate_forward::launch(x.client(), x.threads(x.len()), cube_dim(), x.arg(), y.arg(), activation, x.element());
    call.finish(dims, y, move |dy, _| {
        let (dx, grid) = (x.twin(), x.threads(x.len()));
        activate_backward::launch(x.client(), grid, cube_dim(), x.arg(), dy.arg(), dx.arg(), activation, x.element());
        vec![Some(dx)]
    })
}

/// A row of `x` has `width` values, and then their gates.
#[cube(launch)]
fn geglu_forward<E: Float>(x: &[E], y: &mut [E], width: usize, #[define(E)] _type: ElemType) {
    if ABSOLUTE_POS < y.len() {
        let index = ABSOLUTE_POS + ABSOLUTE_POS / width * width;
        let gate = value(f32::cast_from(x[index + width]), Activation::Gelu);
        y[ABSOLUTE_POS] = E::cast_from(f32::cast_from(x[index]) * gate);
    }
}

#[cube(launch)]
fn geglu_backward<E: Float>(x: &[E], dy: &[E], dx: &mut [E], width: usize, #[define(E)] _type: ElemType) {
    if ABSOLUTE_POS < dy.len() {
        let index = ABSOLUTE_POS + ABSOLUTE_POS / width * width;
        let gradient = f32::cast_from(dy[ABSOLUTE_POS]);
        let gate = f32::cast_from(x[index + width]);
        dx[index] = E::cast_from(gradient * value(gate, Activation::Gelu));
        dx[index + width] = E::cast_from(pulled_back(gradient * f32::cast_from(x[index]), gate, Activation::Gelu));
    }
}

/// `dims` are the result's.
pub(crate) fn geglu<const D: usize>(x: &Tensor<D>, dims: [usize; D]) -> Option<Tensor<D>> {
    takes(x).then_some(())?;
    let width = dims[D - 1];
    let (call, [x], []) = Call::open([operand(x)], [])?;
    let y = x.beside(x.len() / 2, x.dtype());
    geglu_forward::launch(x.client(), x.threads(y.len()), cube_dim(), x.arg(), y.arg(), width, x.element());
    call.finish(dims, y, move |dy: Buffer, _| {
        let (dx, grid) = (x.twin(), x.threads(dy.len()));
        geglu_backward::launch(x.client(), grid, cube_dim(), x.arg(), dy.arg(), dx.arg(), width, x.element());
        vec![Some(dx)]
    })
}
