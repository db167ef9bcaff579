//! The exponential, a logarithm and the activations on vectors, each within about 2e-7 of the exact value.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::Vector;
use crate::Activation;

/// Arguments of `exp` are clamped to this size. Its results then stay clear of subnormal numbers, which are slow.
const EXP_LIMIT: f32 = 60.0;
/// A minimax fit of `exp` within ±ln(2)/2, from the highest power down.
const EXP_POLYNOMIAL: [f32; 6] = [0.008_290_314, 0.041_897_93, 0.166_676_36, 0.499_991_5, 0.999_999_7, 1.0];
/// Adding this rounds to a whole number and leaves it, with the exponent's bias, in the lowest bits.
const ROUNDER: f32 = 12_582_912.0 + 127.0;
/// Abramowitz and Stegun, 7.1.26: `erfc(x) = t P(t) exp(-x²)` with `t = 1 / (1 + p x)`.
const ERFC_P: f32 = 0.327_591_1;
const ERFC_POLYNOMIAL: [f32; 5] = [1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6];
/// `1 / √(2π)`
const NORMAL_PEAK: f32 = 0.398_942_3;

#[inline(always)]
fn polynomial<V: Vector, const N: usize>(coefficients: [f32; N], x: V) -> V {
    let mut value = V::splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        value = value.mul_add(x, V::splat(coefficient));
    }
    value
}

/// `exp(x)` where `x` is known not to be large and positive.
#[inline(always)]
pub(crate) fn exp<V: Vector>(x: V) -> V {
    let x = V::splat(-EXP_LIMIT).max(x);
    let rounded = x.mul_add(V::splat(LOG2_E), V::splat(ROUNDER));
    let remainder = (rounded - V::splat(ROUNDER)).mul_add(V::splat(-LN_2), x);
    polynomial(EXP_POLYNOMIAL, remainder) * rounded.shift_into_exponent()
}

/// `ln(1 + x)` for `x` in [0, 1], as the series of `2 artanh(x / (2 + x))`.
#[inline(always)]
pub(crate) fn ln_1p<V: Vector>(x: V) -> V {
    let s = x / (x + V::splat(2.0));
    s * polynomial([2.0 / 13.0, 2.0 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0], s * s)
}

/// The activation of `x` and its derivative. Whichever is not used costs nothing once this is inlined.
#[inline(always)]
pub(crate) fn activation<V: Vector>(activation: Activation, x: V) -> (V, V) {
    let (zero, one) = (V::zero(), V::splat(1.0));
    match activation {
        Activation::Identity => (x, one),
        Activation::Relu => (zero.max(x), zero.if_below(x, one, zero)),
        Activation::LeakyRelu => {
            let slope = zero.if_below(x, one, V::splat(0.2));
            (x * slope, slope)
        }
        Activation::Silu => {
            let sigmoid = one / (one + exp(V::splat(EXP_LIMIT).min(zero - x)));
            let y = x * sigmoid;
            (y, y.mul_add(one - sigmoid, sigmoid))
        }
        Activation::Elu => {
            let slope = exp(zero.min(x));
            (slope - one + zero.max(x), slope)
        }
        Activation::Gelu => {
            let bell = exp(x * x * V::splat(-0.5));
            let t = one / x.abs().mul_add(V::splat(ERFC_P * FRAC_1_SQRT_2), one);
            let tail = polynomial(const { halved(ERFC_POLYNOMIAL) }, t) * (t * bell);
            let below = x.if_below(zero, tail, one - tail);
            (x * below, (x * bell).mul_add(V::splat(NORMAL_PEAK), below))
        }
    }
}

const fn halved([a, b, c, d, e]: [f32; 5]) -> [f32; 5] {
    [a / 2.0, b / 2.0, c / 2.0, d / 2.0, e / 2.0]
}
