//! Sizes past which an input is refused, or a score left out, instead of running for hours.

pub(crate) const MAX_ROWS: usize = u32::MAX as usize;
pub(crate) const MAX_FACTORS: usize = 1_000;
pub(crate) const MAX_CLASSES: usize = 1_000;
pub(crate) const MAX_CODES: usize = 16_384;
pub(crate) const MAX_FEATURES: usize = 8_192;
/// A principal component costs the cube of a unit's width.
pub(crate) const MAX_PCA_WIDTH: usize = 2_048;
pub(crate) const MAX_CLUSTERED_UNITS: usize = 2_048;
/// The unsupervised scores look at every pair of codes.
pub(crate) const MAX_PAIRED_CODES: usize = 1_024;

/// Rows x classes of all factors: a classifier keeps a few numbers for each.
const MAX_FIT_CELLS: f64 = 2e8;
/// Rows x classes of all factors x codes: a classifier's time is proportional to it.
const MAX_FIT_WORK: f64 = 2e9;

/// Whether classifiers can be fitted and tested on this much, and if not, why.
pub(crate) fn check_fit(rows: usize, codes: usize, classes: usize) -> Result<(), String> {
    let cells = rows as f64 * classes as f64;
    if cells <= MAX_FIT_CELLS && cells * codes as f64 <= MAX_FIT_WORK {
        return Ok(());
    }
    Err(format!(
        "too large to fit: {rows} rows, {classes} classes and {codes} codes, where rows x classes may reach \
         {MAX_FIT_CELLS:e} and rows x classes x codes {MAX_FIT_WORK:e}; use fewer rows or codes"
    ))
}
