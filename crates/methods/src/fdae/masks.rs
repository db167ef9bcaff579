//! FDAE's masks: the decoder that all mask codes share, and the two penalties.

use burn::tensor::{Tensor, activation::log_softmax};
use factorflow_kernels::{matmul, upsample};
use factorflow_nn::{
    layers::{Conv, GroupNorm, Linear},
    params::{Scope, Weights},
    tensors::identity,
};

struct Block {
    before: GroupNorm,
    conv: Conv,
    after: GroupNorm,
}

pub(super) struct MaskDecoder {
    stem: Linear,
    first: [usize; 3],
    blocks: Vec<Block>,
    head: Conv,
}

impl MaskDecoder {
    /// From codes of some `width` to maps of these sides. Each of `widths` is a block's, which doubles the map.
    pub(super) fn new(mut scope: Scope, width: usize, widths: &[usize], groups: usize, sides: [usize; 2]) -> Self {
        let first = [sides[0] >> widths.len(), sides[1] >> widths.len(), widths[0]];
        let stem = Linear::new(scope.sub("stem"), width, first.iter().product());
        let blocks = widths.iter().enumerate().map(|(index, &to)| {
            let (mut scope, from) = (scope.sub(format!("blocks.{index}")), widths[index.saturating_sub(1)]);
            Block {
                before: GroupNorm::new(scope.sub("before"), from, groups, 1e-5),
                conv: Conv::same(scope.sub("conv"), 3, from, to),
                after: GroupNorm::new(scope.sub("after"), to, groups, 1e-5),
            }
        });
        let blocks = blocks.collect();
        Self { stem, first, blocks, head: Conv::same(scope.sub("head"), 3, widths[widths.len() - 1], 1) }
    }

    /// `ln M`: from `[batch, N, width]` to `[batch, N, positions]`. The `N` masks sum to 1 at each position.
    pub(super) fn forward(&self, w: &Weights, codes: Tensor<3>) -> Tensor<3> {
        let ([batch, count, _], [height, width, channels]) = (codes.dims(), self.first);
        let mut x = self.stem.forward(w, w.input(codes)).reshape([batch * count, height, width, channels]);
        for Block { before, conv, after } in &self.blocks {
            x = after
                .silu(w, conv.forward(w, upsample(before.forward(w, x, None, factorflow_nn::Activation::Identity))));
        }
        log_softmax(w.output(self.head.forward(w, x)).reshape([batch as i32, count as i32, -1]), 1)
    }
}

/// The mean over positions of `-Σ_n M_n ln M_n`, from `ln M`.
pub(super) fn entropy(log_masks: Tensor<3>) -> Tensor<1> {
    -(log_masks.clone().exp() * log_masks).sum_dim(1).mean()
}

/// The mean over `i ≠ j` of `|Σ_batch c_i · c_j| / N²`, of `[batch, N, width]` codes, centred and of unit length.
pub(super) fn decorrelation(codes: Tensor<3>) -> Tensor<1> {
    let ([batch, count, width], device) = (codes.dims(), codes.device().without_autodiff());
    let centred = codes.clone() - codes.mean_dim(0);
    let c = centred.clone() / (centred.square().sum_dim(2) + 1e-12).sqrt();
    let c = c.swap_dims(0, 1).reshape([1, count, batch * width]);
    let products = matmul(c.clone(), c.swap_dims(1, 2)).abs() * (-identity(count, &device) + 1.0);
    products.sum() / (count.pow(3) * (count - 1)).max(1) as f32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, tensor};

    #[test]
    fn the_penalties_are_those_worked_out_by_hand() {
        // One position is shared evenly, and the other is not shared.
        assert_close(entropy(tensor(&[0.5, 1.0, 0.5, 1e-30], [1, 2, 2]).log()), &[2f32.ln() / 2.0]);
        // Centred, the first codes are ±(1, 0) and the second ∓(3, 4): each image has a cosine of -0.6.
        let codes = tensor(&[6., 5., -3., -4., 4., 5., 3., 4.], [2, 2, 2]);
        assert_close(decorrelation(codes), &[2.0 * 0.6 / 4.0]);
    }
}
