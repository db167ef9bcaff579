//! The scores that look at generated images: the reconstruction error and the swap score.

use factorflow_data::{Dataset, Progress};
use factorflow_metrics::{FactorSwapScores, Factors, NearestImage, SwapTally, swap_pairs};
use ndarray::{Array3, s};
use serde_json::json;

use super::{Matches, Report};
use crate::{Error, Model, Sampler, random::distinct_rows};

/// Reconstructions, and swaps of each factor, unless the request says otherwise.
const DEFAULT_COUNT: usize = 200;
/// Real images that the judge looks through at a time.
const JUDGE_ROWS: usize = 4096;

/// Generates images from the scalars of a dataset's rows.
pub(super) struct Generator<'a> {
    pub(super) model: &'a Model,
    pub(super) dataset: &'a Dataset,
    pub(super) sampler: Sampler,
    pub(super) seed: u64,
    pub(super) count: Option<usize>,
    pub(super) progress: &'a dyn Progress,
}

impl Generator<'_> {
    fn scalars(&self, rows: &[usize]) -> Result<Array3<f32>, Error> {
        self.model.encode(&self.dataset.images(rows))
    }

    /// Generates an image for each item, from the scalars that `scalars_of` gives it, and hands them to `take` in batches.
    fn generate<T>(
        &self,
        task: &str,
        items: &[T],
        scalars_of: impl Fn(&[T]) -> Result<Array3<f32>, Error>,
        mut take: impl FnMut(&[T], Vec<u8>),
    ) -> Result<(), Error> {
        let mut done = 0;
        for batch in items.chunks(self.model.batch()) {
            let noise: Vec<usize> = (done..done + batch.len()).collect();
            take(batch, self.model.generate(scalars_of(batch)?.view(), &noise, self.seed, &self.sampler)?);
            done += batch.len();
            self.progress.update(task, done as u64, Some(items.len() as u64));
        }
        Ok(())
    }

    /// Encodes `rows` and generates them again.
    pub(super) fn reconstruct(&self, rows: &[usize], take: impl FnMut(&[usize], Vec<u8>)) -> Result<(), Error> {
        self.generate("reconstructing", rows, |rows| self.scalars(rows), take)
    }

    /// The rows to reconstruct: as many different ones as were asked for, or else `default`, or all there are.
    pub(super) fn rows(&self, default: usize) -> Vec<usize> {
        distinct_rows(self.seed, "reconstruction", self.dataset.len(), self.count.unwrap_or(default))
    }

    /// The mean over images and values of the squared error, with values in [0, 1].
    pub(super) fn reconstruction(&self, report: &mut Report) -> Result<(), Error> {
        let rows = self.rows(DEFAULT_COUNT);
        let (mut sum, mut values) = (0, 0);
        self.reconstruct(&rows, |rows, images| {
            let real = self.dataset.images(rows);
            sum += real.iter().zip(&images).map(|(a, &b)| u64::from(a.abs_diff(b)).pow(2)).sum::<u64>();
            values += images.len();
        })?;
        report.scores.push(("reconstruction", sum as f64 / values as f64 / 255.0 / 255.0));
        report.record("reconstruction", json!({ "images": rows.len(), "error": "mean squared, values in [0, 1]" }));
        Ok(())
    }

    /// Swaps each factor's units within pairs that differ in it. The judge is the nearest real image.
    pub(super) fn swap(&self, report: &mut Report, factors: &Factors, matches: &Matches) -> Result<(), Error> {
        let count = self.count.unwrap_or(DEFAULT_COUNT);
        let pairs_of =
            |factor| swap_pairs(factors, factor, count, self.seed).into_iter().map(move |pair| (factor, pair));
        let swaps: Vec<_> = (0..factors.names().len()).flat_map(pairs_of).collect();
        let swapped = |swaps: &[(usize, (usize, usize))]| {
            let (sources, targets): (Vec<_>, Vec<_>) = swaps.iter().map(|&(_, pair)| pair).unzip();
            let (mut scalars, targets) = (self.scalars(&sources)?, self.scalars(&targets)?);
            for (index, &(factor, _)) in swaps.iter().enumerate() {
                for unit in matches.units_of(factor) {
                    scalars.slice_mut(s![index, unit, ..]).assign(&targets.slice(s![index, unit, ..]));
                }
            }
            Ok(scalars)
        };
        let (rows, mut images) = (self.rows(DEFAULT_COUNT), Vec::new());
        self.generate("swapping", &swaps, swapped, |_, batch| images.extend(batch))?;
        self.reconstruct(&rows, |_, batch| images.extend(batch))?;

        let (mut tally, mut judged) = (SwapTally::new(factors), self.judge(&images).into_iter());
        for (&(factor, (source, target)), judged) in swaps.iter().zip(&mut judged) {
            tally.record(factor, source, target, judged);
        }
        rows.iter().zip(judged).for_each(|(&row, judged)| tally.record_reconstruction(row, judged));
        let scores = tally.finish();

        for (key, score) in [("swap.success", scores.success), ("swap.preservation", scores.preservation)] {
            match score {
                Some(score) => report.scores.push((key, score)),
                None => report.skipped.push((key, "too few factors vary between the rows".to_owned())),
            }
        }
        let each = |part: fn(&FactorSwapScores) -> Option<f64>| scores.per_factor.iter().map(part).collect();
        report.per_factor.extend([
            ("swap.success", each(|factor| factor.success)),
            ("swap.preservation", each(|factor| factor.preservation)),
            ("swap.judge_accuracy", each(|factor| factor.judge_accuracy)),
        ]);
        let protocol = json!({
            "pairs_per_factor": count,
            "judge": "nearest real image",
            "judge_accuracy": scores.judge_accuracy,
            "units": (0..self.model.units()).map(|unit| matches.factor_of(unit)).collect::<Vec<_>>(),
        });
        report.record("swap", protocol);
        Ok(())
    }

    /// The row of the dataset that each image is nearest to.
    fn judge(&self, images: &[u8]) -> Vec<usize> {
        let mut judge = NearestImage::new(images, self.model.image());
        let rows: Vec<usize> = (0..self.dataset.len()).collect();
        for chunk in rows.chunks(JUDGE_ROWS) {
            judge.feed(chunk[0], &self.dataset.images(chunk));
            self.progress.update("judging", (chunk[0] + chunk.len()) as u64, Some(rows.len() as u64));
        }
        judge.finish()
    }
}
