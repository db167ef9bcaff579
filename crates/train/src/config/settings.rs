//! An experiment's settings, once they have passed every check.

use std::sync::Arc;

use factorflow_base::{
    Error,
    rules::{self, Broken, Checked},
};
use factorflow_data::{DataConfig, Shape};
use serde_json::{Value, json};
use toml::Table;

use super::{Keys, Registry, keys, registry::AnyRecipe};
use crate::method::{Common, Experiment, Stage};

/// Keys that may change when a run is resumed, because the weights do not depend on them. The data's place may change
/// too, and that of the run which it started from: their fingerprints, and those of what labels decide, are what counts.
const INCIDENTAL: [&str; 14] = [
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
    "data.include",
    "data.factors",
    "data.label_gaps",
    "from",
];

/// They come only from a [`Source`](super::Source).
#[derive(Clone, Debug)]
pub struct Settings {
    pub(super) method: &'static str,
    pub(super) recipe: Arc<dyn AnyRecipe>,
    pub(crate) common: Common,
    /// What they were read with, and so what a run that they continue is read with.
    pub(crate) registry: Arc<Registry>,
    /// The keys that overrides have set.
    pub(super) overridden: Vec<String>,
}

impl Settings {
    pub fn method(&self) -> &'static str {
        self.method
    }

    pub fn common(&self) -> &Common {
        &self.common
    }

    /// Every dotted key that the method has, with its value.
    pub fn keys(&self) -> Keys {
        let mut keys = Keys::from_iter([("method".to_owned(), self.method.into())]);
        keys.extend(keys::flatten(&self.recipe.to_json()));
        keys.extend(keys::flatten(&self.common));
        keys
    }

    /// Training this text gives the same run.
    pub fn to_toml(&self) -> String {
        let mut tables = Table::from_iter([("method".to_owned(), self.method.into())]);
        tables.extend(self.recipe.to_toml());
        tables.extend(Table::try_from(&self.common).expect("settings came from TOML"));
        tables.to_string()
    }

    /// Whether the method is given pairs that differ in few factors. Mined pairs are not given.
    pub fn uses_pairs(&self) -> bool {
        self.outline().pairs.is_some_and(|pairs| !pairs.is_mined())
    }

    /// Whether `[supervise]` ties factors to units.
    pub fn uses_labels(&self) -> bool {
        self.common.supervise.is_used()
    }

    /// Text that is the same for experiments which share their first stages. None if there is none to share.
    pub fn shared_stages_key(&self) -> Option<String> {
        let Common { data, from, .. } = &self.common;
        let pixels = DataConfig { labels: None, pairs: None, ..data.config.clone() };
        let mut parts = vec![json!([pixels, data.selection.include, data.selection.holdout])];
        parts.extend(self.outline().shared_stages().iter().map(|stage| self.identity(stage)));
        (parts.len() > 1 && from.is_none()).then(|| Value::Array(parts).to_string())
    }

    pub fn unfinished(&self, step: u64) -> Option<String> {
        self.recipe.unfinished(self.method, step)
    }

    /// What the networks see of the data `name`, which has this shape, if the method can learn from that.
    pub fn seen(&self, name: &str, shape: Shape) -> Result<Shape, Error> {
        self.accept(shape).map_err(|reason| Error::UnsuitableData { name: name.to_owned(), reason })
    }

    /// For a shape that is [seen](Self::seen).
    pub fn build(&self, shape: Shape) -> Experiment {
        self.recipe.build(&self.common, shape)
    }

    pub(crate) fn accept(&self, shape: Shape) -> Result<Shape, String> {
        let Shape::Mesh { vertices } = shape else { return Ok(shape) };
        if self.common.augment.is_used() {
            return Err("it holds meshes, and [augment] changes images. Leave that table out".to_owned());
        }
        let vertices = match self.recipe.mesh_vertices() {
            Some(0) => vertices,
            Some(most) => vertices.min(most),
            None => {
                let others = self.registry.mesh_methods().join(", ");
                return Err(format!("it holds meshes, and {} learns from images. Use one of {others}", self.method));
            }
        };
        if vertices > rules::MAX_VERTICES {
            let most = rules::MAX_VERTICES;
            return Err(format!("{vertices} vertices are more than the limit of {most}. Set model.mesh.vertices"));
        }
        let shape = Shape::Mesh { vertices };
        self.check_networks(shape).map_err(|broken| broken.problem)?;
        Ok(shape)
    }

    pub(crate) fn colour_images(&self) -> Shape {
        let side = self.common.data.size;
        Shape::Image { height: side, width: side, channels: 3 }
    }

    /// The experiment, for what does not depend on the data: its stages and its pairs.
    pub(crate) fn outline(&self) -> Experiment {
        self.build(self.colour_images())
    }

    /// The settings that a shared stage depends on.
    pub(crate) fn identity(&self, stage: &Stage) -> Value {
        let own = stage.identity(self.recipe.to_json()[stage.name].take());
        if self.common.augment.is_used() { json!([own, self.common.augment]) } else { own }
    }

    /// The `stored` keys, with the default for each essential one that they lack.
    pub(crate) fn completed(&self, stored: &Keys) -> Keys {
        let mut all = self.defaults().essential_keys();
        all.extend(stored.clone());
        all
    }

    /// These settings, as far as a run with the `stored` keys could have had them, and the keys that this changes.
    ///
    /// Keys that the method has gained since go back to their defaults, unless overrides have set them.
    pub(crate) fn as_of(&self, stored: &Keys) -> (Self, Vec<String>) {
        let (ours, defaults) = (self.keys(), keys::flatten(&self.defaults().recipe.to_json()));
        let is_new = |key: &String| !stored.contains_key(key) && !self.overridden.contains(key);
        let changed: Keys =
            defaults.into_iter().filter(|(key, value)| is_new(key) && ours.get(key) != Some(value)).collect();
        let lines: String = changed.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        match lines.parse().ok().and_then(|tables| self.recipe.changed(tables).ok()) {
            Some(recipe) => (Self { recipe, ..self.clone() }, changed.keys().cloned().collect()),
            None => (self.clone(), Vec::new()),
        }
    }

    fn defaults(&self) -> Self {
        self.registry.defaults(Some(self.method)).expect("the method came from there")
    }

    pub(crate) fn without_dropout(&self) -> Self {
        Self { recipe: self.recipe.without_dropout(), ..self.clone() }
    }

    /// The keys that the weights at a given step depend on.
    pub(crate) fn essential_keys(&self) -> Keys {
        let mut keys = self.keys();
        keys.retain(|key, _| !INCIDENTAL.iter().any(|free| key.starts_with(free)));
        keys
    }

    /// One line for each of the `stored` keys that has another value here.
    pub(crate) fn departures(&self, stored: &Keys) -> Vec<String> {
        let ours = self.keys();
        let values = stored.iter().map(|(key, there)| (key, there, ours.get(key).cloned().unwrap_or_default()));
        let differing = values.filter(|(_, there, here)| *there != here);
        differing.map(|(key, there, here)| format!("  {key} is {there} there, and {here} here")).collect()
    }

    /// One line for each key in which this is another experiment than `stored`. More steps are the same experiment.
    pub fn differences(&self, stored: &Self) -> Vec<String> {
        let mut keys = stored.essential_keys();
        if self.common.train.steps < stored.common.train.steps {
            keys.insert("train.steps".to_owned(), stored.common.train.steps.into());
        }
        self.departures(&keys)
    }

    pub(super) fn check(&self) -> Checked {
        let Common { data, augment, train, sample, evaluate, .. } = &self.common;
        rules::require(!data.source.is_empty(), "data.source", "is missing: give a dataset's name or a path")?;
        rules::within("data.size", data.size, 4..=1024)?;
        augment.check()?;
        train.check()?;
        sample.check()?;
        let rule = "must be a multiple of `train.save_every`, since saved weights are what is scored";
        rules::require(evaluate.every.is_multiple_of(train.save_every), "evaluate.every", rule)?;
        self.recipe.check(&self.common)?;
        self.check_networks(self.colour_images())
    }

    fn check_networks(&self, shape: Shape) -> Checked {
        let experiment = self.build(shape);
        let tables = self.recipe.to_json();
        if let Some(fault) = experiment.fault(|name| tables[name].is_object()) {
            let problem = format!("the method {} has a fault: {fault}", self.method);
            return Err(Broken { key: "method".to_owned(), problem });
        }
        let Common { from, supervise, .. } = &self.common;
        supervise.check(experiment.codec().units())?;
        let (descends, rule) = (experiment.main.descent().is_some(), "needs a method that descends a loss");
        rules::require(descends || !supervise.is_used(), "supervise.units", rule)?;
        rules::require(descends || from.is_none(), "from", rule)?;
        let count: usize = experiment.parameter_counts().iter().map(|(_, count)| count).sum();
        let rule = format!("has {count} parameters, above the limit of {}. Narrow it", rules::MAX_PARAMETERS);
        rules::require(count <= rules::MAX_PARAMETERS, "model", rule)
    }
}
