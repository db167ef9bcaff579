//! The sizes past which input is refused. `docs/data.md` states them all.

/// The largest `data.size`.
pub(crate) const SIZE: usize = 1024;
/// Pixels in one image file.
pub(crate) const FILE_PIXELS: u64 = 250_000_000;
/// Bytes of one decoded picture.
pub(crate) const PICTURE_BYTES: u64 = 8 * FILE_PIXELS;
/// Pages of one TIFF file.
pub(crate) const PAGES: usize = 100_000;
/// Pixels in one image of an array, whose values may be widened to eight bytes each.
pub(crate) const ARRAY_PIXELS: usize = 4096 * 4096;
/// Bytes of one image file.
pub(crate) const FILE_BYTES: u64 = 2 << 30;
/// Rows of a dataset.
pub(crate) const ROWS: usize = 20_000_000;
/// Values in an array of images, and bytes of a dataset in the cache.
pub(crate) const DATASET_BYTES: u64 = 256 << 30;
/// Rows times factors.
pub(crate) const LABEL_VALUES: usize = 50_000_000;
/// Levels of folders below the one given.
pub(crate) const DEPTH: usize = 32;
/// What one member of a benchmark's archive may expand to when it is read whole.
pub(crate) const MEMBER_BYTES: u64 = 64 << 20;
/// What a `.tar.gz` or `.gz` file may expand to.
pub(crate) const ARCHIVE_BYTES: u64 = 16 << 30;
