//! Finding a benchmark's files, packed or unpacked, and reading them in the same way.
//!
//! Archives are read as streams and never unpacked: no name in an archive is ever used as a path to write to.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use zip::ZipArchive;

use super::entry::{Entry, OfficialFile};
use crate::error::{At, Error, Result};
use crate::{limits, listing};

/// What the user pointed at.
pub(super) struct Bundle<'a> {
    pub(super) from: &'a Path,
    /// The official files that were found.
    pub(super) official: Vec<(&'a OfficialFile, PathBuf)>,
    /// Where the contents of the missing official files may lie.
    loose: Vec<PathBuf>,
}

/// One file of a bundle, perhaps inside an archive.
pub(super) struct Member<'a> {
    /// The last part of its name, without `.gz`.
    pub(super) name: &'a str,
    /// Where it is, for messages.
    pub(super) place: &'a Path,
    pub(super) reader: &'a mut dyn Read,
}

impl Member<'_> {
    pub(super) fn bytes(&mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        Limited::new(&mut *self.reader, limits::MEMBER_BYTES).read_to_end(&mut bytes).map_err(damaged(self.place))?;
        Ok(bytes)
    }
}

impl<'a> Bundle<'a> {
    pub(super) fn find(entry: &'a Entry, from: &'a Path) -> Result<Self> {
        let is_folder = fs::metadata(from).at(from)?.is_dir();
        let paths = if is_folder {
            listing::files(from)?.into_iter().map(|file| file.path).collect()
        } else {
            vec![from.to_owned()]
        };
        let locate = |index: usize, file: &OfficialFile| {
            let by_name = paths.iter().find(|path| file_name(path).eq_ignore_ascii_case(&file.name)).cloned();
            // A lone official file may have been renamed.
            let renamed = !is_folder && entry.files.len() == 1 && kind(from) == kind(Path::new(&file.name));
            // The rest of a set lies beside the file given, or beside the folder that the first file unpacks to.
            let may_be_beside = entry.files.len() > 1 && (index > 0 || !is_folder);
            let beside = || Some(from.with_file_name(&file.name)).filter(|path| may_be_beside && path.is_file());
            by_name.or_else(|| renamed.then(|| from.to_owned())).or_else(beside)
        };
        let official: Vec<_> =
            entry.files.iter().enumerate().filter_map(|(index, file)| Some((file, locate(index, file)?))).collect();
        let is_loose = |path: &PathBuf| {
            // Other archives in a folder are not searched: it may be the folder of all the user's downloads.
            official.iter().all(|(_, found)| found != path)
                && !(is_folder && ["zip", "tar", "tar.gz"].contains(&&*kind(path)))
        };
        let loose =
            if official.len() == entry.files.len() { Vec::new() } else { paths.into_iter().filter(is_loose).collect() };
        Ok(Self { from, official, loose })
    }

    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.official.iter().map(|(_, path)| path).chain(&self.loose)
    }

    /// The file that was pointed at, or the first in the folder whose name, in lower case, is `wanted`.
    pub(super) fn file(&self, wanted: impl Fn(&str) -> bool) -> Option<&Path> {
        if self.from.is_file() {
            return Some(self.from);
        }
        self.paths().map(PathBuf::as_path).find(|path| wanted(&file_name(path).to_lowercase()))
    }

    /// Calls `each` once for every `wanted` name: sorted within a folder or a zip file, as stored in a tar file.
    pub(super) fn visit(
        &self,
        wanted: impl Fn(&str) -> bool,
        mut each: impl FnMut(Member) -> Result<()>,
    ) -> Result<()> {
        let mut seen = HashSet::new();
        let mut is_new = |name: &str| wanted(name) && seen.insert(name.to_owned());
        for path in self.paths() {
            let open = || -> Result<Box<dyn Read>> {
                let file = BufReader::new(File::open(path).at(path)?);
                let packed = kind(path).ends_with("gz");
                Ok(if packed {
                    Box::new(Limited::new(MultiGzDecoder::new(file), limits::ARCHIVE_BYTES))
                } else {
                    Box::new(file)
                })
            };
            match &*kind(path) {
                "zip" => {
                    let mut zip = ZipArchive::new(BufReader::new(File::open(path).at(path)?)).map_err(damaged(path))?;
                    let mut names: Vec<_> = zip.file_names_raw().map(last_part).zip(0..).collect();
                    names.sort();
                    for (name, index) in names.iter().filter(|(name, _)| is_new(name)) {
                        let place = &path.join(name);
                        each(Member { name, place, reader: &mut zip.by_index(*index).map_err(damaged(place))? })?;
                    }
                }
                "tar" | "tar.gz" => {
                    for member in tar::Archive::new(open()?).entries().map_err(damaged(path))? {
                        let mut member = member.map_err(damaged(path))?;
                        let name = &last_part(&member.path_bytes());
                        if member.header().entry_type().is_file() && is_new(name) {
                            each(Member { name, place: &path.join(name), reader: &mut member })?;
                        }
                    }
                }
                _ => {
                    let name = file_name(path);
                    let name = name.strip_suffix(".gz").unwrap_or(&name);
                    if is_new(name) {
                        each(Member { name, place: path, reader: &mut open()? })?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The error for a bundle that lacks `what`.
    pub(super) fn lacks(&self, what: &str) -> Error {
        Error::invalid(self.from, format!("found no {what}; give the folder that holds all the official files"))
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn last_part(name: &[u8]) -> String {
    String::from_utf8_lossy(name).rsplit(['/', '\\']).next().unwrap_or_default().to_owned()
}

/// The extension, with one spelling for each format.
fn kind(path: &Path) -> String {
    match listing::extension(path) {
        extension if extension == "tgz" || file_name(path).to_lowercase().ends_with(".tar.gz") => "tar.gz".into(),
        extension if extension == "hdf5" => "h5".into(),
        extension => extension,
    }
}

pub(super) fn damaged<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| Error::invalid(path, format!("cannot be read ({cause}); is it the official file, and whole?"))
}

/// A reader that fails, rather than ends, past a number of bytes.
struct Limited<R> {
    reader: io::Take<R>,
    limit: u64,
}

impl<R: Read> Limited<R> {
    fn new(reader: R, limit: u64) -> Self {
        Self { reader: reader.take(limit + 1), limit }
    }
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        if self.reader.limit() == 0 {
            return Err(io::Error::other(format!("it expands past the limit of {} MiB", self.limit >> 20)));
        }
        Ok(count)
    }
}
