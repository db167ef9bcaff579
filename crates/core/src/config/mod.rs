//! An experiment's settings, read with this process's registry.

mod presets;
#[cfg(test)]
mod tests;

use factorflow_base::rules::{self, Checked};
use factorflow_data::{DataConfig, DataTable, Shape};
use factorflow_train::config::{Settings, Source, load_data};

pub use self::presets::Preset;
use crate::{Error, Sampler, method::registry, score_names::Score};

/// A complete experiment whose settings have passed every check.
#[derive(Clone, Debug)]
pub struct Config(pub(crate) Settings);

// Programs may rely on these.
const _: () = {
    const fn is_plain_data<T: Send + Sync + std::panic::RefUnwindSafe + std::panic::UnwindSafe>() {}
    is_plain_data::<Config>();
};

impl Config {
    /// Reads a file or a preset, and then applies `(dotted key, value)` overrides in order.
    ///
    /// Paths in a file are relative to that file, and those in overrides to the working directory.
    pub fn load(file_or_preset: &str, overrides: &[(String, String)]) -> Result<Self, Error> {
        Source::find(registry(), file_or_preset)?.resolve(registry(), overrides, check_scores).map(Self)
    }

    /// Reads TOML text, which messages call `name`. Its paths are relative to the working directory.
    pub fn from_toml(name: &str, text: &str) -> Result<Self, Error> {
        Source::text(name, text).resolve(registry(), &[], check_scores).map(Self)
    }

    /// A `[data]` table with `(dotted key, value)` overrides, for using data outside training.
    pub fn load_data(base: &DataConfig, overrides: &[(String, String)]) -> Result<DataConfig, Error> {
        let table = Self::load_data_table(&base.clone().into(), overrides)?;
        let problem = "a `DataConfig` has no place for one of these keys. Use `Config::load_data_table`".to_owned();
        let fits = table.selection == Default::default();
        if fits { Ok(table.config) } else { Err(Error::Config { place: "override".to_owned(), problem }) }
    }

    /// As [`Self::load_data`], with every key of the table.
    pub fn load_data_table(base: &DataTable, overrides: &[(String, String)]) -> Result<DataTable, Error> {
        load_data(base, overrides)
    }

    /// The seed of the main stage.
    pub fn seed(&self) -> u64 {
        self.0.common().seed
    }

    /// The steps of the main stage.
    pub fn steps(&self) -> u64 {
        self.0.common().train.steps
    }

    /// Every dotted key that the method has.
    pub fn keys(&self) -> Vec<String> {
        self.0.keys().keys().cloned().collect()
    }

    /// The method's name.
    pub fn method(&self) -> String {
        self.0.method().to_owned()
    }

    /// Whether the method is weakly supervised: it is given pairs that differ in few factors. Mined pairs are not given.
    pub fn uses_pairs(&self) -> bool {
        self.0.uses_pairs()
    }

    /// Text that is the same for experiments which share their first stages. None if the method has none to share.
    pub fn first_stage_key(&self) -> Option<String> {
        self.0.shared_stages_key()
    }

    /// Whether the checkpoint of this step is to be scored while training goes on.
    pub fn scores_at(&self, step: u64) -> bool {
        step < self.steps() && step.is_multiple_of(self.0.common().evaluate.every)
    }

    /// Whether `[supervise]` gives it some labels.
    pub fn uses_labels(&self) -> bool {
        self.0.uses_labels()
    }

    /// The `[data]` table, without the keys that choose files, factors and rows.
    pub fn data(&self) -> &DataConfig {
        self.data_table()
    }

    /// The whole `[data]` table.
    pub fn data_table(&self) -> &DataTable {
        &self.0.common().data
    }

    /// The `[sample]` table: how to generate unless told otherwise.
    pub fn sampler(&self) -> Sampler {
        self.0.common().sample
    }

    /// The scores to compute when training ends.
    pub fn final_scores(&self) -> Vec<Score> {
        self.0.common().evaluate.metrics.iter().filter_map(|name| name.parse().ok()).collect()
    }

    /// Every key with its value. Training this text gives the same run.
    pub fn to_toml(&self) -> String {
        self.0.to_toml()
    }

    /// The learned values in each network, for the data `name` of this shape, if the method can learn from that.
    pub fn parameter_counts(&self, name: &str, shape: Shape) -> Result<Vec<(String, usize)>, Error> {
        Ok(self.0.build(self.0.seen(name, shape)?).parameter_counts())
    }
}

fn check_scores(settings: &Settings) -> Checked {
    let problem = settings.common().evaluate.metrics.iter().find_map(|name| name.parse::<Score>().err());
    rules::require(problem.is_none(), "evaluate.metrics", format!("has an {}", problem.unwrap_or_default()))
}
