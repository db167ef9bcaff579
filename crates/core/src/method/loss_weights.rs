//! `[loss]`: one weight for each term of a method.

use std::collections::BTreeMap;

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use crate::{
    config::rules::{self, Checked},
    train::Term,
};

/// A method's defaults name its terms; the loader admits no others.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct LossWeights(BTreeMap<String, f64>);

impl LossWeights {
    pub(super) fn new(weights: &[(&str, f64)]) -> Self {
        Self(weights.iter().map(|&(name, weight)| (name.to_owned(), weight)).collect())
    }

    pub(super) fn check(&self) -> Checked {
        self.0.iter().try_for_each(|(name, &weight)| rules::weight(&format!("loss.{name}"), weight))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(super) fn of(&self, name: &str) -> f64 {
        self.0[name]
    }

    pub(super) fn term(&self, name: &'static str, value: Tensor<1>) -> Term {
        Term::new(name, self.of(name), value)
    }
}
