//! Methods and presets, by name.

use std::{fmt::Debug, panic::RefUnwindSafe, sync::Arc};

use factorflow_base::{
    Error,
    rules::{Broken, Checked},
};
use factorflow_data::Shape;
use toml::Table;

use super::{Settings, Source, load::parse_over};
use crate::method::{Common, Experiment, Recipe};

/// The methods that a config may name, and the presets that stand for configs.
#[derive(Clone, Debug, Default)]
pub struct Registry {
    methods: Vec<(&'static str, Arc<dyn AnyRecipe>)>,
    presets: Vec<(&'static str, &'static str)>,
}

impl Registry {
    /// Adds a method, given as its default config. A config that names no method has the first.
    ///
    /// # Panics
    /// If the name is taken: stored runs would open as another method.
    pub fn with(mut self, name: &'static str, defaults: impl Recipe) -> Self {
        assert!(self.methods().all(|taken| taken != name), "there is a method called `{name}` already");
        self.methods.push((name, Arc::new(defaults)));
        self
    }

    /// Adds a preset: TOML whose first line is a comment that sums it up.
    ///
    /// # Panics
    /// If the name is taken.
    pub fn with_preset(mut self, name: &'static str, text: &'static str) -> Self {
        assert!(self.preset(name).is_none(), "there is a preset called `{name}` already");
        self.presets.push((name, text));
        self
    }

    /// The methods' names.
    pub fn methods(&self) -> impl Iterator<Item = &'static str> {
        self.methods.iter().map(|(name, _)| *name)
    }

    /// Each preset's name and text.
    pub fn presets(&self) -> &[(&'static str, &'static str)] {
        &self.presets
    }

    /// Reads a file or a preset, and then applies `(dotted key, value)` overrides in order.
    #[doc(hidden)]
    pub fn load(&self, file_or_preset: &str, overrides: &[(String, String)]) -> Result<Settings, Error> {
        Source::find(self, file_or_preset)?.resolve(self, overrides, |_| Ok(()))
    }

    #[doc(hidden)]
    pub fn preset(&self, name: &str) -> Option<(&'static str, &'static str)> {
        self.presets.iter().copied().find(|preset| preset.0 == name)
    }

    /// The preset whose name is most like this one, if there are any.
    #[doc(hidden)]
    pub fn nearest_preset(&self, name: &str) -> Option<(&'static str, &'static str)> {
        let likeness = |preset: &(&str, &str)| strsim::jaro_winkler(&name.to_lowercase(), preset.0);
        self.presets.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    }

    /// A method with all its defaults.
    pub(super) fn defaults(&self, name: Option<&str>) -> Result<Settings, Broken> {
        let Some((method, recipe)) = self.methods.iter().find(|method| name.is_none_or(|name| name == method.0)) else {
            let names = self.methods().collect::<Vec<_>>().join(", ");
            let problem = format!("unknown method `{}`. The methods are: {names}", name.unwrap_or_default());
            return Err(Broken { key: "method".to_owned(), problem });
        };
        Ok(Settings {
            method,
            recipe: recipe.clone(),
            common: recipe.common(),
            registry: Arc::new(self.clone()),
            overridden: Vec::new(),
        })
    }

    pub(super) fn mesh_methods(&self) -> Vec<&'static str> {
        self.methods.iter().filter(|(_, recipe)| recipe.mesh_vertices().is_some()).map(|(name, _)| *name).collect()
    }
}

/// A [`Recipe`] of any type.
pub(super) trait AnyRecipe: Debug + RefUnwindSafe + Send + Sync {
    fn to_json(&self) -> serde_json::Value;
    fn to_toml(&self) -> Table;
    /// These settings, changed by a user's tables.
    fn changed(&self, tables: Table) -> Result<Arc<dyn AnyRecipe>, Broken>;
    fn common(&self) -> Common;
    fn check(&self, common: &Common) -> Checked;
    fn build(&self, common: &Common, shape: Shape) -> Experiment;
    fn mesh_vertices(&self) -> Option<usize>;
    fn without_dropout(&self) -> Arc<dyn AnyRecipe>;
    fn unfinished(&self, method: &str, step: u64) -> Option<String>;
}

impl<R: Recipe> AnyRecipe for R {
    fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(self).expect("settings are plain data")
    }

    fn to_toml(&self) -> Table {
        Table::try_from(self).expect("settings are tables of plain data")
    }

    fn changed(&self, tables: Table) -> Result<Arc<dyn AnyRecipe>, Broken> {
        Ok(Arc::new(parse_over(self, tables)?))
    }

    fn common(&self) -> Common {
        Recipe::common(self)
    }

    fn check(&self, common: &Common) -> Checked {
        Recipe::check(self, common)
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        Recipe::build(self, common, shape)
    }

    fn mesh_vertices(&self) -> Option<usize> {
        Recipe::mesh_vertices(self)
    }

    fn without_dropout(&self) -> Arc<dyn AnyRecipe> {
        let mut copy = self.clone();
        Recipe::without_dropout(&mut copy);
        Arc::new(copy)
    }

    fn unfinished(&self, method: &str, step: u64) -> Option<String> {
        Recipe::unfinished(self, method, step)
    }
}
