//! Tests of datasets from end to end. `scripts/make_layouts.py` writes the files under `tests/layouts`, and
//! `tests/make_stored.py` those under `tests/stored`.

mod arrays;
mod cache;
mod download;
mod folders;
mod join;
mod labels;
mod network;
mod real;
pub(crate) mod server;
mod stored_values;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Cache, DataConfig, Dataset, Error};

pub(crate) fn layout(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/layouts").join(name)
}

pub(crate) fn config(source: impl AsRef<Path>, size: usize) -> DataConfig {
    DataConfig { size, ..DataConfig::new(source.as_ref().to_str().unwrap()) }
}

/// A temporary folder with a cache of its own.
pub(crate) struct Scratch {
    folder: TempDir,
    pub(crate) cache: Cache,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { cache: Cache::at(folder.path().join("cache")), folder }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes a grey image of 2 by 2 equal pixels.
    fn grey(&self, name: &str, level: u8) {
        self.write(name, [&b"P5 2 2 255\n"[..], &[level; 4]].concat());
    }

    /// Opens what is at hand. No test may reach a benchmark's real host, so one that is not cached stops the test.
    pub(crate) fn try_open(&self, config: &DataConfig) -> Result<Dataset, Error> {
        if crate::catalogue::find(&config.source).is_some() {
            assert!(self.cache.benchmark(&config.source).read().unwrap().is_some(), "{} is not cached", config.source);
        }
        Dataset::open(config, &self.cache, &())
    }

    /// Opens the dataset, and checks on the way that peeking foretells its shape.
    pub(crate) fn open(&self, config: &DataConfig) -> Dataset {
        let dataset = self.try_open(config).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(Dataset::peek(config, &self.cache).unwrap(), dataset.shape());
        dataset
    }

    /// Every file in the folder, hidden or not, but for locks.
    pub(crate) fn files(&self) -> Vec<String> {
        let entries = walkdir::WalkDir::new(self.folder.path()).sort_by_file_name().into_iter().map(Result::unwrap);
        let names =
            entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.file_name().display().to_string());
        names.filter(|name| !name.ends_with(".lock")).collect()
    }
}

pub(crate) fn all_images(dataset: &Dataset) -> Vec<u8> {
    dataset.images(&(0..dataset.len()).collect::<Vec<_>>())
}

pub(crate) fn label_rows(dataset: &Dataset) -> Vec<Vec<f64>> {
    dataset.labels().unwrap().values().rows().into_iter().map(|row| row.to_vec()).collect()
}

pub(crate) fn largest_difference(a: &[u8], b: &[u8]) -> u8 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| a.abs_diff(*b)).max().unwrap()
}

#[track_caller]
pub(crate) fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message}");
}

#[test]
fn a_config_survives_toml_and_refuses_unknown_keys() {
    let text = "source = 'a.npz'\nsize = 32\nfit = 'pad'\ncrop = [1, 2, 3, 4]\nchannels = 1\nbackground = 0\n\
                skip_broken = true\narray = 'x'\nlayout = 'channels_first'\nrange = [0, 4095]\nlabels = 'l.csv'\npairs = 'p.csv'";
    let config: DataConfig = toml::from_str(text).unwrap();
    assert_eq!(config.range, Some([0.0, 4095.0]));
    assert_eq!(toml::from_str::<DataConfig>(&toml::to_string(&config).unwrap()).unwrap(), config);
    assert_eq!(toml::from_str::<DataConfig>("").unwrap(), DataConfig::new("rooms"));
    assert!(toml::from_str::<DataConfig>("sise = 3").is_err());
}

#[test]
fn paths_are_resolved_and_names_are_not() {
    let base = layout("");
    for (source, resolved) in
        [("cars3d", "cars3d".into()), ("rooms", "rooms".into()), ("./cars3d/", base.join("cars3d"))]
    {
        let mut config = DataConfig { labels: Some("l.csv".into()), ..DataConfig::new(source) };
        config.resolve_paths(&base);
        assert_eq!(
            (config.source.as_str(), config.labels),
            (Path::to_str(&resolved).unwrap(), Some(base.join("l.csv")))
        );
    }
}

#[test]
fn impossible_settings_and_unknown_sources_are_named() {
    let (scratch, rooms) = (Scratch::new(), DataConfig::default);
    for (config, words) in [
        (DataConfig { size: 0, ..rooms() }, "data.size"),
        (DataConfig { size: 5000, ..rooms() }, "1024"),
        (DataConfig { channels: Some(2), ..rooms() }, "data.channels"),
        (DataConfig { crop: Some([0, 0, 0, 4]), ..rooms() }, "data.crop"),
        (DataConfig { crop: Some([usize::MAX, 0, 4, 4]), ..rooms() }, "64x64"),
        (DataConfig { range: Some([1.0, f64::NAN]), ..rooms() }, "data.range"),
        (DataConfig::new("/nowhere/Shape3D"), "Did you mean `shapes3d`?"),
        (config(layout("faust/MPI-FAUST.zip"), 64), "unpacked"),
        (config(layout("mpi3d"), 64), "name its file"),
    ] {
        assert_refused(Dataset::peek(&config, &scratch.cache), &[words]);
        assert_refused(scratch.try_open(&config), &[words]);
    }
}

#[test]
fn built_in_datasets_need_no_cache() {
    let scratch = Scratch::new();
    let rooms = scratch.open(&config("rooms", 16));
    let labels = rooms.labels().unwrap();
    assert_eq!((rooms.len(), labels.levels()), (480_000, vec![10, 10, 10, 8, 4, 15]));
    assert_eq!(labels.values().row(48_000 + 2 * 60 + 14).to_vec(), [1.0, 0.0, 0.0, 2.0, 0.0, 14.0]);
    assert_eq!(rooms.images(&[9, 77_777]), [rooms.images(&[9]), rooms.images(&[77_777])].concat());
    assert_ne!(rooms.fingerprint(), scratch.open(&config("rooms", 32)).fingerprint());

    let grey = scratch.open(&config("sprites", 16));
    let colour = scratch.open(&DataConfig { channels: Some(3), ..config("sprites", 16) });
    assert_eq!(colour.images(&[5]), grey.images(&[5]).iter().flat_map(|&level| [level; 3]).collect::<Vec<_>>());
    assert_ne!(grey.fingerprint(), colour.fingerprint());

    let bodies = scratch.open(&config("bodies", 64));
    let last_corner = *bodies.faces().iter().flatten().max().unwrap() as usize;
    assert_eq!(bodies.vertices(&[0, 1]).len(), 2 * 3 * (last_corner + 1));
    assert!(!scratch.cache.root().exists());
}
