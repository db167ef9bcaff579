//! Single layers: their parameters, and the kernel that applies them.

use burn::tensor::Tensor;
use factorflow_kernels::{self as kernels, Activation, Dropout, Window};

use crate::params::{Init, Param, Scope, Weights};

/// `y = x W + b` on the last axis.
pub struct Linear {
    weight: Param<2>,
    bias: Option<Param<1>>,
}

impl Linear {
    /// From `from` values to `to`.
    pub fn new(scope: Scope, from: usize, to: usize) -> Self {
        let inits = scope.inits(from, to);
        Self::with_inits(scope, from, to, inits)
    }

    pub(crate) fn with_init(scope: Scope, from: usize, to: usize, init: Init) -> Self {
        Self::with_inits(scope, from, to, [init; 2])
    }

    fn with_inits(mut scope: Scope, from: usize, to: usize, [weight, bias]: [Init; 2]) -> Self {
        Self { weight: scope.param("weight", [from, to], weight), bias: Some(scope.param("bias", [to], bias)) }
    }

    /// `y = x W`
    pub fn unbiased(mut scope: Scope, from: usize, to: usize) -> Self {
        Self { weight: scope.param("weight", [from, to], Init::fan_in(from)), bias: None }
    }

    /// `[.., from]` to `[.., to]`.
    pub fn forward<const D: usize>(&self, w: &Weights, x: Tensor<D>) -> Tensor<D> {
        kernels::linear(x, w.get(self.weight), self.bias.map(|bias| w.get(bias)), None)
    }

    /// `residual + forward(x)` in one pass.
    pub fn add_to<const D: usize>(&self, w: &Weights, x: Tensor<D>, residual: Tensor<D>) -> Tensor<D> {
        kernels::linear(x, w.get(self.weight), self.bias.map(|bias| w.get(bias)), Some(residual))
    }
}

/// Linear layers with an activation between them.
pub struct Mlp(Vec<Linear>);

impl Mlp {
    /// From `from` values through the `hidden` widths to `to`.
    pub fn new(mut scope: Scope, from: usize, hidden: &[usize], to: usize) -> Self {
        let widths = [&[from], hidden, &[to]].concat();
        Self(
            widths
                .windows(2)
                .enumerate()
                .map(|(index, pair)| Linear::new(scope.sub(index), pair[0], pair[1]))
                .collect(),
        )
    }

    /// `[batch, from]` to `[batch, to]`.
    pub fn forward(&self, w: &Weights, x: Tensor<2>, activation: impl Fn(Tensor<2>) -> Tensor<2>) -> Tensor<2> {
        self.0[1..].iter().fold(self.0[0].forward(w, x), |x, layer| layer.forward(w, activation(x)))
    }
}

/// A 4x4 transposed convolution with stride 2, which doubles the map.
pub struct Doubling {
    weight: Param<4>,
    bias: Param<1>,
}

impl Doubling {
    /// From `from` channels to `to`.
    pub fn new(mut scope: Scope, from: usize, to: usize) -> Self {
        // PyTorch takes the fan-in of a transposed convolution from its outputs.
        let [weight, bias] = scope.inits(16 * to, 16 * from);
        Self { weight: scope.param("weight", [4, 4, to, from], weight), bias: scope.param("bias", [to], bias) }
    }

    /// `[batch, height, width, from]` to `[batch, 2 height, 2 width, to]`.
    pub fn forward(&self, w: &Weights, x: Tensor<4>) -> Tensor<4> {
        kernels::conv_transpose2d(x, w.get(self.weight), w.get(self.bias), 2, 1)
    }
}

/// A square convolution with a bias.
pub struct Conv {
    weight: Param<4>,
    bias: Param<1>,
    window: Window,
}

impl Conv {
    /// Keeps the size of the map; `kernel` is odd.
    pub fn same(scope: Scope, kernel: usize, from: usize, to: usize) -> Self {
        Self::new(scope, kernel, from, to, Window { stride: 1, before: kernel / 2, after: kernel / 2 })
    }

    /// 4x4 with stride 2: halves the map.
    pub fn halving(scope: Scope, from: usize, to: usize) -> Self {
        Self::new(scope, 4, from, to, Window { stride: 2, before: 1, after: 1 })
    }

    /// 3x3 and all zero, so that a residual branch starts as the identity.
    pub fn zeroed(scope: Scope, from: usize, to: usize) -> Self {
        Self::with_init(scope, [3, 3, from, to], Window { stride: 1, before: 1, after: 1 }, [Init::ZERO; 2])
    }

    /// From `from` channels to `to`, with any stride and padding.
    pub fn new(scope: Scope, kernel: usize, from: usize, to: usize, window: Window) -> Self {
        let inits = scope.inits(kernel * kernel * from, kernel * kernel * to);
        Self::with_init(scope, [kernel, kernel, from, to], window, inits)
    }

    fn with_init(mut scope: Scope, shape: [usize; 4], window: Window, [weight, bias]: [Init; 2]) -> Self {
        Self { weight: scope.param("weight", shape, weight), bias: scope.param("bias", [shape[3]], bias), window }
    }

    /// `[kernel, kernel, from, to]`
    pub fn weight(&self) -> Param<4> {
        self.weight
    }

    /// `[batch, height, width, from]` to a map of `to` channels.
    pub fn forward(&self, w: &Weights, x: Tensor<4>) -> Tensor<4> {
        kernels::conv2d(x, w.get(self.weight), Some(w.get(self.bias)), self.window, None)
    }

    /// `residual + forward(x)` in one pass.
    pub fn add_to(&self, w: &Weights, x: Tensor<4>, residual: Tensor<4>) -> Tensor<4> {
        kernels::conv2d(x, w.get(self.weight), Some(w.get(self.bias)), self.window, Some(residual))
    }
}

/// The learned scale and shift that follow a normalisation.
struct Affine {
    gamma: Param<1>,
    beta: Param<1>,
}

impl Affine {
    fn new(scope: &mut Scope, width: usize) -> Self {
        Self { gamma: scope.param("weight", [width], Init::ONE), beta: scope.param("bias", [width], Init::ZERO) }
    }
}

/// Group normalisation, then an optional modulation and an activation.
pub struct GroupNorm {
    affine: Affine,
    groups: usize,
    eps: f32,
}

impl GroupNorm {
    /// For `width` channels, which `groups` must divide.
    pub fn new(mut scope: Scope, width: usize, groups: usize, eps: f32) -> Self {
        Self { affine: Affine::new(&mut scope, width), groups, eps }
    }

    /// `modulation` is `[batch, 2 x channels]`: the result is `activation(norm(x) (1 + scale) + shift)`.
    pub fn forward(
        &self,
        w: &Weights,
        x: Tensor<4>,
        modulation: Option<Tensor<2>>,
        activation: Activation,
    ) -> Tensor<4> {
        let Affine { gamma, beta } = self.affine;
        kernels::group_norm(x, w.get(gamma), w.get(beta), self.groups, self.eps, modulation, activation)
    }

    /// As [`Self::forward`] with SiLU, and then dropout.
    pub(crate) fn dropped(&self, w: &Weights, x: Tensor<4>, modulation: Tensor<2>, dropout: &Dropout) -> Tensor<4> {
        let affine = [self.affine.gamma, self.affine.beta].map(|param| w.get(param));
        kernels::group_norm_dropped(x, affine, (self.groups, self.eps), Some(modulation), Activation::Silu, dropout)
    }

    /// Normalisation and SiLU.
    pub fn silu(&self, w: &Weights, x: Tensor<4>) -> Tensor<4> {
        self.forward(w, x, None, Activation::Silu)
    }
}

/// Normalisation over the last axis.
pub struct LayerNorm(Affine);

impl LayerNorm {
    /// For `width` channels.
    pub fn new(mut scope: Scope, width: usize) -> Self {
        Self(Affine::new(&mut scope, width))
    }

    /// From and to `[batch, positions, width]`.
    pub fn forward(&self, w: &Weights, x: Tensor<3>) -> Tensor<3> {
        kernels::layer_norm(x, w.get(self.0.gamma), w.get(self.0.beta), 1e-5)
    }
}

/// Normalisation by the batch's own statistics, for a network that is only ever run in training.
pub struct BatchNorm(Affine);

impl BatchNorm {
    /// For `width` channels.
    pub fn new(mut scope: Scope, width: usize) -> Self {
        Self(Affine::new(&mut scope, width))
    }

    /// From and to `[batch, height, width, channels]`.
    pub fn forward(&self, w: &Weights, x: Tensor<4>) -> Tensor<4> {
        kernels::batch_norm(x, w.get(self.0.gamma), w.get(self.0.beta), 1e-5, Activation::Identity).0
    }
}

/// New values of running statistics, to be stored once the step is taken.
pub type Statistics = Vec<(Param<1>, Tensor<1>)>;

/// Convolution, batch normalisation and ReLU.
pub struct NormalisedConv {
    conv: Conv,
    affine: Affine,
    mean: Param<1>,
    variance: Param<1>,
    activation: Activation,
}

impl NormalisedConv {
    const EPS: f32 = 1e-5;
    const MOMENTUM: f32 = 0.1;

    /// `width` is the channels that `conv` gives.
    pub fn new(conv: Conv, mut norm: Scope, width: usize) -> Self {
        Self {
            conv,
            affine: Affine::new(&mut norm, width),
            mean: norm.statistic("running_mean", [width], Init::ZERO),
            variance: norm.statistic("running_var", [width], Init::ONE),
            activation: Activation::Relu,
        }
    }

    pub(crate) fn without_relu(self) -> Self {
        Self { activation: Activation::Identity, ..self }
    }

    /// [`Self::train`] if there are `statistics`, and otherwise [`Self::infer`].
    pub(crate) fn forward(&self, w: &Weights, x: Tensor<4>, statistics: &mut Option<&mut Statistics>) -> Tensor<4> {
        match statistics {
            Some(statistics) => self.train(w, x, statistics),
            None => self.infer(w, x),
        }
    }

    /// Normalises by the batch's own statistics, and notes the new running ones.
    pub fn train(&self, w: &Weights, x: Tensor<4>, statistics: &mut Statistics) -> Tensor<4> {
        let x = self.conv.forward(w, x);
        let count = x.dims()[..3].iter().product::<usize>() as f32;
        let Affine { gamma, beta } = self.affine;
        let (y, mean, variance) = kernels::batch_norm(x, w.get(gamma), w.get(beta), Self::EPS, self.activation);
        let unbiased = count / (count - 1.0).max(1.0);
        for (running, batch, factor) in [(self.mean, mean, 1.0), (self.variance, variance, unbiased)] {
            let batch = batch.without_autodiff().cast(burn::tensor::FloatDType::F32);
            statistics.push((running, w.get(running) * (1.0 - Self::MOMENTUM) + batch * (factor * Self::MOMENTUM)));
        }
        y
    }

    /// Normalises by the running statistics, which fold into the convolution.
    pub fn infer(&self, w: &Weights, x: Tensor<4>) -> Tensor<4> {
        let scale = w.get(self.affine.gamma) / (w.get(self.variance) + Self::EPS).sqrt();
        let bias = (w.get(self.conv.bias) - w.get(self.mean)) * scale.clone() + w.get(self.affine.beta);
        let weight = w.get(self.conv.weight) * scale.unsqueeze();
        kernels::activate(kernels::conv2d(x, weight, Some(bias), self.conv.window, None), self.activation)
    }
}
