//! Sums over the rows of a matrix, in an order that depends on its shape alone.

use crate::memory::{Scratch, unwritten};
use crate::parallel;
use crate::simd::{Vector, dispatch, offsets};

/// Rows that are summed in registers before the total is touched, which also limits rounding error.
const ROW_BLOCK: usize = 16;

/// The sum of the rows of `values`, each `columns` long.
pub(crate) fn sum_rows(values: &[f32], columns: usize) -> Vec<f32> {
    let (rows, cost) = (values.len() / columns, values.len() / 4);
    let mut sums = unwritten(columns);
    let parts = parallel::fixed_tasks(cost).min(rows / 64);
    if parts > 1 {
        let mut partial = Scratch::new(parts * columns);
        parallel::each(partial.chunks_mut(columns), |index, sums| {
            let rows = parallel::part(rows, parts, index);
            sum_into(&values[rows.start * columns..], rows.len(), columns, sums);
        });
        sum_into(&partial, parts, columns, &mut sums);
    } else {
        parallel::lines(&mut sums, 1, cost, |range, sums| sum_into(&values[range.start..], rows, columns, sums));
    }
    sums
}

/// Sets `sums` to the sum of `rows` rows of its own length, which lie `step` apart.
pub(crate) fn sum_into(values: &[f32], rows: usize, step: usize, sums: &mut [f32]) {
    dispatch!(sum_blocks(values, rows, step, sums));
}

#[inline(always)]
fn sum_blocks<V: Vector>(values: &[f32], rows: usize, step: usize, sums: &mut [f32]) {
    for block in parallel::blocks(0..rows, ROW_BLOCK) {
        for column in offsets::<V>(sums.len()) {
            let mut sum = V::zero();
            for row in block.clone() {
                sum = sum + V::load(&values[row * step + column..]);
            }
            let sums = &mut sums[column..];
            if block.start == 0 { sum } else { sum + V::load(sums) }.store(sums);
        }
    }
}
