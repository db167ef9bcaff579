//! The scores that look at generated images: the reconstruction error and the swap score.

use factorflow_data::{Dataset, Items, Progress};
use factorflow_metrics::{FactorSwapScores, Factors, SwapTally, swap_pairs};
use ndarray::{Array3, Axis, concatenate};
use serde_json::json;

use super::{Matches, Report, judge::nearest_rows};
use crate::{Error, Model, Sampler, Swap, distinct_rows};

/// Reconstructions, and swaps of each factor, unless the request says otherwise.
pub(super) const DEFAULT_COUNT: usize = 200;

/// Two rows that differ in a factor.
struct Trial {
    factor: usize,
    source: usize,
    target: usize,
}

/// Generates images from the scalars of a dataset's rows.
#[derive(Clone, Copy)]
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

    /// Lets `generate` make an image for each job, from the job's noise number, and hands them to `take` in batches.
    fn in_batches<T>(
        &self,
        task: &str,
        jobs: &[T],
        generate: impl Fn(&[T], &[usize]) -> Result<Items, Error>,
        mut take: impl FnMut(&[T], Items),
    ) -> Result<(), Error> {
        let mut done = 0;
        for batch in jobs.chunks(self.model.batch()) {
            let noise: Vec<usize> = (done..done + batch.len()).collect();
            take(batch, generate(batch, &noise)?);
            done += batch.len();
            self.progress.update(task, done as u64, Some(jobs.len() as u64));
        }
        Ok(())
    }

    /// Encodes `rows` and generates them again.
    pub(super) fn reconstruct(&self, rows: &[usize], take: impl FnMut(&[usize], Items)) -> Result<(), Error> {
        let generate = |rows: &[usize], noise: &[usize]| {
            let scalars = self.scalars(rows)?;
            self.model.generate(scalars.view(), noise, self.seed, &self.sampler)
        };
        self.in_batches("reconstructing", rows, generate, take)
    }

    /// Each trial's source, with the units of its factor taken from its target.
    fn swapped(&self, trials: &[Trial], noise: &[usize], matches: &Matches) -> Result<Items, Error> {
        let (sources, targets): (Vec<_>, Vec<_>) = trials.iter().map(|trial| (trial.source, trial.target)).unzip();
        let scalars = concatenate![Axis(0), self.scalars(&sources)?, self.scalars(&targets)?];
        let swap = |(index, trial): (usize, &Trial)| {
            Swap::new(index, trials.len() + index, matches.units_of(trial.factor)).with_noise(noise[index])
        };
        let swaps: Vec<_> = trials.iter().enumerate().map(swap).collect();
        self.model.swap(scalars.view(), &swaps, self.seed, &self.sampler)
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
                parts += real.len();
                error = "mean squared, values in [0, 1]";
            }
            (Items::Meshes(real), Items::Meshes(outputs)) => {
                sum += real.iter().zip(&outputs).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>();
                parts += real.len() / 3;
                error = "mean squared distance per vertex, in the files' unit";
            }
            _ => unreachable!("a model gives what it takes"),
        })?;
        report.scores.push(("reconstruction", sum / parts as f64));
        report.record("reconstruction", json!({ "images": rows.len(), "error": error }));
        Ok(())
    }

    /// Swaps each factor's units within pairs that differ in it. The judge is the nearest real image.
    ///
    /// The pairs are drawn among the rows at these `places`, whose factors are `drawn`. The judge knows every row.
    pub(super) fn swap(
        &self,
        report: &mut Report,
        factors: &Factors,
        (places, drawn): (&[usize], &Factors),
        matches: &Matches,
    ) -> Result<(), Error> {
        let count = self.count.unwrap_or(DEFAULT_COUNT);
        let mut trials = Vec::new();
        for factor in 0..factors.names().len() {
            let pairs = swap_pairs(drawn, factor, count, self.seed);
            trials.extend(pairs.into_iter().map(|(a, b)| Trial { factor, source: places[a], target: places[b] }));
        }
        let rows: Vec<usize> =
            distinct_rows(self.seed, "reconstruction", places.len(), count).into_iter().map(|at| places[at]).collect();
        let mut images = self.dataset.items(&[]);
        let swapped = |trials: &[Trial], noise: &[usize]| self.swapped(trials, noise, matches);
        self.in_batches("swapping", &trials, swapped, |_, batch| images.append(batch))?;
        self.reconstruct(&rows, |_, batch| images.append(batch))?;

        let mut judged = nearest_rows(self.model, self.dataset, &images, self.progress).into_iter();
        let mut tally = SwapTally::new(factors);
        for (trial, judged) in trials.iter().zip(&mut judged) {
            tally.record(trial.factor, trial.source, trial.target, judged);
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
