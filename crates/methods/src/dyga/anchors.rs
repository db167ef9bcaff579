//! Anchors: the means of a Gaussian mixture over each unit's tokens, towards which every token is drawn a little.

use burn::tensor::Tensor;
use factorflow_base::{
    Error,
    random::keyed,
    rules::{self, Checked},
};
use factorflow_kernels::unit_linear;
use factorflow_nn::{
    layers::Statistics,
    params::{Init, Layout, Param, Weights},
    tensors::{read_finite, upload},
};
use factorflow_train::method::{AfterStep, Codec};
use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::mixture::{self, COMPONENTS, Quadratic};

/// Each unit stores `32 width²` numbers.
const MAX_WIDTH: usize = 128;

/// `[anchors]`
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AnchorConfig {
    /// The most of the way to its anchor that a token is moved; 0 is no anchors.
    pub(crate) blend: f64,
    /// Steps between fits.
    every: u64,
    /// The most images that a fit looks at.
    rows: usize,
}

impl Default for AnchorConfig {
    fn default() -> Self {
        Self { blend: 0.0, every: 1_000, rows: 10_000 }
    }
}

impl AnchorConfig {
    pub(crate) fn check(&self, token_width: usize) -> Checked {
        rules::within("anchors.blend", self.blend, 0.0..=1.0)?;
        rules::within("anchors.every", self.every, 1..=rules::MAX_STEPS)?;
        rules::within("anchors.rows", self.rows, 1..=100_000)?;
        let rule = format!("needs a `model.token_width` of at most {MAX_WIDTH}");
        rules::require(self.blend == 0.0 || token_width <= MAX_WIDTH, "anchors.blend", rule)
    }
}

/// A token `c` has the score `level - |c whitening + offset|² / 2` under each component: its log density, weighted.
pub(crate) struct Anchors {
    config: AnchorConfig,
    means: Param<3>,
    whitening: Param<3>,
    offsets: Param<2>,
    levels: Param<2>,
    /// 0 until the first fit, and then 1.
    fitted: Param<1>,
}

impl Anchors {
    /// None if they are off.
    pub(crate) fn new(layout: &mut Layout, config: AnchorConfig, [units, width]: [usize; 2]) -> Option<Self> {
        let mut scope = layout.scope("anchors");
        (config.blend > 0.0).then(|| Self {
            config,
            means: scope.statistic("means", [units, COMPONENTS, width], Init::ZERO),
            whitening: scope.statistic("whitening", [units, width, COMPONENTS * width], Init::ZERO),
            offsets: scope.statistic("offsets", [units, COMPONENTS * width], Init::ZERO),
            levels: scope.statistic("levels", [units, COMPONENTS], Init::ZERO),
            fitted: scope.statistic("fitted", [1], Init::ZERO),
        })
    }

    /// `(1 - λ) c + λ a` with `λ = blend exp(-Σ|c - a| / Σ|c|)`, for each token `c` and its anchor `a`.
    ///
    /// Neither `λ` nor `a` has a gradient. From and to `[batch, units, width]`.
    pub(crate) fn blend(&self, w: &Weights, tokens: Tensor<3>) -> Tensor<3> {
        let (c, [batch, units, width]) = (tokens.clone().without_autodiff(), tokens.dims());
        let white = unit_linear(c.clone(), w.get(self.whitening), w.get(self.offsets));
        let distances = white.reshape([batch, units, COMPONENTS, width]).square().sum_dim(3).flatten::<3>(2, 3);
        let scores = w.get(self.levels).unsqueeze() - distances * 0.5;
        let best = (scores.clone() - scores.max_dim(2)).greater_equal_elem(0.0).float();
        let no_bias = Tensor::zeros([units, width], &w.device());
        let a = unit_linear(best.clone() / best.sum_dim(2), w.get(self.means), no_bias);

        let away = (c.clone() - a.clone()).abs().sum_dim(2) / (c.abs().sum_dim(2) + 1e-6);
        let lambda = (-away.clamp_max(30.0)).exp() * (w.get(self.fitted) * self.config.blend).unsqueeze();
        tokens * (-lambda.clone() + 1.0) + a * lambda
    }

    /// When it is time, new anchors for the codes that the `method` now gives.
    pub(crate) fn refit(&self, method: &dyn Codec, after: &AfterStep) -> Result<Statistics, Error> {
        let AfterStep { step, weights: w, samples, .. } = *after;
        if !step.is_multiple_of(self.config.every) {
            return Ok(Vec::new());
        }
        let purpose = format!("anchors.{step}");
        let encode = |images| method.codes(w, method.encode(w, samples.frozen, images));
        match self.fit(samples.map(&purpose, self.config.rows, encode), samples.seed, &purpose) {
            // The trainer says so, with the step and the loss.
            Err(Error::NotFinite) => Ok(Vec::new()),
            fitted => fitted,
        }
    }

    fn fit(&self, tokens: Tensor<3>, seed: u64, purpose: &str) -> Result<Statistics, Error> {
        let ([rows, units, width], device) = (tokens.dims(), tokens.device());
        let values = read_finite(tokens)?;
        let mixtures = (0..units).into_par_iter().map(|unit| {
            let points = DMatrix::from_fn(width, rows, |i, row| f64::from(values[(row * units + unit) * width + i]));
            mixture::fit(&points, &mut keyed(seed, purpose, 1 + unit as u64))
        });

        let places = units * COMPONENTS;
        let [mut means, mut offsets, mut whitenings] = [1, 1, width].map(|rows| vec![0.0; places * rows * width]);
        let mut levels = vec![0.0; places];
        for (unit, components) in mixtures.collect::<Vec<_>>().into_iter().enumerate() {
            // Places that are left over repeat the components.
            for (k, Quadratic { mean, whitening, level }) in (0..COMPONENTS).zip(components.iter().cycle()) {
                let place = unit * COMPONENTS + k;
                levels[place] = *level as f32;
                mean.iter().enumerate().for_each(|(i, &value)| means[place * width + i] = value as f32);
                for (j, row) in whitening.row_iter().enumerate() {
                    offsets[place * width + j] = -row.tr_dot(mean) as f32;
                    let at = |i: usize| ((unit * width + i) * COMPONENTS + k) * width + j;
                    row.iter().enumerate().for_each(|(i, &value)| whitenings[at(i)] = value as f32);
                }
            }
        }
        let params = [self.means.flat(), self.whitening.flat(), self.offsets.flat(), self.levels.flat(), self.fitted];
        let values = [means, whitenings, offsets, levels, vec![1.0]].map(|all| (all.len(), all));
        Ok(params.into_iter().zip(values.map(|(len, all)| upload(all, [len], &device))).collect())
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;
    use factorflow_nn::tensors::download;

    use super::*;

    #[test]
    fn a_token_moves_towards_the_mean_of_its_own_units_cluster_once_they_are_fitted() {
        let (mut layout, device) = (Layout::default(), Device::flex());
        let anchors = Anchors::new(&mut layout, AnchorConfig { blend: 0.1, ..Default::default() }, [2, 2]).unwrap();
        let mut w = layout.initialise(0, &device);
        let tokens = upload(vec![1.0, 2.0, -3.0, -6.0], [1, 2, 2], &device);
        assert_eq!(download(anchors.blend(&w, tokens.clone())), [1.0, 2.0, -3.0, -6.0]);

        // The first unit's tokens are (1, 1) or (9, 9), and the second's are (-4, -4) or (0, 0).
        let rows = [[1.0, 1.0, 0.0, 0.0], [9.0, 9.0, -4.0, -4.0]].repeat(200).concat();
        for (param, value) in anchors.fit(upload(rows, [400, 2, 2], &device), 0, "test").unwrap() {
            w.set(param, value);
        }
        let lambda = 0.1 * (-1f32 / 3.0).exp();
        let expected = [1.0, 2.0 - lambda, -3.0 - lambda, -6.0 + 2.0 * lambda];
        let found = download(anchors.blend(&w, tokens));
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{found:?}");
    }
}
