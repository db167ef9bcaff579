//! The benchmarks that are one array of images: Shapes3D, dSprites and MPI3D.

use std::path::Path;

use ndarray::s;

use super::bundle::Bundle;
use super::entry::Entry;
use super::importer::levels;
use crate::arrays::{Array, ArrayFile, ImageArray, is_array};
use crate::error::Result;
use crate::store::{Extras, Writer};
use crate::{Labels, Layout, listing};

/// The first release of MPI3D had four colours and four shapes, as `mpi3d_real_complex` has. Only the length tells.
const EARLIER_MPI3D: [usize; 7] = [4, 4, 2, 3, 3, 40, 40];

pub(super) fn shapes3d(entry: &Entry, bundle: &Bundle, writer: &mut Writer) -> Result<Extras> {
    labelled(entry, &open(entry, bundle)?, "labels", writer)
}

/// A file with the array `images`, and a column for each factor in the array that `labels` names.
pub(super) fn labelled(entry: &Entry, file: &ArrayFile, labels: &str, writer: &mut Writer) -> Result<Extras> {
    let labels = levels(entry, file.array(labels)?.table()?, file.path())?;
    copy(entry, file.array("images")?, 255.0, writer)?;
    Ok(Extras { labels: Some(labels), ..Extras::default() })
}

/// The `metadata` member of the `.npz` is a pickle, and is never opened.
pub(super) fn dsprites(entry: &Entry, bundle: &Bundle, writer: &mut Writer) -> Result<Extras> {
    let file = open(entry, bundle)?;
    let name = if file.has("latents_classes") { "latents_classes" } else { "latents/classes" };
    let labels = levels(entry, file.array(name)?.table()?.slice_move(s![.., 1..]), file.path())?;
    copy(entry, file.array("imgs")?, 1.0, writer)?;
    Ok(Extras { labels: Some(labels), ..Extras::default() })
}

pub(super) fn mpi3d(entry: &Entry, bundle: &Bundle, writer: &mut Writer) -> Result<Extras> {
    copy(entry, open(entry, bundle)?.array("images")?, 255.0, writer)?;
    let (sizes, caveat) = mpi3d_grid(entry, writer.rows());
    let labels = Labels::grid(entry.factor_names(), &sizes, writer.rows());
    Ok(Extras { labels: Some(labels), caveats: caveat.into_iter().map(String::from).collect(), ..Extras::default() })
}

/// The factor sizes of a file with this many rows, and what had to be assumed.
pub(super) fn mpi3d_grid(entry: &Entry, rows: usize) -> (Vec<usize>, Option<&'static str>) {
    if rows == EARLIER_MPI3D.iter().product::<usize>() {
        return (
            EARLIER_MPI3D.to_vec(),
            Some("labelled with 4 colours and 4 shapes, as the earlier release and mpi3d_real_complex are"),
        );
    }
    let sizes = entry.factors.iter().map(|factor| factor.levels).collect();
    (sizes, (rows < entry.rows).then_some("labelled as the first rows of the grid"))
}

/// The official file in any of its formats, or the `.npy` files that unpacking it gives.
fn open(entry: &Entry, bundle: &Bundle) -> Result<ArrayFile> {
    let official = Path::new(&entry.files[0].name);
    let wanted = |name: &str| {
        let path = Path::new(name);
        let unpacked = ["images.npy", "imgs.npy"].contains(&name);
        unpacked || (is_array(&listing::extension(path)) && path.file_stem() == official.file_stem())
    };
    let path = bundle.file(wanted).ok_or_else(|| bundle.lacks(&entry.files[0].name))?;
    if listing::extension(path) == "npy" { ArrayFile::unpacked(path) } else { ArrayFile::open(path) }
}

/// Copies images whose values run from 0 to `white`.
fn copy(entry: &Entry, array: Array, white: f64, writer: &mut Writer) -> Result<()> {
    let images = ImageArray::new(array, Some(Layout::ChannelsLast))?;
    if images.shape() != entry.shape || images.rows() > entry.rows {
        let (title, shape, rows) = (&entry.title, entry.shape, entry.rows);
        let problem =
            format!("holds {} images of {}, but {title} has {rows} of {shape}", images.rows(), images.shape());
        return Err(images.invalid(problem));
    }
    images.read([0.0, white], |pictures| writer.push(pictures.pixels))
}
