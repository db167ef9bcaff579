//! `decode`, and `swap --invert`.

use crate::scratch::{Scratch, largest_difference, train};

#[test]
fn decoding_edited_codes_is_a_swap() {
    let scratch = Scratch::trained();
    scratch.ok("swap run --source 0 --target 47 --units 1 --out swapped");
    for (representation, width) in [("", 8), ("--representation flat", 8), ("--representation scalars", 1)] {
        scratch.ok(&format!("encode run --out codes.npy {representation}"));
        let codes = factorflow_data::read_codes(scratch.path("codes.npy")).unwrap();
        let mut values: Vec<f32> = codes.values.iter().copied().collect();
        values.copy_within((47 * 4 + 1) * width..(47 * 4 + 2) * width, width);
        scratch.write_npy("edited.npy", &codes.values.shape()[..codes.axes], &values);
        scratch.ok("decode run --codes edited.npy --out decoded");
        let [decoded, swapped] = ["decoded", "swapped"].map(|folder| scratch.pixels(&format!("{folder}/000000.png")));
        assert!(largest_difference(&decoded, &swapped) <= 1 && scratch.lines("decoded/manifest.csv").len() == 49);
        scratch.remove("decoded");
    }
    scratch.ok("encode run --out pca.npy --representation pca");
    scratch.refuses(1, "decode run --codes pca.npy --out a.png", &["pca.npy", "principal components"]);
    scratch.write_npy("odd.npy", &[2, 3], &[1.0; 6]);
    scratch.refuses(1, "decode run --codes odd.npy --out a.png", &["odd.npy", "[2, 3]", "[n, 4, 8]"]);
}

/// Runs that share a first stage and nothing else can agree only on its reconstruction.
#[test]
fn an_inverted_swap_of_nothing_is_the_first_stages_reconstruction() {
    let scratch = Scratch::with_tints();
    let plain = "--set autoencoder.kind=plain --set autoencoder.steps=200 --set autoencoder.learning_rate=5e-3 \
                 --set train.steps=100 --set train.ema=0 --set train.learning_rate=0.01";
    scratch.ok(&train("a", plain));
    scratch.ok(&train("b", &format!("{plain} --seed 1 --set guess.width=16 --set guess.temperature=0")));
    let [a, b] = [("a", "--solver-steps 2"), ("b", "--solver rk4 --seed 9")].map(|(run, solver)| {
        scratch.ok(&format!("swap {run} --source 5 --target 40 --units none,all --invert {solver} --out {run}-swaps"));
        [0, 1].map(|output| scratch.pixels(&format!("{run}-swaps/00000{output}.png")))
    });
    assert!(largest_difference(&a[0], &b[0]) <= 1 && largest_difference(&b[0], &b[1]) > 1);
    scratch.ok("swap a --source 5 --target 40 --units none --out from-noise");
    assert!(largest_difference(&a[0], &scratch.pixels("from-noise/000000.png")) > 1);

    scratch.ok("train beta-vae-rooms-small --set data.source=shapes --set data.size=16 --set train.steps=1 --out vae");
    scratch.refuses(2, "swap vae --invert", &["beta-vae has no flow to run backwards"]);
}
