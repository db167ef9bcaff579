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

#[test]
fn what_loading_inferred_or_changed_is_told_each_time() {
    let scratch = Scratch::new();
    for name in ["a", "b"] {
        scratch.write(
            &format!("tall/{name}.pgm"),
            [&b"P5 8 16 65535\n"[..], &[[0, 0], [3, 232]].concat().repeat(64)].concat(),
        );
    }
    scratch.write("tall/labels.csv", "file;x\na;0,5\nb;1,5\n");
    for _ in ["imported", "cached"] {
        let log = scratch.ok("data preview tall --set data.size=4 --out p.png").log;
        for part in [
            "tall: 2 rows of 4x4x1; brought from 8x16 to data.size=4; 2 not square, and cropped by up to 50%",
            "values run only from 0 to 1000 of a possible 65535",
            "such as data.range=0,1023",
            "2 rows from line 2 on, read with separator=semicolon,header=yes,decimal=comma",
        ] {
            assert_eq!(log.matches(part).count(), 1, "{part}\n{log}");
        }
    }
    let stated = "--set data.range=0,1023 --set data.labels=tall/labels.csv:separator=semicolon,decimal=comma";
    let printed = scratch.ok(&format!("data preview tall {stated} --out p.png"));
    assert!(!printed.log.contains("WARN") && printed.out.contains("x (2)"), "{}", printed.log);

    for (folder, files) in [("animated", "a.gif, a.png, a.webp"), ("headless", "imagej.tif, tifffile.tif")] {
        scratch.copy_in(format!("{}/crates/data/tests/stored/{folder}", env!("CARGO_MANIFEST_DIR")).as_ref(), folder);
        let log = scratch.ok(&format!("data preview {folder} --out p.png")).log;
        assert!(log.contains(&format!("only the first frame of {files}")), "{log}");
    }
}

#[test]
fn a_copy_that_an_earlier_release_cached_is_kept_with_a_warning() {
    let scratch = Scratch::new();
    scratch.write("d/a.pgm", b"P5 1 1 255\n\x10");
    let preview = "data preview d --set data.size=1 --set data.range=0,100 --out p.png";
    assert!(!scratch.ok(preview).log.contains("earlier release"));

    // Such a copy has no key `account`.
    let name = scratch.list("cache/datasets/v1").into_iter().find(|name| name.ends_with(".data")).unwrap();
    let path = format!("cache/datasets/v1/{name}");
    let mut bytes = scratch.read(&path);
    let at = bytes.windows(9).position(|word| word == b"\"account\"").unwrap();
    bytes[at + 1] = b'_';
    scratch.write(&path, &bytes);
    let log = scratch.ok(preview).log;
    assert!(log.contains("an earlier release imported it, and ignored data.range") && log.contains(&name), "{log}");
    assert_eq!(scratch.read(&path), bytes);
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_file_system_without_locks_costs_one_warning() {
    for errno in [38, 524] {
        let scratch = Scratch::with_shapes();
        scratch.write(
            "flock.c",
            format!("#include <errno.h>\nint flock(int file, int how) {{ errno = {errno}; return -1; }}"),
        );
        assert!(scratch.program("cc", "-shared -fPIC -o flock.so flock.c").status().unwrap().success());
        let output = scratch.command(&train("run", "")).env("LD_PRELOAD", scratch.path("flock.so")).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && log.matches("has no locks").count() == 1, "{log}");
        assert_eq!(scratch.json("run/run.json")["state"], "done");
    }
}
