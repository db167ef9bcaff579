//! Starting from another run's weights. A run keeps a copy of them until it is done, so it resumes without the other.

use std::path::{Path, PathBuf};

use burn::tensor::Device;
use factorflow_base::{
    Error,
    files::{self, Partial},
};
use factorflow_nn::{params::Weights, tensors::upload};
use serde::{Deserialize, Serialize};

use super::{Claim, Run};
use crate::{
    config::Settings,
    method::{Experiment, MAIN, Stage},
    store::{Checkpoint, TensorFile},
};

/// No stage can have this name.
const COPY: &str = "starting-weights";
/// Tensors that a message lists.
const LISTED: usize = 12;

/// What a run started from.
#[derive(Clone, Deserialize, Serialize)]
pub struct Origin {
    pub run: PathBuf,
    pub step: u64,
    weights: String,
    sha256: String,
    pub dataset: String,
    /// Whether that run, or one that it started from, was given these.
    pub uses_pairs: bool,
    pub uses_labels: bool,
}

/// The run that another is about to start from.
pub(crate) struct Parent {
    run: Run,
    origin: Origin,
    /// Each stage that it has of the experiment's.
    stages: Vec<(&'static str, Checkpoint)>,
}

impl Parent {
    /// What the run of `settings` has yet to take its weights from. A run that has begun must have the same origin.
    pub(crate) fn find(settings: &Settings, run: Option<&Run>, experiment: &Experiment) -> Result<Option<Self>, Error> {
        let from = settings.common.from.as_deref();
        let Some(run) = run.filter(|run| !run.begun().is_empty()) else {
            return from.map(|path| Self::open(path, settings, experiment)).transpose();
        };
        let has_moved = |own: &Origin, path| {
            Self::open(path, settings, experiment).is_ok_and(|parent| parent.origin.sha256 == own.sha256)
        };
        match (&run.info.from, from) {
            (None, None) => Ok(None),
            (Some(own), Some(path)) if own.run == path || has_moved(own, path) => Ok(None),
            (own, _) => {
                let [there, here] = [own.as_ref().map(|own| &*own.run), from]
                    .map(|path| path.map_or("unset".to_owned(), |path| path.display().to_string()));
                let differences = vec![format!("  from is {there} there, and {here} here")];
                Err(Error::DifferentExperiment { path: run.path.clone(), differences })
            }
        }
    }

    fn open(path: &Path, settings: &Settings, experiment: &Experiment) -> Result<Self, Error> {
        let (run, chosen) = Run::open(path, &settings.registry)?;
        let main = run.load(chosen, |checkpoint| checkpoint.verify().map(|()| checkpoint))?;
        let (set, file) = main.usual();
        let before = run.info.from.as_ref();
        let origin = Origin {
            run: path.to_owned(),
            step: main.step(),
            weights: set.name().to_owned(),
            sha256: main.hash(file).unwrap_or_default().to_owned(),
            dataset: run.info.dataset.name.clone(),
            uses_pairs: run.settings.uses_pairs() || before.is_some_and(|before| before.uses_pairs),
            uses_labels: run.settings.uses_labels() || before.is_some_and(|before| before.uses_labels),
        };
        let mut stages = vec![(MAIN, main)];
        for stage in run.settings.outline().earlier {
            stages.push((stage.name, Checkpoint::open(&run.stage(stage.name))?));
        }
        stages.retain(|(name, _)| experiment.stages().any(|stage| stage.name == *name));
        Ok(Self { run, origin, stages })
    }

    /// Refuses weights of other shapes than the experiment's, and tells of those that it lacks.
    pub(crate) fn require_fit(&self, experiment: &Experiment) -> Result<(), Error> {
        let (mut misfits, mut fresh, mut taken) = (Vec::new(), Vec::new(), 0);
        for stage in experiment.stages().filter(|stage| stage.descent().is_some()) {
            let file = self.stages.iter().find(|own| own.0 == stage.name).map(|own| tensors(&own.1)).transpose()?;
            for entry in &stage.layout().entries {
                match file.as_ref().and_then(|file| file.shape(&entry.name)) {
                    Some(shape) if shape == entry.shape => taken += usize::from(stage.name == MAIN),
                    Some(shape) => {
                        misfits.push(format!("  {} is {shape:?} there, and {:?} here", entry.name, entry.shape))
                    }
                    None => fresh.push(entry.name.as_str()),
                }
            }
        }
        let name = self.origin.run.display();
        let problem = match misfits.len() {
            0 if taken == 0 => {
                format!("the networks of {} have no weight in common with these", self.run.settings.method())
            }
            0 if fresh.is_empty() => return Ok(()),
            0 => {
                tracing::warn!("{name} lacks these weights, which start afresh: {}", listed(&fresh, ", "));
                return Ok(());
            }
            _ => format!("these weights have other shapes:\n{}", listed(&misfits, "\n")),
        };
        let advice = "Start from its config.toml, and keep its model's keys, data.size and data.channels";
        Err(Error::Config { place: format!("cannot start from {name}"), problem: format!("{problem}\n{advice}") })
    }

    /// Gives a run that has not begun its copy, and those earlier stages that it would learn no differently.
    pub(crate) fn hand_over(self, claim: &mut Claim) -> Result<(), Error> {
        let copy = Partial::new(&claim.run.path.join(COPY))?;
        for (name, checkpoint) in &self.stages {
            checkpoint.export(&copy.path().join(name))?;
        }
        copy.publish()?;
        let (ours, theirs) = (&claim.run, &self.run);
        let [our_data, their_data] = [ours, theirs].map(|run| &run.info.dataset);
        let same_images = our_data.fingerprint == their_data.fingerprint;
        let same_rows = same_images && our_data.holdout == their_data.holdout;
        if same_images && !same_rows && our_data.holdout.is_some() {
            tracing::warn!("{} may have learned from rows that this run holds out", theirs.path.display());
        }
        for stage in ours.settings.outline().shared_stages().iter().filter(|_| same_rows) {
            let is_same = ours.settings.identity(stage) == theirs.settings.identity(stage);
            let Some((_, finished)) = self.stages.iter().find(|own| is_same && own.0 == stage.name) else { break };
            finished.export(&ours.stage(stage.name))?;
        }
        claim.update(|info| info.from = Some(self.origin))
    }
}

fn tensors(checkpoint: &Checkpoint) -> Result<TensorFile, Error> {
    checkpoint.tensors(checkpoint.usual().1)?.finite(None)
}

fn listed(items: &[impl AsRef<str>], between: &str) -> String {
    let shown = items.iter().take(LISTED).map(AsRef::as_ref).collect::<Vec<_>>().join(between);
    if items.len() > LISTED { format!("{shown}{between}and {} more", items.len() - LISTED) } else { shown }
}

impl Run {
    /// The weights before a stage's first step: those in the run's copy, and otherwise fresh ones.
    pub(crate) fn starting_weights(&self, stage: &Stage, device: &Device) -> Result<Weights, Error> {
        let mut weights = stage.layout().initialise(stage.seed, device);
        let copy = self.path.join(COPY).join(stage.name);
        if self.info.from.is_some() && (stage.name == MAIN || copy.exists()) {
            let file = tensors(&Checkpoint::open(&copy)?)?;
            let all = stage.layout().entries.iter().zip(&mut weights.tensors);
            for (entry, tensor) in all.filter(|(entry, _)| file.shape(&entry.name).is_some()) {
                *tensor = upload(file.values(&entry.name, |shape| shape == entry.shape)?.0, [entry.values()], device);
            }
        }
        Ok(weights)
    }

    pub(crate) fn discard_starting_weights(&self) -> Result<(), Error> {
        let copy = self.path.join(COPY);
        if copy.exists() { files::discard(&copy) } else { Ok(()) }
    }
}
