//! The cache folder, and the locking that lets several processes share it.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::store::{self, Store};
use crate::{digest, lock};

/// The folder that keeps imported datasets and downloads. Anything in it can be deleted and made again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    root: PathBuf,
}

impl Cache {
    /// The folder named by `FACTORFLOW_CACHE`, or else `factorflow` in the platform's cache folder. Creates nothing.
    pub fn locate() -> Result<Self> {
        let chosen = std::env::var_os("FACTORFLOW_CACHE").filter(|path| !path.is_empty()).map(PathBuf::from);
        chosen.or_else(|| Some(dirs::cache_dir()?.join("factorflow"))).map(Self::at).ok_or(Error::NoCache)
    }

    /// The cache in `root`. Creates nothing.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The folder itself.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder of the datasets in the current format.
    pub(crate) fn datasets(&self) -> PathBuf {
        self.root.join("datasets").join(format!("v{}", store::FORMAT))
    }

    /// The place of a benchmark at its standard shape.
    pub(crate) fn benchmark(&self, name: &str) -> Slot {
        Slot { path: self.datasets().join(format!("{name}.{}", store::EXTENSION)) }
    }

    /// The place of the dataset that `recipe` describes. `name` only helps a person who looks in the folder.
    pub(crate) fn derived(&self, name: &str, recipe: &str) -> Slot {
        let plain = |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
        let name: String = name.chars().take(40).map(plain).collect();
        self.benchmark(&format!("{name}-{}", &digest::of_bytes(recipe)[..16]))
    }
}

/// The place of one dataset in the cache, filled or not.
pub(crate) struct Slot {
    pub(crate) path: PathBuf,
}

impl Slot {
    /// The dataset in this place, if there is a whole one.
    pub(crate) fn read(&self) -> Result<Option<Store>> {
        match Store::open(&self.path) {
            Err(Error::Io { cause, .. }) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(damage @ Error::Invalid { .. }) => {
                tracing::warn!("{damage}");
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// Waits for the sole right to write here, which lasts until the handle is dropped or the process ends.
    pub(crate) fn lock(&self) -> Result<File> {
        lock::wait_for(&self.path.with_extension("lock"))
    }

    /// The dataset in this place if it is `fresh`; otherwise the one that `build` writes to the path it is given.
    ///
    /// A fresh dataset is opened without writing anything, so the cache may be read-only. Of several processes that
    /// miss it at once, one builds it and the others wait.
    pub(crate) fn get_or_build(
        &self,
        fresh: impl Fn(&Store) -> bool,
        build: impl FnOnce(&Path) -> Result<Store>,
    ) -> Result<Store> {
        if let Some(store) = self.read()?.filter(&fresh) {
            return Ok(store);
        }
        let _lock = self.lock()?;
        match Store::open(&self.path).ok().filter(&fresh) {
            Some(store) => Ok(store),
            None => build(&self.path),
        }
    }
}
