//! The benchmarks: listing, downloading and importing them.
//!
//! Each is described by one file in `datasets/`, embedded in the program, and is cached at its standard shape.

mod bundle;
mod cars3d;
mod celeba;
mod entry;
mod faust;
mod fetch;
mod grids;
mod importer;
mod list;
mod smallnorb;
#[cfg(test)]
mod tests;

use std::path::Path;

pub(crate) use entry::Entry;
pub use list::{Listing, Origin, list};

use crate::builtin::Builtin;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::{Cache, Progress};

/// The side of the images of every benchmark.
pub(crate) const SIZE: usize = 64;

/// Downloads, verifies and imports the benchmark `name`, unless all of it is cached. A built-in dataset needs nothing.
///
/// If `FACTORFLOW_MIRROR` is set, files are taken from `$FACTORFLOW_MIRROR/FILE_NAME` instead of their own hosts.
pub fn fetch(name: &str, cache: &Cache, progress: &dyn Progress) -> Result<(), Error> {
    if Builtin::NAMES.contains(&name) {
        return Ok(());
    }
    let entry = named(name)?;
    let complete = |store: &Store| store.meta.rows >= entry.rows;
    cache.benchmark(name).get_or_build(complete, |path| fetch::Fetcher::new().fetch(entry, cache, path, progress))?;
    Ok(())
}

/// Imports the benchmark `name` from its official files, packed or unpacked, in place of any cached copy.
///
/// `from` is one of the files, or a folder that holds them. A file that fails its checksum is refused unless
/// `allow_unverified` is set. What is partial or unverified says so in [`Dataset::caveats`](crate::Dataset::caveats).
pub fn import(
    name: &str,
    from: &Path,
    allow_unverified: bool,
    cache: &Cache,
    progress: &dyn Progress,
) -> Result<(), Error> {
    let entry = named(name)?;
    let slot = cache.benchmark(name);
    let _lock = slot.lock()?;
    importer::import(entry, from, allow_unverified, &slot.path, progress).map(drop)
}

/// The cached benchmark, fetched first if there is none.
pub(crate) fn open(entry: &Entry, cache: &Cache, progress: &dyn Progress) -> Result<Store> {
    cache.benchmark(entry.name).get_or_build(|_| true, |path| fetch::Fetcher::new().fetch(entry, cache, path, progress))
}

pub(crate) fn find(name: &str) -> Option<&'static Entry> {
    entry::ENTRIES.iter().find(|entry| entry.name == name)
}

fn named(name: &str) -> Result<&'static Entry> {
    let problem =
        || format!("not a benchmark. {}", suggest(name, entry::ENTRIES.iter().map(|entry| entry.name).collect()));
    find(name).ok_or_else(|| Error::Unknown { name: name.into(), problem: problem() })
}

/// The error for a source that is neither a name nor a path.
pub(crate) fn unknown(source: &str) -> Error {
    let names = Builtin::NAMES.into_iter().chain(entry::ENTRIES.iter().map(|entry| entry.name)).collect();
    // A mistyped name has been made into an absolute path by now.
    let last = Path::new(source).file_name().unwrap_or_default().to_string_lossy();
    let problem = format!("neither an existing file or folder nor the name of a dataset. {}", suggest(&last, names));
    Error::Unknown { name: source.into(), problem }
}

fn suggest(given: &str, names: Vec<&str>) -> String {
    let distances = names.iter().map(|name| (strsim::levenshtein(&given.to_lowercase(), name), name));
    let nearest = distances.min().filter(|&(distance, _)| distance <= 2);
    let guess = nearest.map_or_else(String::new, |(_, name)| format!("Did you mean `{name}`? "));
    format!("{guess}The names are {}", names.join(", "))
}
