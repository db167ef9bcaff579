//! The tables of `method = "fdae"`.

use factorflow_base::rules::{self, Checked};
use factorflow_data::Shape;
use factorflow_nn::{resnet::ResNetConfig, solver::Solver, tensors::dims, unet::UnetConfig};
use factorflow_train::method::{Common, Experiment, LossWeights, Recipe, TrainConfig};
use serde::{Deserialize, Serialize};

use super::{Fdae, edm::SigmaConfig};

/// `[model]`
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ModelConfig {
    /// The content codes, and then as many mask codes.
    pub(super) units: usize,
    /// Of each code.
    pub(super) width: usize,
    /// The side of the square of pixels that is one position of the U-Net and of the masks.
    pub(super) patch: usize,
    /// Widths of the mask decoder's blocks.
    pub(super) masks: Vec<usize>,
    pub(super) encoder: ResNetConfig,
    pub(super) unet: UnetConfig,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FdaeConfig {
    pub(super) model: ModelConfig,
    pub(super) sigma: SigmaConfig,
    pub(super) loss: LossWeights,
}

impl Default for FdaeConfig {
    fn default() -> Self {
        let (encoder, unet) = (ResNetConfig::default(), UnetConfig::for_pixels());
        Self {
            model: ModelConfig { units: 12, width: 80, patch: 1, masks: vec![384, 256, 128, 64], encoder, unet },
            sigma: SigmaConfig::default(),
            loss: LossWeights::new(&[("denoising", 1.0), ("decorrelation", 2.5e-5), ("entropy", 1e-4)]),
        }
    }
}

impl Recipe for FdaeConfig {
    fn common(&self) -> Common {
        // RAdam acts as Adam does with a warm-up of 2 / (1 - β₂) steps (Ma and Yarats, arXiv 1910.04209).
        let train = TrainConfig { warmup: 2_000, ..TrainConfig::adam(100_000, 32, 1e-4, 0.0) };
        let mut common = Common { train, ..Common::default() };
        (common.sample.solver, common.sample.steps) = (Solver::Midpoint, 40);
        common
    }

    fn check(&self, common: &Common) -> Checked {
        let (ModelConfig { units, width, patch, masks, encoder, unet }, size) = (&self.model, common.data.size);
        rules::within("model.units", *units, 2..=36)?;
        rules::require(units.is_multiple_of(2), "model.units", "must be even: each content code has a mask code")?;
        rules::within("model.width", *width, 1..=1024)?;
        rules::divides("model.patch", *patch, "data.size", size)?;
        encoder.check(size)?;
        unet.check_table("model.unet", size / patch)?;
        rules::widths("model.masks", masks, 1)?;
        rules::halves("model.masks", size / patch, masks.len())?;
        masks.iter().try_for_each(|&width| rules::divides("model.unet.groups", unet.groups, "model.masks", width))?;
        self.sigma.check()?;
        self.loss.check()
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        Experiment::descending(common, Fdae::new(self, dims(shape)))
    }

    fn without_dropout(&mut self) {
        self.model.unet.without_dropout();
    }
}
