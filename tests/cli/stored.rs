//! Run folders that earlier releases wrote still open. `tests/fixtures/README.md` says how they were made.

use std::path::Path;

use crate::scratch::{Scratch, largest_difference};

#[test]
fn a_run_of_format_1_generates_what_it_did_and_resumes() {
    let scratch = Scratch::new();
    scratch.copy_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1"), ".");
    scratch.ok("swap run --source 1234 --target 456789 --units 0 --device cpu --out now");
    // Another processor may round differently.
    assert!(largest_difference(&scratch.pixels("now/000000.png"), &scratch.pixels("swap.png")) <= 1);

    let before = scratch.lines("run/log.jsonl");
    let log = scratch.ok("train run/config.toml --out run --device cpu --set train.steps=301").log;
    assert!(log.contains("after step 300"), "{log}");
    let after = scratch.lines("run/log.jsonl");
    assert_eq!(after[..after.len() - 1], before);
    assert_eq!(scratch.list("run/checkpoints"), ["step-00000300", "step-00000301"]);
}
