use std::path::Path;

use burn::tensor::{Device, FloatDType};

use crate::{Case, Config, run::TensorFile, train::agreement::compare};

fn case(sets: &[(&str, &str)]) -> Case {
    let sets: Vec<_> = sets.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    Case::new(&Config::load("smoke", &sets).unwrap(), 6)
}

/// The expected counts are worked out from the layer shapes of the paper's Tables 5 and 6 and of the VQ-GAN.
#[test]
fn the_paper_preset_has_the_papers_parameters() {
    let counts = Config::load("flow-cars3d", &[]).unwrap().parameter_counts(3);
    let expected = [
        ("autoencoder", 1_403_375 + 2_068_559 + 6_144),
        ("encoder", 3_880_074 + 1_920),
        ("tokens", 105_120),
        ("unet", 37_469_635),
        ("routing", 64 * 64 + 16 * 64),
    ];
    assert_eq!(counts, expected.map(|(name, count)| (name.to_owned(), count)));
}

/// `tests/data/README.md` says how PyTorch's values were made.
#[test]
fn every_loss_and_gradient_is_pytorchs() {
    for name in ["vq", "plain"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name);
        let ours = Case::new(&Config::read(&path.with_extension("toml")).unwrap(), 4);
        let ours = ours.findings(&Device::flex(), 0, FloatDType::F32);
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
    let case = case(&[("loss.orthogonality", "1")]);
    let whole = case.findings(&Device::flex(), 0, FloatDType::F32);
    for micro_batch in [1, 4] {
        for value in compare(&case.findings(&Device::flex(), micro_batch, FloatDType::F32), &whole, 1e-4) {
            assert!(value.distance <= value.allowed, "micro-batch {micro_batch}: {value:?}");
        }
    }
}

#[test]
fn only_the_orthogonality_loss_trains_the_routing() {
    for (weight, trained) in [("0", false), ("0.01", true)] {
        let findings = case(&[("loss.orthogonality", weight)]).findings(&Device::flex(), 0, FloatDType::F32);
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
    let [half, full] = [FloatDType::BF16, FloatDType::F32].map(|compute| case.findings(&Device::flex(), 0, compute));
    for value in compare(&half, &full, 0.03).iter().filter(|value| value.name.starts_with("loss.")) {
        assert!(0.0 < value.distance && value.distance <= value.allowed, "{value:?}");
    }
    assert!(half.iter().flat_map(|(_, values)| values).all(|value| value.is_finite()));
}
