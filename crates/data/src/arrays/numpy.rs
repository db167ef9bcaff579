//! Streaming from `.npy` files and the members of `.npz` files.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use ndarray::{ArrayD, IxDyn, ShapeBuilder};
use zip::ZipArchive;

use super::{Array, Block, Storage, Visitor};
use crate::error::{At, Error, Result, grouped};
use crate::matrix::npy::{Element, NpyReader};

/// Values read at a time.
const BLOCK_VALUES: usize = 4 << 20;
/// An array in Fortran order has no rows to stream, so it is turned in memory, as two copies of eight-byte values.
const FORTRAN_VALUES: usize = 50_000_000;

#[derive(Clone, Copy)]
pub(super) enum Place {
    File,
    Member,
}

fn archive(path: &Path) -> Result<ZipArchive<BufReader<File>>> {
    ZipArchive::new(BufReader::with_capacity(1 << 16, File::open(path).at(path)?))
        .map_err(|cause| Error::invalid(path, format!("is not a whole .npz file ({cause}); copy or save it again")))
}

pub(super) fn members(path: &Path) -> Result<Vec<String>> {
    Ok(archive(path)?.file_names().filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.to_owned())).collect())
}

/// Opens the array afresh, and lends its reader to `read`.
fn with_reader<T>(array: &Array, place: Place, read: impl FnOnce(NpyReader<&mut dyn Read>) -> Result<T>) -> Result<T> {
    let start = |bytes: &mut dyn Read| read(NpyReader::new(bytes).map_err(|cause| array.invalid(cause))?);
    match place {
        Place::File => start(&mut File::open(&array.path).at(&array.path)?),
        Place::Member => {
            let mut archive = archive(&array.path)?;
            start(&mut archive.by_name(&format!("{}.npy", array.name)).map_err(|cause| array.invalid(cause))?)
        }
    }
}

pub(super) fn array(path: &Path, name: &str, place: Place) -> Result<Array> {
    let array =
        Array { path: path.to_owned(), name: name.to_owned(), shape: Vec::new(), storage: Storage::Numpy(place) };
    let shape = with_reader(&array, place, |reader| match reader.element.is_text() {
        true => Err(array.invalid("holds text where numbers are needed")),
        false => Ok(reader.shape),
    })?;
    Ok(Array { shape, ..array })
}

pub(super) fn blocks(array: &Array, place: Place, each: Visitor) -> Result<()> {
    let step = (BLOCK_VALUES / array.row_values()).max(1) * array.row_values();
    let unreadable = |cause| array.invalid(cause);
    with_reader(array, place, |mut reader| {
        let total = array.shape.iter().product();
        if reader.fortran_order {
            if total > FORTRAN_VALUES {
                let most = grouped(FORTRAN_VALUES);
                let problem = format!("is in Fortran order and past {most} values; save numpy.ascontiguousarray of it");
                return Err(array.invalid(problem));
            }
            let values = reader.read_numbers(total, f64::from).map_err(unreadable)?;
            let stored =
                ArrayD::from_shape_vec(IxDyn(&array.shape).f(), values).map_err(|cause| array.invalid(cause))?;
            reader.finish().map_err(unreadable)?;
            return each(Block::Numbers(&stored.iter().copied().collect::<Vec<_>>())).map(drop);
        }
        for first in (0..total).step_by(step) {
            let count = step.min(total - first);
            let flow = if reader.element == Element::Uint(1) {
                let mut bytes = vec![0; count];
                reader.read_bytes(&mut bytes).map_err(unreadable)?;
                each(Block::Bytes(&bytes))?
            } else {
                each(Block::Numbers(&reader.read_numbers(count, f64::from).map_err(unreadable)?))?
            };
            if flow.is_break() {
                return Ok(());
            }
        }
        reader.finish().map_err(unreadable)
    })
}
