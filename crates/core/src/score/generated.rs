//! The scores that look at generated images: the reconstruction error and the swap score.

use factorflow_data::{Dataset, Items, Progress};
use factorflow_metrics::{FactorSwapScores, Factors, SwapTally, swap_pairs};
use ndarray::{Array3, s};
use serde_json::json;

use super::{Matches, Report, judge::nearest_rows};
use crate::{Error, Model, Sampler, random::distinct_rows};

/// Reconstructions, and swaps of each factor, unless the request says otherwise.
const DEFAULT_COUNT: usize = 200;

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
        self.model.encode(&self.model.rows(self.dataset, rows))
    }

    /// Generates an image for each item, from the scalars that `scalars_of` gives it, and hands them to `take` in batches.
    fn generate<T>(
        &self,
        task: &str,
        items: &[T],
        scalars_of: impl Fn(&[T]) -> Result<Array3<f32>, Error>,
        mut take: impl FnMut(&[T], Items),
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
    pub(super) fn reconstruct(&self, rows: &[usize], take: impl FnMut(&[usize], Items)) -> Result<(), Error> {
        self.generate("reconstructing", rows, |rows| self.scalars(rows), take)
    }

    /// The rows to reconstruct: as many different ones as were asked for, or else `default`, or all there are.
    pub(super) fn rows(&self, default: usize) -> Vec<usize> {
        distinct_rows(self.seed, "reconstruction", self.dataset.len(), self.count.unwrap_or(default))
    }

    /// The mean squared error: per value of an image, in [0, 1], or per vertex of a mesh.
    pub(super) fn reconstruction(&self, report: &mut Report) -> Result<(), Error> {
        let rows = self.rows(DEFAULT_COUNT);
        let (mut sum, mut parts, mut error) = (0.0, 0, "");
        self.reconstruct(&rows, |rows, outputs| match (self.model.rows(self.dataset, rows), outputs) {
            (Items::Images(real), Items::Images(outputs)) => {
                let squares = real.iter().zip(&outputs).map(|(a, &b)| u64::from(a.abs_diff(b)).pow(2));
                sum += squares.sum::<u64>() as f64 / 255.0 / 255.0;
                (parts, error) = (parts + real.len(), "mean squared, values in [0, 1]");
            }
            (Items::Meshes(real), Items::Meshes(outputs)) => {
                sum += real.iter().zip(&outputs).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>();
                (parts, error) = (parts + real.len() / 3, "mean squared distance per vertex, in the files' unit");
            }
            _ => unreachable!("a model gives what it takes"),
        })?;
        report.scores.push(("reconstruction", sum / parts as f64));
        report.record("reconstruction", json!({ "images": rows.len(), "error": error }));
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
        let (rows, mut images) = (self.rows(DEFAULT_COUNT), self.dataset.items(&[]));
        self.generate("swapping", &swaps, swapped, |_, batch| images.append(batch))?;
        self.reconstruct(&rows, |_, batch| images.append(batch))?;

        let mut judged = nearest_rows(self.model, self.dataset, &images, self.progress).into_iter();
        let mut tally = SwapTally::new(factors);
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
            "judge": if matches!(images, Items::Images(_)) { "nearest real image" } else { "nearest real mesh" },
            "judge_accuracy": scores.judge_accuracy,
            "units": (0..self.model.units()).map(|unit| matches.factor_of(unit)).collect::<Vec<_>>(),
        });
        report.record("swap", protocol);
        Ok(())
    }
}
