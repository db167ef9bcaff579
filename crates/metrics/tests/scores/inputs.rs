//! Awkward inputs are scored as far as they can be, and impossible ones are refused.

use crate::{assert_near, factors, grid, names, noise, noisy_codes, score};
use factorflow_metrics::{Error, Evaluation, Factors, Input, Metric, Options, Representation, evaluate, represent};
use ndarray::{Array2, Array3, Axis, concatenate, s};

fn reason<'a>(evaluation: &'a Evaluation, key: &str) -> &'a str {
    &evaluation.skipped.iter().find(|skip| skip.0 == key).unwrap_or_else(|| panic!("{key} was not skipped")).1
}

fn departs(evaluation: &Evaluation, words: &str) -> bool {
    evaluation.protocol.departures.iter().any(|departure| departure.contains(words))
}

#[test]
fn any_spelling_of_the_classes_gives_the_same_scores() {
    let classes = grid(&[2, 3, 25], 2);
    let codes = noisy_codes(&classes, 1.0);
    let spelled = Array2::from_shape_fn(classes.dim(), |(row, factor)| {
        let class = f64::from(classes[[row, factor]]);
        [2.0 * class - 1.0, class + 1990.0, class / 7.0 - 1.0][factor]
    });
    let metrics = [Metric::Dci, Metric::Mig, Metric::Tad];
    let spelled = Factors::new(spelled.view(), names(3)).unwrap();
    assert_eq!(score(&codes, &spelled, &metrics), score(&codes, &factors(&classes), &metrics));
}

#[test]
fn continuous_factors_have_bins_and_keep_their_values() {
    let codes = noise((400, 2), 5).mapv(|z| z.powi(3));
    let factors = Factors::new(codes.mapv(f64::from).view(), names(2)).unwrap();
    assert_eq!(factors.sizes(), [20, 20]);
    let evaluation = score(&codes, &factors, &[Metric::Sap, Metric::Dci]);
    assert!(departs(&evaluation, "`f1` is continuous"));
    assert_near(&evaluation, "sap.continuous", 1.0, 0.03);
    assert_near(&evaluation, "dci.disentanglement", 1.0, 0.1);
}

#[test]
fn constants_and_identifiers_change_no_score() {
    let classes = grid(&[2, 4], 30);
    let codes = noisy_codes(&classes, 1.0);
    let extra = Array2::from_shape_fn((classes.nrows(), 2), |(row, factor)| [9, row as u32][factor]);
    let padded = score(&codes, &factors(&concatenate![Axis(1), classes, extra]), Metric::ALL);
    for (key, value) in score(&codes, &factors(&classes), Metric::ALL).scores {
        assert_near(&padded, key, value, 1e-12);
    }
    assert!(departs(&padded, "`f2` is constant") && departs(&padded, "`f3` never repeats"));
    assert!(padded.per_factor.iter().all(|(_, values)| values[2..] == [None, None]));
}

#[test]
fn one_code_or_one_factor_leaves_out_only_the_comparisons() {
    let classes = grid(&[3, 4], 20);
    let codes = noisy_codes(&classes, 0.1);
    let one_code = score(&codes.slice(s![.., ..1]).to_owned(), &factors(&classes), Metric::ALL);
    for key in ["mig", "sap", "dci.completeness"] {
        assert_eq!(reason(&one_code, key), "needs two or more codes, and has 1");
    }
    assert_near(&one_code, "modularity", 1.0, 0.01);

    let one_factor = score(&codes, &factors(&classes.slice(s![.., ..1]).to_owned()), Metric::ALL);
    for key in ["beta_vae", "factor_vae", "dci.disentanglement", "modularity", "infomec.modularity"] {
        assert!(reason(&one_factor, key).starts_with("needs two or more factors"));
    }
    assert_near(&one_factor, "dci.completeness", 1.0, 1e-6);
    assert_near(&one_factor, "mig", 1.0, 0.05);
}

#[test]
fn constant_codes_know_nothing() {
    let classes = grid(&[2, 4], 20);
    let evaluation = score(&Array2::from_elem((classes.nrows(), 3), 0.1), &factors(&classes), Metric::ALL);
    for key in ["factor_vae", "dci.disentanglement", "dci.completeness", "mig", "mig_km", "sap", "modularity", "tad"] {
        assert_near(&evaluation, key, 0.0, 0.0);
    }
    assert_near(&evaluation, "explicitness", 0.5, 0.0);
}

#[test]
fn few_rows_and_rare_classes_give_a_score_or_a_reason() {
    for rows in [1, 2, 3, 4, 7, 30] {
        let classes =
            Array2::from_shape_fn((rows, 3), |(row, factor)| [row % 2, row % 17, usize::from(row == 2)][factor] as u32);
        let evaluation = score(&noise((rows, 2), rows as u64), &factors(&classes), Metric::ALL);
        assert_eq!(evaluation.score("mig").is_some(), rows > 1);
        assert_eq!(evaluation.score("dci.informativeness").is_some(), rows > 2);
        assert_eq!(departs(&evaluation, "not a full grid"), evaluation.score("factor_vae").is_some());
    }
}

#[test]
fn the_default_rows_are_the_published_counts_or_thirds() {
    for (repeats, rows) in [(150, [200, 100, 300]), (6_000, [8_000, 4_000, 10_000]), (20_000, [10_000, 5_000, 10_000])]
    {
        let classes = grid(&[2], repeats);
        let protocol = score(&noisy_codes(&classes, 0.0), &factors(&classes), &[]).protocol;
        assert_eq!([protocol.train_rows, protocol.test_rows, protocol.sample_rows], rows);
    }
}

#[test]
fn impossible_inputs_are_refused_with_their_place() {
    let classes = grid(&[2, 5], 1);
    let (factors, mut options) = (factors(&classes), Options::default());
    let refusal = |codes: Array2<f32>, options: &Options| evaluate(codes.view(), None, &factors, options).unwrap_err();

    let mut units = Array3::from_shape_fn((10, 2, 3), |(row, _, i)| (row * i) as f32);
    units[[6, 1, 2]] = f32::NAN;
    let codes = represent(units.view(), Representation::Pca);
    let error = evaluate(codes.view(), Some(units.view()), &factors, &options).unwrap_err();
    assert!(matches!(error, Error::NonFinite { input: Input::Codes, row: 6, column: 5, .. }), "{error}");
    assert!(matches!(refusal(codes, &options), Error::NonFinite { row: 6, column: 1, .. }));
    assert_eq!(refusal(noise((9, 2), 0), &options), Error::RowCounts { codes: 9, factors: 10 });
    assert!(matches!(refusal(noise((10, 0), 0), &options), Error::Empty { .. }));
    assert_eq!(refusal(Array2::zeros((10, 20_000)), &options), Error::TooManyCodes(20_000));
    for (train, test) in [(8, 3), (0, 3), (3, 0), (usize::MAX, 2)] {
        options.split = Some((train, test));
        assert_eq!(refusal(noise((10, 2), 0), &options), Error::Split { train, test, rows: 10 });
    }

    assert_eq!(Representation::Pca.check(2, 4_000), Err(Error::TooWideForPca(4_000)));
    assert_eq!(Representation::Flat.check(5, 4_000), Err(Error::TooManyCodes(20_000)));
    assert_eq!(Representation::Sum.check(5, 4_000), Ok(()));

    let mut values = classes.mapv(f64::from);
    assert_eq!(Factors::new(values.view(), names(1)).unwrap_err(), Error::NameCount { names: 1, columns: 2 });
    values[[3, 0]] = f64::INFINITY;
    let error = Factors::new(values.view(), names(2)).unwrap_err();
    assert!(matches!(error, Error::NonFinite { input: Input::Factors, row: 3, column: 0, .. }));
    let error = Factors::from_classes(grid(&[1_001], 2).view(), names(1)).unwrap_err();
    assert_eq!(error, Error::TooManyClasses { name: "f0".into(), classes: 1_001 });
}

#[test]
fn a_fit_that_would_take_hours_is_left_out() {
    let classes = grid(&[1_000, 2], 8);
    let evaluation = score(&Array2::zeros((classes.nrows(), 700)), &factors(&classes), &[Metric::Dci]);
    assert!(reason(&evaluation, "dci.disentanglement").starts_with("too large to fit"));
}

#[test]
fn metrics_are_found_by_name() {
    for &metric in Metric::ALL {
        assert_eq!(metric.name().parse(), Ok(metric));
    }
    assert_eq!(" MIG-PCA".parse(), Ok(Metric::MigPca));
    assert!("dic".parse::<Metric>().unwrap_err().to_string().contains("choose from beta_vae, factor_vae, dci,"));
}
