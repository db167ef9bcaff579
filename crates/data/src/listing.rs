//! The files of a folder, in an order that is the same on every machine.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use walkdir::{DirEntry, WalkDir};

use crate::error::{At, Error, Result};
use crate::{digest, limits};

/// A file below a folder.
pub(crate) struct Found {
    /// The path from the folder, with `/` between its parts.
    pub(crate) name: String,
    pub(crate) path: PathBuf,
}

/// Every file below `folder`, sorted by name. Links are followed; hidden files and folders are left out.
pub(crate) fn files(folder: &Path) -> Result<Vec<Found>> {
    let visible = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        // A run that is trained inside its own data would otherwise add its figures to it.
        let is_run =
            entry.file_type().is_dir() && ["run.json", "log.jsonl"].iter().all(|file| entry.path().join(file).exists());
        entry.depth() == 0 || !(is_run || name.starts_with('.') || ["__MACOSX", "@eaDir"].contains(&&*name))
    };
    let mut found = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).into_iter().filter_entry(visible) {
        let path = match entry {
            Ok(entry) if entry.depth() > limits::DEPTH => {
                return Err(Error::invalid(entry.path(), format!("is more than {} folders deep", limits::DEPTH)));
            }
            Ok(entry) if entry.file_type().is_file() => entry.into_path(),
            Ok(_) => continue,
            // A link back to a folder above leads only to files that are listed anyway.
            Err(fault) if fault.loop_ancestor().is_some() => continue,
            Err(fault) => match fault.path().unwrap_or(folder).to_owned() {
                // A link to nothing is listed, so that it is reported along with the other broken files.
                path if path.is_symlink() && !path.exists() => path,
                path => return Err(std::io::Error::from(fault)).at(&path),
            },
        };
        let parts: Vec<_> =
            path.strip_prefix(folder).unwrap_or(&path).iter().map(|part| part.to_string_lossy()).collect();
        found.push(Found { name: parts.join("/"), path });
    }
    found.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(found)
}

/// The extension in lower case; empty if there is none.
pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// A digest that changes when any of the files is added, removed, renamed or written to. No file is opened.
pub(crate) fn stamp(files: &[Found]) -> String {
    let describe = |file: &Found| format!("{}\0{:?}\0", file.name, fs::metadata(&file.path).ok().map(|m| version(&m)));
    digest::of_bytes(files.par_iter().map(describe).collect::<String>())
}

/// The status-change time is there because copying tools put the modification time back.
#[cfg(unix)]
fn version(file: &Metadata) -> (u64, [i64; 4]) {
    use std::os::unix::fs::MetadataExt;
    (file.len(), [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()])
}

#[cfg(not(unix))]
fn version(file: &Metadata) -> (u64, Option<std::time::SystemTime>) {
    (file.len(), file.modified().ok())
}
