//! A whole dataset's codes, and the representations that are scored.

use std::{io::Write, path::Path};

use factorflow_base::During;
use factorflow_data::{Dataset, Items, Mapped, Progress};
use factorflow_metrics as metrics;
use ndarray::{Array2, Array3, ArrayView3, Axis};
use rayon::prelude::*;

use crate::{Error, Model, Representation, arguments::require_items};

/// Applies a representation to `[n, units, width]`. Scalars are taken as they are, so they have to be what is given.
pub(crate) fn represent(representation: Representation, units: ArrayView3<f32>) -> Result<Array2<f32>, Error> {
    let how = match representation {
        Representation::Pca => metrics::Representation::Pca,
        Representation::Pca36 => metrics::Representation::Pca36,
        Representation::Sum => metrics::Representation::Sum,
        _ => metrics::Representation::Flat,
    };
    how.check(units.dim().1, units.dim().2)?;
    Ok(metrics::represent(units, how))
}

/// The scalars and codes of every row of a dataset. The codes can be gigabytes, so they lie in a temporary file.
pub struct Encoded {
    scalars: Array3<f32>,
    codes: Mapped,
    width: usize,
}

impl Encoded {
    /// Encodes every row, in order.
    pub fn new(model: &Model, dataset: &Dataset, progress: &dyn Progress) -> Result<Self, Error> {
        Self::of_rows(model, dataset.len(), |rows| model.try_rows(dataset, rows), progress)
    }

    /// Encodes images or meshes, such as [`Model::load`] and [`Model::prepare`] give.
    #[doc(hidden)]
    pub fn of_items(model: &Model, items: &Items, progress: &dyn Progress) -> Result<Self, Error> {
        require_items(items, model.shape())?;
        let size = model.shape().values();
        let span = |rows: &[usize]| rows[0] * size..(rows[0] + rows.len()) * size;
        match items {
            Items::Images(all) => {
                Self::of_rows(model, all.len() / size, |rows| Ok(Items::Images(all[span(rows)].to_vec())), progress)
            }
            Items::Meshes(all) => {
                Self::of_rows(model, all.len() / size, |rows| Ok(Items::Meshes(all[span(rows)].to_vec())), progress)
            }
        }
    }

    fn of_rows(
        model: &Model,
        count: usize,
        items: impl Fn(&[usize]) -> Result<Items, Error> + Sync,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        let folder = std::env::temp_dir();
        let failed = |result| During::during(result, "keep the codes in", Path::new(&folder));
        let mut file = tempfile::tempfile().during("keep the codes in", &folder)?;
        let (rows, mut scalars, mut width): (Vec<usize>, _, _) = ((0..count).collect(), Vec::new(), 0);
        let encode = |rows: &[usize]| {
            let scalars = model.encode(&items(rows)?)?;
            Ok((model.codes(scalars.view())?, scalars))
        };
        // Batches side by side keep every core busy, also while one of them is being read or converted.
        let side_by_side = model.device.concurrent_batches();
        for chunk in rows.chunks(side_by_side * model.batch()) {
            let batches: Result<Vec<_>, Error> = chunk.par_chunks(model.batch()).map(encode).collect();
            for (codes, batch) in batches? {
                width = codes.dim().2;
                failed(file.write_all(bytemuck::cast_slice(&codes.into_raw_vec_and_offset().0)))?;
                scalars.push(batch);
            }
            progress.update("encoding", (chunk[0] + chunk.len()) as u64, Some(rows.len() as u64));
        }
        let views: Vec<_> = scalars.iter().map(|chunk| chunk.view()).collect();
        let scalars = ndarray::concatenate(Axis(0), &views).expect("a dataset has rows, and the chunks are alike");
        // SAFETY: the file has no name, and its only handle is dropped here.
        let codes = unsafe { Mapped::new(&file) }.during("read the codes in", &folder)?;
        Ok(Self { scalars, codes, width })
    }

    /// `[n, units, width]`
    pub fn codes(&self) -> ArrayView3<'_, f32> {
        let (rows, units, _) = self.scalars.dim();
        ArrayView3::from_shape([rows, units, self.width], bytemuck::cast_slice(&self.codes))
            .expect("written in this shape")
    }

    /// `[n, d]`
    pub fn represent(&self, representation: Representation) -> Result<Array2<f32>, Error> {
        represent(
            representation,
            if representation == Representation::Scalars { self.scalars.view() } else { self.codes() },
        )
    }
}
