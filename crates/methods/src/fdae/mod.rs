//! FDAE (Wu and Zheng, 2024): content codes, placed by the masks of other codes, condition a diffusion of pixels.

mod config;
mod edm;
mod masks;

use burn::tensor::Tensor;
use factorflow_base::Error;
use factorflow_kernels::{Activation, depth_to_space, matmul};
use factorflow_nn::{
    layers::{Conv, Linear, Statistics},
    maps::pyramid,
    params::{Layout, Weights},
    resnet::ResNet,
    solver::Sampler,
    tensors::{Dims, space_to_depth},
    tokens::Tokens,
    unet::{Condition, Unet},
};
use factorflow_train::method::{Batch, Codec, Frozen, Maps, Noise, Objective, Pass, Representation, Term};

pub(crate) use self::config::FdaeConfig;
use self::{config::ModelConfig, masks::MaskDecoder};

struct Fdae {
    config: FdaeConfig,
    layout: Layout,
    encoder: ResNet,
    codes: Linear,
    /// Each content code's own layer.
    contents: Tokens,
    masks: MaskDecoder,
    /// Shows the placed contents to the U-Net.
    hint: Conv,
    unet: Unet,
    /// An image in patches.
    patches: Dims,
}

impl Fdae {
    fn new(config: &FdaeConfig, [height, across, channels]: Dims) -> Self {
        let (mut layout, model) = (Layout::default(), &config.model);
        let ModelConfig { units, width, patch, .. } = *model;
        let (sides, groups) = ([height / patch, across / patch], model.unet.groups);
        let patches = [sides[0], sides[1], channels * patch * patch];
        Self {
            config: config.clone(),
            encoder: ResNet::new(layout.scope("encoder"), &model.encoder, channels),
            codes: Linear::new(layout.scope("encoder.out"), model.encoder.outputs(), units * width),
            contents: Tokens::new(layout.scope("contents"), units / 2, &[width; 2], Activation::Identity),
            masks: MaskDecoder::new(layout.scope("masks"), width, &model.masks, groups, sides),
            hint: Conv::same(layout.scope("contents.hint"), 3, width, model.unet.width),
            unet: Unet::without_tokens(layout.scope("unet"), &model.unet, patches),
            patches,
            layout,
        }
    }

    fn scalars(&self, w: &Weights, images: Tensor<4>, statistics: Option<&mut Statistics>) -> Tensor<3> {
        let flat = self.codes.forward(w, self.encoder.forward(w, images, statistics));
        w.output(flat).reshape([0, self.units() as i32, -1])
    }

    /// The content codes, and the mask codes.
    fn split(&self, codes: Tensor<3>) -> [Tensor<3>; 2] {
        [0, self.units() / 2].map(|start| codes.clone().narrow(1, start, self.units() / 2))
    }

    /// The U-Net's condition, from the map `C = Σ_n M_n f_n`, and `ln M`.
    fn condition(&self, w: &Weights, codes: Tensor<3>) -> (Condition, Tensor<3>) {
        let ([count, _, width], [height, across, _]) = (codes.dims(), self.patches);
        let [contents, masks] = self.split(codes);
        let (f, log_masks) = (self.contents.forward(w, contents), self.masks.forward(w, masks));
        let c = matmul(log_masks.clone().exp().swap_dims(1, 2), f).reshape([count, height, across, width]);
        (Condition::default().with_map(self.hint.forward(w, w.input(c))), log_masks)
    }

    fn terms(&self, w: &Weights, batch: &Batch, codes: Tensor<3>) -> Vec<Term> {
        let (FdaeConfig { sigma, loss, model }, count, sinusoids) = (&self.config, batch.len(), self.unet.sinusoids());
        let sigma = *sigma;
        let phi = batch.values(move |chance| chance.keys.iter().map(|&key| edm::angle(sigma.draw(key))).collect());
        let times = batch
            .values(move |chance| chance.keys.iter().flat_map(|&key| sinusoids(edm::time(sigma.draw(key)))).collect());

        let x = space_to_depth(batch.items.clone(), model.patch);
        let [y, target] = edm::noised(x.clone(), batch.noise().reshape(x.dims()), phi.reshape([count, 1, 1, 1]));
        let (condition, log_masks) = self.condition(w, codes);
        let f = self.unet.forward(w, y, times.reshape([count as i32, -1]), &condition, Some(batch.keys())).output;
        vec![loss.term("denoising", (f - target).square().mean()), loss.term("entropy", masks::entropy(log_masks))]
    }
}

impl Objective for Fdae {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn noise_len(&self) -> usize {
        self.patches.iter().product()
    }

    fn maps(&self) -> Maps {
        let (model, area) = (&self.config.model, (self.patches[0] * self.patches[1]) as f64);
        let masks = (2 * model.units) as f64 * pyramid(area, model.masks.iter().rev().copied());
        let in_parts = model.unet.kept(area) + masks + area * model.width as f64;
        Maps { whole: model.encoder.kept(area * model.patch.pow(2) as f64), in_parts }
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        let codes = self.scalars(&pass.weights, batch.items.clone(), Some(&mut pass.statistics));
        pass.given_codes(batch, codes.clone(), |w, batch, codes| self.terms(w, batch, codes));
        let [contents, _] = self.split(codes);
        pass.whole(vec![self.config.loss.term("decorrelation", masks::decorrelation(contents))]);
    }
}

impl Codec for Fdae {
    fn units(&self) -> usize {
        self.config.model.units
    }

    fn representation(&self) -> Representation {
        Representation::Pca36
    }

    fn encode(&self, w: &Weights, _: &Frozen, images: Tensor<4>) -> Tensor<3> {
        self.scalars(w, images, None)
    }

    fn decode(
        &self,
        w: &Weights,
        _: &Frozen,
        codes: Tensor<3>,
        noise: Noise,
        sampler: &Sampler,
    ) -> Result<Tensor<4>, Error> {
        let (count, [height, width, depth]) = (codes.dims()[0], self.patches);
        let (condition, _) = self.condition(w, codes);
        let mut network = |sigma: f64, y| {
            self.unet.forward(w, y, self.unet.at(w, edm::time(sigma as f32), count), &condition, None).output
        };
        let start = noise(self.noise_len()).reshape([count, height, width, depth]);
        Ok(depth_to_space(edm::sample(&mut network, start, sampler)?, self.config.model.patch))
    }

    /// A mask is shared by its own code and its content's.
    fn routing(&self, w: &Weights, frozen: &Frozen, images: Tensor<4>, _: Noise) -> Option<Tensor<4>> {
        let (count, [height, width, _]) = (images.dims()[0], self.patches);
        let [_, codes] = self.split(self.encode(w, frozen, images));
        let halves = self.masks.forward(w, codes).exp().swap_dims(1, 2) / 2.0;
        Some(Tensor::cat(vec![halves; 2], 2).reshape([count, height, width, self.units()]))
    }
}
