//! A study as it is written.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use factorflow_core::{FeatureModel, score::Request};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::STUDIES;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Statistic {
    /// With the standard deviation.
    #[default]
    Mean,
    Median,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StudyFile {
    /// The file's name, and the folder that its paths are relative to.
    #[serde(skip)]
    pub(crate) name: String,
    #[serde(skip)]
    pub(super) base: PathBuf,
    pub(super) title: Option<String>,
    pub(super) datasets: Vec<String>,
    pub(super) seeds: Vec<u64>,
    pub(super) scores: Vec<String>,
    #[serde(default)]
    pub(super) statistic: Statistic,
    /// Pairs of rows whose difference is taken, seed by seed.
    #[serde(default)]
    pub(super) compare: Vec<[String; 2]>,
    #[serde(default)]
    pub(super) set: Table,
    #[serde(default)]
    pub(super) evaluate: Evaluate,
    #[serde(default)]
    pub(super) slurm: Table,
    pub(super) methods: Vec<Entry>,
    #[serde(default)]
    pub(super) published: Vec<Published>,
}

/// `[[methods]]`: one row, or one for each combination of swept values.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub(super) name: Option<String>,
    /// A preset or a file. `{dataset}` stands for the dataset's name.
    pub(super) preset: String,
    #[serde(default)]
    pub(super) set: Table,
    #[serde(default)]
    pub(super) sweep: Table,
    /// In place of `evaluate.representation`.
    pub(super) representation: Option<String>,
}

/// `[[published]]`: a paper's figures.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Published {
    pub(super) source: String,
    /// Which of the rows learn from pairs.
    #[serde(default)]
    pub(super) pairs: Vec<String>,
    /// For each row's name and each dataset, a figure for each score: `0.43`, `0.43 ± 0.03` or `-`.
    pub(super) rows: serde_json::Map<String, serde_json::Value>,
}

/// A published figure, as it is printed and as numbers.
pub(super) struct Figure<'a> {
    pub(super) text: &'a str,
    pub(super) value: f64,
    pub(super) deviation: Option<f64>,
}

impl Published {
    pub(super) fn figure(&self, row: &str, dataset: &str, score: usize) -> Option<Figure<'_>> {
        let text = self.rows.get(row)?[dataset][score].as_str()?;
        let number = |text: &str| text.trim().parse().ok().filter(|value: &f64| value.is_finite());
        Some(match text.split_once('±').or(text.split_once("+-")) {
            Some((value, deviation)) => Figure { text, value: number(value)?, deviation: Some(number(deviation)?) },
            None => Figure { text, value: number(text)?, deviation: None },
        })
    }

    pub(super) fn check(&self, datasets: &[String], scores: usize) -> Result<()> {
        if let Some(name) = self.pairs.iter().find(|name| !self.rows.contains_key(*name)) {
            bail!("`pairs` names `{name}`, which is no row of {}", self.source);
        }
        for (row, figures) in &self.rows {
            let rule = || {
                format!(
                    "the published row `{row}` needs, for a dataset of the study, a list of {scores} figures in quotes, such as \"0.43 ± 0.03\", or \"-\" for none"
                )
            };
            for (dataset, figures) in BTreeMap::<String, Vec<String>>::deserialize(figures).ok().with_context(rule)? {
                let sound = |score: usize| figures[score] == "-" || self.figure(row, &dataset, score).is_some();
                ensure!(datasets.contains(&dataset) && figures.len() == scores && (0..scores).all(sound), rule());
            }
        }
        Ok(())
    }
}

/// `[evaluate]`: the flags of `evaluate` that a study can set.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Evaluate {
    count: Option<usize>,
    pub(super) representation: Option<String>,
    pub(super) model: Option<String>,
}

impl Evaluate {
    pub(crate) fn apply(&self, mut request: Request) -> Result<Request> {
        let counts = crate::flags::COUNTS;
        ensure!(self.count.is_none_or(|count| counts.contains(&count)), "`evaluate.count` must be in {counts:?}");
        request.count = self.count;
        request.representation =
            self.representation.as_deref().map(str::parse).transpose().map_err(|rule: String| anyhow!(rule))?;
        request.feature_model = self.model.as_deref().map(str::parse::<FeatureModel>).transpose()?;
        Ok(request)
    }
}

impl StudyFile {
    /// Reads a file, or else a built-in study.
    pub(crate) fn find(name: &str) -> Result<Self> {
        let path = Path::new(name);
        let (text, base) = if path.is_file() {
            ensure!(path.metadata()?.len() <= MAX_BYTES, "{name}: a study is a TOML file of at most 1 MiB");
            let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {name} as UTF-8 text"))?;
            (text, std::path::absolute(path)?.with_file_name(""))
        } else if let Some((_, text)) = STUDIES.iter().find(|study| study.0 == name) {
            ((*text).to_owned(), PathBuf::new())
        } else {
            let names: Vec<_> = STUDIES.iter().map(|study| study.0).collect();
            bail!("{name} is no file, study folder or built-in study. Those are {}", names.join(", "));
        };
        let file: Self = toml::from_str(&text).with_context(|| name.to_owned())?;
        Ok(Self { name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), base, ..file })
    }
}

/// A table's values by their dotted keys, whether those are quoted or nested.
pub(super) fn dotted(table: &Table) -> Vec<(String, &Value)> {
    let entries = table.iter().flat_map(|(name, value)| match value {
        Value::Table(inner) => dotted(inner).into_iter().map(|(key, value)| (format!("{name}.{key}"), value)).collect(),
        _ => vec![(name.clone(), value)],
    });
    entries.collect()
}

/// A value as it would be typed after `--set`.
pub(super) fn typed(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
