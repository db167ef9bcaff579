//! Images: decoding files, and bringing any picture to the model's shape.

mod decode;
mod fit;

use std::path::Path;

pub(crate) use decode::{decode, is_colour, is_image, read_file};
pub(crate) use fit::{Fitter, Picture};

use crate::error::{Error, Result};
use crate::{DataConfig, catalogue};

/// Reads one image file as `[size, size, channels]` bytes, treated exactly as the images of a folder are.
///
/// Where `config` names a benchmark that is cut from larger images (CelebA), a file of their size gets the same cut.
pub fn load_image(path: &Path, config: &DataConfig, channels: usize) -> Result<Vec<u8>> {
    let config = DataConfig { channels: Some(channels), ..config.clone() };
    config.check()?;
    let load = || {
        let image = decode(&read_file(path)?)?;
        let fitter = Fitter::new(&config, channels);
        match catalogue::find(&config.source).and_then(|entry| entry.standard_cut(image.view())) {
            Some(standard) => fitter.fit(Picture::square(&standard.fit(image.view())?, catalogue::SIZE)),
            None => fitter.fit(image.view()),
        }
    };
    load().map_err(|problem| Error::invalid(path, problem))
}
