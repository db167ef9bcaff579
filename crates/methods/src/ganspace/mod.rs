//! GANSpace (Härkönen et al., 2020): the directions in which a generator's latents vary most.

use burn::tensor::Tensor;
use factorflow_nn::params::Weights;

use crate::gan::{Directions, Generator};

#[derive(Clone, Debug)]
pub(crate) struct GanSpace;

impl Directions for GanSpace {
    fn matrix(generator: &Generator, w: &Weights) -> Tensor<2> {
        w.get(generator.covariance)
    }
}
