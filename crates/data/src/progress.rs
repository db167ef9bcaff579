//! Reports from long jobs.

/// Hears how far a download or an import has come.
pub trait Progress: Sync {
    /// `done` of `total` units of `task` are finished. Tasks that start with `downloading` or `verifying` count
    /// bytes; the others count rows.
    fn update(&self, task: &str, done: u64, total: Option<u64>);
}

/// Reports nothing.
impl Progress for () {
    fn update(&self, _: &str, _: u64, _: Option<u64>) {}
}
