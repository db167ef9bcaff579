//! The best split of one node, found exactly while visiting few of its rows.
//!
//! With n rows whose residuals sum to S, and n_L rows summing to S_L on the left, a split gains
//!
//! ```text
//! S_L^2 / n_L + S_R^2 / n_R - S^2 / n  =  n D^2 / (n_L n_R),    D = S_L - n_L S / n.
//! ```
//!
//! Across a block of c rows, D travels no further than T = sum |r| + c |S / n|. So inside the block
//! |D| <= (|D_start + D_end| + T) / 2, and n_L n_R is least at one of the block's ends. That bounds the gain.

use super::blocks::{BlockSums, LANES, SortedCodes};
use super::members::{self, WORD};
use crate::random::mix;
use crate::vector::{ROUNDER, larger, smaller};
use std::array::from_fn;

/// Bounds are widened by this factor, far more than their rounding error.
const MARGIN: f64 = 1.0 + 1e-6;

/// Some of the training rows: how many, and the sum of their residuals.
#[derive(Clone, Copy)]
pub(super) struct Totals {
    pub(super) count: f64,
    pub(super) sum: f64,
}

/// A node of the tree being grown: the rows whose entry in `node_of` is `id`.
pub(super) struct Node<'a> {
    pub(super) id: u8,
    pub(super) totals: Totals,
    pub(super) sums: &'a BlockSums,
    pub(super) node_of: &'a [u8],
    pub(super) residuals: &'a [f64],
    /// Decides between codes with equal gains.
    pub(super) seed: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Split {
    /// The code's place in [`SortedCodes::codes`].
    pub(super) code: usize,
    /// The positions, in its sorted order, of the node's last row on the left and first row on the right.
    pub(super) between: (usize, usize),
    pub(super) left: Totals,
    pub(super) gain: f64,
}

/// What is known of one block of each code of a group.
#[derive(Clone, Copy, Default)]
struct Summary {
    count_before: [f64; LANES],
    sum_before: [f64; LANES],
    /// No split after one of the block's rows gains more. Negative if there is no such split.
    bound: [f64; LANES],
}

/// The memory of a search, kept between nodes.
pub(super) struct Search<'a> {
    train: &'a SortedCodes,
    /// By group, then block.
    summaries: Vec<Summary>,
}

impl<'a> Search<'a> {
    pub(super) fn new(train: &'a SortedCodes) -> Self {
        let summaries = vec![Summary::default(); train.codes.len().div_ceil(LANES) * train.blocks];
        Self { train, summaries }
    }

    /// The split that gains most; `None` if the node's residuals, or all its codes, are constant.
    #[inline(always)]
    pub(super) fn best(&mut self, node: &Node) -> Option<Split> {
        if node.totals.count < 2.0 || self.train.codes.is_empty() {
            return None;
        }
        let (end_gain, likely) = self.summarise(node);
        // No gain exceeds the node's sum of squares, so the rows need a visit only if every gain is tiny.
        let negligible = node.totals.count * f64::EPSILON;
        if end_gain <= negligible && sum_of_squares(node) <= negligible {
            return None;
        }
        let mut best = None;
        self.search_block(node, likely, &mut best);
        for (group, summaries) in self.summaries.chunks(self.train.blocks).enumerate() {
            for (block, summary) in summaries.iter().enumerate() {
                let to_beat = best.map_or(0.0, |best| best.gain);
                let lanes = (0..LANES).fold(0, |lanes, i| lanes | u64::from(summary.bound[i] >= to_beat) << i);
                for code in members::ones(lanes).map(|lane| group * LANES + lane) {
                    if code < self.train.codes.len() && (code, block) != likely {
                        self.search_block(node, (code, block), &mut best);
                    }
                }
            }
        }
        best
    }

    /// Fills in the summaries. Gives the largest gain at the end of a block, and that code and block.
    #[inline(always)]
    fn summarise(&mut self, node: &Node) -> (f64, (usize, usize)) {
        let Totals { count: n, sum: total } = node.totals;
        let (mean, row_mass) = (total / n, self.train.row_mass);
        let per_mass = 1.0 / row_mass;
        let mut best = (-1.0, (0, 0));
        for (group, (cells, summaries)) in
            node.sums.0.iter().zip(self.summaries.chunks_mut(self.train.blocks)).enumerate()
        {
            let (mut count, mut sum, mut deviation) = ([0.0; LANES], [0.0; LANES], [0.0; LANES]);
            let (mut top, mut top_block) = ([-1.0; LANES], [0usize; LANES]);
            for (block, (cells, summary)) in cells.iter().zip(summaries).enumerate() {
                let (added, mass): ([f64; LANES], [f64; LANES]) =
                    (from_fn(|i| cells[i].sum), from_fn(|i| cells[i].mass));
                let mut bound = [0.0; LANES];
                (summary.count_before, summary.sum_before) = (count, sum);
                for i in 0..LANES {
                    let rows = (mass[i] * per_mass + ROUNDER) - ROUNDER;
                    let travel = (mass[i] - rows * row_mass) + rows * mean.abs();
                    let (first, last) = (count[i] + 1.0, smaller(count[i] + rows, n - 1.0));
                    count[i] += rows;
                    sum[i] += added[i];
                    let end = sum[i] - count[i] * mean;
                    let reach = (deviation[i] + end).abs() + travel;
                    deviation[i] = end;
                    let at_last = larger(last * (n - last), 1.0);
                    let most = reach * reach * (0.25 * MARGIN * n) / smaller(first * (n - first), at_last);
                    bound[i] = if first <= last { most } else { -1.0 };
                    let gain = end * end / at_last;
                    top_block[i] = if gain > top[i] { block } else { top_block[i] };
                    top[i] = larger(gain, top[i]);
                }
                summary.bound = bound;
            }
            for (code, (gain, block)) in (group * LANES..self.train.codes.len()).zip(top.into_iter().zip(top_block)) {
                if gain * n > best.0 {
                    best = (gain * n, (code, block));
                }
            }
        }
        best
    }

    /// Tries the split after each of the node's rows in one block.
    #[inline(always)]
    fn search_block(&self, node: &Node, (code, block): (usize, usize), best: &mut Option<Split>) {
        let sorted = &self.train.codes[code];
        let summary = &self.summaries[code / LANES * self.train.blocks + block];
        let mut left = Totals { count: summary.count_before[code % LANES], sum: summary.sum_before[code % LANES] };
        let Totals { count: n, sum: total } = node.totals;
        let mut to_beat = best.map_or(0.0, |best| best.gain) / MARGIN;
        let start = block * self.train.block_rows;
        let end = (start + self.train.block_rows).min(self.train.rows);
        for (piece, rows) in sorted.order[start..end].chunks(WORD).enumerate() {
            for member in members::among(rows, node.node_of, node.id) {
                left = Totals { count: left.count + 1.0, sum: left.sum + node.residuals[rows[member] as usize] };
                // n D, in a form that only changes sign when left and right trade places.
                let scaled = left.sum * (n - left.count) - (total - left.sum) * left.count;
                let (above, below) = (scaled * scaled, n * left.count * (n - left.count));
                if above < to_beat * below || below == 0.0 {
                    continue;
                }
                let position = start + piece * WORD + member;
                let next = self.next_member(node, code, position, end);
                let split = Split { code, between: (position, next), left, gain: above / below };
                let separates = sorted.values[position] < sorted.values[next];
                if separates && best.is_none_or(|best| beats(&split, &best, node.seed)) {
                    *best = Some(split);
                    to_beat = split.gain / MARGIN;
                }
            }
        }
    }

    /// The position of the node's first row after `position`, whose block ends at `end`.
    #[inline(always)]
    fn next_member(&self, node: &Node, code: usize, position: usize, end: usize) -> usize {
        let SortedCodes { rows, block_rows, blocks, .. } = *self.train;
        let (order, cells) = (&self.train.codes[code].order, &node.sums.0[code / LANES]);
        let in_node = |&position: &usize| node.node_of[order[position] as usize] == node.id;
        let in_later_block = || {
            let block = (end / block_rows..blocks).find(|&block| cells[block][code % LANES].mass > 0.0)?;
            (block * block_rows..rows).find(in_node)
        };
        (position + 1..end).find(in_node).or_else(in_later_block).expect("a row is on the right")
    }
}

/// Equal gains go to a random code, so that duplicates share their importance, and then to the lowest threshold.
fn beats(split: &Split, best: &Split, seed: u64) -> bool {
    let rank = |split: &Split| (mix(seed, split.code as u64), split.between);
    split.gain > best.gain || (split.gain == best.gain && rank(split) < rank(best))
}

/// The sum of (r - mean r)^2 over the node.
#[inline(always)]
fn sum_of_squares(node: &Node) -> f64 {
    let mean = node.totals.sum / node.totals.count;
    let mut squares = [0.0; 8];
    for (ids, residuals) in node.node_of.chunks(8).zip(node.residuals.chunks(8)) {
        for ((square, &id), r) in squares.iter_mut().zip(ids).zip(residuals) {
            *square += if id == node.id { (r - mean) * (r - mean) } else { 0.0 };
        }
    }
    squares.iter().sum()
}
