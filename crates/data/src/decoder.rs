//! Running a library's decoder on a file, which is broken if that panics.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// The error is the cause alone: the caller names the file. Every other panic is printed as before.
pub(crate) fn without_panic<T>(decode: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                print(panic);
            }
        }));
    });
    let was_decoding = IS_DECODING.replace(true);
    let decoded = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(was_decoding);
    decoded.map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        format!(
            "the decoder failed on it ({}); save it again with another program",
            message.unwrap_or("no reason given")
        )
    })
}

#[test]
fn a_panic_becomes_its_message() {
    let empty: &[u8] = &[];
    assert!(without_panic(|| empty[empty.len()]).unwrap_err().contains("index out of bounds"));
    assert_eq!(without_panic(|| 3), Ok(3));
}
