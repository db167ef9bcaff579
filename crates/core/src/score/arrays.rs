//! The scores that need only codes and factors.

use std::path::Path;

use factorflow_data::{Codes, Dataset, read_codes_of};
use factorflow_metrics::{Factors, Options, evaluate, evaluate_unlabelled};
use ndarray::{ArrayView2, ArrayView3, Axis};
use serde_json::{Value, json};

use super::{Matrix, Report, Request, Score, matches::labelled, repeats::over_seeds};
use crate::{Error, On, Representation, arguments, represent::represent};

pub(super) const INFORMATION: &str = "Mutual information (nats)";

/// Scores codes from a file. Units of several numbers are reduced by PCA, unless the request says otherwise.
pub fn score_codes(codes: &Codes, factors: &Factors, request: &Request) -> Result<Report, Error> {
    let units = codes.values.view();
    arguments::require("codes", !units.is_empty(), || format!("is empty: its shape is {:?}", units.shape()))?;
    let representation =
        request.representation.unwrap_or(if codes.axes == 3 { Representation::Pca } else { Representation::Flat });
    let columns = represent(representation, units)?;
    let names = codes.names.clone().filter(|names| names.len() == columns.ncols());
    let names = names.unwrap_or_else(|| column_names(representation, columns.ncols(), units.dim().1));

    let mut report = Report::default();
    report.record("representation", representation.name());
    report.record("shape", &codes.values.shape()[..codes.axes.clamp(2, 3)]);
    over_seeds(&report, request, |report, request| {
        add_scores(report, columns.view(), units, names.clone(), factors, request)?;
        for score in request.scores.iter().filter(|score| !matches!(score, Score::Codes(_))) {
            report.skipped.push((score.name(), "it needs generated images: evaluate a run".to_owned()));
        }
        Ok(())
    })
}

/// Scores a file with the codes of every row of a dataset as a run's would be, if it had held out these rows.
#[doc(hidden)]
pub fn score_codes_on(path: &Path, dataset: &Dataset, held_out: &[usize], request: &Request) -> Result<Report, Error> {
    let unsuitable =
        |reason: &str| Error::UnsuitableData { name: dataset.name().to_owned(), reason: reason.to_owned() };
    let part = match request.on {
        On::All => dataset.clone(),
        On::Train => dataset.without(held_out),
        On::Holdout if held_out.is_empty() => return Err(unsuitable("no rows are held out. Set data.holdout")),
        On::Holdout => dataset.part(held_out),
    };
    let (rows, factors) = labelled(&part)?.map_err(unsuitable)?;
    let mut codes = read_codes_of(path, dataset)?;
    codes.values = codes.values.select(Axis(0), &(0..rows.len()).map(|row| rows.row_in_whole(row)).collect::<Vec<_>>());
    let mut report = score_codes(&codes, &factors, request)?;
    report.record("dataset", json!({ "name": dataset.name(), "rows": part.len(), "on": request.on.name() }));
    report.notes.extend(dataset.caveats().iter().map(|caveat| format!("{} is {caveat}", dataset.name())));
    Ok(report)
}

pub(super) fn column_names(representation: Representation, columns: usize, units: usize) -> Vec<String> {
    let width = columns / units;
    let name = |column| match representation {
        Representation::Sum => format!("sum {column}"),
        _ if width == 1 => format!("unit {column}"),
        _ => format!("unit {}.{}", column / width, column % width),
    };
    (0..columns).map(name).collect()
}

/// Adds the scores of `columns` that need no factors.
pub(super) fn add_unlabelled(report: &mut Report, columns: ArrayView2<f32>, seed: u64) -> Result<(), Error> {
    let evaluation = evaluate_unlabelled(columns, seed)?;
    report.scores.extend(evaluation.scores);
    report.skipped.extend(evaluation.skipped);
    report.notes.extend(evaluation.protocol.departures);
    report.record("sample_rows", evaluation.protocol.sample_rows);
    Ok(())
}

/// Adds the request's scores of `columns`. MIG-PCA and MIG-KM take the `units` instead.
pub(super) fn add_scores(
    report: &mut Report,
    columns: ArrayView2<f32>,
    units: ArrayView3<f32>,
    names: Vec<String>,
    factors: &Factors,
    request: &Request,
) -> Result<(), Error> {
    let mut options = Options::default();
    let metrics =
        request.scores.iter().filter_map(|score| if let Score::Codes(metric) = score { Some(*metric) } else { None });
    options.metrics = metrics.collect();
    options.seed = request.seed;
    options.split = request.split;
    options.bin_continuous = request.bin_continuous;
    let evaluation = evaluate(columns, Some(units), factors, &options)?;

    report.scores.extend(evaluation.scores);
    report.skipped.extend(evaluation.skipped);
    report.per_factor.extend(evaluation.per_factor);
    report.unsound = evaluation.unsound;
    report.chance = evaluation.chance;
    report.factors = factors.names().to_vec();
    report.notes.extend(evaluation.protocol.departures.iter().cloned());
    if let Ok(Value::Object(protocol)) = serde_json::to_value(evaluation.protocol) {
        report.protocol.extend(protocol);
    }
    let diverged = report.unsound.iter().any(|(key, _)| key.starts_with("dci."));
    let matrices = [
        ("Stable DCI importance", evaluation.stable_importance),
        (if diverged { "DCI importance (unsound)" } else { "DCI importance" }, evaluation.importance),
        (INFORMATION, evaluation.mutual_information),
    ];
    let first = matrices.into_iter().find_map(|(title, values)| Some((title, values?)));
    report.matrix =
        first.map(|(title, values)| Matrix { title, values, codes: names, factors: report.factors.clone() });
    Ok(())
}
