//! What datasets there are, and which of them are cached.

use std::path::PathBuf;

use serde::Serialize;

use super::entry::ENTRIES;
use crate::builtin::Builtin;
use crate::source::builtin_shape;
use crate::store::{self, Store};
use crate::{Cache, Shape};

/// Where a dataset comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// Drawn by the program, so always at hand.
    BuiltIn,
    /// A benchmark that can be downloaded.
    Download,
    /// A benchmark that the user must obtain and import.
    SignUp,
    /// A cached copy of the user's own files, or of a benchmark at another shape.
    Local,
}

/// One line of [`list`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// What to give as `data.source`.
    pub name: String,
    /// The published name, for a benchmark.
    pub title: Option<String>,
    /// Where it comes from.
    pub origin: Origin,
    /// The rows of the cached copy if there is one, else of the whole dataset.
    pub rows: usize,
    /// The shape of a row.
    pub shape: Shape,
    /// The names of its factors. A table of labels is read afresh each time, so its columns are not among them.
    pub factors: Vec<String>,
    /// The size of the official files, where it is known.
    pub download_bytes: Option<u64>,
    /// The space that it takes in the cache, or about what it would take.
    pub cache_bytes: u64,
    /// Its file in the cache, if it is there.
    pub cached: Option<PathBuf>,
    /// What is partial or unverified about the cached copy.
    pub caveats: Vec<String>,
    /// The terms of use; empty for the user's own files.
    pub terms: String,
    /// The home page of a benchmark.
    pub home: Option<String>,
    /// How to cite a benchmark.
    pub citation: Option<String>,
}

impl Listing {
    fn new(name: &str, origin: Origin, rows: usize, shape: Shape) -> Self {
        Self {
            name: name.into(),
            title: None,
            origin,
            rows,
            shape,
            factors: Vec::new(),
            download_bytes: None,
            cache_bytes: 0,
            cached: None,
            caveats: Vec::new(),
            terms: String::new(),
            home: None,
            citation: None,
        }
    }

    fn of_cached(path: PathBuf) -> Option<Self> {
        let store = Store::open(&path).ok()?;
        let listing = Self::new(&store.meta.source, Origin::Local, store.meta.rows, store.meta.shape);
        let cache_bytes = store.bytes();
        Some(Self {
            factors: store.meta.factors,
            cache_bytes,
            cached: Some(path),
            caveats: store.meta.caveats,
            ..listing
        })
    }
}

/// The built-in datasets, the benchmarks, and then whatever else is cached. Writes nothing.
pub fn list(cache: &Cache) -> Vec<Listing> {
    let builtins = Builtin::NAMES.into_iter().filter_map(|name| {
        let builtin = Builtin::named(name, super::SIZE)?;
        Some(Listing {
            factors: builtin.factor_names().iter().map(|&name| name.into()).collect(),
            terms: env!("CARGO_PKG_LICENSE").into(),
            ..Listing::new(name, Origin::BuiltIn, builtin.len(), builtin_shape(&builtin, super::SIZE))
        })
    });
    let benchmarks = ENTRIES.iter().map(|entry| {
        let origin = if entry.sign_up.is_some() { Origin::SignUp } else { Origin::Download };
        let state = Listing::of_cached(cache.benchmark(entry.name).path).unwrap_or_else(|| Listing {
            cache_bytes: entry.rows as u64 * (entry.shape.bytes() + 8 * entry.factors.len()) as u64,
            ..Listing::new(entry.name, origin, entry.rows, entry.shape)
        });
        Listing {
            title: Some(entry.title.clone()),
            origin,
            factors: entry.factor_names(),
            download_bytes: entry.files.iter().map(|file| file.bytes).sum(),
            terms: entry.terms.clone(),
            home: Some(entry.home.clone()),
            citation: Some(entry.citation.clone()),
            ..state
        }
    });
    let mut listings: Vec<Listing> = builtins.chain(benchmarks).collect();

    let mut others: Vec<PathBuf> =
        cache.datasets().read_dir().into_iter().flatten().flatten().map(|file| file.path()).collect();
    others.retain(|path| path.extension().is_some_and(|extension| extension == store::EXTENSION));
    others.retain(|path| listings.iter().all(|listing| listing.cached.as_ref() != Some(path)));
    others.sort();
    listings.extend(others.into_iter().filter_map(Listing::of_cached));
    listings
}
