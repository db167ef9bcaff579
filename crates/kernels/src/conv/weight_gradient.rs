//! The weight gradient of a direct convolution: `dW = patchesᵀ dy`.
//!
//! A task takes a band of the patch, some output channels and some pixels. It copies a cache's worth of patches at a
//! time, and leaves out pixels whose band lies wholly in the padding.

use std::ops::Range;

use super::Geometry;
use crate::matrix::{Onto, View, ViewMut, multiply, padded_step};
use crate::memory::{Scratch, Shared, unwritten};
use crate::parallel;
use crate::reduce::sum_rows;
use crate::simd::{MAX_LANES, Vector, dispatch, offsets};

const BAND: usize = 128;
const COLUMNS: usize = 256;
const BLOCK_PIXELS: usize = 128;
/// Pixels are split, at the price of a partial result for each part, until there are this many tasks.
const TASKS: usize = 32;

pub(super) fn compute(geometry: &Geometry, x: &[f32], dy: &[f32]) -> Vec<f32> {
    let (patch, co, pixels) = (geometry.patch_len(), geometry.co, geometry.output_pixels());
    let bands = parallel::blocks(0..patch, if patch < 2 * BAND { patch } else { BAND });
    let pieces: Vec<_> =
        bands.flat_map(|band| parallel::blocks(0..co, COLUMNS).map(move |columns| (band.clone(), columns))).collect();
    let parts = (parallel::fixed_tasks(geometry.cost()).min(TASKS) / pieces.len()).min(pixels / (2 * BLOCK_PIXELS));
    let fill = |results: &mut [f32], parts: usize| {
        let results = Shared::new(results);
        parallel::run(parts * pieces.len(), &|task| {
            let (part, (band, columns)) = (task / pieces.len(), pieces[task % pieces.len()].clone());
            let start = (part * patch + band.start) * co + columns.start;
            let (rows, width, mut first) = (band.len(), columns.len(), true);
            let mut add = |patches: View, dy: View| {
                // SAFETY: no other task has this part, band and columns.
                let result = unsafe { ViewMut::shared(results, start, rows, width, co) };
                multiply(patches.transposed(), dy, result, Onto::result_unless(std::mem::take(&mut first)));
            };
            let task = Task { geometry, x, dy, pixels: parallel::part(pixels, parts, part), band, columns };
            if geometry.is_linear() { task.linear_blocks(&mut add) } else { dispatch!(patch_blocks(&task, &mut add)) }
        });
    };
    if parts <= 1 {
        let mut result = unwritten(patch * co);
        fill(&mut result, 1);
        return result;
    }
    let mut partial = Scratch::new(parts * patch * co);
    fill(&mut partial, parts);
    sum_rows(&partial, patch * co)
}

struct Task<'a> {
    geometry: &'a Geometry,
    x: &'a [f32],
    dy: &'a [f32],
    pixels: Range<usize>,
    band: Range<usize>,
    columns: Range<usize>,
}

/// The part of a band that lies in one row of the kernel, and so is contiguous in the image.
struct Strip {
    ky: usize,
    /// Offsets from the start of the kernel's row.
    within: Range<usize>,
    /// The offset from the start of the band.
    target: usize,
}

impl Task<'_> {
    fn linear_blocks(&self, add: &mut dyn FnMut(View, View)) {
        let &Geometry { batch, ci, co, .. } = self.geometry;
        let x = View::new(self.x, batch, ci, ci).columns(self.band.clone());
        let dy = View::new(self.dy, batch, co, co).columns(self.columns.clone());
        for block in parallel::blocks(self.pixels.clone(), BLOCK_PIXELS) {
            add(x.rows(block.clone()).as_right(&mut None), dy.rows(block).as_right(&mut None));
        }
    }

    fn strips(&self) -> Vec<Strip> {
        let (row, band) = (self.geometry.kernel[1] * self.geometry.ci, &self.band);
        let strip = |ky: usize| {
            let (start, end) = (band.start.max(ky * row), band.end.min((ky + 1) * row));
            Strip { ky, within: start - ky * row..end - ky * row, target: start - band.start }
        };
        (band.start / row..band.end.div_ceil(row)).map(strip).collect()
    }
}

/// Calls `add` at least once, with blocks of patches and their output gradients.
#[inline(always)]
fn patch_blocks<V: Vector>(task: &Task, add: &mut dyn FnMut(View, View)) {
    let &Geometry { input: [h, w], output: [oh, ow], stride, before, ci, co, .. } = task.geometry;
    let (strips, band, width) = (task.strips(), task.band.len(), task.columns.len());
    let (patch_step, dy_step) = (padded_step(band + MAX_LANES), padded_step(width));
    let (mut patches, mut dy) = (Scratch::new(BLOCK_PIXELS * patch_step), Scratch::new(BLOCK_PIXELS * dy_step));
    let (patches, dy) = (&mut *patches, &mut *dy);
    let (mut count, mut any) = (0, false);
    for line in task.pixels.start / ow..task.pixels.end.div_ceil(ow) {
        let (sample, top) = (line / oh, line % oh * stride);
        for pixel in task.pixels.start.max(line * ow)..task.pixels.end.min((line + 1) * ow) {
            // Offsets along the padded line.
            let (left, image) = ((pixel - line * ow) * stride * ci, before * ci..(before + w) * ci);
            let patch = &mut patches[count * patch_step..][..patch_step];
            // One pixel is kept whatever it holds, so that the result is always written.
            let mut keep = !any && pixel + 1 == task.pixels.end;
            // Whole vectors are copied from left to right: what spills over a strip's end is overwritten next.
            for Strip { ky, within, target } in &strips {
                let (y, start, end) = ((top + ky).wrapping_sub(before), left + within.start, left + within.end);
                let inside = start.max(image.start)..end.min(image.end);
                if y >= h || inside.is_empty() {
                    clear::<V>(&mut patch[*target..], within.len());
                    continue;
                }
                let source = &task.x[(sample * h + y) * w * ci + inside.start - image.start..];
                clear::<V>(&mut patch[*target..], inside.start - start);
                copy::<V>(source, &mut patch[target + inside.start - start..], inside.len());
                clear::<V>(&mut patch[target + inside.end - start..], end - inside.end);
                keep = true;
            }
            if keep {
                copy::<V>(&task.dy[pixel * co + task.columns.start..], &mut dy[count * dy_step..], width);
                (count, any) = (count + 1, true);
            }
            if count == BLOCK_PIXELS || count > 0 && pixel + 1 == task.pixels.end {
                add(View::new(patches, count, band, patch_step), View::new(dy, count, width, dy_step));
                count = 0;
            }
        }
    }
}

/// Copies `len` values, rounded up to whole vectors.
#[inline(always)]
fn copy<V: Vector>(from: &[f32], to: &mut [f32], len: usize) {
    for offset in offsets::<V>(len) {
        V::load(&from[offset..]).store(&mut to[offset..]);
    }
}

/// Zeroes `len` values, rounded up to whole vectors.
#[inline(always)]
fn clear<V: Vector>(to: &mut [f32], len: usize) {
    for offset in offsets::<V>(len) {
        V::zero().store(&mut to[offset..]);
    }
}
