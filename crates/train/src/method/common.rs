//! The tables that every method has.

use std::path::PathBuf;

use factorflow_data::DataTable;
use factorflow_nn::solver::Sampler;
use serde::{Deserialize, Serialize};

use super::{AugmentConfig, SuperviseConfig, TrainConfig};

/// The settings that are not a method's own.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Common {
    /// Of the main stage.
    pub seed: u64,
    /// The run, or the checkpoint in one, whose weights training starts from.
    pub from: Option<PathBuf>,
    /// `[data]`
    pub data: DataTable,
    /// `[augment]`
    pub augment: AugmentConfig,
    /// `[supervise]`
    pub supervise: SuperviseConfig,
    /// `[train]`: how the main stage is optimised.
    pub train: TrainConfig,
    /// `[sample]`
    pub sample: Sampler,
    /// `[evaluate]`
    pub evaluate: EvaluateConfig,
}

/// `[evaluate]`
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EvaluateConfig {
    /// The scores that are computed when training ends.
    pub metrics: Vec<String>,
    /// They are also computed at each save whose step is a multiple of this; 0 is never.
    pub every: u64,
}
