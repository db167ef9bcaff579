//! StyleGAN2's layers. Their weights are stored with unit variance and scaled on use, so that all learn at one pace.

use std::f32::consts::SQRT_2;

use burn::tensor::Tensor;
use factorflow_kernels::{self as kernels, Activation, Window, activate, modulate};
use factorflow_nn::{
    params::{Init, Param, Scope, Weights},
    tensors::identity,
};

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

/// A 3x3 filter, `[3, 3, from, to]`, joined with the blur `[1, 3, 3, 1] / 4` along both axes: `[6, 6, to, from]`.
fn blurred(weight: Tensor<4>) -> Tensor<4> {
    let ([.., from, to], device) = (weight.dims(), weight.device().without_autodiff());
    // The blur is three sums of neighbours. A recorded step cannot upload its taps.
    let taps = (0..3).fold(identity(3, &device), |taps, _| {
        let zeros = Tensor::zeros([1, 1, 3], &device);
        Tensor::cat(vec![taps.clone(), zeros.clone()], 1) + Tensor::cat(vec![zeros, taps], 1)
    });
    let both = taps.clone().reshape([6, 1, 3, 1]) * taps.reshape([1, 6, 1, 3]) / 16.0;
    kernels::linear(both.reshape([36, 9]), weight.swap_dims(2, 3).reshape([9, to * from]), None, None)
        .reshape([6, 6, to, from])
}

pub(super) struct Dense {
    pub(super) weight: Param<2>,
    bias: Param<1>,
    /// The share of the learning rate that it gets.
    rate: f32,
}

impl Dense {
    /// The weights start with this `deviation`, over the root of the fan in.
    pub(super) fn new(mut scope: Scope, [from, to]: [usize; 2], deviation: f32, bias: f32, rate: f32) -> Self {
        let weight = scope.param("weight", [from, to], spread(deviation / rate));
        Self { weight, bias: scope.param("bias", [to], Init::Constant(bias / rate)), rate }
    }

    /// The `residual` is added before the activation.
    pub(super) fn forward(
        &self,
        w: &Weights,
        x: Tensor<2>,
        residual: Option<Tensor<2>>,
        activation: Activation,
    ) -> Tensor<2> {
        let (residual, gain) = (residual.map(|residual| residual * gain(activation)), gain(activation) * self.rate);
        let weight = w.get(self.weight) * (gain / (x.dims()[1] as f32).sqrt());
        activate(kernels::linear(x, weight, Some(w.get(self.bias) * gain), residual), activation)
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

    /// How fast [`Self::forward`] changes where it gave `output`, if its input changes at the rate `change`.
    pub(super) fn slope(&self, w: &Weights, change: Tensor<4>, activation: Activation, output: Tensor<4>) -> Tensor<4> {
        let weight = w.get(self.weight) * (gain(activation) * self.scale);
        let change = kernels::conv2d(change, weight, None, self.window, None);
        match activation {
            Activation::Identity => change,
            // The leaky ReLU takes -1 and 1 to its two slopes, but for the sign.
            _ => change * activate(output.sign(), activation).abs(),
        }
    }
}

/// A convolution whose input channels are scaled by a style, `s = A w + 1`.
pub(super) struct Styled {
    pub(super) style: Dense,
    filter: Filter,
}

impl Styled {
    /// `A` starts with the deviation `styling`, and the filter by `init`.
    pub(super) fn new(
        mut scope: Scope,
        latent: usize,
        kernel: usize,
        [from, to]: [usize; 2],
        styling: f32,
        init: Init,
    ) -> Self {
        let filter = Filter::starting(init, &mut scope, kernel, [from, to], 1);
        Self { style: Dense::new(scope.sub("style"), [latent, from], styling, 1.0, 1.0), filter }
    }

    fn scaled(&self, w: &Weights, x: Tensor<4>, latent: Tensor<2>) -> (Tensor<4>, Tensor<2>) {
        let s = self.style.forward(w, latent, None, Activation::Identity);
        (modulate(x, s.clone(), Tensor::zeros(s.dims(), &w.device())), s)
    }

    /// Without the division or an activation.
    pub(super) fn plain(&self, w: &Weights, x: Tensor<4>, latent: Tensor<2>) -> Tensor<4> {
        self.filter.forward(w, self.scaled(w, x, latent).0, Activation::Identity)
    }

    /// Output `o` is divided by `sqrt(Σ_i s_i² Σ_k W_kio²)`, which is the length of its filter if that were scaled
    /// instead. To double the map, the convolution is a transposed one of stride 2, and is followed by a blur.
    pub(super) fn forward(&self, w: &Weights, x: Tensor<4>, latent: Tensor<2>, doubles: bool) -> Tensor<4> {
        let ((x, s), weight) = (self.scaled(w, x, latent), w.get(self.filter.weight));
        let ([rows, columns, from, to], batch) = (weight.dims(), x.dims()[0]);
        let energies = weight.clone().reshape([rows * columns, from * to]).square().sum_dim(0).reshape([from, to]);
        let scale = (kernels::linear(s.square(), energies, None, None) + 1e-8).sqrt().recip() * SQRT_2;
        let shift = (w.get(self.filter.bias) * SQRT_2).unsqueeze::<2>().expand([batch, to]);
        let y = if doubles {
            kernels::conv_transpose2d(x, blurred(weight), Tensor::zeros([to], &w.device()), 2, 2)
        } else {
            kernels::conv2d(x, weight, None, self.filter.window, None)
        };
        activate(modulate(y, scale, shift), Activation::LeakyRelu)
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;
    use factorflow_nn::{params::Layout, tensors::download};

    use super::*;
    use crate::testing::{assert_close, tensor};

    #[test]
    fn a_doubled_slope_is_a_slope_but_for_its_edges() {
        let expected: Vec<_> = [0., 4., 12., 16.].iter().flat_map(|row| [0., 1., 3., 4.].map(|x| x + row)).collect();
        assert_close(doubled(tensor(&[0., 4., 16., 20.], [1, 2, 2, 1])), &expected);
    }

    #[test]
    fn a_blurred_filter_is_the_reversed_filter_on_the_interpolated_map() {
        let values = |count| (0..count).map(|at| (at as f32 * 1.7).sin()).collect::<Vec<_>>();
        let (x, weight) = (tensor(&values(32), [1, 4, 4, 2]), tensor(&values(54), [3, 3, 2, 3]));
        let found = kernels::conv_transpose2d(x.clone(), blurred(weight.clone()), tensor(&[0.0; 3], [3]), 2, 2);
        let expected =
            kernels::conv2d(doubled(x), weight.flip([0, 1]), None, Window { stride: 1, before: 1, after: 1 }, None);
        let inside = |map: Tensor<4>| map.narrow(1, 2, 4).narrow(2, 2, 4);
        assert_close(inside(found), &download(inside(expected)));
    }

    #[test]
    fn scaling_the_maps_is_scaling_the_filters_to_unit_length() {
        let mut layout = Layout::default();
        let layer = Styled::new(layout.scope("layer"), 1, 1, [2, 2], 1.0, Init::ZERO);
        let mut w = layout.initialise(0, &Device::flex());
        w.set(layer.style.weight, tensor(&[1.0, 0.5], [1, 2]));
        w.set(layer.filter.weight, tensor(&[1.0, -4.0, 2.0, 2.5], [1, 1, 2, 2]));
        w.set(layer.filter.bias, tensor(&[0.1, 0.0], [2]));
        // The style is (3, 2), so the filters are (3, 4) / 5 and (-12, 5) / 13.
        let found = layer.forward(&w, tensor(&[1.0, 2.0], [1, 1, 1, 2]), tensor(&[2.0], [1, 1]), false);
        assert_close(found, &[SQRT_2 * (11.0 / 5.0 + 0.1), SQRT_2 * 0.2 * (-2.0 / 13.0)]);
    }
}
