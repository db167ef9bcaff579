use std::path::Path;

use burn::tensor::{Device, FloatDType};

use factorflow_data::Shape;

use crate::{Case, Config, run::TensorFile, train::compare};

const IMAGE: Shape = Shape::Image { height: 64, width: 64, channels: 3 };

fn config(name: &str, sets: &[(&str, &str)]) -> Config {
    let sets: Vec<_> = sets.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    Config::load(name, &sets).unwrap()
}

fn case(sets: &[(&str, &str)]) -> Case {
    Case::new(&config("smoke", sets), 6)
}

/// Tiny cases of the other methods, with every term at work.
fn others() -> Vec<(&'static str, Case)> {
    let early = [("subspaces.start", "0"), ("subspaces.distance_at", "17"), ("subspaces.consistency_at", "16")];
    let joint =
        [("method", "flow-pmp"), ("loss.sparsity", "1"), ("loss.consistency", "1"), ("loss.regularisation", "1")];
    let small = |name: &str| config(name, &[("data.size", "8")]);
    let mut cases: Vec<_> =
        ["pmp-rooms-small", "beta-tcvae-rooms-small", "factor-vae-rooms-small", "ada-gvae-rooms-small"]
            .map(|name| (name, Case::new(&small(name), 6)))
            .into();
    cases.push(("meshes", Case::of_shape(&small("pmp-bodies-small"), Some(6), Shape::Mesh { vertices: 20 })));
    cases.push(("encdiff", Case::new(&config("encdiff-rooms-small", &[("data.size", "16")]), 6)));
    cases.push(("flow-pmp", case(&[&early[..], &joint].concat())));
    cases
}

/// The expected counts are worked out from the layer shapes of the paper's Tables 5 and 6 and of the VQ-GAN.
#[test]
fn the_paper_preset_has_the_papers_parameters() {
    let counts = config("flow-cars3d", &[]).parameter_counts("", IMAGE).unwrap();
    let expected = [
        ("autoencoder", 1_403_375 + 2_068_559 + 6_144),
        ("encoder", 3_880_074 + 1_920),
        ("tokens", 105_120),
        ("unet", 37_469_635),
        ("routing", 64 * 64 + 16 * 64),
    ];
    assert_eq!(counts, expected.map(|(name, count)| (name.to_owned(), count)));
}

/// From the layers of the manifold paper's Tables 9 to 11, and of disentanglement_lib.
#[test]
fn the_other_presets_have_their_papers_parameters() {
    // Layers of `kernel` taps with a bias, from each width to the next.
    let chain =
        |kernel: usize, widths: &[usize]| -> usize { widths.windows(2).map(|w| (kernel * w[0] + 1) * w[1]).sum() };
    let counts = |name, shape| -> Vec<_> {
        config(name, &[]).parameter_counts("", shape).unwrap().into_iter().map(|(_, count)| count).collect()
    };
    let up = chain(16, &[64, 64, 32, 32, 3]);
    let encoder = chain(16, &[3, 32, 32, 64, 64]) + chain(1, &[1024, 256, 10]);
    assert_eq!(counts("pmp-cars3d", IMAGE), [encoder, chain(1, &[10, 256, 256, 1024]) + up, 10 * chain(1, &[10; 3])]);

    let encoder = chain(16, &[3, 32, 32]) + chain(4, &[32, 64, 64]) + chain(1, &[1024, 256, 20]);
    let discriminator = chain(1, &[10, 1000, 1000, 1000, 1000, 1000, 1000, 2]);
    assert_eq!(counts("factor-vae-cars3d", IMAGE), [encoder, chain(1, &[10, 256, 1024]) + up, discriminator]);

    let encoder = chain(1, &[3, 32, 128, 256, 512, 512, 256, 128, 16]) + 2 * (32 + 128 + 256 + 512 + 256 + 128);
    let expected = [encoder, chain(1, &[16, 1024, 2048, 7500]), 2 * chain(1, &[16; 3])];
    assert_eq!(counts("pmp-faust", Shape::Mesh { vertices: 6890 }), expected);
}

/// `tests/data/README.md` says how PyTorch's values were made.
#[test]
fn every_loss_and_gradient_is_pytorchs() {
    for name in ["vq", "plain", "pmp", "beta-tcvae", "ada-gvae"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name);
        let ours = Case::new(&Config::read(&path.with_extension("toml")).unwrap(), 4);
        let ours = ours.findings(&Device::flex(), 0, FloatDType::F32).unwrap();
        let file = TensorFile::parse(&path, std::fs::read(path.with_extension("safetensors")).unwrap()).unwrap();
        let theirs = ours
            .iter()
            .map(|(name, values)| (name.clone(), file.values(name, |shape| shape == [values.len()]).unwrap().0));
        for value in compare(&ours, &theirs.collect(), 1e-4) {
            assert!(value.distance <= value.allowed, "{name}: {value:?}");
        }
    }
}

#[test]
fn micro_batches_give_the_whole_batchs_gradients() {
    for (name, case) in others().into_iter().chain([("flow", case(&[("loss.orthogonality", "1")]))]) {
        let whole = case.findings(&Device::flex(), 0, FloatDType::F32).unwrap();
        for micro_batch in [1, 4] {
            for value in compare(&case.findings(&Device::flex(), micro_batch, FloatDType::F32).unwrap(), &whole, 1e-4) {
                // Gradients that are zero but for rounding are as large as the loss allows.
                assert!(value.distance <= value.allowed.max(1e-4), "{name}, micro-batch {micro_batch}: {value:?}");
            }
        }
    }
}

#[test]
fn the_discriminator_and_the_vae_learn_only_from_their_own_terms() {
    let trained = |kept: &str| {
        let terms = ["loss.reconstruction", "loss.kl", "loss.total_correlation", "loss.discriminator"];
        let sets = terms.map(|term| (term, if term == kept { "1" } else { "0" }));
        let case = Case::new(&config("factor-vae-rooms-small", &[&sets[..], &[("data.size", "8")]].concat()), 6);
        let findings = case.findings(&Device::flex(), 0, FloatDType::F32).unwrap();
        ["gradient.encoder.", "gradient.discriminator."].map(|network| {
            findings.iter().any(|(name, values)| name.starts_with(network) && values.iter().any(|&value| value != 0.0))
        })
    };
    assert_eq!([trained("loss.total_correlation"), trained("loss.discriminator")], [[true, false], [false, true]]);
}

#[test]
fn every_method_computes_in_bf16() {
    for (name, case) in others() {
        let findings = case.findings(&Device::flex(), 0, FloatDType::BF16).unwrap();
        assert!(findings.iter().flat_map(|(_, values)| values).all(|value| value.is_finite()), "{name}");
    }
}

#[test]
fn only_the_orthogonality_loss_trains_the_routing() {
    for (weight, trained) in [("0", false), ("0.01", true)] {
        let findings = case(&[("loss.orthogonality", weight)]).findings(&Device::flex(), 0, FloatDType::F32).unwrap();
        let moves =
            |name: &str| findings.iter().find(|found| found.0 == name).unwrap().1.iter().any(|&value| value != 0.0);
        assert_eq!(moves("gradient.routing.query.weight"), trained);
        assert_eq!(moves("gradient.routing.key.weight"), trained);
        assert!(moves("gradient.encoder.stem.conv.weight"));
    }
}

#[test]
fn bf16_losses_are_near_float32s_and_not_the_same() {
    let case = case(&[]);
    let [half, full] =
        [FloatDType::BF16, FloatDType::F32].map(|compute| case.findings(&Device::flex(), 0, compute).unwrap());
    for value in compare(&half, &full, 0.03).iter().filter(|value| value.name.starts_with("loss.")) {
        assert!(0.0 < value.distance && value.distance <= value.allowed, "{value:?}");
    }
    assert!(half.iter().flat_map(|(_, values)| values).all(|value| value.is_finite()));
}
