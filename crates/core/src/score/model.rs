//! Scoring a trained run on a dataset.

use std::path::PathBuf;

use factorflow_data::{Dataset, Progress};
use factorflow_metrics::Factors;
use serde_json::json;

use super::{
    Matches, Report, Request, Score,
    arrays::{IMPORTANCE, add_scores, column_names},
    distances::Distances,
    generated::Generator,
    matches::{NO_LABELS, factors_of},
};
use crate::{Encoded, Error, Model, Representation, files, medium::dims, run::SCORES};

/// Scores a model, and keeps the result as the run's `scores.json` if the folder can be written.
pub fn score_model(
    model: &Model,
    dataset: &Dataset,
    request: &Request,
    progress: &dyn Progress,
) -> Result<Report, Error> {
    let mut report = Report::default();
    describe(&mut report, model, dataset, request);
    let sampler = request.sampler.unwrap_or(model.config().sampler());
    let generator = Generator { model, dataset, sampler, seed: request.seed, count: request.count, progress };
    if request.scores.iter().any(|score| !matches!(score, Score::Codes(_))) {
        report.record("sampler", sampler);
    }
    // First, so that unusable weights are refused before any long work.
    let distances = Distances::prepare(&mut report, request, model, progress)?;

    let labelled = request.scores.iter().filter(|score| matches!(score, Score::Codes(_) | Score::Swap));
    match factors_of(dataset)? {
        Some(factors) if labelled.clone().next().is_some() => {
            against_labels(&mut report, &generator, &factors, request)?
        }
        _ => report.skipped.extend(labelled.map(|score| (score.name(), NO_LABELS.to_owned()))),
    }
    if request.scores.contains(&Score::Reconstruction) {
        generator.reconstruction(&mut report)?;
    }
    if let Some(distances) = distances {
        distances.score(&mut report, &generator)?;
    }

    let json = report.to_json() + "\n";
    if !report.scores.is_empty()
        && let Err(error) = files::write_atomically(&model.run.path.join(SCORES), json.as_bytes())
    {
        tracing::warn!("{error}");
    }
    Ok(report)
}

/// The run's `scores.json`, if it is of these weights and has each of the `scores` or the reason why not.
pub fn stored_scores(model: &Model, scores: &[Score]) -> Option<PathBuf> {
    let path = model.run.path.join(SCORES);
    let stored = files::read_json::<serde_json::Value>(&path).ok()?;
    let keys = || [&stored["scores"], &stored["protocol"]["skipped"]].into_iter().filter_map(|keys| keys.as_object());
    let has = |score: &Score| keys().flatten().any(|(key, _)| key.split('.').next() == Some(score.name()));
    (stored["protocol"]["model"]["sha256"] == model.hash.as_str() && scores.iter().all(has)).then_some(path)
}

fn describe(report: &mut Report, model: &Model, dataset: &Dataset, request: &Request) {
    let trained_on = &model.run.info.dataset;
    let about_model = json!({
        "method": model.config().method(),
        "uses_pairs": model.config().uses_pairs(),
        "step": model.step(),
        "weights": model.set.name(),
        "sha256": model.hash,
        "units": model.units(),
        "training_seed": model.config().seed(),
        "trained_on": trained_on,
    });
    let about_data = json!({
        "name": dataset.name(),
        "fingerprint": dataset.fingerprint(),
        "rows": dataset.len(),
        "image": dims(model.shape()),
        "caveats": dataset.caveats(),
    });
    report.record("model", about_model);
    report.record("dataset", about_data);
    report.record("device", model.device.to_string());
    report.record("seed", request.seed);
    report.notes.extend(dataset.caveats().iter().map(|caveat| format!("{} is {caveat}", dataset.name())));
    if !model.was_trained_on(dataset) {
        report.notes.extend(trained_on.caveats.iter().map(|caveat| format!("the training data was {caveat}")));
    }
}

fn against_labels(
    report: &mut Report,
    generator: &Generator,
    factors: &Factors,
    request: &Request,
) -> Result<(), Error> {
    let Generator { model, dataset, progress, .. } = *generator;
    let encoded = Encoded::new(model, dataset, progress)?;
    let representation = request.representation.unwrap_or(model.representation());
    let columns = encoded.represent(representation)?;
    let names = column_names(representation, columns.ncols(), model.units());
    report.record("representation", representation.name());
    add_scores(report, columns.view(), encoded.codes(), names, factors, request)?;

    let importance =
        report.matrix.as_ref().filter(|matrix| matrix.title == IMPORTANCE && representation == Representation::Pca);
    let matches = importance.map(|matrix| Matches::from_importance(model, dataset, matrix.values.view(), factors));
    if request.scores.contains(&Score::Swap) {
        let matches = match matches {
            Some(matches) => Ok(matches),
            None => Matches::from_codes(model, dataset, &encoded, factors, request.seed)?,
        };
        match matches {
            Ok(matches) => generator.swap(report, factors, &matches)?,
            Err(reason) => report.skipped.push((Score::Swap.name(), reason)),
        }
    }
    Ok(())
}
