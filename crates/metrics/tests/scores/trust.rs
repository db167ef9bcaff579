//! Inputs on which a score would mislead: many classes, continuous factors, quantised codes and few rows.

use crate::{assert_near, factors, grid, names, noise, noisy_codes, score};
use factorflow_metrics::Metric::{BetaVae, Dci, DciStable, Infomec};
use factorflow_metrics::{Evaluation, Factors, Metric, Options, assign_units, evaluate};
use ndarray::{Array2, Axis, concatenate, s};

fn with_options(codes: &Array2<f32>, factors: &Factors, metrics: &[Metric], set: impl Fn(&mut Options)) -> Evaluation {
    let mut options = Options::default();
    options.metrics = metrics.to_vec();
    set(&mut options);
    evaluate(codes.view(), None, factors, &options).unwrap()
}

/// Term `index` of a sequence that fills 0 to 1 evenly. Those of different primes are unrelated.
fn even(index: usize, prime: f64) -> f64 {
    ((index + 1) as f64 * prime.sqrt()).fract()
}

#[test]
fn bounded_steps_fit_many_classes_better_and_alike_with_any_seed() {
    // Each of 100 classes fills a small box in three codes. The second factor shifts one of them, and has its own.
    let classes = grid(&[100, 2], 8).slice(s![..1_500, ..]).to_owned();
    let codes = Array2::from_shape_fn((classes.nrows(), 4), |(row, code)| {
        let (class, bit) = (classes[[row, 0]] as usize, f64::from(classes[[row, 1]]));
        let centre = [even(class, 2.0), even(class, 3.0), even(class, 5.0) + 0.3 * bit, bit][code];
        (centre + [0.1, 0.1, 0.1, 1.0][code] * even(row, [7.0, 11.0, 13.0, 17.0][code])) as f32
    });
    let stable = [0, 1, 2].map(|seed| {
        let both = with_options(&codes, &factors(&classes), &[Dci, DciStable], |options| options.seed = seed);
        assert!(both.score("dci_stable.informativeness") > both.score("dci.informativeness"));
        both.score("dci_stable.disentanglement").unwrap()
    });
    assert!(stable.iter().all(|a| stable.iter().all(|b| a - b < 0.02)), "{stable:?}");
}

#[test]
fn continuous_factors_are_fitted_as_scikit_learn_fits_them() {
    // The first code mixes both factors, the second has the second factor and noise, and the third is that noise.
    let u = |row: usize, column: usize| even(row, [2.0, 3.0, 5.0][column]);
    let values = Array2::from_shape_fn((900, 2), |(row, factor)| [u(row, 0), 100.0 * u(row, 1) + 7.0][factor]);
    let codes = Array2::from_shape_fn((900, 3), |(row, code)| {
        [u(row, 0) + 0.5 * u(row, 1), u(row, 1) + 0.3 * u(row, 2), u(row, 2).powi(2)][code] as f32
    });
    let factors = Factors::new(values.view(), names(2)).unwrap();
    let fitted = with_options(&codes, &factors, &[Dci, DciStable], |options| options.split = Some((600, 300)));
    // GradientBoostingRegressor of scikit-learn 1.10.0, and its R^2.
    for metric in [Dci, DciStable] {
        for (key, expected) in metric.keys().iter().zip([0.6731, 0.6829, 0.9924]) {
            assert_near(&fitted, key, expected, 0.005);
        }
    }
    assert_eq!(fitted.protocol.continuous["f1"], "regression");
}

#[test]
fn bins_cost_good_codes_of_continuous_factors_their_score() {
    let values = noise((1_200, 3), 6);
    let (codes, factors) =
        (&values + noise(values.dim(), 7) * 0.05, Factors::new(values.mapv(f64::from).view(), names(3)).unwrap());
    let [fitted, binned] =
        [false, true].map(|bins| with_options(&codes, &factors, &[Dci], |options| options.bin_continuous = bins));
    assert_near(&fitted, "dci.disentanglement", 1.0, 0.01);
    // The noise is uniform, and a twentieth as wide as the factor.
    assert_near(&fitted, "dci.informativeness", 1.0 - 0.05f64.powi(2), 0.001);
    assert!(binned.score("dci.disentanglement").unwrap() < 0.9 && binned.protocol.continuous["f0"] == "bins");
}

#[test]
fn infomec_counts_the_information_of_quantised_codes() {
    // One code is the first factor, with its values in no order; one has a bit of each; one is the second, but tiny.
    let classes = grid(&[4, 4], 20);
    let codes = Array2::from_shape_fn((classes.nrows(), 4), |(row, code)| {
        let (a, b) = (classes[[row, 0]], classes[[row, 1]]);
        [(a * 3 % 4) as f32, (a % 2 + b / 2 * 2) as f32, b as f32 * 1e-3, 9.0][code]
    });
    for seed in 0..3 {
        let evaluation = with_options(&codes, &factors(&classes), &[Infomec], |options| options.seed = seed);
        // The normalised information is [[1, 0], [1/2, 1/2], [0, 1]].
        assert_near(&evaluation, "infomec.modularity", (5.0 / 6.0 - 0.5) / 0.5, 1e-9);
        assert_near(&evaluation, "infomec.compactness", (2.0 / 3.0 - 1.0 / 3.0) / (2.0 / 3.0), 1e-9);
        assert_near(&evaluation, "infomec.explicitness", 1.0, 0.005);
    }
}

#[test]
fn a_collapsed_code_is_not_taken_for_a_quantised_one() {
    let classes = grid(&[4, 4], 20);
    let collapsed = noise((classes.nrows(), 1), 8) * 1e-6 + 5.0;
    let codes = concatenate![Axis(1), noisy_codes(&classes, 0.3), collapsed];
    assert_eq!(score(&codes, &factors(&classes), &[Infomec]).protocol.settings["infomec.active_codes"], 2.into());
}

#[test]
fn few_rows_come_with_the_level_of_chance() {
    let classes = grid(&[2, 2, 3], 2);
    let few = score(&noise((classes.nrows(), 10), 9), &factors(&classes), &[BetaVae, Dci]);
    let chance = few.chance.as_ref().unwrap();
    let level = |levels: &[(&str, f64)], key: &str| levels.iter().find(|level| level.0 == key).unwrap().1;
    assert_eq!(level(&chance.levels, "beta_vae"), 1.0 / 3.0);
    assert!((level(&chance.levels, "dci.informativeness") - (0.5 + 0.5 + 1.0 / 3.0) / 3.0).abs() < 1e-12);
    // Noise is far above chance here, and so it is against shuffled factors.
    assert!(few.score("beta_vae").unwrap() > 0.5 && level(&chance.shuffled, "beta_vae") > 0.5, "{few:?}");

    let classes = grid(&[2, 5], 100);
    assert_eq!(score(&noisy_codes(&classes, 1.0), &factors(&classes), &[Metric::Mig]).chance, None);
}

#[test]
fn units_that_predict_nothing_get_no_factor() {
    // No code knows the third factor, and the last three know none.
    let classes = grid(&[3, 4, 5], 10);
    let known = noisy_codes(&classes, 1.0).slice(s![.., ..2;-1]).to_owned();
    let codes = concatenate![Axis(1), known, noise((classes.nrows(), 3), 10)];
    let assigned = assign_units(codes.view(), &factors(&classes)).unwrap();
    assert_eq!(assigned, Ok(vec![Some(1), Some(0), None, None, None]));
}
