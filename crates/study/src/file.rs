//! A study as it is written.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::{
    BuiltIn,
    error::{During, Error, Result, require},
    plan::Overrides,
    published::Published,
};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Statistic {
    /// With the standard deviation.
    #[default]
    Mean,
    Median,
}

/// A study's TOML file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StudyFile {
    #[serde(skip)]
    name: String,
    /// The folder that its paths are relative to.
    #[serde(skip)]
    pub(crate) base: PathBuf,
    pub(crate) title: Option<String>,
    pub(crate) datasets: Vec<String>,
    pub(crate) seeds: Vec<u64>,
    pub(crate) scores: Vec<String>,
    #[serde(default)]
    pub(crate) statistic: Statistic,
    /// Pairs of rows whose difference is taken, seed by seed.
    #[serde(default)]
    pub(crate) compare: Vec<[String; 2]>,
    #[serde(default)]
    pub(crate) set: Table,
    #[serde(default)]
    pub(crate) evaluate: Evaluate,
    #[serde(default)]
    pub(crate) slurm: Table,
    pub(crate) methods: Vec<MethodEntry>,
    #[serde(default)]
    pub(crate) published: Vec<Published>,
}

/// `[[methods]]`: one row, or one for each combination of swept values.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MethodEntry {
    pub(crate) name: Option<String>,
    /// A preset or a file. `{dataset}` stands for the dataset's name.
    pub(crate) preset: Option<String>,
    /// In place of a preset: a file of another program's codes. `{seed}` stands for the seed.
    pub(crate) codes: Option<String>,
    /// Whether that program learned from these.
    #[serde(default)]
    pub(crate) pairs: bool,
    #[serde(default)]
    pub(crate) labels: bool,
    #[serde(default)]
    pub(crate) set: Table,
    #[serde(default)]
    pub(crate) sweep: Table,
    /// In place of `evaluate.representation`.
    pub(crate) representation: Option<String>,
}

/// `[evaluate]`: how runs are scored. What is unset takes its default.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Evaluate {
    /// Images to generate for a score.
    pub count: Option<usize>,
    /// How codes become one row of numbers.
    pub representation: Option<String>,
    /// The feature network's name or file.
    pub model: Option<String>,
    /// Which rows: `all`, `train` or `holdout`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on: Option<String>,
}

impl StudyFile {
    /// Reads a file, or else a built-in study.
    pub fn find(name: &str) -> Result<Self> {
        let path = Path::new(name);
        let (text, base) = if path.is_file() {
            let bytes = path.metadata().during("read", path)?.len();
            require(bytes <= MAX_BYTES, format!("{name}: a study is a TOML file of at most 1 MiB"))?;
            let text = fs::read_to_string(path).during("read UTF-8 text from", path)?;
            let absolute = std::path::absolute(path).during("find", path)?;
            (text, absolute.with_file_name(""))
        } else if let Some(study) = BuiltIn::named(name) {
            (study.text.to_owned(), PathBuf::new())
        } else {
            let built_in = BuiltIn::all().iter().map(|study| study.name).collect();
            return Err(Error::NotFound { name: name.to_owned(), built_in });
        };
        let file: Self = toml::from_str(&text).map_err(|error| Error::within(name, error))?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, base, ..file })
    }

    /// The file's name, without its ending.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// A table's values by their dotted keys, whether those are quoted or nested.
pub(crate) fn dotted(table: &Table) -> Vec<(String, &Value)> {
    let entries = table.iter().flat_map(|(name, value)| match value {
        Value::Table(inner) => dotted(inner).into_iter().map(|(key, value)| (format!("{name}.{key}"), value)).collect(),
        _ => vec![(name.clone(), value)],
    });
    entries.collect()
}

/// A value as the text of an override.
pub(crate) fn typed(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(crate) fn as_overrides(table: &Table) -> Overrides {
    dotted(table).into_iter().map(|(key, value)| (key, typed(value))).collect()
}
