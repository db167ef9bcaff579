//! DyGA (Jun et al., 2025): EncDiff with dropped skip connections, and tokens that are drawn towards anchors.

pub(crate) mod anchors;
mod mixture;

use factorflow_base::rules::Checked;
use factorflow_data::Shape;
use factorflow_train::method::{Common, Experiment, Recipe, Representation};
use serde::{Deserialize, Serialize};

use crate::encdiff::EncDiffConfig;

/// The tables of `method = "dyga"`: EncDiff's, with other defaults.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(transparent)]
pub(crate) struct DygaConfig(EncDiffConfig);

impl Default for DygaConfig {
    fn default() -> Self {
        let mut config = EncDiffConfig::default();
        let model = &mut config.model;
        (model.units, model.token_hidden, model.token_width) = (20, vec![256, 512], 32);
        model.encoder.hidden = vec![4096, 256];
        model.unet.skip_dropout = 0.2;
        config.anchors.blend = 0.1;
        Self(config)
    }
}

impl Recipe for DygaConfig {
    fn common(&self) -> Common {
        let mut common = self.0.common();
        (common.train.batch, common.sample.steps) = (512, 100);
        common
    }

    fn check(&self, common: &Common) -> Checked {
        self.0.check(common)
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        self.0.experiment(common, shape, Representation::Pca)
    }

    fn without_dropout(&mut self) {
        self.0.without_dropout();
    }
}
