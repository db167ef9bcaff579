//! The U-Net (the flow paper's Table 6): a latent, a time and tokens to a prediction shaped like the latent.

mod blocks;
mod config;
mod guide;
mod residual;
mod transformer;

use burn::tensor::{Int, Tensor};
use factorflow_kernels::{Activation, activate};

pub use self::{blocks::Maps, config::UnetConfig, guide::Guide};
use self::{
    blocks::{Blocks, Context, Kind},
    transformer::Memory,
};
use crate::{
    layers::{Conv, GroupNorm, Linear},
    params::{Init, Param, Scope, Weights},
    tensors::{Dims, upload},
};

/// Every transformer's keys and values for one batch of tokens. One serves a whole solve.
#[derive(Default)]
pub struct Condition {
    memories: Vec<Memory>,
    map: Option<Tensor<4>>,
}

impl Condition {
    /// With a `map` that is added to the U-Net's first.
    pub fn with_map(self, map: Tensor<4>) -> Self {
        Self { map: Some(map), ..self }
    }
}

/// Both are `[batch, height, width, ..]`.
pub struct Prediction {
    /// Shaped like the latent.
    pub output: Tensor<4>,
    /// The last hidden map, before the head's normalisation, in the type that networks compute in.
    pub hidden: Tensor<4>,
}

/// Residual blocks that are told the time, and transformers that attend to the tokens.
pub struct Unet {
    features: usize,
    time: [Linear; 2],
    stem: Conv,
    positions: Option<Param<3>>,
    blocks: Blocks,
    norm: GroupNorm,
    head: Conv,
}

impl Unet {
    /// For latents of these sides.
    pub fn new(scope: Scope, config: &UnetConfig, latent: Dims, token_width: usize) -> Self {
        Self::of_kind(scope, config, latent, Kind::Tokens(token_width))
    }

    /// One that takes no tokens: its [`Condition`] is the default, with or without a map.
    pub fn without_tokens(scope: Scope, config: &UnetConfig, latent: Dims) -> Self {
        Self::of_kind(scope, config, latent, Kind::Plain)
    }

    fn of_kind(mut scope: Scope, config: &UnetConfig, [height, width, channels]: Dims, kind: Kind) -> Self {
        let time = time_layers(&mut scope, config);
        let stem = Conv::same(scope.sub("stem"), 3, channels, config.width);
        let positions = (config.positions).then(|| {
            scope.sub("positions").embedding().param("weight", [height, width, config.width], Init::Uniform(1.0))
        });
        let norm = GroupNorm::new(scope.sub("norm"), config.hidden_width(), config.groups, 1e-5);
        let head = Conv::zeroed(scope.sub("head"), config.hidden_width(), channels);
        Self { features: config.width, time, stem, positions, blocks: Blocks::new(scope, config, kind), norm, head }
    }

    /// `tokens` is `[batch, units, token width]`.
    pub fn condition(&self, w: &Weights, tokens: Tensor<3>) -> Condition {
        let tokens = w.input(tokens);
        let memories = self.blocks.transformers.iter().filter_map(|block| block.memory(w, tokens.clone()));
        Condition { memories: memories.collect(), map: None }
    }

    /// How a time enters: `cos(time f_j)`, then `sin(time f_j)`, with `f_j = 10000^(-j / half)` for `j < half`.
    pub fn sinusoids(&self) -> impl Fn(f32) -> Vec<f32> + use<> {
        let half = self.features / 2;
        let frequencies: Vec<f64> = (0..half).map(|j| 10_000_f64.powf(-(j as f64) / half as f64)).collect();
        move |time| {
            let angles = frequencies.iter().map(|frequency| f64::from(time) * frequency);
            angles.clone().map(f64::cos).chain(angles.map(f64::sin)).map(|value| value as f32).collect()
        }
    }

    /// The [sinusoids](Self::sinusoids) of one time, for `count` samples.
    pub fn at(&self, w: &Weights, time: f32, count: usize) -> Tensor<2> {
        upload(self.sinusoids()(time).repeat(count), [count, self.features], &w.device())
    }

    /// `times` has each sample's [sinusoids](Self::sinusoids). Dropout acts only when there are `keys`, one per sample.
    pub fn forward(
        &self,
        w: &Weights,
        z: Tensor<4>,
        times: Tensor<2>,
        condition: &Condition,
        keys: Option<Tensor<1, Int>>,
    ) -> Prediction {
        self.forward_with_maps(w, z, times, condition, keys).0
    }

    /// As [`Self::forward`], and the maps at the end of the way down, which a [`Guide`] reads.
    pub fn forward_with_maps(
        &self,
        w: &Weights,
        z: Tensor<4>,
        times: Tensor<2>,
        condition: &Condition,
        keys: Option<Tensor<1, Int>>,
    ) -> (Prediction, Maps) {
        let time = self.time.iter().fold(w.input(times), |x, layer| activate(layer.forward(w, x), Activation::Silu));
        let context = Context { time, code: None, memories: &condition.memories, keys };

        let mut h = self.stem.forward(w, w.input(z));
        if let Some(positions) = self.positions {
            h = h + w.input(w.get(positions)).unsqueeze();
        }
        if let Some(map) = &condition.map {
            h = h + map.clone();
        }
        let maps = self.blocks.down(w, h, &context);
        let h = self.blocks.up(w, maps.clone(), &context);
        (Prediction { output: w.output(self.head.forward(w, self.norm.silu(w, h.clone()))), hidden: h }, maps)
    }
}

fn time_layers(scope: &mut Scope, config: &UnetConfig) -> [Linear; 2] {
    [
        Linear::new(scope.sub("time.0").embedding(), config.width, config.time_width()),
        Linear::new(scope.sub("time.1").embedding(), config.time_width(), config.time_width()),
    ]
}
