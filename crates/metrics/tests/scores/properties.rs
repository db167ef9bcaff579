//! What must hold for any implementation of the scores.

use crate::{assert_near, factors, grid, noise, noisy_codes, on_threads, score};
use factorflow_metrics::Metric::{self, BetaVae, Dci, FactorVae, Mig};
use factorflow_metrics::{Options, Representation, evaluate, match_units, represent};
use ndarray::{Array3, Axis, array, concatenate, s};

#[test]
fn perfect_codes_score_at_the_top() {
    let classes = grid(&[3, 4, 5], 10);
    let evaluation = score(&noisy_codes(&classes, 0.0), &factors(&classes), Metric::ALL);
    for key in ["beta_vae", "factor_vae", "mig", "mig_pca", "mig_km", "modularity", "explicitness", "irs"] {
        assert_near(&evaluation, key, 1.0, 1e-9);
    }
    for key in Metric::Unfairness.keys().iter().chain(Metric::Unsupervised.keys()) {
        assert_near(&evaluation, key, 0.0, 1e-9);
    }
    for key in Dci.keys() {
        assert_near(&evaluation, key, 1.0, 1e-6);
    }
    assert_eq!(match_units(evaluation.importance.unwrap().view()), [Some(0), Some(1), Some(2)]);
}

#[test]
fn noise_scores_at_chance() {
    let classes = grid(&[4, 4, 4], 60);
    let evaluation = score(&noise((classes.nrows(), 5), 2), &factors(&classes), &[BetaVae, FactorVae, Dci, Mig]);
    assert_near(&evaluation, "beta_vae", 1.0 / 3.0, 0.04);
    assert_near(&evaluation, "factor_vae", 1.0 / 3.0, 0.04);
    assert_near(&evaluation, "dci.informativeness", 1.0 / 4.0, 0.04);
    for key in ["dci.disentanglement", "dci.completeness", "mig"] {
        assert_near(&evaluation, key, 0.0, 0.01);
    }
}

#[test]
fn the_order_of_the_codes_does_not_matter() {
    let classes = grid(&[2, 3, 4], 65);
    let codes = concatenate![Axis(1), noisy_codes(&classes, 1.5), noise((classes.nrows(), 2), 3)];
    let before = score(&codes, &factors(&classes), Metric::ALL);
    let after = score(&codes.select(Axis(1), &[3, 2, 0, 4, 1]), &factors(&classes), Metric::ALL);
    assert!(before.skipped.is_empty());
    for (key, value) in before.scores {
        // Tied splits and k-means starts are drawn by the code's position.
        let random =
            key.starts_with("dci") || key.starts_with("downstream") || key.starts_with("unfair") || key == "mig_km";
        assert_near(&after, key, value, if random { 0.02 } else { 1e-5 });
    }
}

#[test]
fn the_scale_of_the_codes_matters_only_to_scores_with_a_threshold_a_penalty_or_weights() {
    let classes = grid(&[2, 3, 4], 20);
    let (codes, factors) = (noisy_codes(&classes, 1.5), factors(&classes));
    let before = score(&codes, &factors, Metric::ALL);
    for exponent in [-100, 100] {
        // Powers of two change no digit.
        let after = score(&(&codes * &array![1.0, 2.0, 0.5] * 2f32.powi(exponent)), &factors, Metric::ALL);
        assert_eq!(after.skipped, before.skipped);
        for &(key, value) in &before.scores {
            let weighs_codes = key == "irs" || key.starts_with("unsupervised.wasserstein");
            if !weighs_codes && !["beta_vae", "factor_vae", "sap", "tad", "tad.captured"].contains(&key) {
                assert_near(&after, key, value, 1e-6);
            }
        }
        if exponent > 0 {
            assert_near(&after, "factor_vae", before.score("factor_vae").unwrap(), 0.0);
            assert_near(&after, "beta_vae", before.score("beta_vae").unwrap(), 0.01);
        } else {
            assert_near(&after, "factor_vae", 0.0, 0.0);
        }
    }
}

#[test]
fn the_seed_decides_the_result_and_threads_do_not() {
    let classes = grid(&[2, 3, 4], 65);
    let mut units = noise((classes.nrows(), 12), 4).into_shape_with_order((classes.nrows(), 3, 4)).unwrap();
    units.slice_mut(s![.., .., 1]).scaled_add(1.0, &noisy_codes(&classes, 1.0));
    let run = |threads, seed| {
        on_threads(threads, || {
            let mut options = Options::default();
            options.seed = seed;
            let codes = represent(units.view(), Representation::Pca);
            evaluate(codes.view(), Some(units.view()), &factors(&classes), &options).unwrap()
        })
    };
    let alone = run(1, 7);
    assert_eq!(alone, run(5, 7));
    assert_ne!(alone.scores, run(2, 8).scores);
}

#[test]
fn a_score_does_not_depend_on_the_others_asked_for() {
    let classes = grid(&[2, 3], 30);
    let (codes, factors) = (noisy_codes(&classes, 1.0), factors(&classes));
    let apart: Vec<_> = Metric::ALL.iter().flat_map(|&metric| score(&codes, &factors, &[metric]).scores).collect();
    assert_eq!(apart, score(&codes, &factors, Metric::ALL).scores);
}

#[test]
fn representations_follow_their_definitions() {
    // The first unit moves along (0.6, -0.8), far from the origin. The second is constant.
    let along = [-5.0, 0.0, 5.0];
    let units = Array3::from_shape_fn((3, 2, 2), |(row, unit, i)| match unit {
        0 => 1000.0 + along[row] * [0.6, -0.8][i],
        _ => 7.0f32,
    });
    let pca = represent(units.view(), Representation::Pca);
    assert!((pca - array![[5.0, 0.0], [0.0, 0.0], [-5.0, 0.0]]).iter().all(|error| error.abs() < 1e-5));
    assert_eq!(represent(units.view(), Representation::Sum).row(0), array![1004.0, 1011.0]);
    assert_eq!(represent(units.view(), Representation::Flat).row(2), array![1003.0, 996.0, 7.0, 7.0]);
    assert_eq!(represent(Array3::zeros((0, 2, 3)).view(), Representation::Pca).dim(), (0, 2));
}

#[test]
fn units_go_to_the_factor_they_matter_most_for() {
    let importance = array![[0.9, 0.2], [0.1, 0.8], [1e-9, 0.0], [0.0, 0.0]];
    assert_eq!(match_units(importance.view()), [Some(0), Some(1), None, None]);
}

#[test]
fn a_code_that_adds_two_factors_is_unfair_to_both() {
    // The sums 0, 1, 1, 2: whichever way the classifier breaks the tie, the other factor moves half its predictions.
    let classes = grid(&[2, 2], 100);
    let sums = classes.sum_axis(Axis(1)).mapv(|sum| sum as f32).insert_axis(Axis(1));
    assert_near(&score(&sums, &factors(&classes), &[Metric::Unfairness]), "unfairness", 0.25, 0.06);
    let torn = classes.slice(s![1.., ..]).to_owned();
    let evaluation = score(&noisy_codes(&torn, 0.1), &factors(&torn), &[Metric::Unfairness]);
    assert!(evaluation.skipped[0].1.contains("every combination"));
}

#[test]
fn two_codes_have_the_gaussian_scores_of_their_correlation() {
    // The second code is (3 a + 4 b) / 5, so the correlation is 0.6; a third is constant.
    let classes = grid(&[2, 2], 100);
    let codes = classes.mapv(|class| class as f32).dot(&array![[5.0, 3.0, 0.0], [0.0, 4.0, 0.0]]);
    let evaluation = score(&codes, &factors(&classes), &[Metric::Unsupervised]);
    assert_near(&evaluation, "unsupervised.total_correlation", -0.8f64.ln(), 1e-9);
    assert_near(&evaluation, "unsupervised.wasserstein_norm", 2.0 - 1.6f64.sqrt() - 0.4f64.sqrt(), 1e-9);
    assert_near(&evaluation, "unsupervised.mutual_information", 2f64.ln() / 3.0, 1e-9);
    let twins = score(&codes.select(Axis(1), &[1, 1]), &factors(&classes), &[Metric::Unsupervised]);
    assert!(matches!(&twins.skipped[..], [(_, reason)] if reason.contains("infinite")));
}

#[test]
fn thirty_six_components_are_shared_among_the_units() {
    // Each of 12 units has independent coordinates, of the deviations 1, 3, 0.5 and 2 in turn.
    let signs = grid(&[2; 4], 1).mapv(|class| 2.0 * class as f32 - 1.0) * array![1.0, 3.0, 0.5, 2.0];
    let units = Array3::from_shape_fn((16, 12, 4), |(row, unit, at)| signs[[row, at]] + unit as f32);
    let codes = represent(units.view(), Representation::Pca36);
    let expected = signs.select(Axis(1), &[1, 3, 0].repeat(12));
    assert!(codes.dim() == (16, 36) && (codes - expected).iter().all(|error| error.abs() < 1e-4));
}
