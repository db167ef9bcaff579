//! The keys of `[data]` that choose files, factors and rows.

use std::ops::Deref;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex::Regex;
use serde::{Deserialize, Deserializer, Serialize};

use crate::error::{Error, Result};
use crate::{DataConfig, Holdout};

/// The whole `[data]` table. [`DataConfig`] is released with all its fields, and so cannot gain any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DataTable {
    /// The source, and how it is brought to the model's shape.
    #[serde(flatten)]
    pub config: DataConfig,
    /// What is taken of it.
    #[serde(flatten)]
    pub selection: Selection,
}

impl Deref for DataTable {
    type Target = DataConfig;

    fn deref(&self) -> &DataConfig {
        &self.config
    }
}

impl From<DataConfig> for DataTable {
    fn from(config: DataConfig) -> Self {
        Self { config, selection: Selection::default() }
    }
}

/// The keys of `[data]` that a [`DataConfig`] lacks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Selection {
    /// Globs for the paths below a folder that are read.
    #[serde(deserialize_with = "list")]
    pub include: Option<Vec<String>>,
    /// A regular expression that is searched for in each path. Its named groups are the factors.
    pub labels_from: Option<String>,
    /// The columns of the labels that are factors.
    #[serde(deserialize_with = "list")]
    pub factors: Option<Vec<String>>,
    /// Whether a row may lack some or all of its labels.
    pub label_gaps: bool,
    /// The rows that training does not see.
    pub holdout: Option<Holdout>,
}

/// A list, or text with commas between the items. Commas within a glob's braces or brackets are the glob's.
fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "invalid type, expected text or a list of texts")]
    enum Written {
        Text(String),
        List(Vec<String>),
    }
    let mut depth = 0;
    let parts_items = |letter| {
        depth += i32::from(matches!(letter, '{' | '[')) - i32::from(matches!(letter, '}' | ']'));
        letter == ',' && depth == 0
    };
    Ok(match Option::deserialize(deserializer)? {
        Some(Written::Text(text)) => Some(text.split(parts_items).map(|item| item.trim().to_owned()).collect()),
        Some(Written::List(items)) => Some(items),
        None => None,
    })
}

impl DataTable {
    /// Refuses values that no data could satisfy.
    pub(crate) fn check(&self) -> Result<()> {
        self.config.check()?;
        let refuse = |key, problem: &str| Err(Error::Setting { key, problem: problem.to_owned() });
        let Selection { labels_from, factors, holdout, .. } = &self.selection;
        if labels_from.is_some() && self.labels.is_some() {
            return refuse("labels_from", "data.labels gives the labels already. Leave one of them out");
        }
        if factors.as_ref().is_some_and(Vec::is_empty) {
            return refuse("factors", "names no factor. Leave it out to have them all");
        }
        self.selection.globs()?;
        self.selection.pattern()?;
        holdout.iter().try_for_each(Holdout::check)
    }
}

impl Selection {
    /// As in `.gitignore`, a glob without a `/` matches at any depth, and one that matches a folder takes all in it.
    pub(crate) fn globs(&self) -> Result<Option<GlobSet>> {
        let Some(include) = &self.include else { return Ok(None) };
        let build = || {
            let mut set = GlobSetBuilder::new();
            for glob in include.iter().map(|glob| glob.trim_end_matches('/')) {
                let anywhere = if glob.contains('/') { "" } else { "**/" };
                for within in ["", "/**"] {
                    let glob = format!("{anywhere}{}{within}", glob.trim_start_matches("./").trim_start_matches('/'));
                    set.add(GlobBuilder::new(&glob).literal_separator(true).case_insensitive(true).build()?);
                }
            }
            set.build()
        };
        let problem = |error: globset::Error| format!("{include:?} has a faulty glob: {}", error.kind());
        build().map(Some).map_err(|error| Error::Setting { key: "include", problem: problem(error) })
    }

    pub(crate) fn pattern(&self) -> Result<Option<Regex>> {
        let Some(text) = &self.labels_from else { return Ok(None) };
        let problem = match Regex::new(text) {
            Ok(pattern) if pattern.capture_names().flatten().next().is_some() => return Ok(Some(pattern)),
            Ok(_) => format!("`{text}` has no named group. Write one for each factor, as in (?<person>\\w+)/"),
            Err(error) => error.to_string(),
        };
        Err(Error::Setting { key: "labels_from", problem })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_as_those_of_git_do() {
        let paths = ["a.png", "ann/b.JPG", "ann/old/c.png", "bob/ann/d.png", "bob/e.tif"];
        for (include, expected) in [
            ("'*.png'", vec![0, 2, 3]),
            ("'*.{jpg,tif}, ./a.png'", vec![0, 1, 4]),
            ("'ann/'", vec![1, 2, 3]),
            ("['ann/*.jpg', '/bob/*.png']", vec![1]),
            ("'ann/**/*.png'", vec![2]),
        ] {
            let selection: Selection = toml::from_str(&format!("include = {include}")).unwrap();
            let globs = selection.globs().unwrap().unwrap();
            let found: Vec<_> = (0..paths.len()).filter(|&at| globs.is_match(paths[at])).collect();
            assert_eq!(found, expected, "{include}");
        }
    }
}
