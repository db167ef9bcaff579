//! A copy of a run for sharing.

use std::{fs, path::Path};

use super::{CONFIG, Checkpoint, FIGURES, INFO, LOG, MATCHES, Run, SCORES, claim::require_vacant};
use crate::{
    Error,
    error::During,
    files::{self, Partial},
};

/// Copies the run at `path` to the new or empty folder `out`, with one checkpoint and no optimiser state.
pub fn export(path: &Path, out: &Path) -> Result<(), Error> {
    let (run, chosen) = Run::open(path)?;
    require_vacant(out)?;
    let checkpoint = run.load(chosen, |checkpoint| checkpoint.verify().map(|()| checkpoint))?;
    let partial = Partial::new(&std::path::absolute(out).during("find", out)?)?;
    let copy = Run { path: partial.path().to_owned(), info: run.info.clone(), config: run.config.clone() };
    checkpoint.export(&copy.checkpoints().path(checkpoint.step()))?;
    Checkpoint::open(&run.first_stage())?.export(&copy.first_stage())?;

    let figures = fs::read_dir(run.figures()).into_iter().flatten().flatten();
    let figures = figures.map(|entry| Path::new(FIGURES).join(entry.file_name()));
    for name in [INFO, CONFIG, LOG, SCORES, MATCHES].map(Into::into).into_iter().chain(figures) {
        let original = run.path.join(&name);
        if original.is_file() {
            files::write_atomically(&copy.path.join(&name), &fs::read(&original).during("read", &original)?)?;
        }
    }
    partial.publish()
}
