//! Giving up a score half way, for a host that cannot simply end the process.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local! {
    static FLAG: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// What a thread unwinds with when it gives up.
pub struct Interrupted;

/// Makes this thread give up its fits once `flag` is raised. Each thread of the pool has to call it.
pub fn watch(flag: Arc<AtomicBool>) {
    FLAG.with(|own| drop(own.set(flag)));
}

pub(crate) fn check() {
    if FLAG.with(|own| own.get().is_some_and(|flag| flag.load(Ordering::Relaxed))) {
        std::panic::resume_unwind(Box::new(Interrupted));
    }
}
