//! The register tile behind every matrix product and convolution.
//!
//! Burn's own product (the `gemm` crate) packs both operands and writes a whole matrix. This one reads its left operand
//! in place through row offsets, so a convolution needs no patch matrix; it adds bias and residual on the way out; and
//! it has no set-up cost for the thousands of small products in attention and Winograd convolution.

use std::ops::Range;

use crate::simd::{Vector, dispatch, lanes};

/// Rows that are multiplied with every panel before the next ones are read.
const ROW_BLOCK: usize = 48;

/// The columns that one tile covers: two vectors.
pub(crate) fn panel_width() -> usize {
    2 * lanes()
}

/// Where one row starts in the left operand and in the result.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub(crate) a: usize,
    pub(crate) c: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Rows<'a> {
    /// `count` rows, each `step` after the one before.
    Even {
        count: usize,
        step: Row,
    },
    Listed(&'a [Row]),
}

/// A stretch of the summed axis: `len` terms, from offset `a` within a left row and from row `b` of the right operand.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub(crate) a: usize,
    pub(crate) b: usize,
    pub(crate) len: usize,
}

/// `c[row.c + j] = Σ_runs Σ_k a[row.a + run.a + k a_step] b[run.b + k, j] + bias[j] + addend[row.c + j]`
pub(crate) struct Product<'a> {
    pub(crate) rows: Rows<'a>,
    pub(crate) runs: &'a [Run],
    pub(crate) columns: usize,
    pub(crate) a: *const f32,
    pub(crate) a_step: usize,
    pub(crate) b: *const f32,
    /// Between two rows of `b`.
    pub(crate) b_step: usize,
    /// Between two panels of `b`.
    pub(crate) b_panel: usize,
    pub(crate) c: *mut f32,
    pub(crate) bias: Option<&'a [f32]>,
    /// May be `c` itself.
    pub(crate) addend: Option<*const f32>,
}

impl Product<'_> {
    /// # Safety
    /// Every address in the formula must be valid, with the rows of `b` readable to a whole number of vectors. Nothing
    /// else may use the addressed part of `c` meanwhile.
    pub(crate) unsafe fn run(&self) {
        // SAFETY: the caller's promise.
        unsafe { dispatch!(all_tiles(self)) }
    }
}

#[inline(always)]
unsafe fn all_tiles<V: Vector>(product: &Product) {
    let count = match product.rows {
        Rows::Even { count, .. } => count,
        Rows::Listed(rows) => rows.len(),
    };
    let mut first = 0;
    while first < count {
        let end = if count - first < ROW_BLOCK * 3 / 2 { count } else { first + ROW_BLOCK };
        for panel in 0..product.columns.div_ceil(2 * V::LANES) {
            // SAFETY: the rows and the panel are within the product, and a second vector is used only if it has columns.
            unsafe {
                if product.columns > (2 * panel + 1) * V::LANES {
                    panel_tiles::<V, 2>(product, first..end, panel);
                } else {
                    panel_tiles::<V, 1>(product, first..end, panel);
                }
            }
        }
        first = end;
    }
}

/// Covers the rows with tiles of six and of four, which fit any even count from four up.
#[inline(always)]
unsafe fn panel_tiles<V: Vector, const VECTORS: usize>(product: &Product, rows: Range<usize>, panel: usize) {
    let mut first = rows.start;
    // SAFETY: each tile is given rows within `rows`.
    unsafe {
        while first < rows.end && !matches!(rows.end - first, 0..=4 | 7 | 8) {
            tile::<V, 6, VECTORS>(product, first, (rows.end - first).min(6), panel);
            first += 6;
        }
        while first < rows.end {
            tile::<V, 4, VECTORS>(product, first, (rows.end - first).min(4), panel);
            first += 4;
        }
    }
}

/// Computes `count` rows from `first`. A tile with more rows than that repeats the last one and does not store it.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
    product: &Product,
    first: usize,
    count: usize,
    panel: usize,
) {
    let column = panel * 2 * V::LANES;
    let (mut a, mut c) = ([product.a; ROWS], [0; ROWS]);
    for r in 0..ROWS {
        let index = first + r.min(count - 1);
        let row = match product.rows {
            Rows::Even { step, .. } => Row { a: index * step.a, c: index * step.c },
            Rows::Listed(rows) => rows[index],
        };
        (a[r], c[r]) = (product.a.wrapping_add(row.a), row.c + column);
        V::prefetch(product.c.wrapping_add(c[r]));
    }

    let mut sums = [[V::zero(); VECTORS]; ROWS];
    if let Some(bias) = product.bias {
        for v in 0..VECTORS {
            let bias = V::load(&bias[column + v * V::LANES..]);
            for r in 0..ROWS {
                sums[r][v] = bias;
            }
        }
    }
    // SAFETY: these are the addresses of the formula, which the caller of `Product::run` vouches for.
    unsafe {
        for run in product.runs {
            let (mut offset, mut b) = (run.a, product.b.wrapping_add(panel * product.b_panel + run.b * product.b_step));
            for _ in 0..run.len {
                let mut right = [V::zero(); VECTORS];
                for v in 0..VECTORS {
                    right[v] = V::read(b.add(v * V::LANES));
                }
                for r in 0..ROWS {
                    let left = V::splat(*a[r].add(offset));
                    for v in 0..VECTORS {
                        sums[r][v] = left.mul_add(right[v], sums[r][v]);
                    }
                }
                (offset, b) = (offset + product.a_step, b.wrapping_add(product.b_step));
            }
        }

        let width = product.columns - column;
        if count < ROWS || width < VECTORS * V::LANES {
            let spilled = sums;
            return store_ragged(product, &spilled[..count], &c, width);
        }
        if let Some(addend) = product.addend {
            for r in 0..ROWS {
                for v in 0..VECTORS {
                    sums[r][v] = sums[r][v] + V::read(addend.add(c[r] + v * V::LANES));
                }
            }
        }
        let result = product.c;
        for r in 0..ROWS {
            for v in 0..VECTORS {
                sums[r][v].write(result.add(c[r] + v * V::LANES));
            }
        }
    }
}

#[inline(always)]
unsafe fn store_ragged<V: Vector, const VECTORS: usize>(
    product: &Product,
    sums: &[[V; VECTORS]],
    offsets: &[usize],
    width: usize,
) {
    for (row, offset) in sums.iter().zip(offsets) {
        for (v, &(mut sum)) in row.iter().enumerate() {
            let (offset, len) = (offset + v * V::LANES, (width - v * V::LANES).min(V::LANES));
            // SAFETY: the slices end with the product's columns, and the first is gone before the second is made.
            unsafe {
                if let Some(addend) = product.addend {
                    sum = sum + V::load(std::slice::from_raw_parts(addend.add(offset), len));
                }
                sum.store(std::slice::from_raw_parts_mut(product.c.add(offset), len));
            }
        }
    }
}
