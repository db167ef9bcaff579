//! The file that holds one dataset in the cache.
//!
//! Format 1, with all numbers little-endian:
//!
//! | Part | Content |
//! |---|---|
//! | items | `rows` images as bytes, or meshes as `f32` |
//! | faces | `faces` triples of `u32` |
//! | labels | `rows` by `factors` of `f64` |
//! | names | `name_bytes` of UTF-8, each row's name ended by a zero byte |
//! | meta | [`Meta`] as JSON |
//! | end | the length of the JSON as `u64`, then [`MAGIC`] |
//!
//! The description comes last so that the file is written in one pass. It is one file so that one rename replaces it.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use ndarray::Array2;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::account::Account;
use crate::error::{At, Error, Result, grouped};
use crate::{Labels, Mapped, Progress, Shape, digest, limits, lock};

pub(crate) const FORMAT: u32 = 1;
pub(crate) const EXTENSION: &str = "data";
const MAGIC: &[u8; 8] = b"ffdata01";

/// The description of a cached dataset.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Meta {
    /// The catalogue name or the path that the data came from.
    pub(crate) source: String,
    /// Changes whenever the source does.
    pub(crate) stamp: String,
    pub(crate) shape: Shape,
    pub(crate) rows: usize,
    pub(crate) fingerprint: String,
    pub(crate) caveats: Vec<String>,
    pub(crate) factors: Vec<String>,
    /// The words of each factor's classes, if any factor has some. The first release kept none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    words: Option<Vec<Vec<String>>>,
    /// Of the user's own images. The first release kept none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) account: Option<Account>,
    faces: usize,
    name_bytes: usize,
}

/// All of a dataset but its items.
#[derive(Default)]
pub(crate) struct Extras {
    pub(crate) source: String,
    pub(crate) stamp: String,
    pub(crate) caveats: Vec<String>,
    pub(crate) labels: Option<Labels>,
    /// One for each row, or none.
    pub(crate) names: Vec<String>,
    pub(crate) faces: Vec<[u32; 3]>,
    pub(crate) account: Option<Account>,
}

/// A cached dataset, mapped into memory.
pub(crate) struct Store {
    map: Mapped,
    pub(crate) meta: Meta,
    /// Where the faces, the labels, the names and the description start.
    starts: [usize; 4],
}

impl Store {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).at(path)?;
        // SAFETY: a cached dataset is complete before it gets its name, and is only ever replaced by a rename.
        let map = unsafe { Mapped::new(&file) }.at(path)?;
        Self::parse(map)
            .ok_or_else(|| Error::invalid(path, "this cached dataset is damaged, and must be imported again"))
    }

    fn parse(map: Mapped) -> Option<Self> {
        let (rest, length) = map.strip_suffix(MAGIC)?.split_last_chunk()?;
        let meta_start = rest.len().checked_sub(usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
        let meta: Meta = serde_json::from_slice(&rest[meta_start..]).ok()?;
        let faces = meta.rows.checked_mul(meta.shape.bytes())?;
        let labels = faces.checked_add(meta.faces.checked_mul(12)?)?;
        let names = labels.checked_add(meta.rows.checked_mul(meta.factors.len() * 8)?)?;
        (names.checked_add(meta.name_bytes)? == meta_start).then_some(Self {
            map,
            meta,
            starts: [faces, labels, names, meta_start],
        })
    }

    /// The size of the file.
    pub(crate) fn bytes(&self) -> u64 {
        self.map.len() as u64
    }

    /// A digest of everything in the file.
    pub(crate) fn identity(&self) -> String {
        // The description holds the fingerprint of the items.
        digest::of_bytes(&self.map[self.starts[0]..])
    }

    pub(crate) fn items(&self) -> &[u8] {
        &self.map[..self.starts[0]]
    }

    pub(crate) fn item(&self, row: usize) -> &[u8] {
        let bytes = self.meta.shape.bytes();
        &self.items()[row * bytes..][..bytes]
    }

    pub(crate) fn faces(&self) -> Vec<[u32; 3]> {
        let corners = self.map[self.starts[0]..self.starts[1]].as_chunks().0;
        corners.as_chunks::<3>().0.iter().map(|face| face.map(u32::from_le_bytes)).collect()
    }

    pub(crate) fn labels(&self) -> Option<Labels> {
        let Meta { rows, factors, words, .. } = &self.meta;
        let values: &[[u8; 8]] = self.map[self.starts[1]..self.starts[2]].as_chunks().0;
        let value = |(row, factor)| f64::from_le_bytes(values[row * factors.len() + factor]);
        let mut labels = Labels::new(factors.clone(), Array2::from_shape_fn((*rows, factors.len()), value));
        labels.words.iter_mut().zip(words.iter().flatten()).for_each(|(own, stored)| own.clone_from(stored));
        (!factors.is_empty()).then_some(labels)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let text = String::from_utf8_lossy(&self.map[self.starts[2]..self.starts[3]]);
        text.split_terminator('\0').map(str::to_owned).collect()
    }
}

/// Streams rows into a file beside their place in the cache, and renames it when it is whole.
///
/// The caller holds the lock of that place, so what a killed process left there is simply written over.
pub(crate) struct Writer<'a> {
    file: BufWriter<File>,
    partial: Partial,
    path: &'a Path,
    shape: Shape,
    bytes: u64,
    digest: Sha256,
    job: Job<'a>,
}

/// What to tell about an import as it goes.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub(crate) name: &'a str,
    /// The number of rows expected.
    pub(crate) rows: usize,
    pub(crate) progress: &'a dyn Progress,
}

/// Removes an unfinished file.
struct Partial(PathBuf);

impl Drop for Partial {
    fn drop(&mut self) {
        // After a successful rename there is nothing left to remove.
        let _ = fs::remove_file(&self.0);
    }
}

impl<'a> Writer<'a> {
    pub(crate) fn create(path: &'a Path, shape: Shape, job: Job<'a>) -> Result<Self> {
        check_size(Path::new(job.name), job.rows, shape)?;
        let partial = Partial(lock::private(path.with_extension("partial")));
        let file = BufWriter::with_capacity(1 << 20, File::create(&partial.0).at(&partial.0)?);
        let dimensions = match shape {
            Shape::Image { height, width, channels } => format!("image {height} {width} {channels}\n"),
            Shape::Mesh { vertices } => format!("mesh {vertices}\n"),
        };
        Ok(Self { file, partial, path, shape, bytes: 0, digest: Sha256::new_with_prefix(dimensions), job })
    }

    pub(crate) fn rows(&self) -> usize {
        (self.bytes / self.shape.bytes() as u64) as usize
    }

    /// Appends whole rows.
    pub(crate) fn push(&mut self, items: &[u8]) -> Result<()> {
        debug_assert_eq!(items.len() % self.shape.bytes(), 0);
        self.bytes += items.len() as u64;
        check_size(Path::new(self.job.name), self.rows(), self.shape)?;
        self.digest.update(items);
        self.file.write_all(items).at(&self.partial.0)?;
        self.report(self.job.rows.max(self.rows()));
        Ok(())
    }

    pub(crate) fn push_vertices(&mut self, vertices: &[f32]) -> Result<()> {
        self.push(&vertices.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())
    }

    fn report(&self, total: usize) {
        self.job.progress.update(&format!("importing {}", self.job.name), self.rows() as u64, Some(total as u64));
    }

    pub(crate) fn finish(mut self, extras: Extras) -> Result<Store> {
        let rows = self.rows();
        if rows < self.job.rows {
            self.report(rows);
        }
        let faces: Vec<u8> = extras.faces.iter().flatten().flat_map(|corner| corner.to_le_bytes()).collect();
        let names: String = extras.names.iter().flat_map(|name| [name, "\0"]).collect();
        self.digest.update(&faces);
        let meta = Meta {
            source: extras.source,
            stamp: extras.stamp,
            shape: self.shape,
            rows,
            fingerprint: hex::encode(self.digest.finalize()),
            caveats: extras.caveats,
            factors: extras.labels.as_ref().map_or_else(Vec::new, |labels| labels.names().to_vec()),
            words: extras.labels.as_ref().map(|labels| labels.words.clone()).filter(|all| !all.concat().is_empty()),
            account: extras.account,
            faces: extras.faces.len(),
            name_bytes: names.len(),
        };
        let mut file = self.file;
        let write_rest = move || {
            file.write_all(&faces)?;
            for value in extras.labels.iter().flat_map(Labels::values) {
                file.write_all(&value.to_le_bytes())?;
            }
            let json = serde_json::to_vec(&meta)?;
            for part in [names.as_bytes(), &json, &(json.len() as u64).to_le_bytes(), MAGIC] {
                file.write_all(part)?;
            }
            file.into_inner()?.sync_all()
        };
        write_rest().at(&self.partial.0)?;
        fs::rename(&self.partial.0, self.path).at(self.path)?;
        Store::open(self.path)
    }
}

/// Refuses a dataset that is past the limits.
pub(crate) fn check_size(source: &Path, rows: usize, shape: Shape) -> Result<()> {
    if rows <= limits::ROWS && (rows as u64).saturating_mul(shape.bytes() as u64) <= limits::DATASET_BYTES {
        return Ok(());
    }
    let (most, gibibytes) = (grouped(limits::ROWS), limits::DATASET_BYTES >> 30);
    let problem = format!(
        "{} rows of {shape} are past the limit of {most} rows and {gibibytes} GiB; use fewer rows or smaller images",
        grouped(rows)
    );
    Err(Error::invalid(source, problem))
}
