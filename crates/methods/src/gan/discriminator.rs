//! StyleGAN2's residual discriminator, and its losses.

use std::f32::consts::FRAC_1_SQRT_2;

use burn::tensor::Tensor;
use factorflow_kernels::{
    Activation::{Identity, LeakyRelu},
    Likelihood, concat_channels, downsample, summed_error,
};
use factorflow_nn::{
    params::{Scope, Weights},
    tensors::Dims,
};

use super::layers::{Dense, Filter};

/// How far [`penalty`] moves each value of an image, as a root mean square.
const STEP: f32 = 0.02;

struct Block {
    convs: [Filter; 2],
    shortcut: Filter,
}

pub(super) struct Discriminator {
    stem: Filter,
    blocks: Vec<Block>,
    last: Filter,
    head: [Dense; 2],
}

impl Discriminator {
    /// The first of the `widths` is the stem's, which takes each patch to one position. Each other halves the map.
    pub(super) fn new(mut scope: Scope, widths: &[usize], patch: usize, [height, width, channels]: Dims) -> Self {
        let blocks = widths.windows(2).enumerate().map(|(at, pair)| {
            let (mut scope, pair) = (scope.sub(format!("blocks.{at}")), [pair[0], pair[1]]);
            Block {
                convs: [Filter::new(&mut scope.sub(0), 3, [pair[0]; 2], 1), Filter::new(&mut scope.sub(1), 4, pair, 2)],
                shortcut: Filter::new(&mut scope.sub("shortcut"), 1, pair, 1),
            }
        });
        let (blocks, inner): (Vec<_>, _) = (blocks.collect(), widths[widths.len() - 1]);
        let area: usize = [height, width].map(|side| (side / patch) >> blocks.len()).iter().product();
        Self {
            stem: Filter::new(&mut scope.sub("stem"), patch, [channels, widths[0]], patch),
            blocks,
            last: Filter::new(&mut scope.sub("last"), 3, [inner + 1, inner], 1),
            head: [(0, [area * inner, inner]), (1, [inner, 1])]
                .map(|(at, widths)| Dense::new(scope.sub(format!("head.{at}")), widths, 0.0, 1.0)),
        }
    }

    /// `D(x)`: the log odds that each image is real, `[batch, 1]`.
    pub(super) fn logits(&self, w: &Weights, images: Tensor<4>) -> Tensor<2> {
        let mut x = self.stem.forward(w, w.input(images), LeakyRelu);
        for Block { convs, shortcut } in &self.blocks {
            let branch = convs.iter().fold(x.clone(), |x, conv| conv.forward(w, x, LeakyRelu));
            x = (branch + shortcut.forward(w, downsample(x), Identity)) * FRAC_1_SQRT_2;
        }
        // One more channel says how much the batch varies.
        let ([batch, height, width, _], rows) = (x.dims(), w.output(x.clone().flatten::<2>(1, 3)));
        let variety = ((rows.clone() - rows.mean_dim(0)).square().mean_dim(0) + 1e-8).sqrt().mean();
        let x = concat_channels(x, w.input(variety).unsqueeze::<4>().expand([batch, height, width, 1]));
        let x = self.head[0].forward(w, self.last.forward(w, x, LeakyRelu).flatten(1, 3), LeakyRelu);
        w.output(self.head[1].forward(w, x, Identity))
    }
}

/// The mean of `softplus(-D)` for images that should be taken for real, or else of `softplus(D)`.
pub(super) fn error(logits: Tensor<2>, as_real: bool) -> Tensor<1> {
    let (dims, device) = (logits.dims(), logits.device().without_autodiff());
    summed_error(logits, Tensor::full(dims, f32::from(as_real), &device), Likelihood::Bernoulli) / dims[0] as f32
}

/// R1 without a second derivative: the mean of `|g|²`, where `g = ∇ₓD`, as the slope of `D` along `g`.
///
/// `g` is held fixed, so the gradient by the weights is that of `|g|² / 2`. `fixed` is `D` with frozen weights.
pub(super) fn penalty(
    images: Tensor<4>,
    fixed: impl Fn(Tensor<4>) -> Tensor<2>,
    learning: impl Fn(Tensor<4>) -> Tensor<2>,
) -> Tensor<1> {
    let leaf = images.clone().autodiff().require_grad();
    let g = leaf.grad(&fixed(leaf.clone()).sum().backward()).expect("the discriminator looks at the image");
    let size = (g.clone().square().mean() + 1e-20).sqrt();
    let step = g * (size.clone().recip() * STEP).unsqueeze();
    (learning(images.clone() + step.clone()) - learning(images - step)).mean() * size / (2.0 * STEP)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, tensor};

    #[test]
    fn errors_are_softplus() {
        let logits = tensor(&[0.0, 2.0], [2, 1]);
        assert_close(error(logits.clone(), true), &[(2f32.ln() + (-2f32).exp().ln_1p()) / 2.0]);
        assert_close(error(logits, false), &[(2f32.ln() + 2f32.exp().ln_1p()) / 2.0]);
    }

    /// For `D = a |x|² / 2`, `|g|² = a² |x|²`, and half of it has the derivative `a |x|²` by `a`.
    #[test]
    fn the_penalty_has_the_value_and_the_gradient_of_r1() {
        let (x, a) = (tensor(&[0.3, 0.4, -0.1, 0.0], [2, 1, 1, 2]), tensor(&[3.0], [1, 1]).autodiff().require_grad());
        let d = |a: Tensor<2>| move |x: Tensor<4>| x.square().flatten::<2>(1, 3).sum_dim(1) * a.clone() / 2.0;
        let found = penalty(x, d(a.clone().without_autodiff()), d(a.clone()));
        assert_close(a.grad(&found.backward()).unwrap(), &[3.0 * 0.13]);
        assert_close(found, &[9.0 * 0.13]);
    }
}
