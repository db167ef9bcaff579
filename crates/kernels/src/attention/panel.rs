//! Softmax weights of one panel of queries, and their gradient.
//!
//! Everything is held transposed, with a row for each key and a lane for each query. So vectors are full however few the
//! keys and however narrow the head, and a softmax needs no sum across lanes.

use crate::matrix::product::panel_width;
use crate::matrix::{Onto, View, ViewMut, copy, multiply};
use crate::memory::Scratch;
use crate::simd::{Vector, dispatch, math};

/// A matrix as wide as one panel. Columns past the last query are padding.
pub(super) struct Panel {
    values: Scratch,
    rows: usize,
    width: usize,
}

impl Panel {
    pub(super) fn new(rows: usize) -> Self {
        let width = panel_width();
        Self { values: Scratch::new(rows * width), rows, width }
    }

    pub(super) fn view(&self) -> View<'_> {
        View::new(&self.values, self.rows, self.width, self.width)
    }

    /// The transpose of the first `queries` columns.
    pub(super) fn by_query(&self, queries: usize) -> View<'_> {
        self.view().columns(0..queries).transposed()
    }

    /// Takes the transpose of a matrix with one row for each query.
    pub(super) fn load(&mut self, by_query: View) {
        by_query.transposed().staged(&mut self.values, self.width);
    }

    /// Becomes `left right`.
    pub(super) fn set_product(&mut self, left: View, right: &Self) {
        multiply(left, right.view(), ViewMut::new(&mut self.values, self.rows, self.width, self.width), Onto::Zero);
    }

    /// Multiplies each column by its entry in `factors`, which has one row.
    pub(super) fn set_scaled(&mut self, other: &Self, factors: &Self) {
        #[inline(always)]
        fn kernel<V: Vector>(from: &[f32], factors: &[f32], to: &mut [f32]) {
            let factors = load::<V>(factors);
            for (from, to) in from.chunks_exact(2 * V::LANES).zip(to.chunks_exact_mut(2 * V::LANES)) {
                let [a, b] = load::<V>(from);
                store([a * factors[0], b * factors[1]], to);
            }
        }
        dispatch!(kernel(&other.values, &factors.values, &mut self.values));
    }

    /// Replaces each column of logits with the softmax of `scale` times it.
    pub(super) fn softmax(&mut self, scale: f32) {
        #[inline(always)]
        fn kernel<V: Vector>(values: &mut [f32], scale: f32) {
            let mut largest = load::<V>(values);
            for row in values.chunks_exact(2 * V::LANES) {
                let [a, b] = load::<V>(row);
                largest = [largest[0].max(a), largest[1].max(b)];
            }
            let (scale, mut sums) = (V::splat(scale), [V::zero(); 2]);
            for row in values.chunks_exact_mut(2 * V::LANES) {
                let [a, b] = load::<V>(row);
                let powers = [math::exp((a - largest[0]) * scale), math::exp((b - largest[1]) * scale)];
                sums = [sums[0] + powers[0], sums[1] + powers[1]];
                store(powers, row);
            }
            let inverse = [V::splat(1.0) / sums[0], V::splat(1.0) / sums[1]];
            for row in values.chunks_exact_mut(2 * V::LANES) {
                let [a, b] = load::<V>(row);
                store([a * inverse[0], b * inverse[1]], row);
            }
        }
        dispatch!(kernel(&mut self.values, scale));
    }

    /// Replaces the gradient `g` of the softmax `weights` with that of the logits, `scale weights (g - Σ weights g)`.
    /// Sets `expected`, which has one row, to that sum.
    pub(super) fn softmax_gradient(&mut self, weights: &Self, scale: f32, expected: &mut Self) {
        #[inline(always)]
        fn kernel<V: Vector>(gradient: &mut [f32], weights: &[f32], scale: f32, expected: &mut [f32]) {
            let (scale, mut sums) = (V::splat(scale), [V::zero(); 2]);
            for (g, weights) in gradient.chunks_exact(2 * V::LANES).zip(weights.chunks_exact(2 * V::LANES)) {
                let (g, weights) = (load::<V>(g), load::<V>(weights));
                sums = [g[0].mul_add(weights[0], sums[0]), g[1].mul_add(weights[1], sums[1])];
            }
            for (row, weights) in gradient.chunks_exact_mut(2 * V::LANES).zip(weights.chunks_exact(2 * V::LANES)) {
                let (g, weights) = (load::<V>(row), load::<V>(weights));
                store([(g[0] - sums[0]) * weights[0] * scale, (g[1] - sums[1]) * weights[1] * scale], row);
            }
            store(sums, expected);
        }
        dispatch!(kernel(&mut self.values, &weights.values, scale, &mut expected.values));
    }

    /// Writes the transpose of as many columns as `to` has rows.
    pub(super) fn store(&self, queries: usize, to: ViewMut) {
        copy(self.by_query(queries), to);
    }

    /// Sets or adds to `sum` the product of this panel's columns with a matrix that has one row for each query.
    pub(super) fn contract(&self, by_query: View, sum: &mut [f32], first: bool) {
        let sum = ViewMut::new(sum, self.rows, by_query.width(), by_query.width());
        multiply(
            self.view().columns(0..by_query.height()),
            by_query.as_right(&mut None),
            sum,
            Onto::result_unless(first),
        );
    }
}

#[inline(always)]
fn load<V: Vector>(row: &[f32]) -> [V; 2] {
    [V::load(row), V::load(&row[V::LANES..])]
}

#[inline(always)]
fn store<V: Vector>([a, b]: [V; 2], row: &mut [f32]) {
    a.store(row);
    b.store(&mut row[V::LANES..]);
}
