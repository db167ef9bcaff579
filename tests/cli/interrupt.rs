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
    let settings = "--set train.save_every=3 --set train.log_every=1";
    let unbroken = Scratch::with_shapes();
    unbroken.ok(&train("run", settings));

    let (scratch, mut kills) = (Scratch::with_shapes(), 0);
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
    // A limit on the size of files fails a write part-way, as a full disk does.
    let script = format!("trap '' XFSZ; ulimit -f 32; exec \"$0\" {}", train("run", "--set train.steps=40"));
    let output = scratch.program("sh", "-c").args([&script, env!("CARGO_BIN_EXE_factorflow")]).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && log.contains("free some space"), "{log}");
    assert_eq!(scratch.list("run/checkpoints"), ["step-00000020", "step-00000030"]);

    scratch.ok(&train("run", "--set train.steps=40"));
    scratch.ok(&train("unbroken", "--set train.steps=40"));
    assert!(scratch.learned("run").0 == scratch.learned("unbroken").0);
}
