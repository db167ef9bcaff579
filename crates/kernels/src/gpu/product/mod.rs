//! Matrix products, and convolutions as products: choosing tiles, splitting long sums, and launching.

mod address;
mod cores;
mod kernel;
mod tile;

use burn::tensor::DType;
use cubecl::ir::ElemType;

pub(super) use self::address::{Addressing, phase_sizes};
pub use self::cores::{Audit, audited, exactly, has_tensor_cores};
use self::{
    address::StoredLaunch,
    cores::Arithmetic,
    kernel::{Plan, WorkLaunch},
    tile::Tile,
};
use super::buffer::{Buffer, bounded, cube_dim, vector_size};
use super::sum::{Ending, sum_rows_as};
use crate::conv::Geometry;

/// A stretch of a sum is at least this long, so that making it takes longer than storing it.
const SHORTEST_STRETCH: usize = 256;

/// How a matrix lies in a buffer.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub(super) addressing: Addressing,
    pub(super) row_stride: usize,
    pub(super) batch_stride: usize,
    /// Whether the product takes the transpose of what is stored.
    pub(super) transposed: bool,
}

impl Placement {
    pub(super) fn strided(row_stride: usize, batch_stride: usize) -> Self {
        Self { addressing: Addressing::Strided, row_stride, batch_stride, transposed: false }
    }

    pub(super) fn by(addressing: Addressing) -> Self {
        Self { addressing, ..Self::strided(0, 0) }
    }

    pub(super) fn transposed(self) -> Self {
        Self { transposed: true, ..self }
    }

    /// For a matrix that the product sees as `rows` by `columns`.
    fn stored(self, rows: usize, columns: usize) -> StoredLaunch {
        let (rows, columns) = if self.transposed { (columns, rows) } else { (rows, columns) };
        StoredLaunch::new(bounded(rows), bounded(columns), self.row_stride, bounded(self.batch_stride), self.addressing)
    }
}

/// `batches` products of an `m` by `k` matrix and a `k` by `n` one.
#[derive(Clone, Copy)]
pub(super) struct Product<'a> {
    pub(super) batches: usize,
    pub(super) m: usize,
    pub(super) n: usize,
    pub(super) k: usize,
    pub(super) left: (&'a Buffer, Placement),
    pub(super) right: (&'a Buffer, Placement),
    pub(super) out: Placement,
    /// The result's buffer.
    pub(super) len: usize,
    pub(super) dtype: DType,
    /// The convolution, for the matrices that are addressed by one.
    pub(super) geometry: Geometry,
    pub(super) ending: Ending<'a>,
    /// Where in the result the sums of the right matrix's columns go, as `[batches, n]`.
    pub(super) column_sums_at: Option<usize>,
    /// Whether it stays off the tensor cores.
    pub(super) exact: bool,
}

impl Product<'_> {
    pub(super) fn run(&self) -> Buffer {
        let arithmetic = if self.exact { Arithmetic::EXACT } else { Arithmetic::for_operand(self.left.0) };
        let result = self.run_with(arithmetic);
        cores::audit(self, arithmetic, &result);
        result
    }

    fn phased(&self) -> bool {
        self.out.addressing == Addressing::PhasePixels
    }

    /// How many cubes keep the device busy.
    fn enough_cubes(&self) -> usize {
        2 * self.left.0.client().properties().hardware.num_streaming_multiprocessors.unwrap_or(32) as usize
    }

    fn tiles(&self, [down, across]: [usize; 2]) -> usize {
        self.batches * self.m.div_ceil(down) * self.n.div_ceil(across)
    }

    fn most_stretches(&self) -> usize {
        (self.k / SHORTEST_STRETCH).max(1)
    }

    /// The largest tile that the result fills, and that leaves enough cubes.
    fn tile_sides(&self, arithmetic: Arithmetic) -> [usize; 2] {
        // Without tensor cores, the largest would need more shared memory than WebGPU promises.
        let widest = if arithmetic.staged_for_cores() { 128 } else { 64 };
        let across = self.n.next_power_of_two().clamp(32, widest);
        let suits = |&[down, across]: &[usize; 2]| {
            self.m > down / 2 && self.tiles([down, across]) * self.most_stretches().min(4) >= self.enough_cubes()
        };
        let long_sum = self.most_stretches() >= self.enough_cubes() / 4 && self.m > 64;
        let fitting = [[128, across], [128, across.min(64)]].into_iter().find(|sides| long_sum || suits(sides));
        fitting.unwrap_or([64, across.min(64)])
    }

    fn tile(&self, placement: Placement, side: usize, side_major: bool, extent: usize, arithmetic: Arithmetic) -> Tile {
        let run = match placement.addressing {
            Addressing::Strided if side_major => self.k,
            Addressing::Strided => extent,
            Addressing::Patches => self.geometry.ci,
            _ => self.geometry.co,
        };
        let vector = vector_size(&[run, placement.row_stride, placement.batch_stride]);
        Tile { side, depth: arithmetic.tile_depth(), side_major, vector, padding: arithmetic.padding(side_major) }
    }

    fn run_with(&self, arithmetic: Arithmetic) -> Buffer {
        let Self { batches, m, n, k, left: (left, left_placement), right: (right, right_placement), .. } = *self;
        let sides @ [down, across] = self.tile_sides(arithmetic);
        let plan = Plan {
            left: self.tile(left_placement, down, !left_placement.transposed, m, arithmetic),
            right: self.tile(right_placement, across, right_placement.transposed, n, arithmetic),
            fragment_depth: arithmetic.fragment_depth(),
            column_sums: self.column_sums_at.is_some(),
        };

        let wanted = (self.enough_cubes() / self.tiles(sides)).clamp(1, self.most_stretches());
        let all_steps = k.div_ceil(plan.left.depth);
        let steps = all_steps.div_ceil(wanted);
        let stretches = all_steps.div_ceil(steps);
        let (dtype, ending) = if stretches == 1 { (self.dtype, self.ending) } else { (DType::F32, Ending::NONE) };
        let out = left.beside(stretches * self.len, dtype);
        let work = WorkLaunch::new(
            batches,
            m.div_ceil(down),
            n.div_ceil(across),
            stretches,
            steps,
            bounded(self.len),
            bounded(self.column_sums_at.unwrap_or(0)),
            if self.phased() { 0 } else { n },
            ending.scale,
            ending.residual_scale,
        );
        let types: [ElemType; 4] = [left.element(), right.element(), arithmetic.staged(), out.element()];
        // SAFETY: `locate` admits only the rows and columns of each matrix, and the callers in this module's parent
        // take those, the strides and `len` from shapes that the public operations have checked.
        unsafe {
            kernel::product::launch_unchecked(
                left.client(),
                left.cubes(self.tiles(sides) * stretches),
                cube_dim(),
                plan.left.vector,
                plan.right.vector,
                left.arg(),
                right.arg(),
                ending.bias.map(Buffer::arg).into(),
                ending.residual.map(Buffer::arg).into(),
                out.arg(),
                left_placement.stored(m, k),
                right_placement.stored(k, n),
                self.out.stored(m, n),
                address::windows(&self.geometry, self.phased()),
                work,
                plan,
                types,
            );
        }
        if stretches == 1 { out } else { sum_rows_as(&out, self.len, self.dtype, self.ending) }
    }
}
