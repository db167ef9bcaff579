//! Finding each point's nearest code, and looking codes up.

use burn::tensor::{DType, Int, Tensor};
use burn_cubecl::CubeBackend;
use cubecl::prelude::*;

use super::buffer::{Buffer, cube_dim};
use super::call::{Call, parameter, takes};
use super::sum::sum_rows;

/// Points that one thread goes through in the backward pass of a look-up.
const STRETCH: usize = 512;

/// Distances are taken as they are, in `f32`: a product on tensor cores would choose other codes than the CPU.
#[cube(launch)]
fn nearest(points: &[f32], codes: &[f32], found: &mut [i32], width: usize) {
    if ABSOLUTE_POS < found.len() {
        let mut least = f32::max_value();
        let mut best = 0usize;
        for code in 0..codes.len() / width {
            let mut distance = 0.0f32;
            for axis in 0..width {
                let difference = points[ABSOLUTE_POS * width + axis] - codes[code * width + axis];
                distance += difference * difference;
            }
            if distance < least {
                least = distance;
                best = code;
            }
        }
        found[ABSOLUTE_POS] = best as i32;
    }
}

pub(crate) fn nearest_code(z: &Tensor<2>, codebook: &Tensor<2>) -> Option<Tensor<1, Int>> {
    takes(z).then_some(())?;
    let [count, width] = z.dims();
    let (_, [z, codes], []) = Call::open([parameter(z), parameter(codebook)], [])?;
    let found = z.beside(count, DType::I32);
    nearest::launch(z.client(), z.threads(count), cube_dim(), z.arg(), codes.arg(), found.arg(), width);
    Some(Tensor::from_primitive::<CubeBackend>(found.into_primitive()))
}

#[cube(launch)]
fn look_up(table: &[f32], rows: &[u32], out: &mut [f32], width: usize) {
    if ABSOLUTE_POS < out.len() {
        out[ABSOLUTE_POS] = table[rows[ABSOLUTE_POS / width] as usize * width + ABSOLUTE_POS % width];
    }
}

/// `parts` is `[stretches, table]`.
#[cube(launch)]
fn look_up_backward(dy: &[f32], rows: &[u32], parts: &mut [f32], width: usize, table_len: usize) {
    if ABSOLUTE_POS < parts.len() {
        let start = ABSOLUTE_POS / table_len * STRETCH;
        let own = ABSOLUTE_POS % table_len / width;
        let mut sum = 0.0f32;
        for point in start..(start + STRETCH).min(rows.len()) {
            if rows[point] as usize == own {
                sum += dy[point * width + ABSOLUTE_POS % width];
            }
        }
        parts[ABSOLUTE_POS] = sum;
    }
}

/// Burn's own backward pass goes through all the points with one thread for each column.
pub(crate) fn select_rows(table: &Tensor<2>, rows: &Tensor<1, Int>) -> Option<Tensor<2>> {
    (takes(table) && table.dtype() == DType::F32).then_some(())?;
    let (width, rows) = (table.dims()[1], Buffer::of_integers(rows)?);
    let (call, [table], []) = Call::open([parameter(table)], [])?;
    let (out, len) = (table.beside(rows.len() * width, DType::F32), table.len());
    look_up::launch(out.client(), out.threads(out.len()), cube_dim(), table.arg(), rows.arg(), out.arg(), width);
    call.finish([rows.len(), width], out, move |dy, _| {
        let parts = dy.beside(rows.len().div_ceil(STRETCH) * len, DType::F32);
        let grid = dy.threads(parts.len());
        look_up_backward::launch(dy.client(), grid, cube_dim(), dy.arg(), rows.arg(), parts.arg(), width, len);
        vec![Some(sum_rows(&parts, len))]
    })
}
