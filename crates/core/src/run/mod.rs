//! The run folder: what is in it, and who may write to it.

mod checkpoint;
mod claim;
mod export;
mod log;
mod progress;
mod tensor_file;

use std::path::{Path, PathBuf};

use factorflow_data::{Dataset, Pairs, Shape};
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    checkpoint::{Checkpoint, Checkpoints, EMA, OPTIMIZER, PRIOR, WEIGHTS},
    claim::Claim,
    log::Log,
    tensor_file::{Named, TensorFile},
};
pub use self::{claim::require_resumable, export::export, log::Record};
use crate::{Config, Error, config::Keys, files, medium::dims};

/// The version of everything in a run folder.
const FORMAT: u32 = 1;

const INFO: &str = "run.json";
const CONFIG: &str = "config.toml";
const LOG: &str = "log.jsonl";
const FIRST_STAGE: &str = "autoencoder";
const TEMPLATE: &str = "mesh.json";
const FIGURES: &str = "figures";
pub(crate) const SCORES: &str = "scores.json";
/// Has a folder for the results on each other dataset, and of each other set of weights.
pub(crate) const EVALUATIONS: &str = "evaluations";
pub(crate) const MATCHES: &str = "units.json";

/// `run.json`
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Info {
    format: u32,
    /// The program that last trained the run, and on what.
    version: String,
    device: String,
    pub(crate) dataset: DatasetInfo,
    /// The SHA-256 of the first stage's weights, once they are final.
    pub(crate) first_stage: Option<String>,
    pub(crate) state: RunState,
    /// The settings that were trained, which show if `config.toml` is edited.
    experiment: Keys,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct DatasetInfo {
    pub(crate) name: String,
    pub(crate) fingerprint: String,
    pub(crate) rows: usize,
    channels: usize,
    /// The vertices that the model sees, if the rows are meshes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    vertices: Option<usize>,
    /// The fingerprint of what pairs are drawn from, if the method learns from pairs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pairs: Option<String>,
    /// Whether it is partial or unverified.
    pub(crate) caveats: Vec<String>,
}

impl DatasetInfo {
    /// Of a dataset that the model sees in `shape`.
    pub(crate) fn new(dataset: &Dataset, shape: Shape, pairs: Option<&Pairs>) -> Self {
        Self {
            name: dataset.name().to_owned(),
            fingerprint: dataset.fingerprint().to_owned(),
            rows: dataset.len(),
            channels: dims(shape)[2],
            vertices: if let Shape::Mesh { vertices } = shape { Some(vertices) } else { None },
            pairs: pairs.map(|pairs| pairs.fingerprint().to_owned()),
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

pub(crate) struct Run {
    pub(crate) path: PathBuf,
    pub(crate) info: Info,
    pub(crate) config: Config,
}

impl Run {
    /// Opens a run folder, or the run around a checkpoint folder, which is then returned too.
    pub(crate) fn open(path: &Path) -> Result<(Self, Option<Checkpoint>), Error> {
        let around = path.join("../..");
        let (folder, checkpoint) = match path.join(INFO).is_file() {
            true => (path.to_owned(), None),
            false if path.join(checkpoint::MANIFEST).is_file() && around.join(INFO).is_file() => {
                (around.canonicalize().unwrap_or(around), Some(Checkpoint::open(path)?))
            }
            false => return Err(Error::NotARun { path: path.to_owned() }),
        };
        let info = read_info(&folder)?;
        let config = read_config(&folder, &info)?;
        Ok((Self { path: folder, info, config }, checkpoint))
    }

    /// What `load` makes of the `chosen` checkpoint, or else of the newest sound one.
    pub(crate) fn load<T>(
        &self,
        chosen: Option<Checkpoint>,
        load: impl Fn(Checkpoint) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match chosen {
            Some(checkpoint) => load(checkpoint),
            None => self.checkpoints().newest(load)?.ok_or_else(|| Error::NoCheckpoint { path: self.path.clone() }),
        }
    }

    pub(crate) fn checkpoints(&self) -> Checkpoints {
        Checkpoints(self.path.join("checkpoints"))
    }

    /// The finished first stage, in the form of a checkpoint.
    pub(crate) fn first_stage(&self) -> PathBuf {
        self.path.join(FIRST_STAGE)
    }

    /// Where the first stage is saved while it is being trained.
    pub(crate) fn first_stage_checkpoints(&self) -> Checkpoints {
        Checkpoints(self.path.join("autoencoder-checkpoints"))
    }

    pub(crate) fn template(&self) -> PathBuf {
        self.path.join(TEMPLATE)
    }

    /// What the model takes and gives.
    pub(crate) fn shape(&self) -> Result<Shape, Error> {
        let (DatasetInfo { channels, vertices, .. }, size) = (&self.info.dataset, self.config.data().size);
        let image = Shape::Image { height: size, width: size, channels: *channels };
        let shape = vertices.map_or(image, |vertices| Shape::Mesh { vertices: vertices.max(1) });
        self.config.accepts(shape).map(|()| shape).map_err(|reason| Error::damaged(&self.path.join(INFO), reason))
    }

    pub(crate) fn figures(&self) -> PathBuf {
        self.path.join(FIGURES)
    }
}

fn read_config(folder: &Path, info: &Info) -> Result<Config, Error> {
    let path = folder.join(CONFIG);
    let config = Config::read(&path)?;
    let differences = config.departures(&info.experiment);
    if differences.is_empty() { Ok(config) } else { Err(Error::EditedConfig { path, differences }) }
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
