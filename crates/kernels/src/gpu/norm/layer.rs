//! Layer normalisation. Eight neighbouring threads share a row.

use burn::tensor::Tensor;
use cubecl::prelude::*;

use super::floats;
use super::strips::{LANES, Sizes, Strips, index, place, store_sums};
use crate::bridge::operand;
use crate::gpu::buffer::{THREADS, cube_dim};
use crate::gpu::call::{Call, parameter, takes};
use crate::gpu::sum::sum_rows;

const TEAM: usize = 8;

/// The sum of `value` over the threads of this row. The whole cube calls it.
#[cube]
fn across_team(value: f32) -> f32 {
    let mut values = Shared::<[f32]>::new_slice(THREADS);
    values[UNIT_POS as usize] = value;
    sync_cube();
    let mut sum = 0.0f32;
    #[unroll]
    for member in 0..TEAM {
        sum += values[UNIT_POS as usize / TEAM * TEAM + member];
    }
    sum
}

/// The thread's row, and the end of its channels: none if it has no row.
#[cube]
fn own_row(rows: usize, channels: usize) -> (usize, usize) {
    let row = (CUBE_POS * THREADS + UNIT_POS as usize) / TEAM;
    (row.min(rows - 1), select(row < rows, channels, 0usize))
}

/// `statistics` has each row's mean and `1 / √(variance + eps)`.
#[cube(launch)]
fn layer_normalise<E: Float>(
    x: &[E],
    gamma: &[f32],
    beta: &[f32],
    y: &mut [E],
    statistics: &mut [f32],
    eps: f32,
    #[define(E)] _type: ElemType,
) {
    let channels = gamma.len();
    let (row, end) = own_row(statistics.len() / 2, channels);
    let member = UNIT_POS as usize % TEAM;
    let mut sum = 0.0f32;
    for channel in range_stepped(member, end, TEAM) {
        sum += f32::cast_from(x[row * channels + channel]);
    }
    let mean = across_team(sum) / f32::cast_from(channels);
    let mut squares = 0.0f32;
    for channel in range_stepped(member, end, TEAM) {
        let offset = f32::cast_from(x[row * channels + channel]) - mean;
        squares += offset * offset;
    }
    let inverse = 1.0f32 / (across_team(squares) / f32::cast_from(channels) + eps).sqrt();
    for channel in range_stepped(member, end, TEAM) {
        let normal = (f32::cast_from(x[row * channels + channel]) - mean) * inverse;
        y[row * channels + channel] = E::cast_from(gamma[channel] * normal + beta[channel]);
    }
    if member == 0 && end > 0 {
        statistics[2 * row] = mean;
        statistics[2 * row + 1] = inverse;
    }
}

#[cube]
fn normal<E: Float>(x: &[E], statistics: &[f32], row: usize, index: usize) -> f32 {
    (f32::cast_from(x[index]) - statistics[2 * row]) * statistics[2 * row + 1]
}

/// `dx = inverse (g - mean(g) - x̂ mean(g x̂))`, where `g = gamma dy`.
#[cube(launch)]
fn layer_normalise_backward<E: Float>(
    x: &[E],
    dy: &[E],
    gamma: &[f32],
    statistics: &[f32],
    dx: &mut [E],
    #[define(E)] _type: ElemType,
) {
    let channels = gamma.len();
    let (row, end) = own_row(statistics.len() / 2, channels);
    let member = UNIT_POS as usize % TEAM;
    let mut plain = 0.0f32;
    let mut weighted = 0.0f32;
    for channel in range_stepped(member, end, TEAM) {
        let index = row * channels + channel;
        let gradient = gamma[channel] * f32::cast_from(dy[index]);
        plain += gradient;
        weighted += gradient * normal(x, statistics, row, index);
    }
    plain = across_team(plain) / f32::cast_from(channels);
    weighted = across_team(weighted) / f32::cast_from(channels);
    for channel in range_stepped(member, end, TEAM) {
        let index = row * channels + channel;
        let gradient = gamma[channel] * f32::cast_from(dy[index]);
        let through = gradient - plain - normal(x, statistics, row, index) * weighted;
        dx[index] = E::cast_from(statistics[2 * row + 1] * through);
    }
}

/// Each chunk's share of the gradients of gamma and beta.
#[cube(launch)]
fn layer_affine_sums<E: Float>(
    x: &[E],
    dy: &[E],
    statistics: &[f32],
    parts: &mut [f32],
    sizes: Sizes,
    #[define(E)] _type: ElemType,
) {
    let at = place(&sizes);
    if at.sample >= sizes.samples {
        terminate!();
    }
    let mut plain = 0.0f32;
    let mut weighted = 0.0f32;
    for row in range_stepped(at.start, at.end, LANES) {
        let index = index(&sizes, &at, row);
        let gradient = f32::cast_from(dy[index]);
        plain += gradient;
        weighted += gradient * normal(x, statistics, row, index);
    }
    store_sums(parts, &sizes, &at, weighted, plain);
}

pub(crate) fn layer_norm<const D: usize>(x: &Tensor<D>, [gamma, beta]: [&Tensor<1>; 2], eps: f32) -> Option<Tensor<D>> {
    takes(x).then_some(())?;
    let dims = x.dims();
    let (call, [x, gamma, beta], []) = Call::open([operand(x), parameter(gamma), parameter(beta)], [])?;
    let (rows, element) = (x.len() / gamma.len(), x.element());
    let (y, statistics) = (x.twin(), floats(&x, 2 * rows));
    let [x_arg, gamma_arg, beta_arg, y_arg, kept] = [&x, &gamma, &beta, &y, &statistics].map(|buffer| buffer.arg());
    let grid = x.threads(rows * TEAM);
    layer_normalise::launch(x.client(), grid, cube_dim(), x_arg, gamma_arg, beta_arg, y_arg, kept, eps, element);
    call.finish(dims, y, move |dy, _| {
        let (dx, grid) = (x.twin(), x.threads(rows * TEAM));
        let [x_arg, dy_arg, gamma_arg, kept, dx_arg] = [&x, &dy, &gamma, &statistics, &dx].map(|buffer| buffer.arg());
        layer_normalise_backward::launch(x.client(), grid, cube_dim(), x_arg, dy_arg, gamma_arg, kept, dx_arg, element);

        let strips = Strips::new(1, rows, gamma.len());
        let (parts, grid) = (floats(&x, strips.chunks * strips.pair_len()), strips.grid(&x));
        let [x_arg, dy_arg, kept, sums] = [&x, &dy, &statistics, &parts].map(|buffer| buffer.arg());
        layer_affine_sums::launch(x.client(), grid, cube_dim(), x_arg, dy_arg, kept, sums, strips.sizes(), element);
        let [d_gamma, d_beta] = strips.pair(&sum_rows(&parts, strips.pair_len()));
        vec![Some(dx), Some(d_gamma), Some(d_beta)]
    })
}
