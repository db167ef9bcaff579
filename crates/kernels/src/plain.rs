//! Every operation written in ordinary tensor operations.
//!
//! These serve where there is no tuned kernel or it is turned off, and are the reference in tests. Results have the
//! precision of the first argument; statistics and softmax are computed in `f32`. Nothing is read back to the host.

use burn::tensor::ops::{ConvOptions, ConvTransposeOptions};
use burn::tensor::{DType, Int, Tensor, TensorData, activation, module};

use crate::{Activation, AdamW, Likelihood, Slot, Window, mask};

fn single<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    x.cast(DType::F32)
}

fn add_residual<const D: usize>(y: Tensor<D>, residual: Option<Tensor<D>>) -> Tensor<D> {
    let dtype = y.dtype();
    match residual {
        Some(residual) => y + residual.cast(dtype),
        None => y,
    }
}

/// `x` with zero mean and unit variance over `dims`, then that mean and biased variance.
fn standardise<const D: usize>(x: Tensor<D>, dims: &[usize], eps: f32) -> (Tensor<D>, Tensor<D>, Tensor<D>) {
    let mean = x.clone().mean_dims(dims);
    let centred = x - mean.clone();
    let variance = centred.clone().square().mean_dims(dims);
    (centred * (variance.clone() + eps).sqrt().recip(), mean, variance)
}

fn affine<const D: usize>(x: Tensor<D>, gamma: Tensor<1>, beta: Tensor<1>) -> Tensor<D> {
    x * single(gamma).unsqueeze() + single(beta).unsqueeze()
}

/// See [`crate::conv2d`].
pub fn conv2d(
    x: Tensor<4>,
    weight: Tensor<4>,
    bias: Option<Tensor<1>>,
    window: Window,
    residual: Option<Tensor<4>>,
) -> Tensor<4> {
    let dtype = x.dtype();
    let options = ConvOptions::new_with_padding([window.stride; 2], [(window.before, window.after); 2], [1; 2], 1);
    let weight = weight.cast(dtype).permute([3, 2, 0, 1]);
    let y = module::conv2d(x.permute([0, 3, 1, 2]), weight, bias.map(|bias| bias.cast(dtype)), options);
    add_residual(y.permute([0, 2, 3, 1]), residual)
}

/// See [`crate::conv_transpose2d`].
pub fn conv_transpose2d(x: Tensor<4>, weight: Tensor<4>, bias: Tensor<1>, stride: usize, padding: usize) -> Tensor<4> {
    let dtype = x.dtype();
    let options = ConvTransposeOptions::new([stride; 2], [padding; 2], [0; 2], [1; 2], 1);
    let weight = weight.cast(dtype).permute([3, 2, 0, 1]);
    module::conv_transpose2d(x.permute([0, 3, 1, 2]), weight, Some(bias.cast(dtype)), options).permute([0, 2, 3, 1])
}

/// See [`crate::summed_error`].
pub fn summed_error<const D: usize>(y: Tensor<D>, target: Tensor<D>, likelihood: Likelihood) -> Tensor<1> {
    let (dtype, y, target) = (y.dtype(), single(y), single(target));
    let errors = match likelihood {
        Likelihood::Squared => (y - target).square(),
        Likelihood::Bernoulli => -activation::log_sigmoid(-y.clone()) - target * y,
    };
    errors.sum().cast(dtype)
}

/// See [`crate::max_pool`].
pub fn max_pool(x: Tensor<4>) -> Tensor<4> {
    let [b, h, w, c] = x.dims();
    x.reshape([b, h * w, c]).swap_dims(1, 2).max_dim(2).reshape([b, 1, 1, c])
}

/// See [`crate::linear`].
pub fn linear<const D: usize>(
    x: Tensor<D>,
    weight: Tensor<2>,
    bias: Option<Tensor<1>>,
    residual: Option<Tensor<D>>,
) -> Tensor<D> {
    let dtype = x.dtype();
    let mut dims = x.dims();
    let rows = x.reshape([dims[..D - 1].iter().product(), dims[D - 1]]);
    dims[D - 1] = weight.dims()[1];
    let y = module::linear(rows, weight.cast(dtype), bias.map(|bias| bias.cast(dtype)));
    add_residual(y.reshape(dims), residual)
}

/// See [`crate::unit_linear`].
pub fn unit_linear(x: Tensor<3>, weight: Tensor<3>, bias: Tensor<2>) -> Tensor<3> {
    let dtype = x.dtype();
    x.swap_dims(0, 1).matmul(weight.cast(dtype)).swap_dims(0, 1) + bias.cast(dtype).unsqueeze()
}

/// See [`crate::activate`].
pub fn activate<const D: usize>(x: Tensor<D>, activation: Activation) -> Tensor<D> {
    match activation {
        Activation::Identity => x,
        Activation::Relu => activation::relu(x),
        Activation::Silu => activation::silu(x),
        Activation::Elu => {
            // Burn's `elu` takes exp of large inputs too, and their gradient becomes 0 * inf.
            let positive = activation::relu(x.clone());
            (x - positive.clone()).exp() - 1.0 + positive
        }
        Activation::Gelu => activation::gelu(x),
        Activation::LeakyRelu => activation::relu(x.clone()) * 0.8 + x * 0.2,
    }
}

/// See [`crate::modulate`].
pub fn modulate(x: Tensor<4>, scale: Tensor<2>, shift: Tensor<2>) -> Tensor<4> {
    let (dtype, [b, .., c]) = (x.dtype(), x.dims());
    (single(x) * single(scale).reshape([b, 1, 1, c]) + single(shift).reshape([b, 1, 1, c])).cast(dtype)
}

/// See [`crate::group_norm`].
pub fn group_norm(
    x: Tensor<4>,
    gamma: Tensor<1>,
    beta: Tensor<1>,
    groups: usize,
    eps: f32,
    modulation: Option<Tensor<2>>,
    activation: Activation,
) -> Tensor<4> {
    let (dtype, [b, h, w, c]) = (x.dtype(), x.dims());
    let (normal, ..) = standardise(single(x).reshape([b, h * w, groups, c / groups]), &[1, 3], eps);
    let mut y = affine(normal.reshape([b, h, w, c]), gamma, beta);
    if let Some(modulation) = modulation {
        let modulation = single(modulation).reshape([b, 1, 1, 2 * c]);
        y = y * (modulation.clone().narrow(3, 0, c) + 1.0) + modulation.narrow(3, c, c);
    }
    activate(y, activation).cast(dtype)
}

/// See [`crate::batch_norm`].
pub fn batch_norm(
    x: Tensor<4>,
    gamma: Tensor<1>,
    beta: Tensor<1>,
    eps: f32,
    activation: Activation,
) -> (Tensor<4>, Tensor<1>, Tensor<1>) {
    let (dtype, [b, h, w, c]) = (x.dtype(), x.dims());
    let (normal, mean, variance) = standardise(single(x).reshape([b * h * w, c]), &[0], eps);
    let y = activate(affine(normal, gamma, beta), activation).cast(dtype).reshape([b, h, w, c]);
    (y, mean.without_autodiff().reshape([c]), variance.without_autodiff().reshape([c]))
}

/// See [`crate::layer_norm`].
pub fn layer_norm<const D: usize>(x: Tensor<D>, gamma: Tensor<1>, beta: Tensor<1>, eps: f32) -> Tensor<D> {
    let dtype = x.dtype();
    affine(standardise(single(x), &[D - 1], eps).0, gamma, beta).cast(dtype)
}

/// See [`crate::attention`].
pub fn attention(q: Tensor<3>, k: Tensor<3>, v: Tensor<3>, heads: usize) -> Tensor<3> {
    attention_by(Tensor::matmul, q, k, v, heads)
}

/// A product of batches of matrices.
type Multiply = fn(Tensor<3>, Tensor<3>) -> Tensor<3>;

pub(crate) fn attention_by(multiply: Multiply, q: Tensor<3>, k: Tensor<3>, v: Tensor<3>, heads: usize) -> Tensor<3> {
    let (dtype, [b, n, c]) = (q.dtype(), q.dims());
    let width = c / heads;
    let split = |x: Tensor<3>| {
        let rows = x.dims()[1];
        x.cast(dtype).reshape([b, rows, heads, width]).swap_dims(1, 2).reshape([b * heads, rows, width])
    };
    let logits = single(multiply(split(q), split(k).transpose())) / (width as f32).sqrt();
    let mixed = multiply(activation::softmax(logits, 2).cast(dtype), split(v));
    mixed.reshape([b, heads, n, width]).swap_dims(1, 2).reshape([b, n, c])
}

/// See [`crate::geglu`].
pub fn geglu<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    let c = x.dims()[D - 1] / 2;
    x.clone().narrow(D - 1, 0, c) * activation::gelu(x.narrow(D - 1, c, c))
}

/// See [`crate::downsample`].
pub fn downsample(x: Tensor<4>) -> Tensor<4> {
    let [b, h, w, c] = x.dims();
    x.reshape([b * h / 2, 2, w / 2, 2, c]).mean_dims(&[1, 3]).reshape([b, h / 2, w / 2, c])
}

/// See [`crate::upsample`].
pub fn upsample(x: Tensor<4>) -> Tensor<4> {
    let [b, h, w, c] = x.dims();
    x.reshape([b * h, 1, w, 1, c]).expand([b * h, 2, w, 2, c]).reshape([b, 2 * h, 2 * w, c])
}

/// See [`crate::depth_to_space`].
pub fn depth_to_space(x: Tensor<4>, f: usize) -> Tensor<4> {
    let [b, h, w, depth] = x.dims();
    x.reshape([b * h, w, f, depth / f]).swap_dims(1, 2).reshape([b, h * f, w * f, depth / (f * f)])
}

/// See [`crate::concat_channels`].
pub fn concat_channels(a: Tensor<4>, b: Tensor<4>) -> Tensor<4> {
    let dtype = a.dtype();
    Tensor::cat(vec![a, b.cast(dtype)], 3)
}

/// See [`crate::dropout`].
pub fn dropout(x: Tensor<4>, probability: f32, keys: &[u32]) -> Tensor<4> {
    let [b, h, w, c] = x.dims();
    let (size, device) = (h * w * c, x.device());
    // The constants are tensors, because Burn's fused kernels fail on this hash's integer scalars.
    let spread_out = |values: Vec<u32>, dims: [usize; 2]| {
        Tensor::<2, Int>::from_data(TensorData::new(values, dims), (&device, DType::U32)).expand([b, size])
    };
    let constant = |value: u32| spread_out(vec![value], [1, 1]);
    let index = spread_out((0..size as u32).map(|index| index.wrapping_mul(mask::SPREAD)).collect(), [1, size]);
    let mut hash = index.bitwise_xor(spread_out(keys.to_vec(), [b, 1]));
    for (shift, multiplier) in mask::ROUNDS {
        hash = hash.clone().bitwise_xor(hash.bitwise_right_shift(constant(shift))) * constant(multiplier);
    }
    let dropped = hash.lower(constant(mask::threshold(probability) << mask::DISCARDED_BITS));
    (x * (1.0 / (1.0 - probability))).mask_fill(dropped.reshape([b, h, w, c]), 0.0)
}

/// See [`crate::routed_overlap`]. The result is in `f32`, since it is part of a loss.
pub fn routed_overlap(q: Tensor<3>, k: Tensor<3>, w: Tensor<2>) -> Tensor<3> {
    routed_overlap_by(Tensor::matmul, q, k, w)
}

pub(crate) fn routed_overlap_by(multiply: Multiply, q: Tensor<3>, k: Tensor<3>, w: Tensor<2>) -> Tensor<3> {
    let (dtype, width) = (q.dtype(), q.dims()[2]);
    let routing = activation::softmax(single(multiply(q, k.cast(dtype).transpose())) / (width as f32).sqrt(), 2);
    multiply((routing.clone() * single(w).unsqueeze_dim(2)).transpose(), routing)
}

/// See [`crate::nearest_code`].
pub fn nearest_code(z: Tensor<2>, codebook: Tensor<2>) -> Tensor<1, Int> {
    let z = single(z.without_autodiff());
    let codes = single(codebook.without_autodiff()).transpose();
    let n = z.dims()[0];
    (codes.clone().square().sum_dim(0) - z.matmul(codes) * 2.0).argmin(1).reshape([n])
}

/// See [`crate::squared_norm`].
pub fn squared_norm(tensors: &[Tensor<1>]) -> Tensor<1> {
    Tensor::cat(tensors.iter().map(|x| single(x.clone().without_autodiff()).square().sum()).collect(), 0).sum()
}

/// See [`crate::adamw`].
pub fn adamw(slots: Vec<Slot>, gradients: Vec<Tensor<1>>, gradient_scale: Tensor<1>, settings: AdamW) -> Vec<Slot> {
    let AdamW { beta1, beta2, eps, ema_decay, .. } = settings;
    let update = |(slot, gradient): (Slot, Tensor<1>)| {
        let gradient = single(gradient) * gradient_scale.clone();
        let first = slot.first * beta1 + gradient.clone() * (1.0 - beta1);
        let second = slot.second * beta2 + gradient.square() * (1.0 - beta2);
        let root = second.clone().sqrt() * settings.root_correction() + eps;
        let weight = slot.weight * settings.shrinkage() - first.clone() * settings.step_size() / root;
        let ema = slot.ema.map(|ema| ema.clone() + (weight.clone() - ema) * (1.0 - ema_decay));
        Slot { weight, first, second, ema }
    };
    slots.into_iter().zip(gradients).map(update).collect()
}

/// See [`crate::muon()`]. The rounds act on the matrix itself, which bears the rounding of a GPU's products better.
pub fn muon(
    slots: Vec<Slot>,
    gradients: Vec<Tensor<1>>,
    columns: &[usize],
    gradient_scale: Tensor<1>,
    settings: AdamW,
) -> Vec<Slot> {
    use crate::muon::{FLOOR, MOMENTUM, QUINTIC, ROUNDS, step_size};
    let [a, b, c] = QUINTIC;
    let round = |x: Tensor<2>, _| {
        let gram = x.clone().transpose().matmul(x.clone());
        x.clone() * a + x.matmul(gram.clone() * b + gram.clone().matmul(gram) * c)
    };
    let update = |((slot, gradient), &columns): ((Slot, Tensor<1>), &usize)| {
        let rows = gradient.dims()[0] / columns;
        let gradient = single(gradient) * gradient_scale.clone();
        let first = slot.first * MOMENTUM + gradient.clone();
        let u = gradient + first.clone() * MOMENTUM;
        let x = (u.clone() / (u.square().sum() + FLOOR).sqrt()).reshape([rows, columns]);
        let tall = |x: Tensor<2>| if rows < columns { x.transpose() } else { x };
        let step = tall((0..ROUNDS).fold(tall(x), round)).reshape([rows * columns]);
        let weight = slot.weight * settings.shrinkage() - step * step_size(&settings, rows, columns);
        let ema = slot.ema.map(|ema| ema.clone() + (weight.clone() - ema) * (1.0 - settings.ema_decay));
        Slot { weight, first, second: slot.second, ema }
    };
    slots.into_iter().zip(gradients).zip(columns).map(update).collect()
}
