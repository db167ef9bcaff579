//! An array of images in a `.npy`, `.npz` or HDF5 file, with the labels that lie beside it.

use std::path::{Path, PathBuf};

use crate::account::Account;
use crate::arrays::{ArrayFile, ImageArray};
use crate::error::{Error, Result, grouped};
use crate::images::{Fitter, range_taken};
use crate::store::{Extras, Job, Writer, check_size};
use crate::{DataConfig, Labels, Shape, listing, read_factors};

fn open(path: &Path, config: &DataConfig) -> Result<(ArrayFile, ImageArray, Fitter)> {
    let file = ArrayFile::open(path)?;
    let images = ImageArray::new(file.images(config.array.as_deref())?, config.layout)?;
    let fitter = Fitter::new(config, if images.is_colour() { 3 } else { 1 });
    let (width, height) = images.sides();
    fitter.window(width, height).map_err(|problem| images.invalid(problem))?;
    check_size(path, images.rows(), fitter.shape())?;
    Ok((file, images, fitter))
}

pub(super) fn peek(source: &Path, config: &DataConfig) -> Result<Shape> {
    open(source, config).map(|(_, _, fitter)| fitter.shape())
}

pub(super) fn import<'a>(
    source: &Path,
    config: &DataConfig,
    path: &'a Path,
    job: Job<'a>,
) -> Result<(Writer<'a>, Extras)> {
    let (file, images, fitter) = open(source, config)?;
    let labels = if file.has("factors") {
        Some(labels(&file, "factors", images.rows())?)
    } else {
        // These names are used for many things, so what does not fit is passed over.
        let name = ["labels", "latents_classes"].into_iter().find(|name| file.has(name));
        let read = |name| {
            labels(&file, name, images.rows()).inspect_err(|error| tracing::warn!("{error}; going on without it"))
        };
        name.and_then(|name| read(name).ok())
    };
    let range = config.range.map_or_else(|| images.guess_range(job.progress), Ok)?;
    let mut writer = Writer::create(path, fitter.shape(), Job { rows: images.rows(), ..job })?;
    images.read(range, |pictures| match fitter.keeps(images.shape()) {
        true => writer.push(pictures.pixels),
        false => writer.push(&fitter.fit_all(pictures).map_err(|problem| images.invalid(problem))?),
    })?;
    let (width, height) = images.sides();
    let mut changes = Vec::from_iter((listing::extension(source) != "npy").then(|| images.choice()));
    changes.extend(fitter.changes(&[([width, height], images.rows())].into()));
    changes.push(range_taken(range, config.range.is_some()));
    Ok((writer, Extras { labels, account: Some(Account { changes, warnings: Vec::new() }), ..Extras::default() }))
}

fn labels(file: &ArrayFile, name: &str, rows: usize) -> Result<Labels> {
    let mut member = file.path().as_os_str().to_owned();
    member.push(format!(":{name}"));
    let factors = read_factors(PathBuf::from(member))?;
    let values = &factors.values;
    if values.nrows() != rows {
        let problem =
            format!("array `{name}` has {} rows, but there are {} images", grouped(values.nrows()), grouped(rows));
        return Err(Error::invalid(file.path(), problem));
    }
    Ok(factors.into())
}
