//! A folder of images.

use std::path::Path;

use rayon::prelude::*;

use super::{BATCH, Local};
use crate::DataConfig;
use crate::error::{Error, Result, listed};
use crate::images::{Fitter, decode, is_colour, read_file};
use crate::listing::Found;
use crate::store::{Extras, Job, Writer};

pub(super) fn fitter(files: &[Found], config: &DataConfig) -> Fitter {
    let found = || if files.par_iter().any(|file| is_colour(&file.path)) { 3 } else { 1 };
    Fitter::new(config, config.channels.unwrap_or_else(found))
}

/// Decodes every file, even after one has failed, so that all the broken ones can be named together.
pub(super) fn import<'a>(
    folder: &Local,
    config: &DataConfig,
    path: &'a Path,
    job: Job<'a>,
) -> Result<(Writer<'a>, Extras)> {
    let fitter = fitter(&folder.files, config);
    let mut writer = Writer::create(path, fitter.shape(), job)?;
    let (mut names, mut broken) = (Vec::new(), Vec::new());
    for files in folder.files.chunks(BATCH) {
        let load = |file: &Found| Ok(fitter.fit(decode(&read_file(&file.path)?)?.view()));
        let loaded: Vec<Result<_, String>> = files.par_iter().map(load).collect();
        for (file, decoded) in files.iter().zip(loaded) {
            match decoded {
                // A sound image that the settings do not suit is not broken, and is never skipped.
                Ok(fitted) => {
                    writer.push(&fitted.map_err(|problem| Error::invalid(&file.path, problem))?)?;
                    names.push(file.name.clone());
                }
                Err(cause) => broken.push((file.name.clone(), cause)),
            }
        }
    }
    let mut caveats = Vec::new();
    if !broken.is_empty() {
        if !config.skip_broken {
            return Err(Error::BrokenImages { folder: folder.path.clone(), files: broken });
        }
        if names.is_empty() {
            return Err(Error::invalid(&folder.path, format!("none of the images can be read:\n{}", listed(&broken))));
        }
        tracing::warn!("{}: leaving out these broken images:\n{}", folder.path.display(), listed(&broken));
        caveats.push(format!("skipped as broken: {} of {} images", broken.len(), folder.files.len()));
    }
    Ok((writer, Extras { names, caveats, ..Extras::default() }))
}
