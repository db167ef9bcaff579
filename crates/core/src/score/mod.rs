//! Scoring a run, or arrays from anywhere.

mod arrays;
mod distances;
mod generated;
mod judge;
mod kept;
mod matches;
mod model;
mod perceptual;
mod repeats;
mod report;

pub(crate) use self::kept::is_the_runs_own;
pub use self::{
    arrays::{score_codes, score_codes_on},
    distances::{Features, score_feature_sets, score_features},
    kept::{log_scores, stored_scores, stored_scores_on},
    matches::Matches,
    model::score_model,
    report::{Matrix, Report},
};
pub use crate::score_names::Score;
use crate::{Config, FeatureModel, On, Representation, Sampler};

/// A warning, if after `step` steps the model is not yet the method that it is named after.
#[doc(hidden)]
pub fn unfinished_losses(config: &Config, step: u64) -> Option<String> {
    config.0.unfinished(step)
}

/// What to score, and how. What is unset takes the default of the method or of the published protocol.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// The scores.
    pub scores: Vec<Score>,
    /// How codes become one row of numbers.
    pub representation: Option<Representation>,
    /// Which rows of a run's training data.
    pub on: On,
    /// Fit on this many first rows and test on the next so many, instead of drawing rows.
    pub split: Option<(usize, usize)>,
    /// The seed of every draw.
    pub seed: u64,
    /// Images to generate: for each factor's swaps, for the reconstruction error, and for the distances.
    pub count: Option<usize>,
    /// How to generate them.
    pub sampler: Option<Sampler>,
    /// The network whose features the distances compare.
    pub feature_model: Option<FeatureModel>,
    /// Without a `feature_model`, leave the distances out instead of fetching the default one.
    pub no_default_feature_model: bool,
    /// Leave `lpips` out if its network would have to be downloaded.
    #[doc(hidden)]
    pub no_lpips_download: bool,
    /// Score with this many seeds, counting up from `seed`, and give the means. 0 is taken as 1.
    pub repeats: usize,
    /// Let DCI and the downstream scores classify the bins of a continuous factor, instead of fitting its values.
    pub bin_continuous: bool,
    /// The data was not opened by the run's own settings, so its labels do not displace the scores against others.
    #[doc(hidden)]
    pub data_overridden: bool,
}

impl Request {
    /// The scores that a config asks for when its training ends.
    pub fn of(config: &Config) -> Self {
        Self { scores: config.final_scores(), ..Self::default() }
    }
}
