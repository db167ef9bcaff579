//! Held-out rows, and the curves and checkpoints that come of them.

use std::fs;

use serde_json::{Value, json};

use crate::scratch::{Scratch, train};

const BLUE: &str = "--set data.holdout.colour=Blue --set data.holdout.x=0,3";

#[test]
fn a_run_learns_the_same_as_on_data_that_lacks_its_held_out_rows() {
    let scratch = Scratch::with_shapes();
    for (run, preset) in [("flow", "--set lookalikes.colour_units=2"), ("vae", "")] {
        let command = |out: &str, more: &str| match run {
            "flow" => train(out, &format!("{preset} {more}")),
            _ => format!(
                "train pmp-rooms-small --set data.source=shapes --set data.size=16 --set train.steps=10 --set evaluate.metrics= --out {out} {more}"
            ),
        };
        scratch.ok(&command(run, BLUE));
        let rows = [32, 33, 34, 35, 44, 45, 46, 47];
        assert_eq!(scratch.json(&format!("{run}/holdout.json")), json!(rows));

        let fewer = Scratch::with_shapes();
        rows.iter().for_each(|row| fs::remove_file(fewer.path(&format!("shapes/{row}.png"))).unwrap());
        fewer.ok(&command(run, ""));
        assert!(scratch.learned(run).0 == fewer.learned(run).0, "{run}");
        assert!(scratch.log(run).last().unwrap()["holdout"]["loss"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn scores_say_which_rows_they_used_and_are_kept_apart() {
    let scratch = Scratch::with_shapes();
    scratch.ok(&train("run", "--set data.holdout=0.5"));
    let held: Vec<usize> = serde_json::from_value(scratch.json("run/holdout.json")).unwrap();
    let scored = |on: &str| scratch.printed(&format!("evaluate run --metrics mig,swap --count 8 --on {on}"));
    for (on, rows, file) in
        [("all", 48, ""), ("train", 24, "evaluations/train/"), ("holdout", 24, "evaluations/holdout/")]
    {
        let report = scored(on);
        assert_eq!([&report["protocol"]["dataset"]["on"], &report["protocol"]["rows"]], [&json!(on), &json!(rows)]);
        assert_eq!(scratch.json(&format!("run/{file}scores.json"))["scores"], report["scores"]);
    }

    let only: Vec<_> = held.iter().map(|row| format!("{row:02}.png")).collect();
    let apart = scratch.printed(&format!("evaluate run --metrics mig --set data.include={}", only.join(",")));
    assert_eq!(apart["scores"]["mig"], scored("holdout")["scores"]["mig"]);
    assert!(scratch.ok("evaluate run --metrics mig").out.contains("all 48 rows of shapes, of which 24 were held out"));
    scratch.ok("export run --out shared");
    assert_eq!(scratch.printed("evaluate shared --metrics mig --on holdout")["scores"], apart["scores"]);
}

#[test]
fn the_log_has_curves_and_the_best_checkpoint_is_kept() {
    let scratch = Scratch::with_shapes();
    // The rate is so high that the loss jumps about.
    let settings = "--set data.holdout=0.25 --set train.save_every=3 --set train.learning_rate=0.3 \
                    --set train.ema=0 --set evaluate.metrics=mig --set evaluate.every=15";
    scratch.ok(&train("run", settings));
    let log = scratch.log("run");
    let steps_with =
        |key: &str| log.iter().filter(|line| line[key].is_object()).map(|line| &line["step"]).collect::<Vec<_>>();
    assert_eq!((steps_with("scores"), steps_with("holdout").len()), (vec![&json!(15), &json!(30)], 10));
    assert_eq!(log.last().unwrap()["scores"], scratch.json("run/scores.json")["scores"]);
    assert!(scratch.text("run/report.html").contains("During training"));

    let loss = |line: &Value| line["holdout"]["loss"].as_f64().unwrap_or(f64::INFINITY);
    let best = &log.iter().min_by(|a, b| loss(a).total_cmp(&loss(b))).unwrap()["step"];
    assert_eq!(scratch.list("run/checkpoints").len(), if best.as_u64() >= Some(27) { 2 } else { 3 });
    assert_eq!(&scratch.printed("evaluate run --checkpoint best")["protocol"]["model"]["step"], best);
}

#[test]
fn what_cannot_be_held_out_is_refused() {
    let scratch = Scratch::trained();
    for (holdout, cause) in [
        ("=10", "write 0.1 for a tenth"),
        (".colour=pink", "Its values are blue, green, red"),
        (".size=1", "The factors are colour, x, y"),
        (".x=0,1,2,3", "keeps back all 48 rows"),
    ] {
        scratch.refuses(1, &train("other", &format!("--set data.holdout{holdout}")), &["data.holdout", cause]);
    }
    scratch.refuses(2, &train("other", "--set data.holdout=some"), &["`data.holdout`", "a share such as 0.1"]);
    scratch.refuses(1, &train("run", BLUE), &["data.holdout is null there"]);
    scratch.refuses(1, "evaluate run --on holdout", &["no rows were held out"]);
    scratch.refuses(2, "evaluate run --set data.holdout=0.1", &["when the run was trained"]);
    scratch.refuses(2, "swap run --checkpoint best", &["Train with data.holdout"]);
    assert!(!scratch.path("other").exists());

    scratch.ok(&train("blue", BLUE));
    scratch.write("shapes/labels.csv", scratch.text("shapes/labels.csv").replace("00.png,red", "00.png,blue"));
    scratch.refuses(1, &train("blue", BLUE), &["keeps back other rows"]);
}
