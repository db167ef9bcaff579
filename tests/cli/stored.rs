//! Run and study folders that earlier releases wrote still open. `tests/fixtures/README.md` says how they were made.

use std::path::Path;

use factorflow_data::{Mesh, read_codes};
use serde_json::Value;

use crate::{
    methods::METHODS,
    scratch::{Scratch, largest_difference},
};

fn with_format_1() -> Scratch {
    let scratch = Scratch::new();
    scratch.copy_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1"), ".");
    scratch
}

#[test]
fn a_run_of_format_1_generates_what_it_did_and_resumes() {
    let scratch = with_format_1();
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

#[test]
fn a_study_of_format_1_is_still_done_and_its_mesh_run_generates_what_it_did() {
    let scratch = with_format_1();
    let printed = scratch.ok("study study");
    assert!(printed.log.contains("1 done") && printed.out.contains("0.037 (n=1)"), "{}", printed.out);

    scratch.ok("swap study/runs/pmp-bodies-seed0 --source 12 --target 3456 --units 0 --device cpu --out now");
    let [now, then] = ["now/000000.ply", "swap.ply"].map(|name| Mesh::read(scratch.path(name)).unwrap());
    assert_eq!(now.faces, then.faces);
    assert!(now.vertices.iter().zip(&then.vertices).all(|(a, b)| (a - b).abs() < 1e-4));
}

#[test]
fn a_run_of_each_method_in_format_1_encodes_generates_and_trains_as_it_did() {
    let scratch = with_format_1();
    let near = |now: f64, then: f64| (now - then).abs() <= 1e-3 * (then.abs() + 0.01);
    for method in METHODS {
        let folder = format!("methods/{method}");
        scratch.ok(&format!("encode {folder}/run --data methods/pictures --device cpu --out {folder}/now.npy"));
        let [now, then] =
            ["now", "codes"].map(|name| read_codes(scratch.path(&format!("{folder}/{name}.npy"))).unwrap().values);
        assert!(now.dim() == then.dim() && now.iter().zip(&then).all(|(&a, &b)| near(a.into(), b.into())), "{method}");

        scratch
            .ok(&format!("swap {folder}/run --source 1234 --target 456789 --units 0 --device cpu --out {folder}/now"));
        let [now, then] = ["now/000000", "swap"].map(|name| scratch.pixels(&format!("{folder}/{name}.png")));
        assert!(largest_difference(&now, &then) <= 1, "{method}");

        scratch.ok(&format!("train {folder}/run/config.toml --out {folder}/run --device cpu --set train.steps=63"));
        let [now, then] = ["run/log", "resumed"].map(|name| {
            let loss = |line: &String| serde_json::from_str::<Value>(line).unwrap()["loss"].as_f64().unwrap();
            scratch.lines(&format!("{folder}/{name}.jsonl")).iter().map(loss).collect::<Vec<_>>()
        });
        assert!(now.len() == 3 && now.iter().zip(&then).all(|(&a, &b)| near(a, b)), "{method}: {now:?} for {then:?}");
    }
}
