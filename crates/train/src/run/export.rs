//! A copy of a run for sharing.

use std::{
    fs,
    path::{Path, PathBuf},
};

use factorflow_base::{During, Error, files};

use super::{CONFIG, FIGURES, GROUPS, HOLDOUT, INFO, LOG, MATCHES, Run, SCORES, TEMPLATE, claim::require_vacant};
use crate::{
    config::Registry,
    store::{Checkpoint, EMA, PRIOR, WEIGHTS},
};

/// Copies the run at `path` to the new or empty folder `out`, with one checkpoint and no optimiser state.
pub fn export(path: &Path, out: &Path, registry: &Registry) -> Result<(), Error> {
    let (run, chosen) = Run::open(path, registry)?;
    require_vacant(out)?;
    let checkpoint = run.load(chosen, |checkpoint| checkpoint.verify().map(|()| checkpoint))?;
    let copy = Run { path: out.to_owned(), info: run.info.clone(), settings: run.settings.clone() };
    let stages = run.settings.outline().earlier;
    let finished =
        stages.iter().map(|stage| Checkpoint::open(&run.stage(stage.name))).collect::<Result<Vec<_>, _>>()?;
    for part in finished.iter().chain([&checkpoint]) {
        for file in [WEIGHTS, EMA, PRIOR].into_iter().filter(|file| part.has(file)) {
            part.tensors(file)?.finite(None)?;
        }
    }
    for (stage, weights) in stages.iter().zip(finished) {
        weights.export(&copy.stage(stage.name))?;
    }
    checkpoint.export(&copy.checkpoints().path(checkpoint.step()))?;

    let mut names: Vec<PathBuf> = Vec::new();
    // Scores and figures are left behind with the later steps that they may show.
    if run.checkpoints().steps().first() == Some(&checkpoint.step()) {
        let figures = fs::read_dir(run.figures()).into_iter().flatten().flatten();
        names.extend(figures.map(|entry| Path::new(FIGURES).join(entry.file_name())));
        names.extend([SCORES, MATCHES, "report.html"].map(PathBuf::from));
    }
    // `run.json` goes last, since it is what makes the folder a run.
    names.extend([GROUPS, HOLDOUT, TEMPLATE, CONFIG, LOG, INFO].map(PathBuf::from));
    for (original, name) in names.iter().map(|name| (run.path.join(name), name)).filter(|(path, _)| path.is_file()) {
        files::write_atomically(&out.join(name), &fs::read(&original).during("read", &original)?)?;
    }
    Ok(())
}
