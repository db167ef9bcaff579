//! The scores that a run keeps: where each evaluation goes, and how it joins the earlier ones.

use std::path::{Path, PathBuf};

use factorflow_base::files;
use factorflow_data::Dataset;
use factorflow_train::run::{EVALUATIONS, SCORES};
use serde_json::{Map, Value, json};

use super::{Report, Request, Score, arrays::INFORMATION, matches::labels_hash};
use crate::{Model, On, WeightSet};

/// The parts of a protocol that have an entry for each score.
const BY_SCORE: [&str; 6] = ["skipped", "per_factor", "unsound", "chance", "shuffled", "spread"];
const HEAT_MAP: &str = "figures/heatmap.png";

/// The folder for results of these weights on the training data or a part of it, or else on the `other` data.
///
/// Only those of the newest checkpoint's usual weights on the training data are the run's own.
pub(super) fn folder(model: &Model, other: Option<&Dataset>, on: On) -> PathBuf {
    let usual = model.set == WeightSet::Ema || model.config().0.common().train.ema == 0.0;
    let newest = model.run.checkpoints().steps().first() == Some(&model.step());
    let weights = (!usual || !newest).then(|| format!("step-{:08}-{}", model.step(), model.set.name()));
    let data = other.map(|dataset| {
        let name = dataset.name().replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "_");
        format!("{name:.40}-{:.8}", labels_hash(dataset))
    });
    let rows = (on != On::All).then(|| on.name().to_owned());
    let name = [data, rows, weights].into_iter().flatten().reduce(|before, after| format!("{before}-{after}"));
    name.map_or_else(|| model.run.path.clone(), |name| model.run.path.join(EVALUATIONS).join(name))
}

/// Whether these are the usual weights of the run's newest checkpoint.
pub(crate) fn is_the_runs_own(model: &Model) -> bool {
    folder(model, None, On::All) == model.run.path
}

/// Whether the dataset's results are kept apart from those of the training data.
pub(super) fn is_other(model: &Model, dataset: &Dataset, request: &Request) -> bool {
    let displaces = || {
        let stored = read(&folder(model, None, request.on), model, &model.run.info.dataset.fingerprint);
        stored.is_some_and(|stored| has_other_labels(&stored, dataset))
    };
    !model.was_trained_on(dataset) || (request.data_overridden && displaces())
}

/// The scores in `folder`, if they are of these weights and images.
fn read(folder: &Path, model: &Model, fingerprint: &str) -> Option<Value> {
    let stored: Value = files::read_json(&folder.join(SCORES)).ok()?;
    let protocol = &stored["protocol"];
    (protocol["model"]["sha256"] == model.hash.as_str() && protocol["dataset"]["fingerprint"] == fingerprint)
        .then_some(stored)
}

/// Whether any of the stored scores are against other labels than the dataset's. Older files have only their names.
fn has_other_labels(stored: &Value, dataset: &Dataset) -> bool {
    let Some(labels) = dataset.labels_with_gaps() else { return false };
    let names = json!(labels.names());
    let hash = labels_hash(dataset);
    let earlier = stored["protocol"]["earlier"].as_array().into_iter().flatten().map(|earlier| &earlier["protocol"]);
    let mut labelled = earlier.chain([&stored["protocol"]]).filter(|protocol| protocol["factors"].is_array());
    labelled.any(|own| own["factors"] != names || own["dataset"]["labels"].as_str().is_some_and(|own| own != hash))
}

/// The run's `scores.json`, if it is of these weights on the training data, and has each of the `scores` or the
/// reason why not.
pub fn stored_scores(model: &Model, scores: &[Score]) -> Option<PathBuf> {
    let has_all = |folder: &PathBuf| {
        let Some(stored) = read(folder, model, &model.run.info.dataset.fingerprint) else { return false };
        let keys = || [&stored["scores"], &stored["protocol"]["skipped"]].into_iter().filter_map(Value::as_object);
        scores.iter().all(|score| keys().flatten().any(|(key, _)| metric_of(key) == score.name()))
    };
    [folder(model, None, On::All), model.run.path.clone()].into_iter().find(has_all).map(|folder| folder.join(SCORES))
}

/// The scores that the run keeps of these weights on those rows of the training data.
#[doc(hidden)]
pub fn stored_scores_on(model: &Model, on: On) -> Option<Value> {
    read(&folder(model, None, on), model, &model.run.info.dataset.fingerprint)
}

/// Copies the stored scores of a checkpoint that has just been saved into the log, if `evaluate.every` is set.
#[doc(hidden)]
pub fn log_scores(model: &Model) -> Result<(), crate::Error> {
    let stored = stored_scores_on(model, On::All).filter(|_| model.config().0.common().evaluate.every > 0);
    stored.map_or(Ok(()), |stored| model.run.log_scores(model.step(), &stored["scores"]))
}

fn metric_of(key: &str) -> &str {
    key.split_once('.').map_or(key, |(metric, _)| metric)
}

/// Adds the report to the scores in `folder`, and tells it where its heat map goes.
///
/// A run that cannot be written to can still be scored.
pub(super) fn keep(report: &mut Report, folder: &Path, model: &Model, dataset: &Dataset) {
    if report.scores.is_empty() {
        return;
    }
    let mut merged = report.to_value();
    let heat_map = folder.join(HEAT_MAP);
    let stored = read(folder, model, dataset.fingerprint());
    let stored = stored.filter(|stored| report.factors.is_empty() || !has_other_labels(stored, dataset));
    let carried = stored.as_ref().map(|stored| merge(&mut merged, stored)).unwrap_or_default();
    if stored.is_none() {
        // It shows what is being replaced.
        let _ = std::fs::remove_file(&heat_map);
    }
    let has_importances = heat_map.exists() && carried.iter().any(|key| key.starts_with("dci"));
    let is_better = report.matrix.as_ref().is_some_and(|matrix| matrix.title != INFORMATION || !has_importances);
    report.heat_map = is_better.then_some(heat_map);
    match files::write_atomically(&folder.join(SCORES), &files::to_json(&merged)) {
        Ok(()) => tracing::info!("the scores are kept in {}", folder.join(SCORES).display()),
        Err(error) => tracing::warn!("{error}"),
    }
}

/// Carries over the `stored` scores of the metrics that `new` has no value for, and gives their keys.
///
/// They may be of another seed or representation, so their protocols are listed in `protocol.earlier`.
fn merge(new: &mut Value, stored: &Value) -> Vec<String> {
    let entries = |value: &Value| value.as_object().cloned().unwrap_or_default();
    let fresh = entries(&new["scores"]);
    let is_among = |key: &str, scores: &Map<String, Value>| scores.keys().any(|own| metric_of(own) == metric_of(key));
    let mut carried = entries(&stored["scores"]);
    carried.retain(|key, _| !is_among(key, &fresh));
    for part in BY_SCORE {
        let mut merged = entries(&new["protocol"][part]);
        merged.retain(|key, _| !is_among(key, &carried));
        merged.extend(entries(&stored["protocol"][part]).into_iter().filter(|(key, _)| !is_among(key, &fresh)));
        if !merged.is_empty() || new["protocol"].get(part).is_some() {
            new["protocol"][part] = merged.into();
        }
    }

    let mut last = entries(&stored["protocol"]);
    last.retain(|part, _| part != "earlier" && !BY_SCORE.contains(&part.as_str()));
    let mut earlier: Vec<Value> = Vec::new();
    let mut left: Vec<String> = carried.keys().cloned().collect();
    let last = json!({ "scores": left, "protocol": last });
    for evaluation in stored["protocol"]["earlier"].as_array().into_iter().flatten().chain([&last]) {
        let is_own = |key: &mut String| evaluation["scores"].as_array().is_some_and(|own| own.contains(&json!(key)));
        let keys: Vec<String> = left.extract_if(.., is_own).collect();
        earlier.extend((!keys.is_empty()).then(|| json!({ "scores": keys, "protocol": evaluation["protocol"] })));
    }
    if !earlier.is_empty() {
        new["protocol"]["earlier"] = earlier.into();
    }
    let keys = carried.keys().cloned().collect();
    new["scores"] = carried.into_iter().chain(fresh).collect::<Map<_, _>>().into();
    keys
}
