//! Checkpoints: folders of tensor files with their hashes, which appear whole or not at all.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use burn::tensor::Device;
use factorflow_base::{
    During, Error,
    files::{self, Partial},
};
use factorflow_nn::params::{Layout, Weights};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Named, TensorFile};

pub const WEIGHTS: &str = "weights.safetensors";
pub const EMA: &str = "ema.safetensors";
pub const OPTIMIZER: &str = "optimizer.safetensors";
pub const PRIOR: &str = "prior.safetensors";
pub(crate) const MANIFEST: &str = "checkpoint.json";

/// Which of a checkpoint's weights to use.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum WeightSet {
    /// Their moving average over the steps.
    Ema,
    /// As the last step left them.
    Raw,
}

impl WeightSet {
    /// `ema` or `raw`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ema => "ema",
            Self::Raw => "raw",
        }
    }
}

#[derive(Deserialize, Serialize)]
struct Manifest {
    step: u64,
    seconds: f64,
    /// The SHA-256 of each file.
    files: BTreeMap<String, String>,
}

pub struct Checkpoint {
    path: PathBuf,
    manifest: Manifest,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self { path: path.to_owned(), manifest: files::read_json(&path.join(MANIFEST))? })
    }

    pub(crate) fn write(path: &Path, step: u64, seconds: f64, files: &[(&str, Vec<Named>)]) -> Result<Self, Error> {
        Self::publish(path, step, seconds, files.iter().map(|(name, tensors)| Ok((*name, Named::to_bytes(tensors)?))))
    }

    /// A copy without the optimiser's state.
    pub fn export(&self, path: &Path) -> Result<Self, Error> {
        let names = [WEIGHTS, EMA, PRIOR].into_iter().filter(|name| self.has(name));
        Self::publish(path, self.step(), self.seconds(), names.map(|name| Ok((name, self.read(name)?))))
    }

    fn publish<'a>(
        path: &Path,
        step: u64,
        seconds: f64,
        contents: impl Iterator<Item = Result<(&'a str, Vec<u8>), Error>>,
    ) -> Result<Self, Error> {
        let partial = Partial::new(path)?;
        fs::create_dir(partial.path()).during("write", path)?;
        let mut manifest = Manifest { step, seconds, files: BTreeMap::new() };
        for file in contents {
            let (name, bytes) = file?;
            files::write_synced(&partial.path().join(name), &bytes).during("write", &path.join(name))?;
            manifest.files.insert(name.to_owned(), hex::encode(Sha256::digest(&bytes)));
        }
        files::write_synced(&partial.path().join(MANIFEST), &files::to_json(&manifest)).during("write", path)?;
        partial.publish()?;
        Ok(Self { path: path.to_owned(), manifest })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn step(&self) -> u64 {
        self.manifest.step
    }

    pub fn seconds(&self) -> f64 {
        self.manifest.seconds
    }

    pub fn has(&self, file: &str) -> bool {
        self.manifest.files.contains_key(file)
    }

    /// The weights that commands use unless told otherwise, and their file.
    pub(crate) fn usual(&self) -> (WeightSet, &'static str) {
        if self.has(EMA) { (WeightSet::Ema, EMA) } else { (WeightSet::Raw, WEIGHTS) }
    }

    pub fn hash(&self, file: &str) -> Option<&str> {
        self.manifest.files.get(file).map(String::as_str)
    }

    fn read(&self, file: &str) -> Result<Vec<u8>, Error> {
        let path = self.path.join(file);
        let bytes = fs::read(&path).during("read", &path)?;
        if self.hash(file) != Some(&hex::encode(Sha256::digest(&bytes))) {
            return Err(Error::damaged(&path, format!("its hash is not the one in {MANIFEST}")));
        }
        Ok(bytes)
    }

    /// Checks every file against its hash.
    pub fn verify(&self) -> Result<(), Error> {
        [WEIGHTS, EMA, PRIOR, OPTIMIZER]
            .iter()
            .filter(|name| self.has(name))
            .try_for_each(|name| self.read(name).map(drop))
    }

    pub fn tensors(&self, file: &str) -> Result<TensorFile, Error> {
        TensorFile::parse(&self.path.join(file), self.read(file)?)
    }

    pub fn weights(&self, file: &str, layout: &Layout, device: &Device) -> Result<Weights, Error> {
        self.tensors(file)?.weights("", layout, device)
    }
}

/// A folder with one checkpoint per step.
pub struct Checkpoints(pub(crate) PathBuf);

impl Checkpoints {
    pub fn path(&self, step: u64) -> PathBuf {
        self.0.join(format!("step-{step:08}"))
    }

    /// The steps that have a checkpoint, newest first.
    pub fn steps(&self) -> Vec<u64> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let step = |entry: fs::DirEntry| {
            let step = entry.file_name().to_str()?.strip_prefix("step-")?.parse().ok()?;
            (entry.path() == self.path(step)).then_some(step)
        };
        let mut steps: Vec<u64> = entries.filter_map(step).collect();
        steps.sort_unstable_by(|a, b| b.cmp(a));
        steps
    }

    /// What `load` makes of the newest checkpoint that is not damaged. None if there is no checkpoint at all.
    pub fn newest<T>(&self, load: impl Fn(Checkpoint) -> Result<T, Error>) -> Result<Option<T>, Error> {
        let steps = self.steps();
        for &step in &steps {
            let path = self.path(step);
            let open = Checkpoint::open(&path).and_then(|checkpoint| match checkpoint.step() == step {
                true => Ok(checkpoint),
                false => Err(Error::damaged(&path.join(MANIFEST), "it is for another step")),
            });
            match open.and_then(&load) {
                Err(error) if error.is_damage() => {
                    tracing::warn!("the checkpoint of step {step} is damaged, trying the one before: {error}");
                }
                result => return result.map(Some),
            }
        }
        let reason =
            "none of its checkpoints can be read. Restore one from a copy, or remove the folder to start again";
        if steps.is_empty() { Ok(None) } else { Err(Error::damaged(&self.0, reason)) }
    }

    /// Moves the damaged checkpoints after `step` out of the way of those that will replace them.
    pub fn set_aside_after(&self, step: u64) -> Result<(), Error> {
        self.steps().into_iter().filter(|&later| later > step).try_for_each(|later| files::set_aside(&self.path(later)))
    }

    /// Removes all but the newest few, and the `best`.
    pub fn prune(&self, keep: usize, best: Option<u64>) -> Result<(), Error> {
        self.steps()
            .into_iter()
            .skip(keep)
            .filter(|&step| Some(step) != best)
            .try_for_each(|step| files::discard(&self.path(step)))
    }

    pub fn remove(&self) -> Result<(), Error> {
        if self.0.exists() { files::discard(&self.0) } else { Ok(()) }
    }
}
