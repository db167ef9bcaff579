//! StyleGAN2's discriminator, and its losses.

use std::{collections::VecDeque, f32::consts::FRAC_1_SQRT_2, iter};

use burn::tensor::Tensor;
use factorflow_kernels::{
    Activation::{self, Identity, LeakyRelu},
    Likelihood, concat_channels, downsample, summed_error,
};
use factorflow_nn::{
    params::{Scope, Weights},
    tensors::Dims,
};

use super::{GeneratorConfig, layers::Filter};

struct Block {
    halving: Filter,
    /// A convolution before it, and the shortcut around both.
    residual: Option<[Filter; 2]>,
}

pub(super) struct Discriminator {
    stem: Option<Filter>,
    blocks: Vec<Block>,
    last: Filter,
    head: [Filter; 2],
}

impl Discriminator {
    /// Each of its widths halves the map. A stem comes before residual blocks, and is as wide as the first.
    pub(super) fn new(mut scope: Scope, config: &GeneratorConfig, [height, width, channels]: Dims) -> Self {
        let (widths, is_residual) = (&config.discriminator, config.convolutions == 2);
        let inputs = iter::once(if is_residual { &widths[0] } else { &channels }).chain(widths);
        let blocks = inputs.zip(widths).enumerate().map(|(at, (&from, &to))| {
            let mut scope = scope.sub(format!("blocks.{at}"));
            Block {
                halving: Filter::new(&mut scope.sub("halving"), 4, [from, to], 2),
                residual: is_residual.then(|| {
                    [
                        Filter::new(&mut scope.sub("conv"), 3, [from; 2], 1),
                        Filter::new(&mut scope.sub("shortcut"), 1, [from, to], 1),
                    ]
                }),
            }
        });
        let (blocks, inner): (Vec<_>, _) = (blocks.collect(), widths[widths.len() - 1]);
        let area = (height >> blocks.len()) * (width >> blocks.len());
        Self {
            stem: is_residual.then(|| Filter::new(&mut scope.sub("stem"), 1, [channels, widths[0]], 1)),
            blocks,
            last: Filter::new(&mut scope.sub("last"), 3, [inner + 1, inner], 1),
            head: [(0, [area * inner, inner]), (1, [inner, 1])]
                .map(|(at, widths)| Filter::new(&mut scope.sub(format!("head.{at}")), 1, widths, 1)),
        }
    }

    /// Passes `images` through each `layer` in turn. The last map gets one more channel, with its rows' `variety`.
    fn walk(
        &self,
        w: &Weights,
        images: Tensor<4>,
        mut layer: impl FnMut(&Filter, Tensor<4>, Activation) -> Tensor<4>,
        variety: impl FnOnce(Tensor<2>) -> Tensor<1>,
    ) -> Tensor<2> {
        let mut x = self.stem.iter().fold(w.input(images), |x, stem| layer(stem, x, LeakyRelu));
        for Block { halving, residual } in &self.blocks {
            x = match residual {
                None => layer(halving, x, LeakyRelu),
                Some([conv, shortcut]) => {
                    let branch = layer(conv, x.clone(), LeakyRelu);
                    (layer(halving, branch, LeakyRelu) + layer(shortcut, downsample(x), Identity)) * FRAC_1_SQRT_2
                }
            };
        }
        let ([batch, height, width, _], rows) = (x.dims(), w.output(x.clone().flatten::<2>(1, 3)));
        let variety = w.input(variety(rows.clone() - rows.mean_dim(0)));
        let x = layer(
            &self.last,
            concat_channels(x, variety.unsqueeze::<4>().expand([batch, height, width, 1])),
            LeakyRelu,
        );
        let x = layer(&self.head[0], x.reshape([batch as i32, 1, 1, -1]), LeakyRelu);
        w.output(layer(&self.head[1], x, Identity).flatten(1, 3))
    }

    /// `D(x)`: the log odds that each image is real, `[batch, 1]`.
    pub(super) fn logits(&self, w: &Weights, images: Tensor<4>) -> Tensor<2> {
        self.walk(w, images, |layer, x, activation| layer.forward(w, x, activation), |rows| deviations(rows).mean())
    }

    /// R1 without a second derivative: the mean of `|g|²`, where `g = ∇ₓD`, as the slope of `D` along `g`.
    ///
    /// `g` and the side of each ReLU are held fixed, so the gradient by the weights is that of `|g|² / 2`. A difference
    /// of two values of `D` would not do: `D` learns to bend between them, and then overpowers the generator.
    pub(super) fn penalty(&self, w: &Weights, images: Tensor<4>) -> Tensor<1> {
        let (fixed, leaf) = (&w.frozen(), images.autodiff().require_grad());
        let (mut outputs, mut standard) = (VecDeque::new(), None);
        let record = |layer: &Filter, x, activation| {
            let output = layer.forward(fixed, x, activation);
            outputs.push_back(output.clone().without_autodiff());
            output
        };
        let logits = self.walk(fixed, leaf.clone(), record, |rows| {
            let deviations = deviations(rows.clone());
            standard = Some(rows.without_autodiff() / deviations.clone().without_autodiff());
            deviations.mean()
        });
        let g = leaf.grad(&logits.sum().backward()).expect("the discriminator looks at the image");
        let slope = |layer: &Filter, change, activation| {
            layer.slope(w, change, activation, outputs.pop_front().expect("both walks meet the same layers"))
        };
        self.walk(w, g, slope, |changes| (changes * standard.expect("the first walk met them")).mean()).mean()
    }
}

/// Of each column of centred `rows`.
fn deviations(rows: Tensor<2>) -> Tensor<2> {
    (rows.square().mean_dim(0) + 1e-8).sqrt()
}

/// The mean of `softplus(-D)` for images that should be taken for real, or else of `softplus(D)`.
pub(super) fn error(logits: Tensor<2>, as_real: bool) -> Tensor<1> {
    let (dims, device) = (logits.dims(), logits.device().without_autodiff());
    summed_error(logits, Tensor::full(dims, f32::from(as_real), &device), Likelihood::Bernoulli) / dims[0] as f32
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;
    use factorflow_base::random::{keyed, normals};
    use factorflow_nn::{params::Layout, tensors::download};

    use super::*;
    use crate::testing::{assert_close, tensor};

    #[test]
    fn errors_are_softplus() {
        let logits = tensor(&[0.0, 2.0], [2, 1]);
        assert_close(error(logits.clone(), true), &[(2f32.ln() + (-2f32).exp().ln_1p()) / 2.0]);
        assert_close(error(logits, false), &[(2f32.ln() + 2f32.exp().ln_1p()) / 2.0]);
    }

    #[test]
    fn the_penalty_is_the_square_of_the_gradient_by_the_images() {
        for convolutions in [1, 2] {
            let config = GeneratorConfig { convolutions, discriminator: vec![4, 6], ..GeneratorConfig::default() };
            let mut layout = Layout::default();
            let d = Discriminator::new(layout.scope("d"), &config, [8, 8, 2]);
            let mut w = layout.initialise(3, &Device::flex());
            // Biases move the kinks, and have no slope.
            w.tensors.iter_mut().for_each(|values| *values = values.clone() + 0.1);
            let images = tensor(&normals(&mut keyed(0, "images", 0), 384), [3, 8, 8, 2]);
            let leaf = images.clone().autodiff().require_grad();
            let g = leaf.grad(&d.logits(&w, leaf.clone()).sum().backward()).unwrap();
            let square = download(g.square().sum())[0] / 3.0;

            // `|g|²` is of the second degree in the last layer's weights, so `W · ∇ |g|² / 2` is `|g|²` again.
            let at = w.tensors.len() - 2;
            let last = w.tensors[at].clone().autodiff().require_grad();
            w.tensors[at] = last.clone();
            let found = d.penalty(&w, images) / square;
            assert_close((last.grad(&found.backward()).unwrap() * last.without_autodiff()).sum(), &[1.0]);
            assert_close(found, &[1.0]);
        }
    }
}
