//! Tests against other programs: Slurm, Chromium and TensorBoard. `.ci/run` installs and starts them.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    scratch::{Scratch, train, wait_until},
    study::{NASTY, study_text, with_study},
};

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn is_watching(task: &str) -> bool {
    output(Command::new("squeue").args(["--steps", "--format=%j", "--jobs", task])).contains("preemption-watch")
}

#[test]
#[ignore = "needs Slurm: see scripts/with-slurm.sh"]
fn slurm_runs_a_study_through_a_warning_a_preemption_and_a_failure() {
    const OUT: &str = "it's a \"study\" $HOME 100%j";
    const RUN: &str = "smoke-loss.orthogonality=0-shapes-seed1";
    const STEPS: usize = 4000;
    let scratch = with_study();
    let long = format!(
        "sweep = {{ loss.orthogonality = [0] }}\nset = {{ train.steps = {STEPS}, train.save_every = {STEPS} }}"
    );
    let text = study_text().replace("sweep = { loss.orthogonality = [0, 1] }", &long).replace("compare", "# compare");
    let failing = "[[methods]]\npreset = 'smoke'\nset = { train.learning_rate = 1e30 }\n";
    scratch.write("mine.toml", format!("{text}\n{failing}\n[slurm]\ntime = '20:00'\ncpus_per_task = 1\n"));
    let submit = || {
        let mut command = scratch.command("study mine.toml --slurm --seeds 1 --out");
        command.arg(OUT);
        command
    };
    let printed = output(&mut submit());
    let id = printed.lines().find_map(|line| line.strip_prefix("runs-after-first-stages: job ")).unwrap();
    assert!(String::from_utf8(submit().output().unwrap().stderr).unwrap().contains("still in Slurm's queue"));

    let (task, run) = (format!("{id}_0"), format!("{OUT}/runs/{RUN}"));
    let lines = || scratch.text(&format!("{run}/log.jsonl")).matches("main").count();
    // The warning of the time limit; the start of a grace time, which reaches only the steps; and a requeue by Slurm.
    let interruptions: [(_, &[&str]); 3] =
        [("scancel", &["--batch", "--signal=USR1"]), ("scancel", &["--signal=TERM"]), ("scontrol", &["requeue"])];
    for (program, arguments) in interruptions {
        let before = lines();
        wait_until("the run trains", || lines() > before && is_watching(&task));
        output(Command::new(program).args(arguments).arg(&task));
        let state = || output(Command::new("squeue").args(["--noheader", "--format=%T", "--jobs", &task]));
        wait_until("the job is requeued", || state().trim() == "PENDING");
        assert_eq!(scratch.json(&format!("{run}/run.json"))["state"], "stopped");
        assert!(!scratch.path(&format!("{OUT}/table.md")).exists());
        // Slurm would hold it for two minutes, since a node refuses a job in the second in which it ended.
        std::thread::sleep(std::time::Duration::from_secs(3));
        output(Command::new("scontrol").args(["update", &format!("JobId={task}"), "StartTime=now"]));
    }
    wait_until("the table is written", || scratch.path(&format!("{OUT}/report.html")).exists());
    let table = scratch.text(&format!("{OUT}/table.md"));
    assert!(
        table.matches("(n=1)").count() == 4 && table.contains("Failed, as their logs tell: smoke-shapes-seed1."),
        "{table}"
    );
    assert_eq!(scratch.text(&format!("{OUT}/logs/{RUN}.log")).matches("resuming the main stage").count(), 3);
    assert!(
        scratch.list(&format!("{OUT}/slurm")).iter().any(|name| name.starts_with("table-"))
            && !scratch.path("y").exists()
    );

    scratch.ok(&train(
        "unbroken",
        &format!("--seed 1 --set loss.orthogonality=0 --set train.steps={STEPS} --set train.save_every={STEPS}"),
    ));
    assert!(scratch.learned(&run).0 == scratch.learned("unbroken").0);
}

#[test]
#[ignore = "needs Slurm: see scripts/with-slurm.sh"]
fn slurm_arrays_are_sized_and_throttled_and_requeues_are_capped() {
    let scratch = with_study();
    let methods = "[[methods]]\npreset = 'beta-vae-rooms-small'\nset = { data.size = 8, train.steps = 1000000 }";
    let slurm = "[slurm]\ngres = 'none'\nmax_array = 2\nmax_running = 1\nmax_requeues = 0";
    scratch
        .write("mine.toml", format!("datasets = ['shapes']\nseeds = [0, 1, 2]\nscores = ['mig']\n{methods}\n{slurm}"));
    let printed = scratch.ok("study mine.toml --slurm --out s").out;
    let [first, second] = ["runs: job ", "runs-2: job "]
        .map(|start| printed.lines().find_map(|line| line.strip_prefix(start)).unwrap_or_else(|| panic!("{printed}")));
    for (seed, task) in [format!("{first}_0"), format!("{first}_1"), format!("{second}_0")].iter().enumerate() {
        let run = format!("beta-vae-rooms-small-shapes-seed{seed}");
        wait_until("the run trains", || scratch.text(&format!("s/runs/{run}/log.jsonl")).contains("main"));
        assert_eq!(scratch.list("s/runs").len(), seed + 1);
        output(Command::new("scancel").args(["--batch", "--signal=USR1", task]));
        wait_until("the run gives up", || scratch.path(&format!("s/logs/{run}.failed")).exists());
        assert!(scratch.text(&format!("s/logs/{run}.log")).contains("slurm.max_requeues is 0"));
        assert_eq!(scratch.json(&format!("s/runs/{run}/run.json"))["state"], "stopped");
    }
    wait_until("the table is written", || scratch.text("s/table.md").contains("Failed"));
}

/// What Chromium makes of a page in a window of this width.
fn rendered(scratch: &Scratch, page: &str, width: usize) -> Value {
    let measure = "const page = this.contentDocument, all = tag => [...page.querySelectorAll(tag)];
        document.body.textContent = encodeURIComponent(JSON.stringify({
            title: page.title,
            text: page.body.innerText,
            overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
            broken: all('img').filter(image => !image.naturalWidth || !image.src.startsWith('data:')).length,
            images: all('img').length,
            marks: all('polyline, circle').filter(mark => mark.getBoundingClientRect().right > 0).length,
            links: all('a[href]').map(link => decodeURIComponent(link.pathname)),
        }))";
    scratch.write("frame.html", format!("<body><iframe width={width} src='{page}' onload=\"{measure}\"></iframe>"));
    let flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update \
                 --disable-sync --user-data-dir=profile --allow-file-access-from-files --dump-dom frame.html";
    let mut chromium = scratch.program("chromium", flags);
    // Chromium does not start as root with its sandbox.
    chromium.args((output(Command::new("id").arg("-u")).trim() == "0").then_some("--no-sandbox"));
    let dom = output(&mut chromium);
    let encoded = dom.split_once("<body>").and_then(|(_, rest)| rest.split_once("</body>")).unwrap().0;
    serde_json::from_str(&urlencoding::decode(encoded).unwrap()).unwrap()
}

#[test]
#[ignore = "needs chromium on the path"]
fn chromium_shows_both_pages_whole_with_markup_as_text() {
    let scratch = with_study();
    scratch.write("shapes/labels.csv", scratch.text("shapes/labels.csv").replace("colour", NASTY));
    scratch.ok("study mine.toml --out study --seeds 1,2,3 --devices cpu,cpu");
    for width in [1280, 360] {
        let study = rendered(&scratch, "study/report.html", width);
        assert_eq!([&study["title"], &study["overflows"], &study["images"]], [&json!(NASTY), &json!(false), &json!(0)]);
        // A point for each run and score, and a curve for each run and its three losses.
        assert_eq!(study["marks"], 9 * 2 + 9 * 3);
        let links = study["links"].as_array().unwrap();
        assert!(links.len() == 9 && links.iter().all(|link| std::path::Path::new(link.as_str().unwrap()).is_file()));
        assert!(study["text"].as_str().unwrap().contains("flow on shapes, 6 runs"));

        let run = rendered(&scratch, "study/runs/smoke-loss.orthogonality=1-shapes-seed2/report.html", width);
        assert_eq!([&run["overflows"], &run["broken"], &run["images"]], [&json!(false), &json!(0), &json!(5)]);
        assert!(run["text"].as_str().unwrap().contains(NASTY) && run["title"].as_str().unwrap().ends_with("seed2"));
    }
}

#[test]
#[ignore = "needs FACTORFLOW_TEST_PYTHON, a Python with TensorBoard and Pillow"]
fn tensorboard_reads_the_log_the_scores_and_the_sheets() {
    let scratch = Scratch::with_shapes();
    let command = train("run", "--set evaluate.metrics=mig --set evaluate.every=20 --set train.keep=3");
    scratch.ok(&command);
    // Steps 11 to 30 are taken twice, as after a kill.
    scratch.remove("run/checkpoints/step-00000020");
    scratch.remove("run/checkpoints/step-00000030");
    scratch.ok(&format!("{command} --set train.steps=40"));

    let python = std::env::var("FACTORFLOW_TEST_PYTHON").expect("FACTORFLOW_TEST_PYTHON names a Python");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/read_events.py");
    let read: Value =
        serde_json::from_str(&output(scratch.program(&python, "").args([script, "run/tensorboard/main"]))).unwrap();
    let log = scratch.learned("run").1;
    let logged: Vec<_> = log.iter().filter(|line| line["stage"] == "main").collect();
    let curve = read["loss/flow"].as_array().unwrap();
    assert_eq!(curve.len(), logged.len());
    for (point, line) in curve.iter().zip(logged) {
        assert_eq!(point[0], line["step"]);
        assert_eq!(point[1].as_f64().unwrap() as f32, line["flow"].as_f64().unwrap() as f32);
    }
    let steps =
        |tag: &str| read[tag].as_array().unwrap().iter().map(|point| point[0].as_u64().unwrap()).collect::<Vec<_>>();
    assert_eq!([steps("scores/mig"), steps("swaps")], [vec![20, 40], vec![10, 20, 30, 40]]);
    let sheet = image::image_dimensions(scratch.path("run/figures/swap-00000040.png")).unwrap();
    assert_eq!(read["swaps"][3][1], json!(sheet));
}
