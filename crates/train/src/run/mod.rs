//! The run folder: what is in it, and who may write to it.

mod claim;
mod export;
mod progress;
mod start;

use std::path::{Path, PathBuf};

use burn::tensor::Device;
use factorflow_base::{Error, files};
use factorflow_data::{Dataset, Pairs, Shape};
use factorflow_nn::tensors::dims;
use serde::{Deserialize, Serialize};

pub use self::{claim::require_resumable, export::export, start::Origin};
pub(crate) use self::{
    claim::{Claim, as_begun},
    start::Parent,
};
use crate::{
    config::{Keys, Registry, Settings, Source},
    method::{Experiment, Frozen, MAIN},
    store::{Checkpoint, Checkpoints, MANIFEST, WEIGHTS, add_scores, lowest_holdout},
};

/// The version of everything in a run folder.
const FORMAT: u32 = 1;

const INFO: &str = "run.json";
const CONFIG: &str = "config.toml";
const LOG: &str = "log.jsonl";
/// After a stage's name, where it is saved while it is being trained.
const UNFINISHED: &str = "-checkpoints";
const TEMPLATE: &str = "mesh.json";
/// The numbers of the rows that training did not see.
const HOLDOUT: &str = "holdout.json";
const FIGURES: &str = "figures";
pub const SCORES: &str = "scores.json";
/// Has a folder for the results on each other dataset, and of each other set of weights.
pub const EVALUATIONS: &str = "evaluations";
pub const MATCHES: &str = "units.json";
pub const GROUPS: &str = "groups.toml";

/// `run.json`
#[derive(Clone, Deserialize, Serialize)]
pub struct Info {
    format: u32,
    /// The program that last trained the run, and on what.
    version: String,
    device: String,
    pub dataset: DatasetInfo,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Origin>,
    /// The SHA-256 of the first stage's weights, once they are final.
    first_stage: Option<String>,
    /// The same for the stages between the first and the main one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    later_stages: Vec<String>,
    pub(crate) state: RunState,
    /// The settings that were trained, which show if `config.toml` is edited.
    experiment: Keys,
}

impl Info {
    /// The hashes of the earlier stages that are final, in order.
    pub(crate) fn stages(&self) -> Vec<String> {
        self.first_stage.iter().chain(&self.later_stages).cloned().collect()
    }

    pub(crate) fn set_stages(&mut self, hashes: &[String]) {
        self.first_stage = hashes.first().cloned();
        self.later_stages = hashes.iter().skip(1).cloned().collect();
    }
}

#[derive(Clone, Deserialize, Serialize)]
pub struct DatasetInfo {
    pub name: String,
    pub fingerprint: String,
    pub rows: usize,
    channels: usize,
    /// The vertices that the model sees, if the rows are meshes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    vertices: Option<usize>,
    /// The fingerprint of what pairs are drawn from, if the method learns from pairs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pairs: Option<String>,
    /// Those of its rows that training did not see.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holdout: Option<Rows>,
    /// Those whose labels `[supervise]` used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labelled: Option<Rows>,
    /// Whether it is partial or unverified.
    pub caveats: Vec<String>,
}

/// Some rows of the data.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct Rows {
    pub rows: usize,
    pub(crate) fingerprint: String,
}

impl Rows {
    pub(crate) fn of(dataset: &Dataset) -> Self {
        Self { rows: dataset.len(), fingerprint: dataset.fingerprint().to_owned() }
    }
}

impl DatasetInfo {
    /// Of a dataset that the model sees in `shape`.
    pub fn new(dataset: &Dataset, shape: Shape, pairs: Option<&Pairs>) -> Self {
        Self {
            name: dataset.name().to_owned(),
            fingerprint: dataset.fingerprint().to_owned(),
            rows: dataset.len(),
            channels: dims(shape)[2],
            vertices: if let Shape::Mesh { vertices } = shape { Some(vertices) } else { None },
            pairs: pairs.map(|pairs| pairs.fingerprint().to_owned()),
            holdout: None,
            labelled: None,
            caveats: dataset.caveats().to_vec(),
        }
    }
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RunState {
    /// Being trained, or killed while it was.
    Training,
    Stopped,
    Failed,
    Done,
}

pub struct Run {
    pub path: PathBuf,
    pub info: Info,
    pub settings: Settings,
}

impl Run {
    /// Opens a run folder, or the run around a checkpoint folder, which is then returned too.
    pub fn open(path: &Path, registry: &Registry) -> Result<(Self, Option<Checkpoint>), Error> {
        let around = path.join("../..");
        let (folder, checkpoint) = match path.join(INFO).is_file() {
            true => (path.to_owned(), None),
            false if path.join(MANIFEST).is_file() && around.join(INFO).is_file() => {
                (around.canonicalize().unwrap_or(around), Some(Checkpoint::open(path)?))
            }
            false => return Err(Error::NotARun { path: path.to_owned() }),
        };
        let info = read_info(&folder)?;
        let settings = read_settings(&folder, &info, registry)?;
        Ok((Self { path: folder, info, settings }, checkpoint))
    }

    /// What `load` makes of the `chosen` checkpoint, or else of the newest sound one.
    pub fn load<T>(
        &self,
        chosen: Option<Checkpoint>,
        load: impl Fn(Checkpoint) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match chosen {
            Some(checkpoint) => load(checkpoint),
            None => self.checkpoints().newest(load)?.ok_or_else(|| Error::NoCheckpoint { path: self.path.clone() }),
        }
    }

    pub fn checkpoints(&self) -> Checkpoints {
        Checkpoints(self.path.join("checkpoints"))
    }

    /// The step of the checkpoint with the lowest held-out loss, if the run has a holdout.
    pub fn best_step(&self) -> Option<u64> {
        self.info.dataset.holdout.as_ref()?;
        lowest_holdout(&self.path.join(LOG), MAIN, &self.checkpoints().steps())
    }

    /// Adds scores to the log's line for a step of the main stage, if that is the last.
    pub fn log_scores(&self, step: u64, scores: &serde_json::Value) -> Result<(), Error> {
        add_scores(&self.path.join(LOG), MAIN, step, scores)
    }

    /// The rows of the training data that were held out, in order.
    pub fn held_out(&self) -> Result<Vec<usize>, Error> {
        let DatasetInfo { holdout: Some(holdout), rows: all, .. } = &self.info.dataset else { return Ok(Vec::new()) };
        let path = self.path.join(HOLDOUT);
        let rows: Vec<usize> = files::read_json(&path)?;
        let is_sound = rows.len() == holdout.rows && rows.len() < *all && rows.is_sorted_by(|a, b| a < b);
        let reason = "these are not the rows that were held out. Repeat the run's training to write them again";
        if is_sound && rows.last().is_some_and(|last| last < all) {
            Ok(rows)
        } else {
            Err(Error::damaged(&path, reason))
        }
    }

    pub(crate) fn store_held_out(&self, rows: &[usize]) -> Result<(), Error> {
        let path = self.path.join(HOLDOUT);
        if rows.is_empty() {
            // A start with other settings may have left one.
            let _ = std::fs::remove_file(path);
            return Ok(());
        }
        files::write_atomically(&path, format!("{rows:?}\n").as_bytes())
    }

    /// An earlier stage that is finished, in the form of a checkpoint.
    pub(crate) fn stage(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Where an earlier stage is saved while it is being trained.
    pub(crate) fn stage_checkpoints(&self, name: &str) -> Checkpoints {
        Checkpoints(self.path.join(format!("{name}{UNFINISHED}")))
    }

    /// The weights of the experiment's earlier stages.
    pub fn frozen(&self, experiment: &Experiment, device: &Device) -> Result<Frozen, Error> {
        let mut frozen = Frozen::default();
        for stage in &experiment.earlier {
            let file = Checkpoint::open(&self.stage(stage.name))?.tensors(WEIGHTS)?.finite(None)?;
            frozen.push(stage.name, file.weights("", stage.layout(), device)?);
        }
        Ok(frozen)
    }

    pub fn template(&self) -> PathBuf {
        self.path.join(TEMPLATE)
    }

    /// What the model takes and gives.
    pub fn shape(&self) -> Result<Shape, Error> {
        let DatasetInfo { channels, vertices, .. } = &self.info.dataset;
        let size = self.settings.common.data.size;
        let image = Shape::Image { height: size, width: size, channels: *channels };
        let shape = vertices.map_or(image, |vertices| Shape::Mesh { vertices: vertices.max(1) });
        self.settings.accept(shape).map_err(|reason| Error::damaged(&self.path.join(INFO), reason))
    }

    pub fn figures(&self) -> PathBuf {
        self.path.join(FIGURES)
    }
}

fn read_settings(folder: &Path, info: &Info, registry: &Registry) -> Result<Settings, Error> {
    let path = folder.join(CONFIG);
    let settings = Source::file(&path)?.resolve(registry, &[], |_| Ok(()))?;
    let differences = settings.departures(&settings.completed(&info.experiment));
    if differences.is_empty() { Ok(settings) } else { Err(Error::EditedConfig { path, differences }) }
}

fn read_info(folder: &Path) -> Result<Info, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let path = folder.join(INFO);
    let found = files::read_json::<Versioned>(&path)?.format;
    if found > FORMAT {
        return Err(Error::NewerFormat { path, found });
    }
    let info: Info = files::read_json(&path)?;
    if ![1, 3].contains(&info.dataset.channels) {
        return Err(Error::damaged(&path, "images have 1 or 3 channels"));
    }
    Ok(info)
}
