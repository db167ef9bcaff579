//! ClosedForm (Shen and Zhou, 2021): the directions that change a generator's styles most.

use burn::tensor::Tensor;
use factorflow_kernels::matmul;
use factorflow_nn::params::Weights;

use crate::gan::{Directions, Generator};

#[derive(Clone, Debug)]
pub(crate) struct ClosedForm;

impl Directions for ClosedForm {
    fn matrix(generator: &Generator, w: &Weights) -> Tensor<2> {
        gram(generator.styles(w))
    }
}

/// `AᵀA`, where the rows of `A` are the columns of `styles`, each scaled to unit length.
fn gram(styles: Tensor<2>) -> Tensor<2> {
    let a_t = (styles.clone() / (styles.square().sum_dim(0) + 1e-12).sqrt()).unsqueeze::<3>();
    matmul(a_t.clone(), a_t.swap_dims(1, 2)).flatten(0, 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, tensor};

    #[test]
    fn every_style_counts_alike() {
        // The styles are (3, 4), (0, 100) and (-1, 0).
        assert_close(gram(tensor(&[3., 0., -1., 4., 100., 0.], [2, 3])), &[1.36, 0.48, 0.48, 1.64]);
    }
}
