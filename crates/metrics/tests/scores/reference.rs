//! Agreement with the published implementations, on the cases in `tests/cases`.

use factorflow_metrics::{Evaluation, Factors, Metric, Options, Representation, evaluate, represent};
use ndarray::{Array, Array2, ArrayD, Dimension, Ix3};
use serde_json::Value;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

fn folder(case: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").join(case)
}

fn read<T: npyz::Deserialize, D: Dimension>(folder: &Path, name: &str) -> Array<T, D> {
    let file = npyz::NpyFile::new(BufReader::new(File::open(folder.join(name)).unwrap())).unwrap();
    let shape: Vec<usize> = file.shape().iter().map(|&length| length as usize).collect();
    ArrayD::from_shape_vec(shape, file.into_vec().unwrap()).unwrap().into_dimensionality().unwrap()
}

fn expected(folder: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap()
}

/// Scores that draw at random, or stop an optimiser early, get more room.
fn tolerance(case: &str, key: &str) -> f64 {
    match key {
        // Duplicate codes share their importance at random.
        "dci.completeness" if case == "dead_duplicate" => 0.02,
        "mig" | "mig_pca" | "modularity" | "sap.continuous" | "tad.captured" => 1e-6,
        "irs" => 1e-6,
        _ if key.starts_with("unsupervised") => 1e-5,
        "unfairness" | "unfairness.max" => 0.005,
        "explicitness" => 0.001,
        "infomec.modularity" | "infomec.compactness" => 0.002,
        "dci.disentanglement" | "dci.completeness" | "sap" | "infomec.explicitness" | "tad" => 0.005,
        "beta_vae" => 0.025,
        "factor_vae" | "mig_km" => 0.03,
        _ => 0.015,
    }
}

/// Evaluates every metric that the case has a value for, and compares.
fn check(folder: &Path) {
    let expected = expected(folder);
    let case = expected["case"].as_str().unwrap();
    let stored: ArrayD<f32> = read(folder, "codes.npy");
    let units = stored.view().into_dimensionality::<Ix3>().ok();
    let codes = match units {
        Some(units) => represent(units, Representation::Pca),
        None => stored.clone().into_dimensionality().unwrap(),
    };
    let values: Array2<i32> = read(folder, "factors.npy");
    let factors = Factors::new(values.mapv(f64::from).view(), crate::names(values.ncols())).unwrap();

    let mut options = Options::default();
    // The boosting is sound on every case, so the stable DCI has the same reference values.
    let published = |key: &str| key.replace("dci_stable", "dci");
    options.metrics.retain(|metric| metric.keys().iter().any(|key| expected[published(key)].is_number()));
    let end = |rows: &str| expected["settings"][rows][1].as_u64().map(|end| end as usize);
    options.split = end("train_rows").zip(end("test_rows")).map(|(train, test)| (train, test - train));
    let evaluation = evaluate(codes.view(), units, &factors, &options).unwrap();

    let mut faults = Vec::new();
    for key in Metric::ALL.iter().flat_map(|metric| metric.keys()) {
        let Some(reference) = expected[published(key)].as_f64() else { continue };
        let score = evaluation.score(key);
        println!("{case} {key}: {score:?}, reference {reference}");
        if !score.is_some_and(|score| (score - reference).abs() <= tolerance(case, &published(key))) {
            faults.push(key);
        }
    }
    assert!(faults.is_empty(), "{faults:?} disagree");
    assert!(evaluation.scores.len() >= 2);
    assert_eq!(evaluation.unsound.iter().find(|(key, _)| key.starts_with("dci")), None);
    assert_eq!(expected["settings"]["full_grid"], evaluation.protocol.full_grid);
    check_matrices(case, &evaluation, &expected["details"]);
}

fn check_matrices(case: &str, evaluation: &Evaluation, details: &Value) {
    let importance = evaluation.importance.as_ref().filter(|_| case != "dead_duplicate");
    let information = evaluation.mutual_information.as_ref();
    for (name, matrix, tolerance) in [("dci_importance", importance, 0.03), ("mutual_information", information, 1e-6)] {
        for ((code, factor), value) in matrix.into_iter().flat_map(|matrix| matrix.indexed_iter()) {
            let reference = details[name][code][factor].as_f64().unwrap();
            assert!((value - reference).abs() <= tolerance, "{name}[{code}, {factor}]: {value} for {reference}");
        }
    }
}

macro_rules! cases {
    ($($case:ident),*) => {$(
        #[test]
        fn $case() {
            check(&folder(stringify!($case)));
        }
    )*};
}

cases!(
    axis_aligned,
    circular,
    dead_duplicate,
    dense_mixing,
    pure_noise,
    rotated_pairs,
    subspaces,
    tad_attributes,
    weak_signal
);

#[test]
#[ignore = "needs FACTORFLOW_TEST_DATA"]
fn shapes3d_size() {
    let data = std::env::var_os("FACTORFLOW_TEST_DATA").expect("FACTORFLOW_TEST_DATA names the folder of test data");
    check(&Path::new(&data).join("metric-cases/shapes3d_size"));
}

#[test]
fn principal_components_agree_up_to_sign() {
    let folder = folder("subspaces");
    let codes = represent(read::<f32, Ix3>(&folder, "codes.npy").view(), Representation::Pca);
    let reference: Array2<f32> = read(&folder, "codes_pca.npy");
    for (code, reference) in codes.columns().into_iter().zip(reference.columns()) {
        let sign = code.dot(&reference).signum();
        assert!(code.iter().zip(reference).all(|(code, reference)| (sign * code - reference).abs() < 1e-4));
    }
}

#[test]
fn feature_distances_agree() {
    let folder = folder("frechet");
    let [a, b]: [Array2<f32>; 2] = ["features_a.npy", "features_b.npy"].map(|name| read(&folder, name));
    let expected = expected(&folder);
    let frechet = factorflow_metrics::frechet_distance(a.view(), b.view()).unwrap();
    assert!((frechet - expected["frechet"].as_f64().unwrap()).abs() < 1e-5, "{frechet}");
    let kid = factorflow_metrics::kernel_distance(a.view(), b.view(), 0).unwrap();
    assert!((kid - expected["kid"].as_f64().unwrap()).abs() < 1e-8, "{kid}");
}
