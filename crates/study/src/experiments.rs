//! What a study has to ask about configs, runs and scores.

use std::path::Path;

use crate::{Cause, Evaluate};

/// A config whose every key has its value.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Resolved {
    /// The method's name.
    pub method: String,
    /// Whether the method is weakly supervised, which tables mark.
    pub uses_pairs: bool,
    /// Whether it learns from some labels, which tables mark too.
    pub uses_labels: bool,
    /// Every dotted key that the method has.
    pub keys: Vec<String>,
    /// The text that gives this config again.
    pub toml: String,
    /// The same for configs that share a first stage. None if the method has no first stage.
    pub first_stage_key: Option<String>,
}

/// The program that trains and scores a study's runs, as the study sees it.
///
/// Unstable: it may change in any release.
pub trait Experiments {
    /// Whether this names a built-in preset.
    fn is_preset(&self, name: &str) -> bool;

    /// Reads a file or a preset, and applies `(dotted key, value)` overrides in order.
    fn load(&self, file_or_preset: &str, overrides: &[(String, String)]) -> Result<Resolved, Cause>;

    /// Only the `[data]` table, at its defaults but for the overrides. It has the `keys` and the `toml`.
    fn load_data(&self, overrides: &[(String, String)]) -> Result<Resolved, Cause>;

    /// Reads TOML text, which messages call `name`.
    fn read(&self, name: &str, toml: &str) -> Result<Resolved, Cause>;

    /// Refuses a run folder that holds another experiment than that of the TOML text.
    fn require_resumable(&self, name: &str, toml: &str, run: &Path) -> Result<(), Cause>;

    /// The keys of the values that a score gives. The error completes "`scores` has an".
    fn score_keys(&self, score: &str) -> Result<Vec<&'static str>, String>;

    /// Whether this names a feature network, and so is no path.
    fn is_feature_network(&self, name: &str) -> bool;

    /// Refuses settings that no run can be scored with.
    fn check_evaluate(&self, evaluate: &Evaluate) -> Result<(), Cause>;
}
