//! Nothing is lost to a kill, a signal, a full disk or a second process.

use std::{
    process::{Child, Command},
    thread::sleep,
    time::Duration,
};

use crate::scratch::{Scratch, train};

const ENDLESS: &str = "--set train.steps=1000000 --set train.save_every=1000000";

/// Waits until the run's log satisfies `ready`, or the process has ended.
fn wait_for(scratch: &Scratch, child: &mut Child, ready: impl Fn(&str) -> bool) {
    while !ready(&scratch.text("run/log.jsonl")) && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(1));
    }
}

#[test]
fn kills_at_any_moment_end_in_the_same_bytes() {
    survives_kills(Scratch::with_shapes, "");
}

#[test]
fn so_they_do_with_a_holdout_labels_augmentation_curves_and_another_runs_weights() {
    let with_parent = || {
        let scratch = Scratch::with_shapes();
        scratch.ok(&train("parent", ""));
        scratch
    };
    let settings = "--from parent --set data.holdout=0.2 --set supervise.units.x=1,2 --set supervise.rows=20 \
                    --set augment.shift=0.1 --set augment.hue=0.1 --set evaluate.every=6";
    survives_kills(with_parent, settings);
}

fn survives_kills(prepare: fn() -> Scratch, more: &str) {
    let settings = &format!("--set train.save_every=3 --set train.log_every=1 --set evaluate.metrics=dci {more}");
    let unbroken = prepare();
    unbroken.ok(&train("run", settings));

    let (scratch, mut kills) = (prepare(), 0);
    // Lines 1 to 20 are the first stage's, and a save follows every third. The delays spread the kills within it.
    for (lines, delay) in
        [(0, 0), (0, 3), (0, 8), (2, 0), (6, 0), (9, 1), (12, 2), (20, 0), (20, 3), (23, 0), (29, 4), (41, 9), (50, 1)]
    {
        let mut child = scratch.start(&train("run", settings));
        wait_for(&scratch, &mut child, |log| log.lines().count() >= lines);
        sleep(Duration::from_millis(delay));
        child.kill().unwrap();
        let code = child.wait().unwrap().code();
        assert!(matches!(code, None | Some(0)), "a restart after line {lines} failed");
        kills += usize::from(code.is_none());
    }
    scratch.ok(&train("run", settings));
    assert!(kills >= 6, "only {kills} kills came in time");
    assert!(scratch.learned("run") == unbroken.learned("run"));
    assert_eq!(scratch.list("run/checkpoints"), unbroken.list("run/checkpoints"));
    assert!(results(&scratch) == results(&unbroken), "{:?}", scratch.list("run/figures"));
}

/// The names in the run's folder, and its figures and units.
fn results(scratch: &Scratch) -> (Vec<String>, Vec<Vec<u8>>) {
    let figures = || scratch.list("run/figures").into_iter().map(|name| format!("figures/{name}"));
    let files = figures().chain(["units.json".to_owned()]).map(|name| scratch.read(&format!("run/{name}")));
    (scratch.list("run").into_iter().chain(figures()).collect(), files.collect())
}

#[test]
fn a_sheet_that_a_kill_cut_short_is_drawn_on_resuming() {
    let (scratch, command) = (Scratch::with_shapes(), train("run", "--set evaluate.metrics=dci"));
    scratch.ok(&command);
    let unbroken = results(&scratch);
    for step in [30, 20] {
        // What a kill leaves while the sheet of this step is being written.
        let later =
            ["swap-00000030.png", "swap.png", "swap-factors.png", "heatmap.png"].map(|name| format!("figures/{name}"));
        for name in later.iter().map(String::as_str).chain(["scores.json", "units.json", "report.html"]) {
            std::fs::remove_file(scratch.path(&format!("run/{name}"))).unwrap();
        }
        if step == 20 {
            scratch.remove("run/checkpoints/step-00000030");
            std::fs::remove_file(scratch.path("run/figures/swap-00000020.png")).unwrap();
        }
        scratch.write(&format!("run/figures/.partial-1-swap-{step:08}.png"), "");
        scratch.ok(&command);
        assert!(results(&scratch) == unbroken, "{:?}", scratch.list("run/figures"));
    }
}

/// Runs the binary with a limit on the size of files, which fails a write part-way as a full disk does. Gives its log.
fn fails_past(scratch: &Scratch, blocks: usize, arguments: &str) -> String {
    let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {arguments}");
    let output = scratch.program("sh", "-c").args([&script, env!("CARGO_BIN_EXE_factorflow")]).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{log}");
    log
}

#[test]
fn a_folder_of_outputs_goes_on_after_a_failed_write() {
    let scratch = Scratch::trained();
    // Each picture is within the limit, and the manifest is not.
    for command in [
        "sample run --count 300 --solver-steps 1",
        "swap run --count 50 --solver-steps 1",
        "traverse run --frames 64 --solver-steps 1",
    ] {
        scratch.ok(&format!("{command} --out whole"));
        assert!(fails_past(&scratch, 3, &format!("{command} --out cut")).contains("goes on where it stopped"));
        scratch.refuses(1, &format!("{command} --out cut --seed 1"), &["another command", "left alone"]);
        let written = || scratch.path("cut/000000.png").metadata().unwrap().modified().unwrap();
        let before = written();
        scratch.ok(&format!("{command} --out cut"));
        assert_eq!((scratch.list("cut"), written()), (scratch.list("whole"), before));
        for name in scratch.list("whole") {
            assert!(
                scratch.read(&format!("cut/{name}")) == scratch.read(&format!("whole/{name}")),
                "{command}: {name}"
            );
        }
        ["cut", "whole"].into_iter().for_each(|folder| scratch.remove(folder));
    }
}

#[test]
fn signals_save_and_exit_75_and_a_second_process_is_refused() {
    let (scratch, mut step) = (Scratch::with_shapes(), 0);
    for signal in ["-INT", "-TERM", "-USR1"] {
        let mut child = scratch.start(&train("run", ENDLESS));
        let next = format!("\"stage\":\"main\",\"step\":{},", step / 5 * 5 + 5);
        wait_for(&scratch, &mut child, |log| log.contains(&next));
        scratch.refuses(1, &train("run", ENDLESS), &["another process"]);
        Command::new("sh").args(["-c", &format!("kill {signal} {}", child.id())]).status().unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(75), "{signal}");
        assert_eq!(scratch.json("run/run.json")["state"], "stopped");
        let saved = scratch.list("run/checkpoints").pop().unwrap()["step-".len()..].parse().unwrap();
        assert!(saved > step);
        step = saved;
    }
    scratch.ok(&train("unbroken", &format!("--set train.steps={step}")));
    assert!(scratch.learned("run").0 == scratch.learned("unbroken").0);
}

#[test]
fn a_write_that_fails_leaves_the_run_resumable() {
    let scratch = Scratch::trained();
    let log = fails_past(&scratch, 32, &train("run", "--set train.steps=40"));
    assert!(log.contains("free some space"), "{log}");
    assert_eq!(scratch.list("run/checkpoints"), ["step-00000020", "step-00000030"]);

    scratch.ok(&train("run", "--set train.steps=40"));
    scratch.ok(&train("unbroken", "--set train.steps=40"));
    assert!(scratch.learned("run").0 == scratch.learned("unbroken").0);
}
