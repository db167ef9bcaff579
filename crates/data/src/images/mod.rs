//! Images: decoding files, and bringing any picture to the model's shape.

mod decode;
mod fit;
mod load;
mod page;
mod tiff;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) use decode::{ImageFile, is_colour, is_image, is_unscaled};
pub(crate) use fit::{Fitter, Picture};
pub(crate) use load::{Ranges, Tally, range_taken, unscaled_span};
pub(crate) use page::{Span, byte};

use crate::account::Account;
use crate::error::{Error, Result};
use crate::{DataConfig, arrays, catalogue, listing};

/// A table of pairs may name thousands of files. What was done to them is told of this many.
const FILES_TOLD: usize = 8;

/// Reads one image file as `[size, size, channels]` bytes, treated exactly as the images of a folder are.
///
/// Where `config` names a benchmark that is cut from larger images (CelebA), a file of their size gets the same cut.
/// Of a file with several pages, the first is read.
pub fn load_image(path: &Path, config: &DataConfig, channels: usize) -> Result<Vec<u8>> {
    let config = DataConfig { channels: Some(channels), ..config.clone() };
    config.check()?;
    let load = || {
        let file = ImageFile::read(path)?;
        let ranges = ranges_of(&file, &config)?;
        let (mut tally, mut account) = (Tally::default(), Account::default());
        let image = tally.load(&file, 0, "this file", ranges)?;
        let fitter = Fitter::new(&config, channels);
        let pixels = match catalogue::find(&config.source).and_then(|entry| entry.standard_cut(image.view())) {
            Some(standard) => fitter.fit(Picture::square(&standard.fit(image.view())?, catalogue::SIZE))?,
            None => {
                account.changes = fitter.changes(&tally.sides);
                fitter.fit(image.view())?
            }
        };
        tally.report(ranges, config.background, &mut account);
        account
            .warnings
            .extend((file.pages() > 1).then(|| format!("only the first of {} pages is read", file.pages())));
        static CHANGED: AtomicUsize = AtomicUsize::new(0);
        let is_news = !account.changes.is_empty() && CHANGED.fetch_add(1, Ordering::Relaxed) < FILES_TOLD;
        if is_news || !account.warnings.is_empty() {
            account.tell(path, &format!("read as {}", fitter.shape()));
        }
        Ok(pixels)
    };
    load().map_err(|problem: String| Error::invalid(path, problem))
}

/// The ranges for a file that is not part of `config.source`.
fn ranges_of(file: &ImageFile, config: &DataConfig) -> Result<Ranges, String> {
    // An array's range, such as [-1, 1], says nothing about an ordinary picture.
    let is_array = arrays::is_array(&listing::extension(Path::new(&config.source)));
    let stated = match config.range {
        Some(_) if DataConfig::is_name(&config.source) || (is_array && file.page(0)?.is_shallow()) => None,
        range => range,
    };
    let found = (stated.is_none() && file.is_unscaled()).then(|| unscaled_span(file)?.range()).transpose()?;
    Ok(Ranges { stated, found })
}
