//! The U-Net's transformer block: self-attention, cross-attention on the tokens, and a gated feed-forward layer.

use burn::tensor::Tensor;
use factorflow_kernels::{self as kernels, Activation};

use super::UnetConfig;
use crate::{
    layers::{GroupNorm, LayerNorm, Linear},
    params::{Init, Scope, Weights},
};

/// What an attention layer looks at: `[batch, items, width]` each.
#[derive(Clone)]
pub(super) struct Memory {
    keys: Tensor<3>,
    values: Tensor<3>,
}

/// `x + out(softmax(Q K' / sqrt(d)) V)`, with queries from the normalised `x` (Eq. 12).
struct Attention {
    norm: LayerNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    out: Linear,
    heads: usize,
}

impl Attention {
    fn new(mut scope: Scope, width: usize, memory_width: usize, heads: usize) -> Self {
        Self {
            norm: LayerNorm::new(scope.sub("norm"), width),
            query: Linear::unbiased(scope.sub("query"), width, width),
            key: Linear::unbiased(scope.sub("key"), memory_width, width),
            value: Linear::unbiased(scope.sub("value"), memory_width, width),
            out: Linear::new(scope.sub("out"), width, width),
            heads,
        }
    }

    fn memory(&self, w: &Weights, items: Tensor<3>) -> Memory {
        Memory { keys: self.key.forward(w, items.clone()), values: self.value.forward(w, items) }
    }

    /// Without a `memory`, the positions attend to each other.
    fn forward(&self, w: &Weights, x: Tensor<3>, memory: Option<Memory>) -> Tensor<3> {
        let normalised = self.norm.forward(w, x.clone());
        let Memory { keys, values } = memory.unwrap_or_else(|| self.memory(w, normalised.clone()));
        self.out.add_to(w, kernels::attention(self.query.forward(w, normalised), keys, values, self.heads), x)
    }
}

/// `x + down(GEGLU(up(norm(x))))`
struct FeedForward {
    norm: LayerNorm,
    up: Linear,
    down: Linear,
}

impl FeedForward {
    fn new(mut scope: Scope, width: usize, hidden: usize) -> Self {
        Self {
            norm: LayerNorm::new(scope.sub("norm"), width),
            up: Linear::new(scope.sub("up"), width, 2 * hidden),
            down: Linear::new(scope.sub("down"), hidden, width),
        }
    }

    fn forward(&self, w: &Weights, x: Tensor<3>) -> Tensor<3> {
        self.down.add_to(w, kernels::geglu(self.up.forward(w, self.norm.forward(w, x.clone()))), x)
    }
}

pub(super) struct Transformer {
    norm: GroupNorm,
    enter: Linear,
    self_attention: Option<Attention>,
    cross_attention: Option<Attention>,
    feed_forward: Option<FeedForward>,
    leave: Linear,
}

impl Transformer {
    pub(super) fn new(mut scope: Scope, config: &UnetConfig, width: usize, token_width: Option<usize>) -> Self {
        let UnetConfig { groups, heads, self_attention, feed_forward, .. } = *config;
        Self {
            norm: GroupNorm::new(scope.sub("norm"), width, groups, 1e-6),
            enter: Linear::new(scope.sub("enter"), width, width),
            self_attention: self_attention.then(|| Attention::new(scope.sub("self_attention"), width, width, heads)),
            cross_attention: token_width
                .map(|tokens| Attention::new(scope.sub("cross_attention"), width, tokens, heads)),
            feed_forward: (feed_forward > 0)
                .then(|| FeedForward::new(scope.sub("feed_forward"), width, feed_forward * width)),
            leave: Linear::with_init(scope.sub("leave"), width, width, Init::ZERO),
        }
    }

    /// The keys and values of the tokens, which depend on neither the state nor the time.
    pub(super) fn memory(&self, w: &Weights, tokens: Tensor<3>) -> Option<Memory> {
        Some(self.cross_attention.as_ref()?.memory(w, tokens))
    }

    pub(super) fn forward(&self, w: &Weights, map: Tensor<4>, tokens: Option<Memory>) -> Tensor<4> {
        let dims = map.dims();
        let normalised = self.norm.forward(w, map.clone(), None, Activation::Identity);
        let mut x = self.enter.forward(w, normalised.flatten(1, 2));
        if let Some(attention) = &self.self_attention {
            x = attention.forward(w, x, None);
        }
        if let Some(attention) = &self.cross_attention {
            x = attention.forward(w, x, tokens);
        }
        if let Some(feed_forward) = &self.feed_forward {
            x = feed_forward.forward(w, x);
        }
        self.leave.add_to(w, x.reshape(dims), map)
    }
}
