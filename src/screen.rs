//! Where long work shows how far it is: the terminal, or a program that hosts this one.

use factorflow_data::Progress;

/// Shows one task at a time.
pub trait Screen: Progress {
    /// Moves the current task on.
    fn advance(&self, done: u64);
    /// Shows text beside its progress.
    fn annotate(&self, text: String);
    /// Gives up work that has been asked to stop, and that has no state but what is on the disk.
    fn abandon(&self) -> !;
}
