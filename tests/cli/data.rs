//! `data`, and training on what it imports.

use std::process::Stdio;

use crate::scratch::{Scratch, real_data, train};

#[test]
fn a_preview_tells_count_shape_and_factors() {
    let scratch = Scratch::with_shapes();
    let out = scratch.ok("data preview shapes --set data.size=16 --out seen").out;
    assert_eq!(out, "shapes: 48 rows of 16x16x3\nfactors: colour (3), x (4), y (4)\n");
    assert_eq!(scratch.pixels("seen/000029.png"), scratch.pixels("shapes/29.png"));
    assert!(scratch.ok("data preview bodies --count 2 --out bodies.png").out.contains("vertices"));
    let list = scratch.ok("data list").out;
    assert!(list.lines().any(|line| line.contains("shapes") && line.contains("cached")), "{list}");
    assert!(list.lines().any(|line| line.starts_with("mpi3d-toy") && line.contains("not here")), "{list}");
}

#[test]
fn broken_images_stop_training_before_it_starts() {
    let scratch = Scratch::with_shapes();
    scratch.write("shapes/03.png", "not a picture");
    scratch.write("shapes/40.png", "");
    scratch.refuses(1, &train("run", ""), &["03.png", "40.png", "skip_broken"]);
    assert!(!scratch.path("run").exists());
    scratch.ok(&train("run", "--set data.skip_broken=true"));
    assert_eq!(scratch.json("run/run.json")["dataset"]["rows"], 46);
}

#[test]
fn processes_that_start_together_share_one_import_and_one_first_stage() {
    let scratch = Scratch::with_shapes();
    let start =
        |seed| scratch.command(&train(&format!("run{seed}"), &format!("--seed {seed}"))).stderr(Stdio::piped()).spawn();
    let logs = [0, 1, 2].map(start).map(|child| {
        let output = child.unwrap().wait_with_output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{log}");
        log
    });
    assert_eq!(logs.iter().filter(|log| log.contains("training the autoencoder")).count(), 1, "{logs:?}");
    assert_eq!(scratch.ok("data list").out.lines().filter(|line| line.contains("cached")).count(), 1);
}

#[test]
fn data_behind_a_sign_up_says_what_to_run() {
    Scratch::new().refuses(1, "data fetch faust", &["factorflow data import faust --from"]);
}

#[test]
#[ignore = "needs FACTORFLOW_TEST_DATA"]
fn a_partial_benchmark_is_marked_in_its_scores() {
    let scratch = Scratch::new();
    scratch.copy_in(&real_data("cars3d/original"), "cars");
    assert!(scratch.ok("data import cars3d --from cars").out.contains("partial"));
    scratch.ok("train smoke --set data.source=cars3d --out run");
    assert!(scratch.ok("evaluate run --metrics mig").out.contains("partial"));
    assert!(scratch.json("run/scores.json")["protocol"]["dataset"]["caveats"][0].as_str().unwrap().contains("partial"));
}
