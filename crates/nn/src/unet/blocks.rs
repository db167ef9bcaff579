//! A U-Net's blocks, as a straight program over a stack of skip connections.

use burn::tensor::{Int, Tensor};
use factorflow_kernels::{Activation, Dropout, concat_channels, group_norm_dropped, modulate};

use super::{
    UnetConfig,
    residual::{Resample, Residual},
    transformer::{Memory, Transformer},
};
use crate::params::{Scope, Weights};

/// The levels whose skip connections can be dropped.
const DROPPED_LEVELS: usize = 2;

enum Op {
    Residual(usize),
    Transformer(usize),
    /// Keep the current map for the way up.
    Store,
    /// Append the channels of the latest kept map, less this share of them.
    Join(f32),
}

/// What a U-Net has beside residual blocks that are told the time.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Transformers that attend to tokens of this width.
    Tokens(usize),
    /// Nothing.
    Plain,
    /// A code that modulates every residual block. It has no way down.
    Guided,
}

/// The maps on their way through a U-Net.
#[derive(Clone)]
pub struct Maps {
    pub(super) h: Tensor<4>,
    pub(super) skips: Vec<Tensor<4>>,
}

impl Maps {
    /// The whole batch, so many times over.
    pub fn repeated(self, times: usize) -> Self {
        let repeat = |map: Tensor<4>| Tensor::cat(vec![map; times], 0);
        Self { h: repeat(self.h), skips: self.skips.into_iter().map(repeat).collect() }
    }
}

/// What the blocks are told, beside the maps.
pub(super) struct Context<'a> {
    /// `[batch, time width]`, after its SiLU. So is the code.
    pub(super) time: Tensor<2>,
    pub(super) code: Option<Tensor<2>>,
    /// One for each transformer, or none.
    pub(super) memories: &'a [Memory],
    /// Dropout acts only when there is one for each sample.
    pub(super) keys: Option<Tensor<1, Int>>,
}

#[derive(Default)]
pub(super) struct Blocks {
    program: Vec<Op>,
    /// Where in the program the way down has ended.
    turn: usize,
    residuals: Vec<Residual>,
    pub(super) transformers: Vec<Transformer>,
}

impl Blocks {
    pub(super) fn new(scope: Scope, config: &UnetConfig, kind: Kind) -> Self {
        let mut builder = Builder { scope, config, kind, width: config.width, blocks: Self::default() };
        let skips = builder.lay_way_down();
        builder.blocks.turn = builder.blocks.program.len();
        builder.lay_way_up(skips);
        builder.blocks
    }

    pub(super) fn down(&self, w: &Weights, h: Tensor<4>, context: &Context) -> Maps {
        self.run(&self.program[..self.turn], w, Maps { h, skips: Vec::new() }, context)
    }

    /// The middle too.
    pub(super) fn up(&self, w: &Weights, maps: Maps, context: &Context) -> Tensor<4> {
        self.run(&self.program[self.turn..], w, maps, context).h
    }

    fn run(&self, program: &[Op], w: &Weights, Maps { mut h, mut skips }: Maps, context: &Context) -> Maps {
        for op in program {
            match *op {
                Op::Residual(index) => h = self.residuals[index].forward(w, h, context),
                Op::Transformer(index) => {
                    h = self.transformers[index].forward(w, h, context.memories.get(index).cloned());
                }
                Op::Store => skips.push(h.clone()),
                Op::Join(probability) => {
                    let mut skip = skips.pop().expect("a join follows a store");
                    if let Some(keys) = context.keys.clone().filter(|_| probability > 0.0) {
                        let salt = !(skips.len() as u32).wrapping_mul(0x85eb_ca6b);
                        skip = drop_channels(skip, &Dropout { probability, keys, salt });
                    }
                    h = concat_channels(h, skip);
                }
            }
        }
        Maps { h, skips }
    }
}

/// Zeroes whole channels of each sample, and scales up the others.
fn drop_channels(x: Tensor<4>, dropout: &Dropout) -> Tensor<4> {
    let ([b, .., c], device) = (x.dims(), x.device().without_autodiff());
    // Only the normalisation can hash keys that are on the device. Here it gives ones.
    let (zeros, affine) = (Tensor::zeros([b, 1, 1, c], &device), [0; 2].map(|_| Tensor::ones([c], &device)));
    let mask = group_norm_dropped(zeros.clone(), affine, (1, 1.0), None, Activation::Identity, dropout);
    modulate(x, mask.reshape([b, c]), zeros.reshape([b, c]))
}

/// The blocks, as they are laid down.
struct Builder<'a> {
    scope: Scope<'a>,
    config: &'a UnetConfig,
    kind: Kind,
    width: usize,
    blocks: Blocks,
}

impl Builder<'_> {
    fn residual(&mut self, to: usize, resample: Resample) {
        let index = self.blocks.residuals.len();
        let (scope, is_guided) = (self.scope.sub(format!("residuals.{index}")), matches!(self.kind, Kind::Guided));
        self.blocks.residuals.push(Residual::new(scope, self.config, (self.width, to), resample, index, is_guided));
        self.blocks.program.push(Op::Residual(index));
        self.width = to;
    }

    fn transformer(&mut self) {
        let index = self.blocks.transformers.len();
        let scope = self.scope.sub(format!("transformers.{index}"));
        let token_width = if let Kind::Tokens(width) = self.kind { Some(width) } else { None };
        self.blocks.transformers.push(Transformer::new(scope, self.config, self.width, token_width));
        self.blocks.program.push(Op::Transformer(index));
    }

    fn block(&mut self, level: usize) {
        self.residual(self.config.width * self.config.multipliers[level], Resample::Keep);
        if self.config.attends(level) {
            self.transformer();
        }
    }

    /// Gives the widths of the kept maps.
    fn lay_way_down(&mut self) -> Vec<usize> {
        let (config, is_laid) = (self.config, !matches!(self.kind, Kind::Guided));
        let mut skips = vec![self.width];
        self.blocks.program.push(Op::Store);
        for (level, multiplier) in config.multipliers.iter().enumerate() {
            for index in 0..config.blocks + usize::from(level + 1 < config.multipliers.len()) {
                match (is_laid, index < config.blocks) {
                    (true, true) => self.block(level),
                    (true, false) => self.residual(self.width, Resample::Down),
                    (false, _) => self.width = config.width * multiplier,
                }
                skips.push(self.width);
                self.blocks.program.push(Op::Store);
            }
        }
        skips
    }

    fn lay_way_up(&mut self, mut skips: Vec<usize>) {
        if self.config.middle {
            self.residual(self.width, Resample::Keep);
            self.transformer();
            self.residual(self.width, Resample::Keep);
        }
        for level in (0..self.config.multipliers.len()).rev() {
            let dropped = if level < DROPPED_LEVELS { self.config.skip_dropout } else { 0.0 };
            for _ in 0..=self.config.blocks {
                self.width += skips.pop().expect("the way up has one block for each stored map");
                self.blocks.program.push(Op::Join(dropped as f32));
                self.block(level);
            }
            if level > 0 {
                self.residual(self.width, Resample::Up);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;

    use super::*;
    use crate::tensors::download;

    #[test]
    fn a_share_of_each_samples_channels_is_dropped_whole() {
        let (device, c) = (Device::flex(), 2000);
        let dropout = Dropout { probability: 0.2, keys: Tensor::from_data([3, 4], &device), salt: 9 };
        let values = download(drop_channels(Tensor::ones([2, 1, 2, c], &device), &dropout));
        let pixels: Vec<_> = values.chunks(c).collect();
        assert!(pixels[0] == pixels[1] && pixels[2] == pixels[3] && pixels[0] != pixels[2]);
        assert!(values.iter().all(|value| [0.0, 1.25].contains(value)));
        assert!((values.iter().sum::<f32>() / values.len() as f32 - 1.0).abs() < 0.03);
    }
}
