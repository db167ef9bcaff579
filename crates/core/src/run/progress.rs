//! How much a run folder has learned, which is what a changed config would put at stake.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
};

use serde_json::Value;

use super::{LOG, Run};
use crate::Config;

/// The last stage of which a step has been logged or saved.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reached {
    Nothing,
    FirstStage,
    Main,
}

impl Run {
    pub(super) fn reached(&self) -> Reached {
        let has_logged = |stage: &str| {
            let lines = File::open(self.path.join(LOG)).into_iter().flat_map(|file| BufReader::new(file).lines());
            let mut records = lines.map_while(Result::ok).filter_map(|line| serde_json::from_str::<Value>(&line).ok());
            records.any(|record| record["stage"] == stage)
        };
        // Damaged checkpoints count too.
        let has_saved = |folder| {
            let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
            entries.any(|entry| !crate::files::is_partial(&entry.file_name()))
        };
        if has_saved(self.checkpoints().0) || has_logged("main") {
            Reached::Main
        } else if has_saved(self.first_stage_checkpoints().0) || has_logged("autoencoder") {
            Reached::FirstStage
        } else {
            Reached::Nothing
        }
    }

    /// Whether `config` has the settings that the run's first stage was made with.
    pub(super) fn shares_first_stage(&self, config: &Config) -> bool {
        let mut keys = self.info.experiment.clone();
        keys.retain(|key, _| key.starts_with("autoencoder.") || key.starts_with("data."));
        config.departures(&keys).is_empty()
    }

    /// Whether no step that was taken depends on how `config` differs from the run's.
    pub(super) fn can_become(&self, config: &Config) -> bool {
        match self.reached() {
            Reached::Nothing => true,
            Reached::FirstStage => self.shares_first_stage(config),
            Reached::Main => false,
        }
    }
}
