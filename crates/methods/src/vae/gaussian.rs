//! The posteriors of a VAE, and the terms that its variants are made of.

use burn::tensor::Tensor;
use factorflow_nn::tensors::log_sum_exp;
use factorflow_train::method::halves;

/// A diagonal Gaussian for each sample. Both parts are `[batch, units]`.
#[derive(Clone)]
pub(crate) struct Gaussian {
    pub(crate) mean: Tensor<2>,
    pub(crate) log_variance: Tensor<2>,
}

impl Gaussian {
    /// From an encoder's outputs: the means, and then the logarithms of the variances.
    pub(crate) fn new(both: Tensor<2>) -> Self {
        let units = both.dims()[1] / 2;
        Self { mean: both.clone().narrow(1, 0, units), log_variance: both.narrow(1, units, units) }
    }

    pub(crate) fn sample(&self, noise: Tensor<2>) -> Tensor<2> {
        self.mean.clone() + (self.log_variance.clone() * 0.5).exp() * noise
    }

    /// The divergence from the standard normal, summed over units and averaged over the batch.
    pub(crate) fn kl(&self) -> Tensor<1> {
        let Self { mean, log_variance } = self.clone();
        (mean.square() + log_variance.clone().exp() - log_variance - 1.0).sum_dim(1).mean() * 0.5
    }

    /// Chen et al.'s estimate from one batch of samples `z`: the mean of `log q(z) - sum_l log q(z_l)`.
    ///
    /// As in disentanglement_lib, the constant `(units - 1) log(batch x rows)` is left out, so it can be negative.
    pub(crate) fn total_correlation(&self, z: Tensor<2>) -> Tensor<1> {
        let [mean, log_variance] = [&self.mean, &self.log_variance].map(|part| part.clone().unsqueeze::<3>());
        // `[sample, posterior, unit]`. The densities' constant cancels.
        let densities = ((z.unsqueeze_dim(1) - mean).square() * (-log_variance.clone()).exp() + log_variance) * -0.5;
        (log_sum_exp(densities.clone().sum_dim(2), 1) - log_sum_exp(densities, 1).sum_dim(2)).mean()
    }

    /// Ada-GVAE, on a batch of pairs. A unit is shared if the divergence between the members is below the middle of
    /// the pair's smallest and largest. Both members then get their average mean and variance.
    pub(crate) fn shared(self) -> Self {
        let variance = self.log_variance.exp();
        let [[mean_1, mean_2], [variance_1, variance_2]] =
            [&self.mean, &variance].map(|part| halves(part.clone().without_autodiff()));
        let ratio = variance_1 / variance_2.clone();
        let kl = ratio.clone() + (mean_2 - mean_1).square() / variance_2 - ratio.log();
        let middle = (kl.clone().max_dim(1) + kl.clone().min_dim(1)) * 0.5;
        let pull = (kl - middle).lower_elem(0.0).float() * 0.5;
        let averaged = |part: Tensor<2>| {
            let [a, b] = halves(part);
            let keep = -pull.clone() + 1.0;
            Tensor::cat(vec![a.clone() * keep.clone() + b.clone() * pull.clone(), b * keep + a * pull.clone()], 0)
        };
        Self { mean: averaged(self.mean), log_variance: averaged(variance).log() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, tensor};

    fn rows<const N: usize>(rows: [[f32; N]; 2]) -> Tensor<2> {
        tensor(rows.as_flattened(), [2, N])
    }

    #[test]
    fn samples_and_the_divergence_follow_their_closed_forms() {
        let q = Gaussian { mean: rows([[0., 0.], [3., 0.]]), log_variance: rows([[1., 1.], [1., 4.]]).log() };
        assert_close(q.sample(rows([[1.; 2]; 2])), &[1., 1., 4., 2.]);
        assert_close(q.kl(), &[(4.5 + 0.5 * (3.0 - 4f32.ln())) / 2.0]);
    }

    #[test]
    fn units_that_tell_the_same_have_one_bit_of_total_correlation() {
        let of = |mean: [[f32; 2]; 2]| {
            Gaussian { mean: rows(mean), log_variance: rows([[0.; 2]; 2]) }.total_correlation(rows(mean))
        };
        // The constant that is left out is ln 2 here.
        assert_close(of([[0., 0.], [50., 50.]]) + 2f32.ln(), &[2f32.ln()]);
        assert_close(of([[0., 0.], [50., 0.]]) + 2f32.ln(), &[0.0]);
    }

    #[test]
    fn only_the_units_that_differ_little_are_averaged() {
        let variance = rows([[1., 1., 1.], [3., 1., 1.]]);
        let q = Gaussian { mean: rows([[0., 0., 0.], [1., 5., 4.]]), log_variance: variance.log() }.shared();
        assert_close(q.mean, &[0.5, 0., 0., 0.5, 5., 4.]);
        assert_close(q.log_variance.exp(), &[2., 1., 1., 2., 1., 1.]);
    }
}
