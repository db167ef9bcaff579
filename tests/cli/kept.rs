//! What a run keeps of its evaluations: the scores, the heat map and the factor of each unit.

use serde_json::json;

use crate::{
    evaluate::evaluate,
    scratch::{Scratch, train},
};

/// Makes `new`, a folder with the first 40 images of `shapes`, and with their labels if it is `labelled`.
fn other_data(scratch: &Scratch, labelled: bool) {
    for row in 0..40 {
        scratch.write(&format!("new/{row:02}.png"), scratch.read(&format!("shapes/{row:02}.png")));
    }
    if labelled {
        scratch.write("new/labels.csv", scratch.lines("shapes/labels.csv")[..41].join("\n"));
    }
}

#[test]
fn scores_are_merged_and_each_keeps_its_protocol() {
    let scratch = Scratch::trained();
    let (first, heat_map) = (evaluate(&scratch, "run --metrics dci,mig"), scratch.read("run/figures/heatmap.png"));
    let second = evaluate(&scratch, "run --metrics mig,sap --seed 5 --representation scalars");
    assert!(second["scores"]["dci.disentanglement"].is_null());

    let kept = scratch.json("run/scores.json");
    assert_eq!(kept["scores"].as_object().unwrap().len(), 3 + 1 + 2);
    for (key, from) in [("dci.informativeness", &first), ("mig", &second), ("sap", &second)] {
        assert_eq!(kept["scores"][key], from["scores"][key]);
        assert_eq!(kept["protocol"]["per_factor"][key], from["protocol"]["per_factor"][key]);
    }
    let earlier = &kept["protocol"]["earlier"][0];
    assert_eq!(earlier["scores"], json!(["dci.disentanglement", "dci.completeness", "dci.informativeness"]));
    assert_eq!([&earlier["protocol"]["seed"], &kept["protocol"]["seed"]], [0, 5]);
    assert!(scratch.read("run/figures/heatmap.png") == heat_map);

    // The scores of earlier weights are not those of the run.
    scratch.ok(&train("run", "--set train.steps=31"));
    assert_eq!(evaluate(&scratch, "run --metrics sap"), scratch.json("run/scores.json"));
    assert!(!scratch.path("run/figures/heatmap.png").exists());
}

#[test]
fn other_data_labels_and_weights_are_kept_apart() {
    let scratch = Scratch::trained();
    other_data(&scratch, true);
    scratch.write("renamed.csv", scratch.text("shapes/labels.csv").replace("colour", "hue"));
    scratch.copy_in(&scratch.path("shapes"), "relabelled");
    scratch.write("relabelled/labels.csv", scratch.text("shapes/labels.csv").replace("red", "blue"));
    scratch.ok("evaluate run --metrics dci");
    let own = || ["scores.json", "units.json", "figures/heatmap.png"].map(|name| scratch.read(&format!("run/{name}")));
    let (before, mut folders) = (own(), Vec::new());
    for flags in [
        "run --data new",
        "run --weights raw",
        "run/checkpoints/step-00000020",
        "run --set data.labels=renamed.csv",
        "run --data relabelled",
    ] {
        let result = evaluate(&scratch, &format!("{flags} --metrics dci"));
        let folder = scratch.list("run/evaluations").into_iter().find(|name| !folders.contains(name)).expect(flags);
        assert_eq!(scratch.json(&format!("run/evaluations/{folder}/scores.json")), result);
        assert!(own() == before && scratch.path(&format!("run/evaluations/{folder}/figures/heatmap.png")).exists());
        folders.push(folder);
    }
}

#[test]
fn other_data_is_swapped_and_scored_with_the_runs_units() {
    let scratch = Scratch::trained();
    other_data(&scratch, false);
    // Without `units.json`, the training data is what the units are assigned on.
    scratch.ok("swap run --data new --factors all --count 1");
    let mut assigned = scratch.json("run/units.json");
    assigned["units"] = json!([2, null, 2, 0]);
    scratch.write("run/units.json", assigned.to_string());

    let swapped = |out: &str| -> Vec<String> {
        let log = scratch.ok(&format!("swap run --data new --factors all --count 1 --out {out}")).log;
        assert!(log.contains("no unit stands for `x`"), "{log}");
        let lines = scratch.lines(&format!("{out}/manifest.csv"));
        lines[1..].iter().map(|line| line.splitn(5, ',').last().unwrap().to_owned()).collect()
    };
    assert_eq!(swapped("unlabelled"), ["3,colour", ",x", "0 2,y"]);
    other_data(&scratch, true);
    scratch.write("new/labels.csv", scratch.text("new/labels.csv").replace("colour,x,y", "y,x,colour"));
    assert_eq!(swapped("labelled"), ["3,colour", ",x", "0 2,y"]);
    let scored = evaluate(&scratch, "run --data new --metrics swap --count 2");
    assert_eq!(scored["protocol"]["swap"]["units"], json!(["y", null, "y", "colour"]));
    assert_eq!(scratch.json("run/units.json"), assigned);
}
