//! Adding up the parts of a sum that was split among cubes.

use burn::tensor::DType;
use cubecl::prelude::*;

use super::buffer::{Buffer, THREADS, bounded, cube_dim};

/// What is done to a sum before it is stored: `scale sum + bias + residual_scale residual`.
#[derive(Clone, Copy)]
pub(super) struct Ending<'a> {
    pub(super) scale: f32,
    /// In `f32`. It repeats along the result.
    pub(super) bias: Option<&'a Buffer>,
    /// Laid out and typed as the result.
    pub(super) residual: Option<&'a Buffer>,
    pub(super) residual_scale: f32,
}

impl Ending<'_> {
    pub(super) const NONE: Self = Self { scale: 1.0, bias: None, residual: None, residual_scale: 1.0 };
}

/// The sum of the rows of `parts`, which has `len` columns, in `f32`.
pub(super) fn sum_rows(parts: &Buffer, len: usize) -> Buffer {
    if parts.len() == len && parts.dtype() == DType::F32 {
        return parts.clone();
    }
    sum_rows_as(parts, len, DType::F32, Ending::NONE)
}

pub(super) fn sum_rows_as(parts: &Buffer, len: usize, dtype: DType, ending: Ending) -> Buffer {
    let sums = parts.beside(len, dtype);
    let rows = parts.len() / len;
    let lanes = if rows > 8 { 8 } else { 1 };
    add_rows::launch(
        parts.client(),
        parts.cubes(len.div_ceil(THREADS / lanes)),
        cube_dim(),
        parts.arg(),
        ending.bias.map(Buffer::arg).into(),
        ending.residual.map(Buffer::arg).into(),
        sums.arg(),
        rows,
        bounded(len),
        ending.bias.map_or(1, Buffer::len),
        ending.scale,
        ending.residual_scale,
        lanes,
        [parts.element(), sums.element()],
    );
    sums
}

/// The sum of `value` over the threads `place`, `place + wide`, `place + 2 wide` and so on. The whole cube calls it.
#[cube]
pub(super) fn sum_lanes(value: f32, place: usize, wide: usize) -> f32 {
    let mut values = Shared::<[f32]>::new_slice(THREADS);
    values[UNIT_POS as usize] = value;
    sync_cube();
    let mut sum = 0.0f32;
    for lane in 0..THREADS / wide {
        sum += values[lane * wide + place];
    }
    sync_cube();
    sum
}

/// The sum of `value` over the whole cube.
#[cube]
pub(super) fn sum_cube(value: f32) -> f32 {
    let unit = UNIT_POS as usize;
    let mut sixteenths = Shared::<[f32]>::new_slice(16usize);
    let sixteenth = sum_lanes(value, unit % 16, 16usize);
    if unit < 16 {
        sixteenths[unit] = sixteenth;
    }
    sync_cube();
    let mut sum = 0.0f32;
    for index in 0..16usize {
        sum += sixteenths[index];
    }
    sync_cube();
    sum
}

/// `lanes` threads share each column.
#[cube(launch)]
fn add_rows<P: Float, O: Float>(
    parts: &[P],
    bias: ComptimeOption<&[f32]>,
    residual: ComptimeOption<&[O]>,
    sums: &mut [O],
    rows: usize,
    len: usize,
    bias_len: usize,
    scale: f32,
    residual_scale: f32,
    #[comptime] lanes: usize,
    #[define(P, O)] _types: [ElemType; 2],
) {
    let wide = comptime!(THREADS / lanes);
    let place = UNIT_POS as usize % wide;
    let lane = UNIT_POS as usize / wide;
    let column = CUBE_POS * wide + place;
    let mut sum = 0.0f32;
    if column < len {
        for row in range_stepped(lane, rows, lanes) {
            sum += f32::cast_from(parts[row * len + column]);
        }
    }
    if comptime!(lanes > 1) {
        sum = sum_lanes(sum, place, wide);
    }
    if column < len && lane == 0 {
        sum *= scale;
        #[comptime]
        if let ComptimeOption::Some(bias) = bias {
            sum += bias[column % bias_len];
        }
        #[comptime]
        if let ComptimeOption::Some(residual) = residual {
            sum += residual_scale * f32::cast_from(residual[column]);
        }
        sums[column] = O::cast_from(sum);
    }
}
