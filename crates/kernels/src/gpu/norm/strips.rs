//! How cubes share `[samples, rows, channels]` when they sum down the rows.
//!
//! A cube takes a strip of 32 channels, and a chunk of one sample's rows. Its threads stand in 8 lanes, which take the
//! rows in turn.

use cubecl::prelude::*;

use crate::gpu::buffer::{ALIGNMENT, Buffer, THREADS, bounded};
use crate::gpu::sum::sum_lanes;

const WIDE: usize = 32;
pub(super) const LANES: usize = THREADS / WIDE;
/// Cubes that fill the largest device.
const ENOUGH_CUBES: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Strips {
    pub(super) samples: usize,
    pub(super) channels: usize,
    pub(super) chunks: usize,
    rows: usize,
}

#[derive(CubeLaunch, CubeType)]
pub(super) struct Sizes {
    pub(super) samples: usize,
    pub(super) rows: usize,
    pub(super) channels: usize,
    /// From the first of a [pair](Strips::pair) to the second.
    pub(super) pair_stride: usize,
    chunks: usize,
}

/// What one thread works on. A thread without a channel of its own repeats the last, and has no rows.
#[derive(CubeType)]
pub(super) struct Place {
    pub(super) sample: usize,
    pub(super) chunk: usize,
    pub(super) channel: usize,
    pub(super) lane: usize,
    /// Whether this thread stores its channel's sums.
    pub(super) leads: bool,
    /// Its rows are `start`, `start + LANES` and so on, below `end`.
    pub(super) start: usize,
    pub(super) end: usize,
}

impl Strips {
    pub(super) fn new(samples: usize, rows: usize, channels: usize) -> Self {
        let wanted = ENOUGH_CUBES / (samples * channels.div_ceil(WIDE));
        Self { samples, channels, rows, chunks: wanted.clamp(1, rows.div_ceil(8 * LANES)) }
    }

    fn pair_stride(self) -> usize {
        (self.samples * self.channels).next_multiple_of(ALIGNMENT)
    }

    /// The length of two values for each sample and channel.
    pub(super) fn pair_len(self) -> usize {
        self.pair_stride() + self.samples * self.channels
    }

    pub(super) fn pair(self, both: &Buffer) -> [Buffer; 2] {
        [0, self.pair_stride()].map(|start| both.view(start, self.samples * self.channels))
    }

    pub(super) fn sizes(self) -> SizesLaunch {
        SizesLaunch::new(self.samples, bounded(self.rows), self.channels, self.pair_stride(), self.chunks)
    }

    pub(super) fn grid(self, x: &Buffer) -> CubeCount {
        x.cubes(self.samples * self.chunks * self.channels.div_ceil(WIDE))
    }
}

/// Spare cubes get a sample past the last, and have to end.
#[cube]
pub(super) fn place(sizes: &Sizes) -> Place {
    let strips = sizes.channels.div_ceil(WIDE);
    let chunk = CUBE_POS / strips % sizes.chunks;
    let channel = CUBE_POS % strips * WIDE + UNIT_POS as usize % WIDE;
    let lane = UNIT_POS as usize / WIDE;
    let chunk_rows = sizes.rows.div_ceil(sizes.chunks);
    let inside = channel < sizes.channels;
    Place {
        sample: CUBE_POS / strips / sizes.chunks,
        chunk,
        channel: channel.min(sizes.channels - 1),
        lane,
        leads: inside && lane == 0,
        start: chunk * chunk_rows + lane,
        end: select(inside, ((chunk + 1) * chunk_rows).min(sizes.rows), 0usize),
    }
}

/// The index of the thread's channel in one of its sample's rows.
#[cube]
pub(super) fn index(sizes: &Sizes, at: &Place, row: usize) -> usize {
    (at.sample * sizes.rows + row) * sizes.channels + at.channel
}

/// The index of a channel's first value in pair number `pair` of a row of them.
#[cube]
pub(super) fn in_pair(sizes: &Sizes, pair: usize, sample: usize, channel: usize) -> usize {
    pair * (sizes.pair_stride + sizes.samples * sizes.channels) + sample * sizes.channels + channel
}

/// The sum of `value` over the lanes of the thread's channel. The whole cube calls it.
#[cube]
pub(super) fn across_lanes(value: f32) -> f32 {
    sum_lanes(value, UNIT_POS as usize % WIDE, WIDE)
}

/// Sums two values over the lanes, into the chunk's pair of `parts`. The whole cube calls it.
#[cube]
pub(super) fn store_sums(parts: &mut [f32], sizes: &Sizes, at: &Place, first: f32, second: f32) {
    let first = across_lanes(first);
    let second = across_lanes(second);
    if at.leads {
        let index = in_pair(sizes, at.chunk, at.sample, at.channel);
        parts[index] = first;
        parts[index + sizes.pair_stride] = second;
    }
}
