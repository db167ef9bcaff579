//! A model whose weights or outputs are not finite gives nothing but an error.

use sha2::{Digest, Sha256};

use crate::scratch::{Scratch, train};

/// Puts a NaN at the end of a file of tensors, and gives the file its new hash.
fn poison(scratch: &Scratch, folder: &str, file: &str) {
    let (name, manifest) = (format!("{folder}/{file}"), format!("{folder}/checkpoint.json"));
    let (mut bytes, mut hashes) = (scratch.read(&name), scratch.json(&manifest));
    *bytes.last_chunk_mut().unwrap() = f32::NAN.to_le_bytes();
    hashes["files"][file] = hex::encode(Sha256::digest(&bytes)).into();
    scratch.write(&name, bytes);
    scratch.write(&manifest, hashes.to_string());
}

#[test]
fn every_command_names_a_weight_that_is_not_finite() {
    let scratch = Scratch::trained();
    poison(&scratch, "run/checkpoints/step-00000030", "ema.safetensors");
    for command in
        ["sample", "swap", "traverse", "subspaces", "evaluate", "report", "encode --out z.npy", "export --out copy"]
    {
        scratch.refuses(1, &format!("{command} run"), &["ema.safetensors: `", "not finite", "earlier checkpoint"]);
    }
    scratch.ok("sample run --weights raw");
    poison(&scratch, "run/autoencoder", "weights.safetensors");
    scratch.refuses(1, "sample run --weights raw", &["autoencoder", "not finite"]);
}

#[test]
fn finite_weights_that_overflow_are_refused_with_any_solver() {
    let scratch = Scratch::with_shapes();
    scratch.exits(1, &train("bad", "--set train.learning_rate=1e12 --set train.save_every=1"));
    for command in
        ["sample --solver euler --out s", "sample --solver dopri5", "swap", "evaluate --metrics reconstruction"]
    {
        scratch.refuses(1, &format!("{command} bad"), &["output is not finite", "earlier checkpoint"]);
    }
    assert!(scratch.list("s").is_empty() && !scratch.path("bad/scores.json").exists());
}
