//! StyleGAN2's generator (Karras et al., arXiv 1912.04958), without its noise.

use burn::tensor::Tensor;
use factorflow_kernels::Activation;
use factorflow_nn::{
    params::{Init, Param, Scope, Weights},
    tensors::Dims,
};

use super::{
    GeneratorConfig,
    layers::{Dense, Styled, doubled, spread},
};

struct Level {
    /// All but the first level have it, and it doubles the map.
    doubling: Option<Styled>,
    conv: Option<Styled>,
    colours: Styled,
}

/// A *latent* is the paper's `w`.
pub(crate) struct Generator {
    mapping: Vec<Dense>,
    /// Whether the mapping's matrices are the identity plus what they have learned.
    is_calm: bool,
    constant: Param<4>,
    levels: Vec<Level>,
    /// The values in a latent.
    pub(crate) width: usize,
    /// Of the latents, once the stage has ended.
    pub(crate) mean: Param<2>,
    pub(crate) covariance: Param<2>,
}

impl Generator {
    pub(super) fn new(mut scope: Scope, config: &GeneratorConfig, [height, across, channels]: Dims) -> Self {
        let GeneratorConfig { width, ref widths, .. } = *config;
        let (rate, is_calm) = (config.mapping_rate as f32, config.calm_start);
        let (deviation, styling) = if is_calm { (0.0, 0.5) } else { (1.0, 1.0) };
        let mapping = (0..config.mapping)
            .map(|at| Dense::new(scope.sub(format!("mapping.{at}")), [width; 2], deviation, 0.0, rate));
        let mapping = mapping.collect();
        let levels = widths.iter().enumerate().map(|(at, &to)| {
            let mut scope = scope.sub(format!("levels.{at}"));
            let mut styled =
                |name, kernel, widths, init| Styled::new(scope.sub(name), width, kernel, widths, styling, init);
            Level {
                doubling: (at > 0).then(|| styled("doubling", 3, [widths[at - 1], to], spread(1.0))),
                conv: (at == 0 || config.convolutions == 2).then(|| styled("conv", 3, [to; 2], spread(1.0))),
                colours: styled("colours", 1, [to, channels], Init::ZERO),
            }
        });
        let (levels, first) = (levels.collect(), [height, across].map(|side| side >> (widths.len() - 1)));
        let mut scope = scope.embedding();
        Self {
            mapping,
            is_calm,
            constant: scope.param("constant", [1, first[0], first[1], widths[0]], spread(1.0)),
            levels,
            width,
            mean: scope.statistic("mean", [1, width], Init::ZERO),
            covariance: scope.statistic("covariance", [width; 2], Init::ONE),
        }
    }

    /// From standard normal values, `[batch, width]`. The mapping always computes in float32.
    pub(crate) fn latents(&self, w: &Weights, z: Tensor<2>) -> Tensor<2> {
        let z = z.clone() / (z.square().mean_dim(1) + 1e-8).sqrt();
        self.mapping
            .iter()
            .fold(z, |x, layer| layer.forward(w, x.clone(), self.is_calm.then_some(x), Activation::LeakyRelu))
    }

    /// Images, which may leave [-1, 1].
    pub(crate) fn images(&self, w: &Weights, latents: Tensor<2>) -> Tensor<4> {
        self.synthesise(w, latents.dims()[0], |_| latents.clone())
    }

    /// How many latents [`Self::synthesise`] asks for.
    pub(super) fn depth(&self) -> usize {
        2 * self.levels.len()
    }

    /// As [`Self::images`], with the latents of each layer from the coarsest on.
    pub(super) fn synthesise(&self, w: &Weights, count: usize, latents: impl Fn(usize) -> Tensor<2>) -> Tensor<4> {
        let constant = w.input(w.get(self.constant));
        let [_, height, width, channels] = constant.dims();
        let (mut x, mut image) = (constant.expand([count, height, width, channels]), None::<Tensor<4>>);
        for (at, Level { doubling, conv, colours }) in self.levels.iter().enumerate() {
            x = doubling.iter().fold(x, |x, layer| layer.forward(w, x, latents(2 * at - 1), true));
            x = conv.iter().fold(x, |x, layer| layer.forward(w, x, latents(2 * at), false));
            let own = colours.plain(w, x.clone(), latents(2 * at + 1));
            image = Some(image.into_iter().fold(own, |own, coarser| own + doubled(coarser)));
        }
        w.output(image.expect("there is a level"))
    }

    /// The matrices `A` of every styled convolution and of the last layer of colours, side by side: `[width, styles]`.
    pub(crate) fn styles(&self, w: &Weights) -> Tensor<2> {
        let convs = self.levels.iter().flat_map(|level| level.doubling.iter().chain(&level.conv));
        let layers = convs.chain(self.levels.last().map(|level| &level.colours));
        Tensor::cat(layers.map(|layer| w.get(layer.style.weight)).collect(), 1)
    }
}
