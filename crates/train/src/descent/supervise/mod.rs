//! `[supervise]`: a loss by which rows that share a factor's value lie close together in that factor's units.

mod teacher;

use std::mem::take;

use burn::tensor::{FloatDType, Tensor, activation::log_softmax};
use factorflow_nn::params::Weights;

pub(crate) use self::teacher::Teacher;
use crate::method::{Batch, Codec, Term};

/// What a squared distance is multiplied by, to be a logit.
const SHARPNESS: f64 = 2.0;

/// Encodes the labelled items that the `teacher` drew for this batch, and gives their loss.
pub(super) fn term(teacher: &Teacher, codec: &dyn Codec, w: &Weights, batch: &Batch) -> Term {
    let (count, [height, width, channels]) = (2 * teacher.pairs, teacher.medium.dims());
    let items = batch.feed.floats(|draws| take(&mut draws.labelled)).reshape([count, height, width, channels]);
    let comparisons = batch.feed.floats(|draws| take(&mut draws.comparisons)).reshape([-1, count as i32, count as i32]);
    let scalars = codec.encode(&Weights { compute: FloatDType::F32, ..w.clone() }, &batch.frozen, items);
    let losses = teacher.units().enumerate().map(|(factor, units)| {
        let tied = Tensor::cat(units.iter().map(|&unit| scalars.clone().narrow(1, unit, 1)).collect(), 1);
        let [target, barrier] = [0, 1].map(|which| comparisons.clone().narrow(0, 2 * factor + which, 1));
        likeness(tied.flatten(1, 2), target, barrier)
    });
    Term::new("supervision", teacher.weight, Tensor::cat(losses.collect(), 0).mean())
}

/// `-sum_ij target_ij log softmax_j(barrier_ij - 2 |z_i - z_j|^2)`: the cross-entropy of picking, for each row, one with
/// its value. The scalars `z` are not standardised, or units too small for the decoder to notice would do.
fn likeness(z: Tensor<2>, target: Tensor<3>, barrier: Tensor<3>) -> Tensor<1> {
    let distances = (z.clone().unsqueeze_dim::<3>(1) - z.unsqueeze_dim(0)).square().sum_dim(2).reshape(target.dims());
    -(log_softmax(distances * -SHARPNESS + barrier, 2) * target).sum()
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;
    use factorflow_nn::tensors::{download, upload};

    use super::{teacher::comparison, *};

    #[test]
    fn the_loss_is_the_cross_entropy_of_picking_a_row_with_the_same_value() {
        // The first two share a value, the third has another, and the last has none.
        let matrices = comparison(&[0, 1, 2, 3], &[5.0, 5.0, 7.0, f64::NAN], |_, _| false);
        let [target, barrier] = matrices.map(|values| upload(values, [1, 4, 4], &Device::flex()));
        let z = upload(vec![0.0, 0.5, 1.0, 0.1], [4, 1], &Device::flex());
        let expected = ((-1.5f32).exp().ln_1p() + 2f32.ln()) / 2.0;
        assert!((download(likeness(z, target, barrier))[0] - expected).abs() < 1e-6);
    }
}
