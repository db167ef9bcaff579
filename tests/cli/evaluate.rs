//! `evaluate`, on runs and on files.

use serde_json::Value;

use crate::scratch::{Scratch, train};

pub(crate) fn evaluate(scratch: &Scratch, flags: &str) -> Value {
    serde_json::from_str(&scratch.ok(&format!("evaluate {flags} --json")).out).unwrap()
}

/// With `codes.npy` and `factors.csv`: 600 rows whose two codes are their two factors.
fn perfect() -> Scratch {
    let scratch = Scratch::new();
    let rows = || (0..600).map(|row| [row % 5, row / 5 % 4]);
    scratch.write_npy("codes.npy", &[600, 2], &rows().flatten().map(|class| class as f32).collect::<Vec<_>>());
    let lines = rows().map(|[size, hue]| format!("{size},{}\n", ["red", "green", "blue", "grey"][hue]));
    scratch.write("factors.csv", format!("size,hue\n{}", lines.collect::<String>()));
    scratch
}

#[test]
fn perfect_codes_score_at_the_top() {
    let scratch = perfect();
    let result = evaluate(
        &scratch,
        "--codes codes.npy --factors factors.csv --metrics dci,mig,kid --split 400,200 --plot map.png",
    );
    assert_eq!(result.as_object().unwrap().keys().collect::<Vec<_>>(), ["scores", "protocol"]);
    for key in ["dci.disentanglement", "dci.completeness", "dci.informativeness", "mig"] {
        assert!((result["scores"][key].as_f64().unwrap() - 1.0).abs() < 1e-3, "{result}");
    }
    assert_eq!(result["protocol"]["per_factor"]["dci.informativeness"]["hue"], 1.0);
    assert!(result["protocol"]["skipped"]["kid"].is_string());
    assert!(!scratch.pixels("map.png").is_empty());
    assert!(scratch.ok("evaluate --codes codes.npy --factors factors.csv --metrics mig").out.contains("hue"));
}

#[test]
fn bad_files_are_named() {
    let scratch = perfect();
    scratch.write_npy("short.npy", &[3, 1], &[0.0, 1.0, 2.0]);
    scratch.write_npy("nan.npy", &[3, 1], &[0.0, 1.0, f32::NAN]);
    scratch.write("cut.npy", &scratch.read("codes.npy")[..300]);
    scratch.refuses(1, "evaluate --codes short.npy --factors factors.csv", &["short.npy", "factors.csv", "600"]);
    scratch.refuses(1, "evaluate --codes nan.npy --factors short.npy", &["nan.npy", "row 2"]);
    scratch.refuses(1, "evaluate --codes cut.npy --factors factors.csv", &["cut.npy"]);
    scratch.refuses(2, "evaluate --codes codes.npy --factors factors.csv --metrics dcy", &["dci"]);
}

#[test]
fn a_run_scores_as_its_encoded_files_do() {
    let scratch = Scratch::trained();
    let result = evaluate(&scratch, "run");
    assert_eq!(result, scratch.json("run/scores.json"));
    assert_eq!(result["protocol"]["representation"], "pca");
    assert!(scratch.path("run/figures/heatmap.png").exists());
    scratch.ok("encode run --out codes.npy");
    let from_files = evaluate(&scratch, "--codes codes.npy --factors shapes/labels.csv --metrics factor_vae,dci,mig");
    assert_eq!(result["scores"], from_files["scores"]);
    assert_eq!(result["scores"].as_object().unwrap().len(), 5);
}

#[test]
fn generated_images_are_scored_and_need_no_labels_for_their_error() {
    let scratch = Scratch::trained();
    let result = evaluate(&scratch, "run --metrics swap,reconstruction --count 20");
    for key in ["swap.success", "swap.preservation", "reconstruction"] {
        assert!((0.0..=1.0).contains(&result["scores"][key].as_f64().unwrap()), "{result}");
    }
    assert!(result["protocol"]["per_factor"]["swap.judge_accuracy"]["colour"].is_number());

    std::fs::remove_file(scratch.path("shapes/labels.csv")).unwrap();
    let unlabelled = evaluate(&scratch, "run --count 20");
    assert_eq!(unlabelled["scores"], serde_json::json!({ "reconstruction": result["scores"]["reconstruction"] }));
    assert!(unlabelled["protocol"]["skipped"]["dci"].as_str().unwrap().contains("no labels"));
    scratch.refuses(1, "evaluate run --metrics dci,mig", &["none of the scores", "no labels"]);
}

#[test]
fn training_ends_with_the_configs_scores() {
    let scratch = Scratch::with_shapes();
    assert!(scratch.ok(&train("run", "--set evaluate.metrics=dci")).out.contains("dci.disentanglement"));
    assert!(scratch.path("run/figures/swap.png").exists() && scratch.path("run/figures/swap-factors.png").exists());
    assert!(scratch.ok(&train("run", "--set evaluate.metrics=dci")).out.contains("scores.json"));
    assert!(scratch.ok(&train("run", "--set evaluate.metrics=dci,sap")).out.contains("sap.continuous"));
}

#[test]
fn encoded_files_meet_their_labels_in_any_order() {
    let scratch = Scratch::trained();
    scratch.ok("encode run --out codes.npy");
    assert_eq!(scratch.lines("codes.files.csv")[..3], ["row,file", "0,00.png", "1,01.png"]);
    let mut labels = scratch.lines("shapes/labels.csv");
    labels[1..].rotate_left(7);
    scratch.write("turned.csv", labels.join("\n"));
    let scores = |factors: &str| {
        evaluate(&scratch, &format!("--codes codes.npy --factors {factors} --metrics mig,sap"))["scores"].take()
    };
    assert_eq!(scores("turned.csv"), scores("shapes/labels.csv"));

    scratch.write_npy("codes.npy", &[2], &[0.0, 1.0]);
    scratch.refuses(1, "evaluate --codes codes.npy --factors turned.csv", &["codes.files.csv", "the 2 rows"]);
    scratch.refuses(1, "evaluate --codes shapes --factors turned.csv", &["factorflow encode RUN --data shapes"]);
}

#[test]
fn repeats_give_the_mean_and_spread_of_consecutive_seeds() {
    let scratch = perfect();
    scratch.write_npy("codes.npy", &[600, 2], &(0..1200).map(|index| (index as f32).sin()).collect::<Vec<_>>());
    let (flags, key) = ("--codes codes.npy --factors factors.csv --metrics dci", "dci.disentanglement");
    let [a, b] =
        [4, 5].map(|seed| evaluate(&scratch, &format!("{flags} --seed {seed}"))["scores"][key].as_f64().unwrap());
    let both = evaluate(&scratch, &format!("{flags} --seed 4 --repeats 2"));
    let spread = &both["protocol"]["spread"][key];
    assert!(a != b && (both["scores"][key].as_f64().unwrap() - (a + b) / 2.0).abs() < 1e-12);
    assert!((spread["deviation"].as_f64().unwrap() - (a - b).abs() / 2f64.sqrt()).abs() < 1e-12);
    assert_eq!([&spread["low"], &spread["high"]], [a.min(b), a.max(b)]);
    assert!(scratch.ok(&format!("evaluate {flags} --repeats 2")).out.contains("deviation"));
}

#[test]
fn few_rows_are_warned_of() {
    let printed = perfect().ok("evaluate --codes codes.npy --factors factors.csv --metrics factor_vae");
    assert!(printed.log.contains("too few rows") && printed.log.contains("0.50 for factor_vae"), "{}", printed.log);
    assert!(printed.out.contains("chance") && printed.out.contains("shuffled"), "{}", printed.out);
}

#[test]
fn continuous_factors_are_regressed_unless_bins_are_asked_for() {
    let scratch = Scratch::new();
    scratch.write_npy("both.npy", &[300, 2], &(0..600).map(|index| (index as f32).powi(2).sin()).collect::<Vec<_>>());
    for (flag, treatment) in [("", "regression"), ("--continuous bins", "bins")] {
        let result = evaluate(&scratch, &format!("--codes both.npy --factors both.npy --metrics dci {flag}"));
        assert_eq!(result["protocol"]["continuous"]["factor_1"], treatment);
        assert_eq!(result["scores"]["dci.informativeness"].as_f64().unwrap() > 0.99, flag.is_empty(), "{result}");
    }
}

#[test]
fn a_run_that_ends_before_its_losses_start_says_so_wherever_it_is_scored() {
    let (scratch, warning) =
        (Scratch::with_shapes(), "loss.distance, loss.sparsity, loss.consistency are not yet switched on");
    let train = crate::methods::tiny(&scratch, "pmp", "shapes");
    assert!(scratch.ok(&format!("{train} --set train.steps=4 --out run")).log.contains(warning));
    assert!(scratch.ok("evaluate run --metrics mig").log.contains(warning));
    scratch.ok("report run");
    assert!(scratch.text("run/scores.json").contains(warning) && scratch.text("run/report.html").contains(warning));
    assert!(!scratch.ok(&format!("{train} --dry-run")).log.contains("not yet"));
}
