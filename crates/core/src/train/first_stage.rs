//! Getting a run its first stage: from the run, from the cache, or by training it.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::{Job, Objective, Stage, State};
use crate::{
    Error,
    autoencoder::Autoencoder,
    files,
    params::Weights,
    random::distinct_rows,
    run::{Checkpoint, Claim, Named, WEIGHTS},
    tensors::chunk_rows,
};

/// Images from which the latent's mean and deviation are taken.
const CALIBRATION_ROWS: usize = 256;
const HAS_ONE: &str = "only a method with a first stage comes here";

pub(super) struct FirstStage {
    checkpoint: Checkpoint,
    pub(super) weights: Weights,
}

impl FirstStage {
    pub(super) fn hash(&self) -> &str {
        self.checkpoint.hash(WEIGHTS).expect("the weights were checked against it")
    }
}

impl Job<'_> {
    /// The frozen first stage, which on return is both in the run and, if that can be written, in the cache.
    pub(super) fn first_stage(&self, claim: &mut Claim) -> Result<FirstStage, Error> {
        let (own, cached) = (claim.run.first_stage(), self.cached_first_stage());
        // Once the main stage has begun, no other first stage will do.
        let required = claim.run.info.first_stage.clone();
        let find = |path| self.find(path).filter(|found| required.as_ref().is_none_or(|hash| hash == found.hash()));

        // A cache that cannot be written is no reason not to train.
        let _turn = match (required.is_none() && !cached.exists()).then(|| self.turn_to_make(&cached)) {
            Some(Err(Error::Stopped)) => return Err(Error::Stopped),
            turn => turn,
        };
        let first_stage = if let Some(found) = find(&own) {
            found
        } else if let Some(found) = find(&cached) {
            tracing::info!("taking the first stage from the cache");
            vacate(&own)?;
            FirstStage { checkpoint: found.checkpoint.export(&own)?, ..found }
        } else if required.is_some() {
            let reason = "the run's first stage cannot be read, and the cache lacks it. Restore the folder from a copy";
            return Err(Error::damaged(&own, reason));
        } else {
            vacate(&own)?;
            self.train_first_stage(claim)?
        };
        claim.update(|info| info.first_stage = Some(first_stage.hash().to_owned()))?;
        claim.run.first_stage_checkpoints().remove()?;

        if self.find(&cached).is_none() {
            let stored = vacate(&cached).and_then(|()| first_stage.checkpoint.export(&cached));
            // Another process may have been quicker.
            if cached.exists() {
                files::sweep_rivals(&cached);
            } else if let Err(error) = stored {
                tracing::warn!("the first stage is not cached: {error}");
            }
        }
        Ok(first_stage)
    }

    /// Its place in the cache, which follows from the data and the settings.
    fn cached_first_stage(&self) -> PathBuf {
        let settings = files::to_json(&self.config.method.first_stage());
        let key = Sha256::new().chain_update(self.dataset.fingerprint()).chain_update(settings).finalize();
        self.cache.root().join("autoencoders-1").join(hex::encode(&key[..16]))
    }

    fn find(&self, path: &Path) -> Option<FirstStage> {
        let load = |checkpoint: Checkpoint| {
            let weights = checkpoint.weights(WEIGHTS, self.autoencoder().layout(), self.device.inner())?;
            Ok(FirstStage { checkpoint, weights })
        };
        let found = path.exists().then(|| Checkpoint::open(path).and_then(load))?;
        found.inspect_err(|error| tracing::warn!("passing over a first stage: {error}")).ok()
    }

    fn train_first_stage(&self, claim: &Claim) -> Result<FirstStage, Error> {
        let (autoencoder, config) = (self.autoencoder(), self.config.method.first_stage().expect(HAS_ONE));
        let (layout, checkpoints) = (autoencoder.layout(), claim.run.first_stage_checkpoints());
        let stage = Stage {
            name: "autoencoder",
            objective: autoencoder,
            settings: &self.config.common.train.for_first_stage(config),
            seed: config.seed,
            checkpoints: &checkpoints,
            device: self.device.inner(),
        };
        let mut state = stage.resume()?;
        let save = |state: &State| {
            Checkpoint::write(&checkpoints.path(state.step), state.step, state.seconds, &state.files(layout)).map(drop)
        };
        let mut log = claim.log(stage.name, state.step)?;
        stage.run(&mut state, &self.batches(&stage), &mut log, self.observer, &save)?;

        let mut weights = state.weights;
        let rows = distinct_rows(config.seed, "calibration", self.dataset.len(), CALIBRATION_ROWS);
        let latents = rows.chunks(self.chunk_rows()).map(|rows| self.encode_rows(&weights, rows)).collect();
        autoencoder.calibrate(&mut weights, burn::tensor::Tensor::cat(latents, 0));
        let files = [(WEIGHTS, Named::all("", layout, &weights))];
        let checkpoint = Checkpoint::write(&claim.run.first_stage(), state.step, state.seconds, &files)?;
        Ok(FirstStage { checkpoint, weights })
    }

    pub(super) fn chunk_rows(&self) -> usize {
        chunk_rows(self.medium.dims(), self.device.inner())
    }

    pub(super) fn encode_rows(&self, weights: &Weights, rows: &[usize]) -> burn::tensor::Tensor<4> {
        self.autoencoder().encode(weights, self.medium.upload_rows(&self.dataset, rows, self.device.inner()))
    }

    pub(super) fn autoencoder(&self) -> &Autoencoder {
        self.architecture.first_stage.as_ref().expect(HAS_ONE)
    }
}

fn vacate(path: &Path) -> Result<(), Error> {
    if path.exists() { files::set_aside(path) } else { Ok(()) }
}
