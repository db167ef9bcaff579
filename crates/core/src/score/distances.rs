//! The Frechet and kernel distances between features of images.

use factorflow_data::{Items, Progress, Shape};
use factorflow_metrics::{frechet_distance, kernel_distance};
use ndarray::{Array2, ArrayView2, Axis};
use serde_json::{Value, json};

use super::{Report, Request, Score, generated::Generator};
use crate::{Error, FeatureModel, FeatureNetwork, Model, medium::dims};

/// Images on each side, unless the request says otherwise.
const DEFAULT_COUNT: usize = 10_000;
const NOT_INCEPTION: &str = "it needs the standard Inception weights: give their file with --model";
const NO_MODEL: &str = "it needs a feature network, and `all` downloads none: add --model resnet18.a1_in1k, or a file";

/// Compares two sets of features from anywhere, each `[rows, features]`.
pub fn score_features(a: ArrayView2<f32>, b: ArrayView2<f32>, request: &Request) -> Result<Report, Error> {
    let mut report = Report::default();
    let mut scores = request.scores.clone();
    leave_out(&mut report, &mut scores, |score| !score.is_distance(), "it is not a distance between features");
    let unknown = "a file of features does not say which network made it. On the standard Inception's, frechet is FID";
    leave_out(&mut report, &mut scores, |score| score == Score::Fid, unknown);
    report.record("seed", request.seed);
    compare(&mut report, a, b, &scores, request.seed, json!({}))?;
    Ok(report)
}

/// The distances that a request asks of a run, and their network.
pub(super) struct Distances {
    scores: Vec<Score>,
    network: FeatureNetwork,
}

impl Distances {
    /// Opens the network, if a distance can be given. Those that cannot are reported as left out.
    pub(super) fn prepare(
        report: &mut Report,
        request: &Request,
        trained: &Model,
        progress: &dyn Progress,
    ) -> Result<Option<Self>, Error> {
        let mut scores: Vec<Score> = request.scores.iter().copied().filter(|score| score.is_distance()).collect();
        let meshes = matches!(trained.shape(), Shape::Mesh { .. });
        leave_out(report, &mut scores, |_| meshes, "it compares features of images, and these are meshes");
        let model = request.feature_model.clone().unwrap_or_default();
        if model == FeatureModel::Resnet18 {
            let unwanted = request.feature_model.is_none() && request.no_default_feature_model;
            leave_out(report, &mut scores, |score| score == Score::Fid, NOT_INCEPTION);
            leave_out(report, &mut scores, |_| unwanted, NO_MODEL);
        }
        if scores.is_empty() {
            return Ok(None);
        }
        let network = FeatureNetwork::open(&model, &trained.device, progress)?;
        leave_out(report, &mut scores, |score| score == Score::Fid && !network.is_fid_inception(), NOT_INCEPTION);
        Ok((!scores.is_empty()).then_some(Self { scores, network }))
    }

    /// Compares real images with those that are generated from their tokens.
    pub(super) fn score(mut self, report: &mut Report, generator: &Generator) -> Result<(), Error> {
        let rows = generator.rows(DEFAULT_COUNT);
        if rows.len() < 2 {
            leave_out(report, &mut self.scores, |_| true, "a distance between distributions needs two images or more");
            return Ok(());
        }
        let add = |features: &mut Array2<f32>, items: &Items| -> Result<(), Error> {
            let Items::Images(images) = items else { unreachable!("meshes were left out") };
            let more = self.network.features(images, dims(generator.model.shape()))?;
            features.append(Axis(0), more.view()).expect("one network gives one width");
            Ok(())
        };
        let [mut real, mut generated] = [(); 2].map(|()| Array2::<f32>::zeros((0, self.network.width())));
        for batch in rows.chunks(FeatureNetwork::BATCH) {
            add(&mut real, &generator.dataset.items(batch))?;
            generator.progress.update("features of real images", real.nrows() as u64, Some(rows.len() as u64));
        }
        let mut outcome = Ok(());
        generator.reconstruct(&rows, |_, images| {
            if outcome.is_ok() {
                outcome = add(&mut generated, &images);
            }
        })?;
        outcome?;

        if self.scores.contains(&Score::Fid) {
            let note = "the weights behind fid have the standard Inception's layout; their values are not verified";
            report.notes.push(note.to_owned());
        }
        let mut protocol = self.network.describe();
        protocol["compared"] = "real images, and one image generated from the tokens of each".into();
        compare(report, real.view(), generated.view(), &self.scores, generator.seed, protocol)
    }
}

fn leave_out(report: &mut Report, scores: &mut Vec<Score>, which: impl Fn(Score) -> bool, reason: &str) {
    let left_out = scores.extract_if(.., |score| which(*score));
    report.skipped.extend(left_out.map(|score| (score.name(), reason.to_owned())));
}

/// Adds the `scores`, and the `protocol` with the sizes of the two sets.
fn compare(
    report: &mut Report,
    a: ArrayView2<f32>,
    b: ArrayView2<f32>,
    scores: &[Score],
    seed: u64,
    mut protocol: Value,
) -> Result<(), Error> {
    let (fewest, width) = (a.nrows().min(b.nrows()), a.ncols());
    let frechet = scores.iter().any(|&score| score != Score::Kid).then(|| frechet_distance(a, b)).transpose()?;
    for &score in scores {
        let value = match frechet {
            Some(frechet) if score != Score::Kid => frechet,
            _ => kernel_distance(a, b, seed)?,
        };
        report.scores.push((score.name(), value));
    }
    if frechet.is_some() && fewest <= width {
        report.notes.push(format!(
            "{fewest} images are too few for the covariance of {width} features, which biases the Frechet distance \
             upwards. Use several times {width}, or compare only at equal counts"
        ));
        protocol["too_few_images"] = true.into();
    }
    (protocol["width"], protocol["images"]) = (width.into(), json!([a.nrows(), b.nrows()]));
    report.record("features", protocol);
    Ok(())
}
