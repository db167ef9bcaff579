//! Muon's step for a page of matrices of one shape, as batched products. See [`crate::muon()`].

use burn::tensor::DType;
use cubecl::prelude::*;

use super::gather::{CHUNK, padded};
use crate::conv::Geometry;
use crate::gpu::buffer::{Buffer, THREADS, cube_dim};
use crate::gpu::product::{Placement, Product};
use crate::gpu::sum::{Ending, sum_cube};
use crate::muon::{FLOOR, MOMENTUM, QUINTIC, ROUNDS};

/// `u = g + 0.95 (0.95 first + g)`, and its sum of squares in each of a matrix's `chunks`.
#[cube(launch)]
fn look_ahead(
    gradient: &[f32],
    first: &[f32],
    scale: &[f32],
    u: &mut [f32],
    squares: &mut [f32],
    stride: usize,
    chunks: usize,
) {
    if CUBE_POS >= squares.len() {
        terminate!();
    }
    let start = CUBE_POS % chunks * CHUNK;
    let mut sum = 0.0f32;
    for within in range_stepped(start + UNIT_POS as usize, (start + CHUNK).min(stride), THREADS) {
        let index = CUBE_POS / chunks * stride + within;
        let g = gradient[index] * scale[0];
        let value = g + MOMENTUM * (MOMENTUM * first[index] + g);
        u[index] = value;
        sum += value * value;
    }
    sum = sum_cube(sum);
    if UNIT_POS == 0 {
        squares[CUBE_POS] = sum;
    }
}

#[cube(launch)]
fn to_unit_norm(u: &mut [f32], squares: &[f32], stride: usize, chunks: usize) {
    if CUBE_POS >= squares.len() {
        terminate!();
    }
    let mut sum = 0.0f32;
    for chunk in range_stepped(UNIT_POS as usize, chunks, THREADS) {
        sum += squares[CUBE_POS / chunks * chunks + chunk];
    }
    let norm = (sum_cube(sum) + FLOOR).sqrt();
    let start = CUBE_POS % chunks * CHUNK;
    for within in range_stepped(start + UNIT_POS as usize, (start + CHUNK).min(stride), THREADS) {
        u[CUBE_POS / chunks * stride + within] /= norm;
    }
}

/// Laid out as `gradient`, but with nothing written between the matrices.
pub(super) fn orthogonal_step(
    gradient: &Buffer,
    first: &Buffer,
    scale: &Buffer,
    [count, rows, columns]: [usize; 3],
) -> Buffer {
    let stride = padded(rows * columns);
    let chunks = stride.div_ceil(CHUNK);
    let (u, squares) = (gradient.twin(), gradient.beside(count * chunks, DType::F32));
    let [gradient, first, scale] = [gradient, first, scale].map(Buffer::arg);
    let grid = || u.cubes(squares.len());
    look_ahead::launch(u.client(), grid(), cube_dim(), gradient, first, scale, u.arg(), squares.arg(), stride, chunks);
    to_unit_norm::launch(u.client(), grid(), cube_dim(), u.arg(), squares.arg(), stride, chunks);

    let (side, [a, b, c]) = (rows.min(columns), QUINTIC);
    let (matrix, square) = (Placement::strided(columns, stride), Placement::strided(side, side * side));
    let multiply = |[m, k, n]: [usize; 3], left: (&Buffer, _), right: (&Buffer, _), out: Placement, ending: Ending| {
        let (len, dtype, geometry) = (count * out.batch_stride, DType::F32, Geometry::linear(m, k, n));
        let (column_sums_at, exact) = (None, false);
        Product { batches: count, m, n, k, left, right, out, len, dtype, geometry, ending, column_sums_at, exact }.run()
    };
    (0..ROUNDS).fold(u, |x, _| {
        let (own, transposed) = ((&x, matrix), (&x, matrix.transposed()));
        let gram = if rows >= columns {
            multiply([side, rows, side], transposed, own, square, Ending::NONE)
        } else {
            multiply([side, columns, side], own, transposed, square, Ending::NONE)
        };
        let ending = Ending { scale: c, residual: Some(&gram), residual_scale: b, ..Ending::NONE };
        let polynomial = multiply([side; 3], (&gram, square), (&gram, square), square, ending);
        let ending = Ending { residual: Some(&x), residual_scale: a, ..Ending::NONE };
        let (left, right) = if rows >= columns { (own, (&polynomial, square)) } else { ((&polynomial, square), own) };
        multiply([rows, side, columns], left, right, matrix, ending)
    })
}
