//! DisCo's losses, on how an encoder's outputs change when a latent is moved.

use burn::tensor::{Tensor, activation::log_softmax};
use factorflow_kernels::{Likelihood, matmul, summed_error};

/// A negative that is more like the query than this is taken for another name of the same direction.
const FLIPPED: f64 = 0.95;

/// Each row, scaled to unit length.
pub(super) fn unit(rows: Tensor<2>) -> Tensor<2> {
    rows.clone() / (rows.square().sum_dim(1) + 1e-20).sqrt()
}

/// The mean binary cross-entropy, with cosines over the `temperature` as logits. Rows have unit length.
///
/// The target of a positive is 1. That of a negative is 0, or its own cosine if that is above 0.95.
pub(super) fn contrast([queries, positives, negatives]: [Tensor<2>; 3], temperature: f64) -> Tensor<1> {
    let cosines = |keys: Tensor<2>| matmul(queries.clone().unsqueeze(), keys.transpose().unsqueeze());
    let (same, other) = (cosines(positives), cosines(negatives));
    let fixed = other.clone().without_autodiff();
    let flipped = fixed.clone().greater_elem(FLIPPED).float() * fixed;
    let targets = Tensor::cat(vec![same.clone().without_autodiff().ones_like(), flipped], 2);
    let count = targets.dims().iter().product::<usize>() as f32;
    summed_error(Tensor::cat(vec![same, other], 2) / temperature, targets, Likelihood::Bernoulli) / count
}

/// The mean entropy of the softmax of each query over the `temperature`.
pub(super) fn entropy(queries: Tensor<2>, temperature: f64) -> Tensor<1> {
    let log_p = log_softmax(queries / temperature, 1);
    -(log_p.clone().exp() * log_p).sum_dim(1).mean()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, tensor};

    #[test]
    fn the_losses_are_those_worked_out_by_hand() {
        let rows = |values: &[f32]| unit(tensor(values, [values.len() / 2, 2]));
        // The cosines are 0.6 of the positive, and 0.8 and 0.96 of the negatives.
        let found = contrast([rows(&[2., 0.]), rows(&[3., 4.]), rows(&[4., 3., 24., 7.])], 0.5);
        let error = |logit: f32, target: f32| logit.exp().ln_1p() - target * logit;
        assert_close(found, &[(error(1.2, 1.0) + error(1.6, 0.0) + error(1.92, 0.96)) / 3.0]);

        let p = 1.0 / (1.0 + (-1f32).exp());
        let expected = (2f32.ln() - p * p.ln() - (1.0 - p) * (1.0 - p).ln()) / 2.0;
        assert_close(entropy(rows(&[1., 1., 5., 0.]), 1.0), &[expected]);
    }
}
