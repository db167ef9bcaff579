//! A copy of a run for sharing.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    CONFIG, Checkpoint, EMA, FIGURES, INFO, LOG, MATCHES, PRIOR, Run, SCORES, TEMPLATE, WEIGHTS, claim::require_vacant,
};
use crate::{Error, error::During, files};

/// Copies the run at `path` to the new or empty folder `out`, with one checkpoint and no optimiser state.
pub fn export(path: &Path, out: &Path) -> Result<(), Error> {
    let (run, chosen) = Run::open(path)?;
    require_vacant(out)?;
    let checkpoint = run.load(chosen, |checkpoint| checkpoint.verify().map(|()| checkpoint))?;
    let copy = Run { path: out.to_owned(), info: run.info.clone(), config: run.config.clone() };
    let first_stage = run.config.method.first_stage().map(|_| Checkpoint::open(&run.first_stage())).transpose()?;
    for part in first_stage.iter().chain([&checkpoint]) {
        for file in [WEIGHTS, EMA, PRIOR].into_iter().filter(|file| part.has(file)) {
            part.tensors(file)?.finite(None)?;
        }
    }
    if let Some(first_stage) = first_stage {
        first_stage.export(&copy.first_stage())?;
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
    names.extend([TEMPLATE, CONFIG, LOG, INFO].map(PathBuf::from));
    for (original, name) in names.iter().map(|name| (run.path.join(name), name)).filter(|(path, _)| path.is_file()) {
        files::write_atomically(&out.join(name), &fs::read(&original).during("read", &original)?)?;
    }
    Ok(())
}
