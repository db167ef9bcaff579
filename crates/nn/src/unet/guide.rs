//! A second way up for a U-Net that is frozen: from its maps and one code to a correction of its prediction.

use burn::tensor::{Int, Tensor};
use factorflow_kernels::{Activation, activate};

use super::{
    UnetConfig,
    blocks::{Blocks, Context, Kind, Maps},
    time_layers,
};
use crate::{
    layers::{Conv, GroupNorm, Linear},
    params::{Scope, Weights},
};

/// The middle, the way up and the head of a U-Net, whose residual blocks are told a code too.
pub struct Guide {
    time: [Linear; 2],
    /// A learned vector for each unit, which is added to the time's.
    identities: Linear,
    code: Linear,
    blocks: Blocks,
    norm: GroupNorm,
    head: Conv,
}

impl Guide {
    /// For the U-Net of this `config`, whose latents have so many `channels`, and for `units` codes of some `width`.
    pub fn new(mut scope: Scope, config: &UnetConfig, channels: usize, [units, width]: [usize; 2]) -> Self {
        Self {
            time: time_layers(&mut scope, config),
            identities: Linear::unbiased(scope.sub("identities").embedding(), units, config.time_width()),
            code: Linear::new(scope.sub("code").embedding(), width, config.time_width()),
            norm: GroupNorm::new(scope.sub("norm"), config.hidden_width(), config.groups, 1e-5),
            head: Conv::zeroed(scope.sub("head"), config.hidden_width(), channels),
            blocks: Blocks::new(scope, config, Kind::Guided),
        }
    }

    /// Each sample has its `times`, as the U-Net's, one `code`, and a `unit` in which 1 marks whose code that is.
    pub fn forward(
        &self,
        w: &Weights,
        maps: Maps,
        [times, code, unit]: [Tensor<2>; 3],
        keys: Option<Tensor<1, Int>>,
    ) -> Tensor<4> {
        let silu = |x: Tensor<2>| activate(x, Activation::Silu);
        let time = self.time[1].forward(w, silu(self.time[0].forward(w, w.input(times))));
        let time = silu(self.identities.add_to(w, w.input(unit), time));
        let context = Context { time, code: Some(silu(self.code.forward(w, w.input(code)))), memories: &[], keys };
        w.output(self.head.forward(w, self.norm.silu(w, self.blocks.up(w, maps, &context))))
    }
}
