//! The crate's public interface, against reference values and by its properties.

mod distances;
mod inputs;
mod properties;
mod reference;
mod swap;
mod trust;

use factorflow_metrics::{Evaluation, Factors, Metric, Options, evaluate};
use ndarray::Array2;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

fn names(factors: usize) -> Vec<String> {
    (0..factors).map(|factor| format!("f{factor}")).collect()
}

/// Every combination of classes, `repeats` times over.
fn grid(sizes: &[usize], repeats: usize) -> Array2<u32> {
    Array2::from_shape_fn((sizes.iter().product::<usize>() * repeats, sizes.len()), |(row, factor)| {
        (row / sizes[..factor].iter().product::<usize>() % sizes[factor]) as u32
    })
}

fn factors(classes: &Array2<u32>) -> Factors {
    Factors::from_classes(classes.view(), names(classes.ncols())).unwrap()
}

/// Uniform on -1 to 1.
fn noise(shape: (usize, usize), seed: u64) -> Array2<f32> {
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    Array2::from_shape_simple_fn(shape, || rng.random_range(-1.0..1.0))
}

/// One code per factor: its class plus this much noise.
fn noisy_codes(classes: &Array2<u32>, amount: f32) -> Array2<f32> {
    classes.mapv(|class| class as f32) + noise(classes.dim(), 1) * amount
}

/// Evaluates, and checks that each key asked for is either a finite score or skipped, in order.
fn score(codes: &Array2<f32>, factors: &Factors, metrics: &[Metric]) -> Evaluation {
    let mut options = Options::default();
    options.metrics = metrics.to_vec();
    let evaluation = evaluate(codes.view(), None, factors, &options).unwrap();
    let asked = Metric::ALL.iter().filter(|metric| metrics.contains(metric)).flat_map(|metric| metric.keys());
    let (skipped, scored): (Vec<&str>, Vec<&str>) = asked.partition(|key| evaluation.score(key).is_none());
    assert_eq!(scored, evaluation.scores.iter().map(|score| score.0).collect::<Vec<_>>());
    assert_eq!(skipped, evaluation.skipped.iter().map(|skip| skip.0).collect::<Vec<_>>());
    assert!(evaluation.skipped.iter().all(|(_, reason)| !reason.contains("overflow")), "{:?}", evaluation.skipped);
    let parts = evaluation.per_factor.iter().flat_map(|(_, values)| values.iter().flatten());
    assert!(parts.chain(evaluation.scores.iter().map(|score| &score.1)).all(|value| value.is_finite()));
    evaluation
}

fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

#[track_caller]
fn assert_near(evaluation: &Evaluation, key: &str, expected: f64, tolerance: f64) {
    let score = evaluation.score(key);
    assert!(score.is_some_and(|score| (score - expected).abs() <= tolerance), "{key} is {score:?}, not {expected}");
}
