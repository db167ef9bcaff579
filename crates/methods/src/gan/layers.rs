//! StyleGAN2's layers. Their weights are stored with unit variance and scaled on use, so that all learn at one pace.

use std::f32::consts::SQRT_2;

use burn::tensor::Tensor;
use factorflow_kernels::{self as kernels, Activation, Window, activate, modulate};
use factorflow_nn::params::{Init, Param, Scope, Weights};

/// Uniform, with this deviation.
pub(super) fn spread(deviation: f32) -> Init {
    Init::Uniform(3f32.sqrt() * deviation)
}

/// `√2 leaky_relu(x)` is `leaky_relu(√2 x)`, so a layer that is followed by it has the factor in its weights.
fn gain(activation: Activation) -> f32 {
    if activation == Activation::Identity { 1.0 } else { SQRT_2 }
}

/// Images at twice their size, by linear interpolation. Repeated pixels would leave blocks for finer levels to cancel.
pub(super) fn doubled(images: Tensor<4>) -> Tensor<4> {
    [1, 2].into_iter().fold(kernels::upsample(images), |x, axis| {
        let side = x.dims()[axis];
        let part = |start, count| x.clone().narrow(axis, start, count);
        let before = Tensor::cat(vec![part(0, 1), part(0, side - 1)], axis);
        let after = Tensor::cat(vec![part(1, side - 1), part(side - 1, 1)], axis);
        x * 0.5 + (before + after) * 0.25
    })
}

pub(super) struct Dense {
    pub(super) weight: Param<2>,
    bias: Param<1>,
    /// The share of the learning rate that it gets.
    rate: f32,
}

impl Dense {
    pub(super) fn new(mut scope: Scope, [from, to]: [usize; 2], bias: f32, rate: f32) -> Self {
        let weight = scope.param("weight", [from, to], spread(1.0 / rate));
        Self { weight, bias: scope.param("bias", [to], Init::Constant(bias / rate)), rate }
    }

    pub(super) fn forward(&self, w: &Weights, x: Tensor<2>, activation: Activation) -> Tensor<2> {
        let gain = gain(activation) * self.rate;
        let weight = w.get(self.weight) * (gain / (x.dims()[1] as f32).sqrt());
        activate(kernels::linear(x, weight, Some(w.get(self.bias) * gain), None), activation)
    }
}

pub(super) struct Filter {
    weight: Param<4>,
    bias: Param<1>,
    window: Window,
    /// `1 / sqrt(fan in)`
    scale: f32,
}

impl Filter {
    /// It divides the map's sides by the `stride`.
    pub(super) fn new(scope: &mut Scope, kernel: usize, widths: [usize; 2], stride: usize) -> Self {
        Self::starting(spread(1.0), scope, kernel, widths, stride)
    }

    fn starting(init: Init, scope: &mut Scope, kernel: usize, [from, to]: [usize; 2], stride: usize) -> Self {
        let padding = (kernel - stride) / 2;
        Self {
            weight: scope.param("weight", [kernel, kernel, from, to], init),
            bias: scope.param("bias", [to], Init::ZERO),
            window: Window { stride, before: padding, after: padding },
            scale: ((kernel * kernel * from) as f32).sqrt().recip(),
        }
    }

    pub(super) fn forward(&self, w: &Weights, x: Tensor<4>, activation: Activation) -> Tensor<4> {
        let (weight, bias) =
            (w.get(self.weight) * (gain(activation) * self.scale), w.get(self.bias) * gain(activation));
        activate(kernels::conv2d(x, weight, Some(bias), self.window, None), activation)
    }
}

/// A convolution whose input channels are scaled by a style, `s = A w + 1`.
pub(super) struct Styled {
    pub(super) style: Dense,
    filter: Filter,
}

impl Styled {
    pub(super) fn new(mut scope: Scope, latent: usize, kernel: usize, [from, to]: [usize; 2], init: Init) -> Self {
        let filter = Filter::starting(init, &mut scope, kernel, [from, to], 1);
        Self { style: Dense::new(scope.sub("style"), [latent, from], 1.0, 1.0), filter }
    }

    fn scaled(&self, w: &Weights, x: Tensor<4>, latent: Tensor<2>) -> (Tensor<4>, Tensor<2>) {
        let s = self.style.forward(w, latent, Activation::Identity);
        (modulate(x, s.clone(), Tensor::zeros(s.dims(), &w.device())), s)
    }

    /// Without the division or an activation.
    pub(super) fn plain(&self, w: &Weights, x: Tensor<4>, latent: Tensor<2>) -> Tensor<4> {
        self.filter.forward(w, self.scaled(w, x, latent).0, Activation::Identity)
    }

    /// Output `o` is divided by `sqrt(Σ_i s_i² Σ_k W_kio²)`, which is the length of its filter if that were scaled
    /// instead. `resample` comes before the convolution.
    pub(super) fn forward(
        &self,
        w: &Weights,
        x: Tensor<4>,
        latent: Tensor<2>,
        resample: fn(Tensor<4>) -> Tensor<4>,
    ) -> Tensor<4> {
        let ((x, s), weight) = (self.scaled(w, x, latent), w.get(self.filter.weight));
        let ([rows, columns, from, to], batch) = (weight.dims(), x.dims()[0]);
        let energies = weight.clone().reshape([rows * columns, from * to]).square().sum_dim(0).reshape([from, to]);
        let scale = (kernels::linear(s.square(), energies, None, None) + 1e-8).sqrt().recip() * SQRT_2;
        let shift = (w.get(self.filter.bias) * SQRT_2).unsqueeze::<2>().expand([batch, to]);
        let y = kernels::conv2d(resample(x), weight, None, self.filter.window, None);
        activate(modulate(y, scale, shift), Activation::LeakyRelu)
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;
    use factorflow_nn::params::Layout;

    use super::*;
    use crate::testing::{assert_close, tensor};

    #[test]
    fn a_doubled_slope_is_a_slope_but_for_its_edges() {
        let expected: Vec<_> = [0., 4., 12., 16.].iter().flat_map(|row| [0., 1., 3., 4.].map(|x| x + row)).collect();
        assert_close(doubled(tensor(&[0., 4., 16., 20.], [1, 2, 2, 1])), &expected);
    }

    #[test]
    fn scaling_the_maps_is_scaling_the_filters_to_unit_length() {
        let mut layout = Layout::default();
        let layer = Styled::new(layout.scope("layer"), 1, 1, [2, 2], Init::ZERO);
        let mut w = layout.initialise(0, &Device::flex());
        w.set(layer.style.weight, tensor(&[1.0, 0.5], [1, 2]));
        w.set(layer.filter.weight, tensor(&[1.0, -4.0, 2.0, 2.5], [1, 1, 2, 2]));
        w.set(layer.filter.bias, tensor(&[0.1, 0.0], [2]));
        // The style is (3, 2), so the filters are (3, 4) / 5 and (-12, 5) / 13.
        let found = layer.forward(&w, tensor(&[1.0, 2.0], [1, 1, 1, 2]), tensor(&[2.0], [1, 1]), |x| x);
        assert_close(found, &[SQRT_2 * (11.0 / 5.0 + 0.1), SQRT_2 * 0.2 * (-2.0 / 13.0)]);
    }
}
