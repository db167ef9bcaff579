//! A method whose directions are eigenvectors, and whose encoder learns each latent's place along them from its image.

use std::{fmt::Debug, marker::PhantomData, panic::RefUnwindSafe, sync::Arc};

use burn::tensor::Tensor;
use factorflow_base::{Error, rules::Checked};
use factorflow_data::Shape;
use factorflow_kernels::linear;
use factorflow_nn::{
    params::{Init, Layout, Param, Weights},
    solver::Sampler,
    tensors::{dims, read_finite, upload},
};
use factorflow_train::method::{
    Batch, Codec, Common, Experiment, Fit, Frozen, LossWeights, Maps, Noise, Objective, Pass, Recipe, Samples, Stage,
    TrainConfig,
};
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::{
    GENERATOR, Gan, Generator, GeneratorConfig,
    reader::{Reader, ReaderConfig},
};

const DIRECTIONS: &str = "directions";

/// What such methods differ in.
pub(crate) trait Directions: Clone + Debug + RefUnwindSafe + Send + Sync + 'static {
    /// The symmetric matrix, `[width, width]`, whose leading eigenvectors are the directions.
    fn matrix(generator: &Generator, w: &Weights) -> Tensor<2>;
}

/// The tables of such a method.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RegressionConfig<D> {
    generator: GeneratorConfig,
    model: ReaderConfig,
    loss: LossWeights,
    #[serde(skip)]
    directions: PhantomData<D>,
}

impl<D> Default for RegressionConfig<D> {
    fn default() -> Self {
        Self {
            generator: GeneratorConfig::default(),
            model: ReaderConfig::new(10, [32, 32, 64, 64], &[256]),
            loss: LossWeights::new(&[("regression", 1.0), ("inversion", 1.0), ("reconstruction", 1.0)]),
            directions: PhantomData,
        }
    }
}

impl<D: Directions> Recipe for RegressionConfig<D> {
    fn common(&self) -> Common {
        let halved = TrainConfig {
            decay_start: 39_000,
            decay_end: 39_001,
            decay_to: 0.5,
            ..TrainConfig::adam(78_000, 128, 1e-3, 0.0)
        };
        Common { train: halved, ..Common::default() }
    }

    fn check(&self, common: &Common) -> Checked {
        self.generator.check(common.data.size)?;
        self.model.check(common.data.size, self.generator.width)?;
        self.loss.check()
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        let (gan, mut own, mut layout) = (Gan::new(&self.generator, dims(shape)), Layout::default(), Layout::default());
        let axes =
            own.scope(DIRECTIONS).statistic("axes", [self.generator.width, self.model.units], Init::Uniform(1.0));
        let search = Search { layout: own, gan: gan.clone(), axes, matrix: D::matrix };
        let stages = [gan.stage(common), Stage::fit(DIRECTIONS, Arc::new(search), 0)];
        let reader = Reader::new(&mut layout, &self.model, gan, dims(shape));
        Experiment::descending(common, Regression { layout, reader, axes, loss: self.loss.clone() }).after(stages)
    }
}

struct Search {
    layout: Layout,
    gan: Arc<Gan>,
    /// The directions, each divided by the latents' deviation along it.
    axes: Param<2>,
    matrix: fn(&Generator, &Weights) -> Tensor<2>,
}

impl Fit for Search {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn fit(&self, w: &mut Weights, samples: &Samples) -> Result<(), Error> {
        let (generator, frozen, shape) = (&self.gan.generator, samples.frozen.of(GENERATOR), w.get(self.axes).dims());
        let read = |matrix| Ok::<_, Error>(DMatrix::from_vec(shape[0], shape[0], read_finite(matrix)?).cast::<f64>());
        let axes = axes(read((self.matrix)(generator, frozen))?, &read(frozen.get(generator.covariance))?, shape[1]);
        w.set(self.axes, upload(axes.transpose().iter().map(|&value| value as f32).collect(), shape, samples.device));
        Ok(())
    }
}

/// The leading eigenvectors of `matrix` as columns, each scaled so that latents of this `covariance` vary by 1 along it.
fn axes(matrix: DMatrix<f64>, covariance: &DMatrix<f64>, count: usize) -> DMatrix<f64> {
    let eigen = matrix.symmetric_eigen();
    let mut order: Vec<_> = (0..eigen.eigenvalues.len()).collect();
    order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
    let mut axes = eigen.eigenvectors.select_columns(&order[..count]);
    for mut axis in axes.column_iter_mut() {
        // The largest coordinate decides the sign.
        axis /= axis.dot(&(covariance * &axis)).max(1e-12).sqrt().copysign(axis[axis.iamax()]);
    }
    axes
}

struct Regression {
    layout: Layout,
    reader: Reader,
    axes: Param<2>,
    loss: LossWeights,
}

impl Objective for Regression {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn noise_len(&self) -> usize {
        self.reader.gan.generator.width
    }

    fn maps(&self) -> Maps {
        Maps { whole: self.reader.kept + self.reader.gan.kept[0] / 2.0, in_parts: 0.0 }
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        let (Self { reader, .. }, frozen) = (self, &batch.frozen);
        let latents = reader.latents(frozen, batch.noise());
        let centred = latents.clone() - frozen.of(GENERATOR).get(reader.gan.generator.mean);
        let places = linear(centred, frozen.of(DIRECTIONS).get(self.axes), None, None);
        let codes = reader.read(&pass.weights, batch, latents.clone(), 0);
        pass.whole(vec![self.loss.term("regression", (codes.clone() - places).square().mean())]);
        reader.learn_inverse(pass, batch, &self.loss, [codes, latents]);
    }
}

impl Codec for Regression {
    fn units(&self) -> usize {
        self.reader.units
    }

    fn encode(&self, w: &Weights, _: &Frozen, images: Tensor<4>) -> Tensor<3> {
        self.reader.encode(w, images).unsqueeze_dim(2)
    }

    fn decode(
        &self,
        w: &Weights,
        frozen: &Frozen,
        codes: Tensor<3>,
        _: Noise,
        _: &Sampler,
    ) -> Result<Tensor<4>, Error> {
        Ok(self.reader.decode(w, frozen, codes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::trained_by;

    #[test]
    fn axes_are_sorted_eigenvectors_along_which_latents_have_unit_variance() {
        // Its eigenvalues are 5 along (0.6, 0.8, 0), 0 along (0.8, -0.6, 0), and 7 along the last axis.
        let matrix = DMatrix::from_vec(3, 3, vec![1.8, 2.4, 0.0, 2.4, 3.2, 0.0, 0.0, 0.0, 7.0]);
        let covariance = DMatrix::from_diagonal(&vec![4.0, 4.0, 100.0].into());
        assert!(
            (axes(matrix, &covariance, 2) - DMatrix::from_vec(3, 2, vec![0., 0., 0.1, 0.3, 0.4, 0.])).norm() < 1e-9
        );
    }

    #[test]
    fn only_the_regression_trains_the_encoder() {
        let trained = |term| trained_by("ganspace-rooms-small", term, ["encoder.", "inverse."]);
        assert_eq!(
            ["regression", "inversion", "reconstruction"].map(trained),
            [[true, false], [false, true], [false, true]]
        );
    }
}
