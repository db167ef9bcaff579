//! Telling the user what was inferred or changed on loading.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

/// What an import did to the user's files. It is kept with the cached copy, and told whenever that is opened.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) changes: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

impl Account {
    /// Logs one line with `outcome` and the changes, and one for each warning.
    pub(crate) fn tell(&self, path: &Path, outcome: &str) {
        tell(path, &self.changes.iter().fold(outcome.to_owned(), |line, change| format!("{line}; {change}")));
        for line in self.warnings.iter().filter_map(|warning| news(path, warning)) {
            tracing::warn!("{line}");
        }
    }
}

pub(crate) fn tell(path: &Path, text: &str) {
    if let Some(line) = news(path, text) {
        tracing::info!("{line}");
    }
}

/// The line, unless it has been told: one command may open a file several times.
fn news(path: &Path, text: &str) -> Option<String> {
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let line = format!("{}: {text}", path.display());
    TOLD.lock().unwrap_or_else(PoisonError::into_inner).insert(line.clone()).then_some(line)
}
