//! Copying many tensors into one buffer, many to a launch, and summing their squares on the way.

use burn::tensor::DType;
use cubecl::prelude::*;

use crate::gpu::buffer::{ALIGNMENT, Buffer, THREADS, cube_dim};
use crate::gpu::sum::sum_cube;

/// Values for one cube.
pub(super) const CHUNK: usize = 32 * THREADS;
/// More would make a kernel that is slow to compile.
const MOST_SOURCES: usize = 64;
/// The buffers of a launch that are no sources, with room for CubeCL's own.
const OTHER_BINDINGS: usize = 4;

/// The room that a tensor takes. What it leaves of that is zero.
pub(super) fn padded(len: usize) -> usize {
    len.next_multiple_of(ALIGNMENT)
}

/// Where tensors lie in a buffer.
pub(super) struct Segments {
    /// Each one's start and length.
    pub(super) places: Vec<(usize, usize)>,
    len: usize,
}

#[derive(CubeLaunch, CubeType)]
struct Source {
    values: Box<[f32]>,
    start: usize,
    first_cube: usize,
}

impl Segments {
    pub(super) fn new(lens: impl Iterator<Item = usize>) -> Self {
        let mut segments = Self { places: Vec::new(), len: 0 };
        for len in lens {
            segments.places.push((segments.len, len));
            segments.len += padded(len);
        }
        segments
    }

    pub(super) fn cubes(&self) -> usize {
        self.places.iter().map(|(_, len)| len.div_ceil(CHUNK)).sum()
    }

    pub(super) fn copy(&self, sources: &[Buffer]) -> Buffer {
        self.copy_and_square(sources, &sources[0].beside(self.cubes(), DType::F32), 0)
    }

    /// Each of the [cubes](Self::cubes) writes its sum of squares to `squares`, from `first` on.
    pub(super) fn copy_and_square(&self, sources: &[Buffer], squares: &Buffer, mut first: usize) -> Buffer {
        let all = squares.beside(self.len, DType::F32);
        let bindings = all.client().properties().hardware.max_bindings as usize;
        let most = bindings.saturating_sub(OTHER_BINDINGS).clamp(1, MOST_SOURCES);
        for (sources, places) in sources.chunks(most).zip(self.places.chunks(most)) {
            let (mut arguments, mut cubes) = (SequenceArg::new(), 0);
            for (source, &(start, len)) in sources.iter().zip(places) {
                assert_eq!((source.len(), source.dtype()), (len, DType::F32), "a tensor does not fit its parameter");
                arguments.push(SourceLaunch::new(source.arg(), start, cubes));
                cubes += len.div_ceil(CHUNK);
            }
            gather::launch(
                all.client(),
                all.cubes(cubes),
                cube_dim(),
                arguments,
                all.arg(),
                squares.arg(),
                first,
                cubes,
            );
            first += cubes;
        }
        all
    }
}

#[cube(launch)]
fn gather(sources: Sequence<Source>, all: &mut [f32], squares: &mut [f32], first: usize, cubes: usize) {
    if CUBE_POS >= cubes {
        terminate!();
    }
    let mut sum = 0.0f32;
    #[unroll]
    for number in 0..sources.len() {
        let source = sources.index(number);
        if CUBE_POS >= source.first_cube {
            let len = source.values.len();
            let start = (CUBE_POS - source.first_cube) * CHUNK;
            let end = (start + CHUNK).min(len.div_ceil(ALIGNMENT) * ALIGNMENT);
            for index in range_stepped(start + UNIT_POS as usize, end, THREADS) {
                let value = select(index < len, source.values[index.min(len - 1)], 0.0f32);
                all[source.start + index] = value;
                sum += value * value;
            }
        }
    }
    sum = sum_cube(sum);
    if UNIT_POS == 0 {
        squares[first + CUBE_POS] = sum;
    }
}
