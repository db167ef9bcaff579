//! Scoring a trained run on a dataset.

use std::borrow::Cow;

use factorflow_data::{Dataset, Progress};
use factorflow_metrics::{Factors, Metric};
use factorflow_nn::tensors::dims;
use ndarray::Array2;
use serde_json::json;

use super::{
    Matches, Report, Request, Score,
    arrays::{add_scores, add_unlabelled, column_names},
    distances::Distances,
    generated::Generator,
    kept,
    matches::{labelled, labels_hash},
    perceptual::Perceptual,
    repeats::over_seeds,
    unfinished_losses,
};
use crate::{Encoded, Error, Model, On, Representation, arguments};

/// Scores a model, and adds the result to the run's `scores.json` if the folder can be written.
///
/// Results for other data, for a part of the rows, or for other weights than the newest, are kept apart, under the run's `evaluations/`.
pub fn score_model(
    model: &Model,
    dataset: &Dataset,
    request: &Request,
    progress: &dyn Progress,
) -> Result<Report, Error> {
    model.require_shape(dataset.name(), dataset.shape())?;
    arguments::require("request", request.count != Some(0), || "asks for a count of 0 images".to_owned())?;
    request.sampler.iter().try_for_each(arguments::require_sampler)?;
    let mut report = Report::default();
    let part = &*model.rows_on(dataset, request.on)?;
    describe(&mut report, model, [dataset, part], request);
    let sampler = request.sampler.unwrap_or(model.config().sampler());
    if request.scores.iter().any(|score| !matches!(score, Score::Codes(_))) {
        report.record("sampler", sampler);
    }
    // First, so that unusable weights are refused before any long work.
    let distances = Distances::prepare(&mut report, request, model, progress)?;
    let perceptual = Perceptual::prepare(&mut report, request, model, progress)?;

    let is_other = kept::is_other(model, dataset, request);
    let need_labels = request.scores.iter().filter(|score| matches!(score, Score::Codes(_) | Score::Swap));
    let mut unlabelled = None;
    let labelled = match need_labels.clone().next().map(|_| labelled(part)).transpose()? {
        Some(Ok((rows, factors))) => {
            let note = || format!("scores against labels are of the {} rows that have them all", rows.len());
            report.notes.extend((rows.len() < part.len()).then(note));
            Some(Labelled::new(model, dataset, (&rows, factors), request, is_other, progress)?)
        }
        Some(Err(reason)) => {
            let (free, bound): (Vec<&Score>, _) =
                need_labels.partition(|&&score| score == Score::Codes(Metric::Unsupervised));
            report.skipped.extend(bound.into_iter().map(|score| (score.name(), reason.to_owned())));
            if !free.is_empty() {
                let representation = request.representation.unwrap_or(model.representation());
                report.record("representation", representation.name());
                unlabelled = Some(Encoded::new(model, part, progress)?.represent(representation)?);
            }
            None
        }
        None => None,
    };
    let mut report = over_seeds(&report, request, |report, request| {
        let generator = Generator { model, dataset: part, sampler, seed: request.seed, count: request.count, progress };
        labelled.iter().try_for_each(|labelled| labelled.score(report, &generator, request))?;
        unlabelled.iter().try_for_each(|columns| add_unlabelled(report, columns.view(), request.seed))?;
        if request.scores.contains(&Score::Reconstruction) {
            generator.reconstruction(report)?;
        }
        perceptual.iter().try_for_each(|perceptual| perceptual.score(report, &generator))?;
        distances.iter().try_for_each(|distances| distances.score(report, &generator))
    })?;
    kept::keep(&mut report, &kept::folder(model, is_other.then_some(dataset), request.on), model, dataset);
    Ok(report)
}

fn describe(report: &mut Report, model: &Model, [dataset, part]: [&Dataset; 2], request: &Request) {
    let trained_on = &model.run.info.dataset;
    let holdout = trained_on.holdout.as_ref().filter(|_| model.was_trained_on(dataset));
    let about_model = json!({
        "method": model.config().method(),
        "uses_pairs": model.config().uses_pairs(),
        "uses_labels": model.config().uses_labels(),
        "from": model.run.info.from,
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
        "labels": dataset.labels_with_gaps().map(|_| labels_hash(dataset)),
        "rows": part.len(),
        "on": request.on.name(),
        "image": dims(model.shape()),
        "caveats": dataset.caveats(),
    });
    report.record("model", about_model);
    report.record("dataset", about_data);
    report.record("device", model.device.to_string());
    report.record("seed", request.seed);
    report.warnings.extend(unfinished_losses(model.config(), model.step()));
    report.notes.extend(holdout.map(|holdout| match (request.on, dataset.name(), part.len()) {
        (On::All, name, rows) => {
            format!("scored on all {rows} rows of {name}, of which {} were held out", holdout.rows)
        }
        (On::Train, name, rows) => format!("scored on the {rows} rows of {name} that were trained on"),
        (On::Holdout, name, rows) => format!("scored on the {rows} held-out rows of {name}"),
    }));
    report.notes.extend(model.provenance());
    report.notes.extend(dataset.caveats().iter().map(|caveat| format!("{} is {caveat}", dataset.name())));
    if !model.was_trained_on(dataset) {
        report.notes.extend(trained_on.caveats.iter().map(|caveat| format!("the training data was {caveat}")));
    }
}

/// What the scores against labels need, whatever their seed.
struct Labelled<'a> {
    factors: Factors,
    encoded: Encoded,
    representation: Representation,
    columns: Array2<f32>,
    /// For the swap score, if it is asked for; or why it cannot be given.
    swaps: Option<Result<Swaps<'a>, String>>,
}

struct Swaps<'a> {
    matches: Matches,
    /// Every labelled row, with its factors. A swap of two held-out rows may rightly give one that is not held out.
    judged: (Cow<'a, Dataset>, Factors),
    /// Where the scored rows are among those.
    places: Vec<usize>,
}

impl<'a> Labelled<'a> {
    /// For some `rows` of the dataset, with their factors.
    fn new(
        model: &Model,
        dataset: &'a Dataset,
        (rows, factors): (&Dataset, Factors),
        request: &Request,
        is_other: bool,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        let encoded = Encoded::new(model, rows, progress)?;
        let representation = request.representation.unwrap_or(model.representation());
        let columns = encoded.represent(representation)?;
        // A DCI of the units also gives them the names that the run's sheets show.
        let has_dci = [Metric::Dci, Metric::DciStable].iter().any(|&dci| request.scores.contains(&Score::Codes(dci)));
        let (names_units, swaps) =
            (has_dci && representation == Representation::Pca && !is_other, request.scores.contains(&Score::Swap));
        let matches = match request.on {
            On::All if swaps || names_units => Some(Matches::of_codes(model, dataset, &encoded, &factors, is_other)?),
            _ if swaps => Some(Matches::of_data(model, dataset, is_other, progress)?),
            _ => None,
        };
        let swaps = match matches.filter(|_| swaps) {
            Some(Ok(matches)) => {
                let judged = labelled(dataset)?.expect("a part of it has labels");
                let all: Vec<usize> = (0..judged.0.len()).map(|row| judged.0.row_in_whole(row)).collect();
                let places = (0..rows.len()).map(|row| all.partition_point(|&other| other < rows.row_in_whole(row)));
                Some(Ok(Swaps { matches, places: places.collect(), judged }))
            }
            Some(Err(reason)) => Some(Err(reason)),
            None => None,
        };
        Ok(Self { factors, encoded, representation, columns, swaps })
    }

    fn score(&self, report: &mut Report, generator: &Generator, request: &Request) -> Result<(), Error> {
        let names = column_names(self.representation, self.columns.ncols(), generator.model.units());
        report.record("representation", self.representation.name());
        add_scores(report, self.columns.view(), self.encoded.codes(), names, &self.factors, request)?;
        match &self.swaps {
            Some(Ok(Swaps { matches, judged: (dataset, factors), places })) => {
                Generator { dataset, ..*generator }.swap(report, factors, (places, &self.factors), matches)?;
            }
            Some(Err(reason)) => report.skipped.push((Score::Swap.name(), reason.clone())),
            None => {}
        }
        Ok(())
    }
}
