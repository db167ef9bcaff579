//! The last stage, whose checkpoints are the run's.

use factorflow_base::Error;
use factorflow_nn::params::Weights;

use super::work::{Earlier, Job};
use crate::{
    descent::{Descent, State},
    method::{MAIN, Samples, Work},
    run::Claim,
    store::{Checkpoint, Named, PRIOR, WEIGHTS, WeightSet},
};

/// Training items whose scalars a checkpoint remembers, so that it can sample and traverse without the data.
const REMEMBERED: usize = 1024;

impl Job<'_> {
    pub(super) fn main_stage(&self, claim: &Claim, earlier: &Earlier) -> Result<(), Error> {
        let stage = &self.experiment.main;
        let samples = self.samples(stage, earlier);
        let checkpoints = claim.run.checkpoints();
        let write = |step: u64, seconds: f64, files: &[(&str, Vec<Named>)]| {
            let checkpoint = Checkpoint::write(&checkpoints.path(step), step, seconds, files)?;
            self.observer.saved(checkpoint.path(), self.whole);
            Ok(())
        };
        match &stage.work {
            Work::Descend(objective, settings) => {
                let save = |state: &State| {
                    let mut files = state.files(stage.layout());
                    files.push((PRIOR, self.remembered(samples, &state.weights, state.ema.as_ref())));
                    write(state.step, state.seconds, &files)
                };
                let descent =
                    Descent { name: MAIN, objective: &**objective, settings, checkpoints: &checkpoints, samples };
                self.descend(stage, &descent, claim, earlier, &save).map(drop)
            }
            Work::Fit(fit) => {
                let (weights, seconds) = self.fit(MAIN, &**fit, &samples)?;
                let files = [
                    (WEIGHTS, Named::all("", stage.layout(), &weights)),
                    (PRIOR, self.remembered(samples, &weights, None)),
                ];
                write(self.settings.common.train.steps, seconds, &files)
            }
        }
    }

    /// The same items' scalars, under each set of weights.
    fn remembered(&self, samples: Samples, raw: &Weights, ema: Option<&Weights>) -> Vec<Named> {
        let samples = Samples { seed: 0, ..samples };
        let codec = self.experiment.codec();
        let scalars = |weights| samples.map("prior", REMEMBERED, |items| codec.encode(weights, samples.frozen, items));
        let sets = [(WeightSet::Raw, Some(raw)), (WeightSet::Ema, ema)];
        sets.into_iter().filter_map(|(set, weights)| Some(Named::new(set.name(), scalars(weights?)))).collect()
    }
}
