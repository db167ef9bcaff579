//! The U-Net's residual block, modulated by the time.

use burn::tensor::Tensor;
use factorflow_kernels::{self as kernels, Activation, Dropout};

use super::{UnetConfig, blocks::Context};
use crate::{
    layers::{Conv, GroupNorm, Linear},
    params::{Scope, Weights},
};

/// What a block does to the size of the map, in its branch and its shortcut alike.
#[derive(Clone, Copy)]
pub(super) enum Resample {
    Keep,
    Down,
    Up,
}

impl Resample {
    fn apply(self, x: Tensor<4>) -> Tensor<4> {
        match self {
            Self::Keep => x,
            Self::Down => kernels::downsample(x),
            Self::Up => kernels::upsample(x),
        }
    }
}

pub(super) struct Residual {
    norm1: GroupNorm,
    conv1: Conv,
    time: Linear,
    code: Option<Linear>,
    norm2: GroupNorm,
    conv2: Conv,
    shortcut: Option<Linear>,
    resample: Resample,
    dropout: f32,
    /// Makes this block's dropout masks differ from every other block's.
    salt: u32,
}

impl Residual {
    pub(super) fn new(
        mut scope: Scope,
        config: &UnetConfig,
        (from, to): (usize, usize),
        resample: Resample,
        index: usize,
        is_guided: bool,
    ) -> Self {
        Self {
            norm1: GroupNorm::new(scope.sub("norm1"), from, config.groups, 1e-5),
            conv1: Conv::same(scope.sub("conv1"), 3, from, to),
            time: Linear::new(scope.sub("time").embedding(), config.time_width(), 2 * to),
            code: is_guided.then(|| Linear::new(scope.sub("code").embedding(), config.time_width(), 2 * to)),
            norm2: GroupNorm::new(scope.sub("norm2"), to, config.groups, 1e-5),
            conv2: Conv::zeroed(scope.sub("conv2"), to, to),
            shortcut: (from != to).then(|| Linear::new(scope.sub("shortcut"), from, to)),
            resample,
            dropout: config.dropout as f32,
            salt: (index as u32).wrapping_mul(0x9e37_79b9),
        }
    }

    pub(super) fn forward(&self, w: &Weights, x: Tensor<4>, context: &Context) -> Tensor<4> {
        let h = self.conv1.forward(w, self.resample.apply(self.norm1.silu(w, x.clone())));
        let mut modulation = self.time.forward(w, context.time.clone());
        if let Some((layer, code)) = self.code.as_ref().zip(context.code.clone()) {
            modulation = one_after_the_other(modulation, layer.forward(w, code));
        }
        let h = match context.keys.clone().filter(|_| self.dropout > 0.0) {
            Some(keys) => {
                self.norm2.dropped(w, h, modulation, &Dropout { probability: self.dropout, keys, salt: self.salt })
            }
            None => self.norm2.forward(w, h, Some(modulation), Activation::Silu),
        };
        let x = self.resample.apply(x);
        let x = match &self.shortcut {
            Some(shortcut) => shortcut.forward(w, x),
            None => x,
        };
        self.conv2.add_to(w, h, x)
    }
}

/// The one modulation that gives `(x (1 + s_1) + b_1) (1 + s_2) + b_2`. Each is `[batch, 2 x channels]`: `s`, then `b`.
fn one_after_the_other(first: Tensor<2>, second: Tensor<2>) -> Tensor<2> {
    let s_2 = second.clone().narrow(1, 0, second.dims()[1] / 2);
    first * (Tensor::cat(vec![s_2; 2], 1) + 1.0) + second
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;

    use super::*;
    use crate::tensors::{download, upload};

    #[test]
    fn two_modulations_make_one() {
        let [first, second] = [[1.0, 3.0], [4.0, 7.0]].map(|both| upload(both.to_vec(), [1, 2], &Device::flex()));
        // (2 x + 3) 5 + 7
        assert_eq!(download(one_after_the_other(first, second)), [10.0 - 1.0, 22.0]);
    }
}
