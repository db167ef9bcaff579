//! The Toom-Cook matrices of `F(4, taps)`, and their use on a square of vectors.
//!
//! With input `d` and kernel `g`, a tile of 4 by 4 outputs is `Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A` (Lavin and Gray, 2016).

use std::ops::Range;

use crate::simd::{Vector, offsets};

/// Outputs along each side of a tile.
pub(super) const TILE: usize = 4;
const MAX_SIDE: usize = 6;

/// Values along each side of a transformed tile.
pub(super) const fn side(taps: usize) -> usize {
    TILE + taps - 1
}

/// The points at which the polynomials are evaluated, beside infinity. They lose fewer digits than 0, ±1, ±2.
const fn points(taps: usize) -> &'static [f64] {
    if taps == 3 { &[0.0, 0.625, -0.625, 1.5, -1.5] } else { &[0.0, 1.0, -1.0, 0.5] }
}

#[derive(Clone, Copy)]
pub(super) struct Matrix {
    rows: usize,
    columns: usize,
    entries: [[f32; MAX_SIDE]; MAX_SIDE],
}

impl Matrix {
    /// `Bᵀ`: row `i` holds the coefficients of the product of `x - p` over all points but the `i`-th.
    pub(super) const fn input(taps: usize) -> Self {
        let (points, side) = (points(taps), side(taps));
        let mut entries = [[0.0; MAX_SIDE]; MAX_SIDE];
        let mut i = 0;
        while i < side {
            entries[i][0] = 1.0;
            let mut other = 0;
            while other < points.len() {
                let mut power = side;
                while other != i && power > 0 {
                    power -= 1;
                    let lower = if power > 0 { entries[i][power - 1] } else { 0.0 };
                    entries[i][power] = lower - points[other] as f32 * entries[i][power];
                }
                other += 1;
            }
            i += 1;
        }
        Self { rows: side, columns: side, entries }
    }

    /// `G`: the powers of each point, over the product of its distances from the others.
    pub(super) const fn kernel(taps: usize) -> Self {
        Self::powers(taps, taps, true)
    }

    /// `Aᵀ`: each column holds the powers of one point.
    pub(super) const fn output(taps: usize) -> Self {
        Self::powers(taps, TILE, false).transposed()
    }

    const fn powers(taps: usize, columns: usize, divided: bool) -> Self {
        let points = points(taps);
        let mut entries = [[0.0; MAX_SIDE]; MAX_SIDE];
        entries[points.len()][columns - 1] = 1.0;
        let mut i = 0;
        while i < points.len() {
            let (mut value, mut other, mut power) = (1.0, 0, 0);
            while divided && other < points.len() {
                value /= if other == i { 1.0 } else { points[i] - points[other] };
                other += 1;
            }
            while power < columns {
                entries[i][power] = value as f32;
                (value, power) = (value * points[i], power + 1);
            }
            i += 1;
        }
        Self { rows: side(taps), columns, entries }
    }

    pub(super) const fn transposed(self) -> Self {
        let mut entries = [[0.0; MAX_SIDE]; MAX_SIDE];
        let mut index = 0;
        while index < MAX_SIDE * MAX_SIDE {
            entries[index / MAX_SIDE][index % MAX_SIDE] = self.entries[index % MAX_SIDE][index / MAX_SIDE];
            index += 1;
        }
        Self { rows: self.columns, columns: self.rows, entries }
    }
}

/// Repeats `body` for each index below `count`, written out so that the matrices' zeros and ones fold away.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:block) => {
        unrolled!(@ $index, $count, $body, 0 1 2 3 4 5)
    };
    (@ $index:ident, $count:expr, $body:block, $($value:literal)*) => {{$(
        let $index: usize = $value;
        if $index < $count $body
    )*}};
}

/// `matrix x`
#[inline(always)]
fn apply<V: Vector>(matrix: &Matrix, x: &[V; MAX_SIDE]) -> [V; MAX_SIDE] {
    let mut y = [V::zero(); MAX_SIDE];
    unrolled!(i < matrix.rows => {
        let mut started = false;
        // From the right, where most rows have a one to start the sum with.
        unrolled!(back < matrix.columns => {
            let j = matrix.columns - 1 - back;
            let entry = matrix.entries[i][j];
            if entry != 0.0 {
                y[i] = if started { x[j].mul_add(V::splat(entry), y[i]) } else { x[j] * V::splat(entry) };
            }
            started |= entry != 0.0;
        });
        let _ = started;
    });
    y
}

/// A square of places in a buffer, each the start of a run of channels. Only those within `rows` and `columns` exist.
#[derive(Clone)]
pub(super) struct Square {
    /// The offset of the corner, which wraps around if that lies in the padding.
    pub(super) start: usize,
    pub(super) row_step: usize,
    pub(super) column_step: usize,
    pub(super) rows: Range<usize>,
    pub(super) columns: Range<usize>,
}

impl Square {
    #[inline(always)]
    pub(super) fn whole(start: usize, row_step: usize, column_step: usize) -> Self {
        Self { start, row_step, column_step, rows: 0..MAX_SIDE, columns: 0..MAX_SIDE }
    }

    #[inline(always)]
    fn offset(&self, i: usize, j: usize, channel: usize) -> usize {
        self.start.wrapping_add(i * self.row_step + j * self.column_step + channel)
    }
}

/// The buffers of [`transform`].
#[derive(Clone, Copy)]
pub(super) struct Buffers {
    pub(super) from: *const f32,
    pub(super) to: *mut f32,
    /// Laid out like `to`, and may be `to` itself.
    pub(super) addend: Option<*const f32>,
    /// One value for each channel.
    pub(super) bias: Option<*const f32>,
}

/// `to = matrix from matrixᵀ + bias + addend` for each channel. Missing places read as zero and are not written.
///
/// # Safety
/// `channels` must be a whole number of vectors and valid from each place that exists. Nothing else may use
/// the places in `to` meanwhile.
#[inline(always)]
pub(super) unsafe fn transform<V: Vector>(
    matrix: &Matrix,
    buffers: Buffers,
    from: Square,
    to: Square,
    channels: usize,
) {
    let mut half = [[V::zero(); MAX_SIDE]; MAX_SIDE];
    for channel in offsets::<V>(channels) {
        // SAFETY: only places that exist are touched, and the caller vouches for those.
        unsafe {
            for (j, half) in half.iter_mut().enumerate().take(matrix.columns) {
                let mut column = [V::zero(); MAX_SIDE];
                if from.columns.contains(&j) {
                    unrolled!(i < matrix.columns => {
                        if from.rows.contains(&i) {
                            column[i] = V::read(buffers.from.add(from.offset(i, j, channel)));
                        }
                    });
                }
                *half = apply(matrix, &column);
            }
            #[allow(clippy::needless_range_loop, reason = "`i` indexes each of `half`'s columns, not `half`")]
            for i in to.rows.start..to.rows.end.min(matrix.rows) {
                let row = apply(matrix, &[half[0][i], half[1][i], half[2][i], half[3][i], half[4][i], half[5][i]]);
                unrolled!(j < matrix.rows => {
                    if to.columns.contains(&j) {
                        let (mut value, offset) = (row[j], to.offset(i, j, channel));
                        if let Some(bias) = buffers.bias {
                            value = value + V::read(bias.add(channel));
                        }
                        if let Some(addend) = buffers.addend {
                            value = value + V::read(addend.add(offset));
                        }
                        value.write(buffers.to.add(offset));
                    }
                });
            }
        }
    }
}
