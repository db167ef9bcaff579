//! `train --from`, and augmentation.

use crate::scratch::{Scratch, train};

const STILL: &str = "--set train.steps=1 --set train.learning_rate=1e-30 --set autoencoder.steps=0";

#[test]
fn a_run_starts_from_anothers_weights_and_records_that() {
    let scratch = Scratch::trained();
    scratch.ok(&train("tuned", "--from run --seed 5 --set loss.orthogonality=0 --set train.steps=5"));
    let weights = |run: &str| scratch.read(&format!("{run}/autoencoder/weights.safetensors"));
    assert!(weights("tuned") == weights("run"));
    let from = &scratch.json("tuned/run.json")["from"];
    assert_eq!(from["sha256"], scratch.printed("evaluate run")["protocol"]["model"]["sha256"]);
    assert!(scratch.ok("evaluate tuned").out.contains("started from step 30 of run"));

    // With no step that moves anything, the pictures are the other run's. The encoder's statistics move a little.
    scratch.ok(&train("copy", &format!("--from run --seed 5 {STILL}")));
    scratch.ok(&train("fresh", &format!("--seed 5 {STILL}")));
    scratch.ok("encode run --input 3 --out codes.npy");
    let [run, copy, fresh] = ["run", "copy", "fresh"].map(|run| {
        scratch.ok(&format!("decode {run} --codes codes.npy --out {run}-decoded"));
        scratch.pixels(&format!("{run}-decoded/000000.png"))
    });
    assert!(crate::scratch::largest_difference(&run, &copy) <= 1 && run != fresh);
}

#[test]
fn on_other_data_the_first_stage_goes_on_learning_and_stays_out_of_the_cache() {
    let scratch = Scratch::trained();
    let cached = scratch.list("cache/autoencoders-1");
    let tune = train("tuned", "--from run --set data.include=0*");
    scratch.ok(&tune);
    assert_eq!(scratch.list("cache/autoencoders-1"), cached);
    let first_loss = |run: &str| {
        let line: serde_json::Value = serde_json::from_str(&scratch.lines(&format!("{run}/log.jsonl"))[0]).unwrap();
        line["loss"].as_f64().unwrap()
    };
    assert!(first_loss("tuned") < 0.8 * first_loss("run"));

    scratch.remove("run");
    scratch.ok(&format!("{tune} --set train.steps=40"));
    scratch.refuses(1, &train("tuned", "--set data.include=0* --set train.steps=40"), &["and unset here"]);
}

#[test]
fn shapes_that_do_not_fit_are_named_before_anything_is_written() {
    let scratch = Scratch::trained();
    let causes = ["cannot start from", "encoder.out.weight is [16, 4] there, and [16, 6] here"];
    scratch.refuses(2, &train("tuned", "--from run --set model.units=6"), &causes);
    scratch.refuses(1, &train("tuned", "--from shapes"), &["is not a run"]);
    assert!(!scratch.path("tuned").exists());
    scratch.refuses(1, &train("run", "--from run"), &["from is unset there"]);
    assert!(scratch.ok(&train("tuned", "--from run --set guess.width=16")).log.contains("start afresh: guess."));
}

#[test]
fn augmentation_reaches_every_stage_and_has_its_own_place_in_the_cache() {
    let scratch = Scratch::trained();
    let latents = scratch.list("cache/latents-1");
    scratch.ok(&train("flipped", "--set augment.flip=true"));
    let (plain, flipped) = (scratch.learned("run").0, scratch.learned("flipped").0);
    assert!(plain.iter().zip(&flipped).all(|(plain, flipped)| plain != flipped));
    assert_eq!(scratch.list("cache/latents-1"), latents);
    assert!(scratch.ok(&train("again", "")).log.contains("from the cache") && scratch.learned("again").0 == plain);
    scratch.refuses(1, &train("run", "--set augment.hue=0.1"), &["augment.hue is 0.0 there"]);
    scratch.refuses(1, "train pmp-bodies-small --set augment.flip=true --out meshes", &["[augment] changes images"]);
}
