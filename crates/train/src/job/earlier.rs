//! Getting a run its earlier stages: from the run, from the cache, or by making them.

use std::path::{Path, PathBuf};

use factorflow_base::{Error, files};
use factorflow_nn::params::Weights;
use sha2::{Digest, Sha256};

use super::work::{Earlier, Job, require_finite};
use crate::{
    descent::{Descent, State},
    method::{Stage, Work},
    run::Claim,
    store::{Checkpoint, Named, WEIGHTS},
};

struct Finished {
    checkpoint: Checkpoint,
    weights: Weights,
}

impl Finished {
    fn hash(&self) -> &str {
        self.checkpoint.hash(WEIGHTS).expect("the weights were checked against it")
    }
}

impl Job<'_> {
    /// On return each stage is in the run. One that is shared is also in the cache, if that can be written.
    pub(super) fn earlier_stages(&self, claim: &mut Claim, stages: &[Stage]) -> Result<Earlier, Error> {
        let mut earlier = Earlier::default();
        for stage in stages {
            let finished = self.finish(claim, stage, &earlier)?;
            earlier.hashes.push(finished.hash().to_owned());
            earlier.frozen.push(stage.name, finished.weights);
        }
        Ok(earlier)
    }

    fn finish(&self, claim: &mut Claim, stage: &Stage, earlier: &Earlier) -> Result<Finished, Error> {
        let own = claim.run.stage(stage.name);
        // One that starts from another run's is not what its settings alone would make.
        let cached = (stage.shared && claim.run.info.from.is_none()).then(|| self.place_in_cache(stage, earlier));
        // Once a later stage may have read it, no other will do.
        let mut hashes = claim.run.info.stages();
        let required = hashes.get(earlier.hashes.len()).cloned();
        let is_required = |found: &Finished| required.as_ref().is_none_or(|hash| hash == found.hash());
        let find = |path: &Path| self.find(stage, path).filter(is_required);

        // A cache that cannot be written is no reason not to train.
        let to_make = cached.as_ref().filter(|cached| required.is_none() && !cached.exists());
        let _turn = match to_make.map(|cached| self.turn_to_make(cached)) {
            Some(Err(Error::Stopped)) => return Err(Error::Stopped),
            turn => turn,
        };
        let finished = if let Some(found) = find(&own) {
            found
        } else if let Some(found) = cached.as_deref().and_then(find) {
            tracing::info!("taking {} from the cache", title(stage, earlier));
            vacate(&own)?;
            Finished { checkpoint: found.checkpoint.export(&own)?, ..found }
        } else if required.is_some() {
            let title = title(stage, earlier);
            let reason = format!("{title} cannot be read, and the cache lacks it. Restore the folder from a copy");
            return Err(Error::damaged(&own, reason));
        } else {
            vacate(&own)?;
            self.make(claim, stage, earlier)?
        };
        if required.is_none() {
            hashes.push(finished.hash().to_owned());
            claim.update(|info| info.set_stages(&hashes))?;
        }
        claim.run.stage_checkpoints(stage.name).remove()?;

        if let Some(cached) = cached.filter(|cached| self.find(stage, cached).is_none()) {
            let stored = vacate(&cached).and_then(|()| finished.checkpoint.export(&cached));
            // Another process may have been quicker.
            if cached.exists() {
                files::sweep_rivals(&cached);
            } else if let Err(error) = stored {
                tracing::warn!("{} is not cached: {error}", title(stage, earlier));
            }
        }
        Ok(finished)
    }

    /// It follows from the data, the stage's table, and the weights of the stages before it.
    fn place_in_cache(&self, stage: &Stage, earlier: &Earlier) -> PathBuf {
        let key = Sha256::new()
            .chain_update(self.dataset.fingerprint())
            .chain_update(files::to_json(&self.settings.identity(stage)))
            .chain_update(earlier.hashes.concat())
            .finalize();
        self.cache.root().join(format!("{}s-1", stage.name)).join(hex::encode(&key[..16]))
    }

    fn find(&self, stage: &Stage, path: &Path) -> Option<Finished> {
        let load = |checkpoint: Checkpoint| {
            let weights = checkpoint.weights(WEIGHTS, stage.layout(), self.device.inner())?;
            Ok(Finished { checkpoint, weights })
        };
        let found = path.exists().then(|| Checkpoint::open(path).and_then(load))?;
        found.inspect_err(|error| tracing::warn!("passing over a stored {} stage: {error}", stage.name)).ok()
    }

    fn make(&self, claim: &Claim, stage: &Stage, earlier: &Earlier) -> Result<Finished, Error> {
        let mut given = earlier.clone();
        for (name, network) in &stage.needs {
            let (weights, _) = self.fit(name, &**network, &self.samples(stage, earlier))?;
            given.frozen.push(name, weights);
        }
        let samples = self.samples(stage, &given);
        let (weights, step, seconds) = match &stage.work {
            Work::Descend(objective, settings) => {
                let checkpoints = claim.run.stage_checkpoints(stage.name);
                let save = |state: &State| {
                    let files = state.files(stage.layout());
                    Checkpoint::write(&checkpoints.path(state.step), state.step, state.seconds, &files).map(drop)
                };
                let descent =
                    Descent { name: stage.name, objective: &**objective, settings, checkpoints: &checkpoints, samples };
                let state = self.descend(stage, &descent, claim, &given, &save)?;
                let mut weights = state.ema.unwrap_or(state.weights);
                objective.conclude(&mut weights, &samples)?;
                require_finite(stage.name, &weights)?;
                (weights, state.step, state.seconds)
            }
            Work::Fit(fit) => {
                let (weights, seconds) = self.fit(stage.name, &**fit, &samples)?;
                (weights, 0, seconds)
            }
        };
        let files = [(WEIGHTS, Named::all("", stage.layout(), &weights))];
        let checkpoint = Checkpoint::write(&claim.run.stage(stage.name), step, seconds, &files)?;
        Ok(Finished { checkpoint, weights })
    }
}

/// What messages call a stage.
fn title(stage: &Stage, earlier: &Earlier) -> String {
    if earlier.hashes.is_empty() { "the first stage".to_owned() } else { format!("the {} stage", stage.name) }
}

fn vacate(path: &Path) -> Result<(), Error> {
    if path.exists() { files::set_aside(path) } else { Ok(()) }
}
