//! An experiment's settings. Each table's type lives beside the code that it configures.

mod keys;
mod load;
mod presets;
pub(crate) mod rules;
#[cfg(test)]
mod tests;

use factorflow_data::{DataConfig, Shape};
use serde::{Deserialize, Serialize};

pub use self::presets::Preset;
use self::rules::Checked;
pub(crate) use self::{keys::Keys, load::parse_over};
use crate::{
    Error, Sampler,
    method::{Architecture, MethodConfig},
    train::TrainConfig,
};

/// The tables that every method has.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Common {
    pub(crate) seed: u64,
    pub(crate) data: DataConfig,
    pub(crate) train: TrainConfig,
    pub(crate) sample: Sampler,
    pub(crate) evaluate: EvaluateConfig,
}

/// `[evaluate]`
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct EvaluateConfig {
    /// The scores that `train` computes when it ends.
    pub(crate) metrics: Vec<String>,
    /// It also computes them at each save whose step is a multiple of this; 0 is never.
    every: u64,
}

/// A complete experiment whose settings have passed every check.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) common: Common,
    pub(crate) method: MethodConfig,
}

/// Keys that may change when a run is resumed, because the weights do not depend on them. The data's place may change
/// too: its fingerprint, and that of its pairs, is what counts.
const INCIDENTAL: [&str; 10] = [
    "train.steps",
    "train.micro_batch",
    "train.save_every",
    "train.keep",
    "train.log_every",
    "sample.",
    "evaluate.",
    "data.source",
    "data.labels",
    "data.pairs",
];

impl Config {
    /// The seed of the main stage.
    pub fn seed(&self) -> u64 {
        self.common.seed
    }

    /// The steps of the main stage.
    pub fn steps(&self) -> u64 {
        self.common.train.steps
    }

    /// Every dotted key that the method has.
    pub fn keys(&self) -> Vec<String> {
        keys::flatten(&self.tree()).keys().cloned().collect()
    }

    /// The method's name.
    pub fn method(&self) -> String {
        self.method.name()
    }

    /// Whether the method is weakly supervised: it is given pairs that differ in few factors. Mined pairs are not given.
    pub fn uses_pairs(&self) -> bool {
        self.method.pairs().is_some_and(|pairs| !pairs.is_mined())
    }

    /// Text that is the same for experiments which share a first stage. None if the method has no first stage.
    pub fn first_stage_key(&self) -> Option<String> {
        let data = DataConfig { labels: None, pairs: None, ..self.data().clone() };
        self.method.first_stage().map(|settings| serde_json::json!([data, settings]).to_string())
    }

    /// Whether a run that nothing stops saves this step.
    #[doc(hidden)]
    pub fn saves_at(&self, step: u64) -> bool {
        step == self.common.train.steps || step.is_multiple_of(self.common.train.save_every)
    }

    /// Whether the checkpoint of this step is to be scored while training goes on.
    pub fn scores_at(&self, step: u64) -> bool {
        step < self.common.train.steps && step.is_multiple_of(self.common.evaluate.every)
    }

    /// The `[data]` table.
    pub fn data(&self) -> &DataConfig {
        &self.common.data
    }

    /// The `[sample]` table: how to generate unless told otherwise.
    pub fn sampler(&self) -> Sampler {
        self.common.sample
    }

    /// The scores to compute when training ends.
    pub fn final_scores(&self) -> Vec<crate::score::Score> {
        self.common.evaluate.metrics.iter().filter_map(|name| name.parse().ok()).collect()
    }

    /// Every key with its value. Training this text gives the same run.
    pub fn to_toml(&self) -> String {
        toml::to_string(&self.tree()).expect("settings are numbers, lists and text that came from TOML")
    }

    /// The learned values in each network, for the data `name` of this shape, if the method can learn from that.
    pub fn parameter_counts(&self, name: &str, shape: Shape) -> Result<Vec<(String, usize)>, Error> {
        self.accepts(shape).map_err(|reason| Error::UnsuitableData { name: name.to_owned(), reason })?;
        Ok(Architecture::new(self, shape).parameter_counts())
    }

    /// Why the method cannot learn from data of this shape.
    pub(crate) fn accepts(&self, shape: Shape) -> Result<(), String> {
        let Shape::Mesh { vertices } = self.method.sees(shape) else { return Ok(()) };
        if self.method.backbone().is_none() {
            return Err(format!("it holds meshes, and {} learns from images. Use pmp or a VAE", self.method()));
        }
        if vertices > rules::MAX_VERTICES {
            let most = rules::MAX_VERTICES;
            return Err(format!("{vertices} vertices are more than the limit of {most}. Set model.mesh.vertices"));
        }
        self.check_size(shape).map_err(|broken| broken.problem)
    }

    fn tree(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct Tree<'a> {
            #[serde(flatten)]
            method: &'a MethodConfig,
            #[serde(flatten)]
            common: &'a Common,
        }
        Tree { method: &self.method, common: &self.common }
    }

    /// The keys that the weights at a given step depend on.
    pub(crate) fn experiment(&self) -> Keys {
        let mut keys = keys::flatten(&self.tree());
        keys.retain(|key, _| !INCIDENTAL.iter().any(|free| key.starts_with(free)));
        keys
    }

    /// One line for each of the `stored` keys that has another value here.
    pub(crate) fn departures(&self, stored: &Keys) -> Vec<String> {
        let ours = keys::flatten(&self.tree());
        let values = stored.iter().map(|(key, there)| (key, there, ours.get(key).cloned().unwrap_or_default()));
        let differing = values.filter(|(_, there, here)| *there != here);
        differing.map(|(key, there, here)| format!("  {key} is {there} there, and {here} here")).collect()
    }

    /// One line for each key in which this is another experiment than `stored`. More steps are the same experiment.
    pub(crate) fn differences(&self, stored: &Self) -> Vec<String> {
        let mut keys = stored.experiment();
        if self.common.train.steps < stored.common.train.steps {
            keys.insert("train.steps".to_owned(), stored.common.train.steps.into());
        }
        self.departures(&keys)
    }

    fn check(&self) -> Checked {
        let Common { data, train, sample, evaluate, .. } = &self.common;
        rules::require(!data.source.is_empty(), "data.source", "is missing: give a dataset's name or a path")?;
        rules::within("data.size", data.size, 4..=1024)?;
        train.check()?;
        sample.check()?;
        for name in &evaluate.metrics {
            let problem = name.parse::<crate::score::Score>().err();
            rules::require(problem.is_none(), "evaluate.metrics", format!("has an {}", problem.unwrap_or_default()))?;
        }
        let rule = "must be a multiple of `train.save_every`, since saved weights are what is scored";
        rules::require(evaluate.every.is_multiple_of(train.save_every), "evaluate.every", rule)?;
        self.method.check(&self.common)?;
        self.check_size(Shape::Image { height: data.size, width: data.size, channels: 3 })
    }

    fn check_size(&self, shape: Shape) -> Checked {
        let count: usize = Architecture::new(self, shape).parameter_counts().iter().map(|(_, count)| count).sum();
        let rule = format!("has {count} parameters, above the limit of {}. Narrow it", rules::MAX_PARAMETERS);
        rules::require(count <= rules::MAX_PARAMETERS, "model", rule)
    }
}
