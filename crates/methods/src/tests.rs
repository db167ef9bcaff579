//! What holds for the step of every method.

use std::path::Path;

use burn::tensor::{Device, FloatDType};
use factorflow_data::Shape;
use factorflow_train::{
    case::{Case, compare},
    store::TensorFile,
};

use crate::testing::config;

fn case(sets: &[(&str, &str)]) -> Case {
    Case::new(&config("smoke", sets), Some(6))
}

/// Tiny cases of the other methods, with every term at work.
fn others() -> Vec<(&'static str, Case)> {
    let early = [("subspaces.start", "0"), ("subspaces.distance_at", "17"), ("subspaces.consistency_at", "16")];
    let joint =
        [("method", "flow-pmp"), ("loss.sparsity", "1"), ("loss.consistency", "1"), ("loss.regularisation", "1")];
    let small = |name: &str| config(name, &[("data.size", "8")]);
    let mut cases: Vec<_> =
        ["pmp-rooms-small", "beta-tcvae-rooms-small", "factor-vae-rooms-small", "ada-gvae-rooms-small"]
            .map(|name| (name, Case::new(&small(name), Some(6))))
            .into();
    cases.push(("meshes", Case::of_shape(&small("pmp-bodies-small"), Some(6), Shape::Mesh { vertices: 20 })));
    cases.push(("encdiff", Case::new(&config("encdiff-rooms-small", &[("data.size", "16")]), Some(6))));
    for name in ["dava", "dyga", "disdiff", "fdae", "ganspace", "disco"] {
        cases.push((name, Case::new(&config(&format!("{name}-rooms-small"), &[("data.size", "16")]), Some(6))));
    }
    cases.push(("flow-pmp", case(&[&early[..], &joint].concat())));
    cases.push(("standard", Case::new(&config("standard", &[("data.size", "16"), ("model.decoded", "5")]), Some(8))));
    cases
}

/// `tests/data/README.md` says how PyTorch's values were made.
#[test]
fn every_loss_and_gradient_is_pytorchs() {
    for name in ["vq", "plain", "pmp", "beta-tcvae", "ada-gvae"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name);
        let ours = Case::new(&config(path.with_extension("toml").to_str().unwrap(), &[]), Some(4));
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
fn every_method_computes_in_bf16() {
    for (name, case) in others() {
        let findings = case.findings(&Device::flex(), 0, FloatDType::BF16).unwrap();
        assert!(findings.iter().flat_map(|(_, values)| values).all(|value| value.is_finite()), "{name}");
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

#[test]
fn the_presets_that_seek_directions_share_a_generator_on_each_dataset() {
    for data in ["rooms-small", "cars3d-small", "cars3d", "shapes3d", "mpi3d-toy"] {
        let [first, others @ ..] = ["ganspace", "closed-form", "disco"].map(|method| {
            let keys = config(&format!("{method}-{data}"), &[]).keys().into_iter();
            keys.filter(|(key, _)| key.starts_with("generator.") || key.starts_with("data.")).collect::<Vec<_>>()
        });
        assert!(!first.is_empty() && others.iter().all(|other| *other == first), "{data}");
    }
}
