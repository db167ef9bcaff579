//! The plain values that the operations take beside their tensors.

use burn::tensor::{Int, Tensor};

/// A function applied to each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `x`
    Identity,
    /// `max(x, 0)`
    Relu,
    /// `x / (1 + exp(-x))`
    Silu,
    /// `x` above zero, `exp(x) - 1` below.
    Elu,
    /// `x (1 + erf(x / √2)) / 2`
    Gelu,
    /// `max(x, x / 5)`
    LeakyRelu,
}

/// How far an output `y` is from its target `t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Likelihood {
    /// `(y - t)²`
    Squared,
    /// The cross-entropy of the logit `y`: `ln(1 + exp(y)) - t y`
    Bernoulli,
}

/// How a convolution's kernel moves over an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// Input pixels between two output pixels.
    pub stride: usize,
    /// Zero padding at the top and on the left.
    pub before: usize,
    /// Zero padding at the bottom and on the right.
    pub after: usize,
}

/// The masks of [`crate::dropout`], with their keys on the device.
#[derive(Clone, Debug)]
pub struct Dropout {
    /// The share of the elements that are dropped.
    pub probability: f32,
    /// The bits of each sample's key.
    pub keys: Tensor<1, Int>,
    /// It is mixed into every key, by exclusive or.
    pub salt: u32,
}

/// The settings of one AdamW update.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AdamW {
    /// The learning rate at this step.
    pub learning_rate: f32,
    /// Decay of the first moment.
    pub beta1: f32,
    /// Decay of the second moment.
    pub beta2: f32,
    /// Added to the root of the second moment.
    pub eps: f32,
    /// Decoupled decay: weights shrink by `learning_rate * weight_decay`.
    pub weight_decay: f32,
    /// The number of this update, from 1.
    pub step: u64,
    /// Decay of the weights' moving average at this step.
    pub ema_decay: f32,
}

impl AdamW {
    /// `learning_rate / (1 - β₁ᵗ)`
    pub(crate) fn step_size(&self) -> f32 {
        (f64::from(self.learning_rate) / (1.0 - f64::from(self.beta1).powf(self.step as f64))) as f32
    }

    /// `1 / √(1 - β₂ᵗ)`
    pub(crate) fn root_correction(&self) -> f32 {
        (1.0 - f64::from(self.beta2).powf(self.step as f64)).sqrt().recip() as f32
    }

    /// `1 - learning_rate * weight_decay`
    pub(crate) fn shrinkage(&self) -> f32 {
        1.0 - self.learning_rate * self.weight_decay
    }
}

/// One flattened parameter with its optimiser state. None of the tensors has autodiff.
#[derive(Clone, Debug)]
pub struct Slot {
    /// The parameter.
    pub weight: Tensor<1>,
    /// Moving average of the gradient.
    pub first: Tensor<1>,
    /// Moving average of the squared gradient.
    pub second: Tensor<1>,
    /// Moving average of the parameter, where one is kept.
    pub ema: Option<Tensor<1>>,
}
