//! `evaluate`, on runs and on files.

use serde_json::Value;

use crate::scratch::{Scratch, train};

fn evaluate(scratch: &Scratch, flags: &str) -> Value {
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
}

#[test]
fn training_ends_with_the_configs_scores() {
    let scratch = Scratch::with_shapes();
    assert!(scratch.ok(&train("run", "--set evaluate.metrics=dci")).out.contains("dci.disentanglement"));
    assert!(scratch.path("run/figures/swap.png").exists() && scratch.path("run/figures/swap-factors.png").exists());
    assert!(scratch.ok(&train("run", "--set evaluate.metrics=dci")).out.contains("scores.json"));
    assert!(scratch.ok(&train("run", "--set evaluate.metrics=dci,sap")).out.contains("sap.continuous"));
}
