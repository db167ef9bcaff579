//! The result of an evaluation.

use ndarray::Array2;
use serde::Serialize;
use serde_json::{Map, Value};

/// Codes against factors: DCI's importances, or else the mutual information.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Matrix {
    /// What the values are.
    pub title: &'static str,
    /// `[codes, factors]`
    pub values: Array2<f64>,
    /// A name for each row.
    pub codes: Vec<String>,
    /// A name for each column.
    pub factors: Vec<String>,
}

/// Scores, and all that is needed to get them again.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Each score that is defined, by its key.
    pub scores: Vec<(&'static str, f64)>,
    /// Each that was asked for and is not, with the reason.
    pub skipped: Vec<(&'static str, String)>,
    /// The names of the factors.
    pub factors: Vec<String>,
    /// Scores that have a value for each factor.
    pub per_factor: Vec<(&'static str, Vec<Option<f64>>)>,
    /// Departures from the published protocols, and what is partial or unverified about the data.
    pub notes: Vec<String>,
    /// The picture of which code holds which factor.
    pub matrix: Option<Matrix>,
    pub(super) protocol: Map<String, Value>,
}

impl Report {
    pub(super) fn record(&mut self, key: &str, value: impl Serialize) {
        self.protocol.insert(key.to_owned(), serde_json::to_value(value).expect("a protocol is plain data"));
    }

    /// `{"scores": {...}, "protocol": {...}}`
    pub fn to_json(&self) -> String {
        fn object<'a, T: Into<Value>>(entries: impl Iterator<Item = (&'a str, T)>) -> Value {
            entries.map(|(key, value)| (key.to_owned(), value.into())).collect::<Map<_, _>>().into()
        }
        let by_factor =
            |values: &[Option<f64>]| object(self.factors.iter().map(String::as_str).zip(values.iter().copied()));
        let mut protocol = self.protocol.clone();
        protocol.insert("version".into(), env!("CARGO_PKG_VERSION").into());
        protocol.insert("skipped".into(), object(self.skipped.iter().cloned()));
        protocol
            .insert("per_factor".into(), object(self.per_factor.iter().map(|(key, values)| (*key, by_factor(values)))));
        format!("{:#}", serde_json::json!({ "scores": object(self.scores.iter().copied()), "protocol": protocol }))
    }
}
