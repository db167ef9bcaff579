//! Traversals: one unit moves, and the others stay.

use anyhow::Result;
use factorflow_core::{Model, Sampler};
use ndarray::{Array2, Array3, s};

use crate::shown::Shown;

pub(crate) struct Traversal {
    /// Scalars, `[units, k]`.
    pub(crate) start: Array2<f32>,
    /// Without an end, a unit moves over its range in the data.
    pub(crate) end: Option<Array2<f32>>,
    pub(crate) frames: usize,
    pub(crate) seed: u64,
}

impl Traversal {
    /// The frames of one unit's way, which is a straight line. All have the same noise.
    pub(crate) fn of_unit(&self, model: &Model, unit: usize, sampler: &Sampler) -> Result<Vec<Shown>> {
        let Self { start, end, frames, seed } = self;
        let ends = |end| [start, end].map(|scalars| scalars.row(unit).to_owned());
        let [from, to] = end.as_ref().map_or_else(|| model.range(unit), ends);
        let mut path = Array3::from_shape_fn((*frames, start.nrows(), start.ncols()), |(_, unit, k)| start[[unit, k]]);
        for frame in 0..*frames {
            let share = frame as f32 / (frames - 1) as f32;
            path.slice_mut(s![frame, unit, ..]).assign(&(&from * (1.0 - share) + &to * share));
        }
        Ok(Shown::of(model, &model.generate(path.view(), &vec![0; *frames], *seed, sampler)?))
    }
}
