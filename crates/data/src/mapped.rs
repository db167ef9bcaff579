//! The one read-only memory map.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::path::Path;

/// The bytes of a file, paged in on demand and shared between processes. They start on a page boundary.
///
/// Map only files that are replaced by renaming and never changed in place, as all that factorflow writes are.
#[derive(Debug)]
pub struct Mapped(memmap2::Mmap);

impl Mapped {
    /// Maps the file at `path`.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of(&File::open(path)?)
    }

    /// Maps an open file. The map outlives the handle.
    pub fn of(file: &File) -> io::Result<Self> {
        // SAFETY: the map is read-only, and is made of files that are complete before they are mapped and are only
        // ever replaced by a rename, which leaves the mapped contents as they were.
        unsafe { memmap2::Mmap::map(file) }.map(Self)
    }
}

impl Deref for Mapped {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
