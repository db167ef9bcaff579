//! The scores of binned mutual information: MIG (Chen et al., 2018), its two forms for vector units (Fumero et al.,
//! 2021), and Modularity (Ridgeway and Mozer, 2018).

use crate::evaluation::{Evaluation, Outcome, need_two};
use crate::inputs::Inputs;
use crate::learn::kmeans;
use crate::limits::MAX_CLUSTERED_UNITS;
use crate::random::{Purpose, stream};
use crate::represent::{Representation, represent};
use crate::stats::{class_entropy, equal_bins, extent, mean, mutual_information, top_gap};
use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

pub(crate) const BINS: usize = 20;

/// What each code, or unit, tells about each factor in the sampled rows.
pub(crate) struct Information {
    /// I, `[codes, factors]`.
    pub(crate) matrix: Array2<f64>,
    /// H of each factor.
    entropies: Vec<f64>,
}

impl Information {
    /// With each of `codes`, `[rows, codes]`, in equal-width bins.
    pub(crate) fn binned(inputs: &Inputs, codes: ArrayView2<f32>, out: &mut Evaluation) -> Self {
        Self::new(inputs, codes.ncols(), out, |code| {
            let values: Vec<f64> = inputs.sample.iter().map(|&row| codes[[row, code]].into()).collect();
            equal_bins(&values, BINS)
        })
    }

    fn new(inputs: &Inputs, codes: usize, out: &mut Evaluation, bins_of: impl Fn(usize) -> Vec<u16> + Sync) -> Self {
        inputs.note_sample(out);
        let factors: Vec<_> = (0..inputs.factors.count()).map(|j| inputs.classes(j, &inputs.sample)).collect();
        let of_code = |code| {
            let bins = bins_of(code);
            factors.iter().map(|classes| mutual_information(&bins, classes)).collect()
        };
        let rows: Vec<Vec<f64>> = (0..codes).into_par_iter().map(of_code).collect();
        let matrix = Array2::from_shape_fn((codes, factors.len()), |(code, factor)| rows[code][factor]);
        Self { matrix, entropies: factors.iter().map(|classes| class_entropy(classes)).collect() }
    }

    /// (largest I - second largest I) / H, for each factor that varies.
    pub(crate) fn gaps(&self, things: &str) -> Outcome<Vec<Option<f64>>> {
        need_two(self.matrix.nrows(), things)?;
        let columns = self.matrix.columns().into_iter().zip(&self.entropies);
        Ok(columns.map(|(column, &h)| (h > 0.0).then(|| (top_gap(column.iter().copied()) / h).min(1.0))).collect())
    }

    /// The mean over codes of 1 - (sum_j I_j^2 - t) / (t (F - 1)), with t = max_j I_j^2; 0 for a code with t = 0.
    pub(crate) fn modularity(&self) -> Outcome {
        let factors = self.entropies.iter().filter(|&&h| h > 0.0).count();
        need_two(factors, "factors that vary")?;
        let squares = self.matrix.mapv(|information| information * information);
        let of_codes = squares.rows().into_iter().map(|squares| {
            let (_, top) = extent(squares.iter().copied());
            if top > 0.0 { 1.0 - (squares.sum() - top) / (top * (factors - 1) as f64) } else { 0.0 }
        });
        Ok(mean(of_codes).unwrap_or(0.0))
    }
}

/// The gaps between the units' first principal components.
pub(crate) fn mig_pca(inputs: &Inputs, out: &mut Evaluation) -> Outcome<Vec<Option<f64>>> {
    let (_, units, width) = inputs.units.dim();
    Representation::Pca.check(units, width).map_err(|error| error.to_string())?;
    Information::binned(inputs, represent(inputs.units, Representation::Pca).view(), out).gaps("units")
}

/// The gaps between the units, with each row's k-means cluster in place of its bin.
pub(crate) fn mig_km(inputs: &Inputs, out: &mut Evaluation) -> Outcome<Vec<Option<f64>>> {
    let units = inputs.units.len_of(Axis(1));
    if units > MAX_CLUSTERED_UNITS {
        return Err(format!("too large to cluster: {units} units, where the limit is {MAX_CLUSTERED_UNITS}"));
    }
    out.count("mig_km.fit_rows", inputs.sample.len().min(kmeans::FIT_ROWS));
    out.count("mig_km.centroids", BINS);
    out.count("mig_km.restarts", kmeans::RESTARTS);
    let clusters = |unit| {
        let points = inputs.units.index_axis(Axis(1), unit).select(Axis(0), &inputs.sample);
        kmeans::clusters(points.view(), BINS, &mut stream(inputs.seed, Purpose::Centroids, unit))
    };
    Information::new(inputs, units, out, clusters).gaps("units")
}
