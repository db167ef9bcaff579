//! How much a run folder has learned, which is what changed settings would put at stake.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::Path,
};

use factorflow_base::files;
use serde_json::Value;

use super::{LOG, Run, UNFINISHED};
use crate::{
    config::Settings,
    method::{MAIN, Stage},
};

/// Damaged checkpoints count too.
fn has_saved(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| !files::is_partial(&entry.file_name()))
}

impl Run {
    /// The stages of which a step has been logged or saved.
    pub(super) fn begun(&self) -> BTreeSet<String> {
        let lines = File::open(self.path.join(LOG)).into_iter().flat_map(|file| BufReader::new(file).lines());
        let records = lines.map_while(Result::ok).filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        let mut stages: BTreeSet<_> = records.filter_map(|record| Some(record["stage"].as_str()?.to_owned())).collect();

        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let names = names.filter(|name| !files::is_partial(name.as_ref()) && has_saved(&self.path.join(name)));
        stages.extend(names.filter_map(|name| Some(name.strip_suffix(UNFINISHED)?.to_owned())));
        if has_saved(&self.checkpoints().0) {
            stages.insert(MAIN.to_owned());
        }
        stages
    }

    /// The earlier stages of `settings`, for as long as they are what the run's own settings would make.
    pub(super) fn stages_in_common(&self, settings: &Settings) -> Vec<&'static str> {
        let is_same = |stage: &&Stage| {
            let mut keys = settings.completed(&self.info.experiment);
            if !stage.shared {
                return settings.departures(&keys).is_empty();
            }
            let table = format!("{}.", stage.name);
            keys.retain(|key, _| [&table, "data.", "augment."].iter().any(|used| key.starts_with(used)));
            self.info.experiment.keys().any(|key| key.starts_with(&table)) && settings.departures(&keys).is_empty()
        };
        settings.outline().earlier.iter().take_while(is_same).map(|stage| stage.name).collect()
    }

    /// Whether no step that was taken depends on how `settings` differ from the run's.
    pub(super) fn can_become(&self, settings: &Settings) -> bool {
        let in_common = self.stages_in_common(settings);
        self.begun().iter().all(|stage| in_common.contains(&stage.as_str()))
    }
}
