//! SmallNORB: for each split, three files in NORB's own binary format.
//!
//! A file is a magic number, the rank, at least three sizes, and then the values in row order, all little-endian.

use ndarray::Array2;

use super::bundle::{Bundle, Member, damaged};
use super::entry::Entry;
use super::importer::levels;
use crate::error::{Error, Result};
use crate::images::Picture;
use crate::store::{Extras, Writer};

const BYTES: u32 = 0x1E3D_4C55;
const INTEGERS: u32 = 0x1E3D_4C54;
const SIDE: usize = 96;
/// Stereo pairs reduced at a time.
const BATCH: usize = 256;

pub(super) fn read(entry: &Entry, bundle: &Bundle, writer: &mut Writer) -> Result<Extras> {
    let mut stored: Vec<[f64; 4]> = Vec::new();
    for split in ["training", "testing"] {
        let before = writer.rows();
        part(bundle, split, "dat", |member| images(entry, member, writer))?;
        let rows = writer.rows() - before;
        if rows == 0 {
            continue;
        }
        let column = |kind: &str, shape: &[usize]| {
            let mut values = None;
            part(bundle, split, kind, |member| integers(member, shape).map(|read| values = Some(read)))?;
            values.ok_or_else(|| bundle.lacks(&format!("smallnorb-...-{split}-{kind}.mat")))
        };
        let (categories, info) = (column("cat", &[rows])?, column("info", &[rows, 4])?);
        for (&category, &[_instance, elevation, azimuth, lighting]) in categories.iter().zip(info.as_chunks().0) {
            stored.push([category, elevation, azimuth, lighting]);
        }
    }
    if stored.is_empty() {
        return Err(bundle.lacks("smallnorb-...-dat.mat"));
    }
    Ok(Extras { labels: Some(levels(entry, Array2::from(stored), bundle.from)?), ..Extras::default() })
}

fn part(bundle: &Bundle, split: &str, kind: &str, mut each: impl FnMut(&mut Member) -> Result<()>) -> Result<()> {
    let ending = format!("-{split}-{kind}.mat");
    bundle.visit(|name| name.starts_with("smallnorb") && name.ends_with(&ending), |mut member| each(&mut member))
}

/// The sizes of the array, if its values are of the kind that `magic` stands for.
fn header(member: &mut Member, magic: u32) -> Result<Vec<usize>> {
    let place = member.place;
    let mut word = || {
        let mut bytes = [0; 4];
        member.reader.read_exact(&mut bytes).map(|()| u32::from_le_bytes(bytes) as usize).map_err(damaged(place))
    };
    let (found, rank) = (word()?, word()?);
    if found != magic as usize || !(1..=4).contains(&rank) {
        return Err(Error::invalid(place, "does not start as this part of SmallNORB does"));
    }
    let sizes: Vec<usize> = (0..rank.max(3)).map(|_| word()).collect::<Result<_>>()?;
    Ok(sizes[..rank].to_vec())
}

fn integers(member: &mut Member, shape: &[usize]) -> Result<Vec<f64>> {
    let (sizes, bytes) = (header(member, INTEGERS)?, member.bytes()?);
    if sizes != shape || bytes.len() != 4 * shape.iter().product::<usize>() {
        let problem =
            format!("holds {} bytes of shape {sizes:?}, but the images need the shape {shape:?}", bytes.len());
        return Err(Error::invalid(member.place, problem));
    }
    Ok(bytes.as_chunks().0.iter().map(|&value| i32::from_le_bytes(value).into()).collect())
}

/// Copies the first camera's images, reduced.
fn images(entry: &Entry, member: &mut Member, writer: &mut Writer) -> Result<()> {
    let rows = match header(member, BYTES)?[..] {
        [rows, 2, SIDE, SIDE] if rows <= entry.rows => rows,
        ref sizes => {
            return Err(Error::invalid(member.place, format!("has the shape {sizes:?}, not [24300, 2, 96, 96]")));
        }
    };
    for first in (0..rows).step_by(BATCH) {
        let mut pairs = vec![0; BATCH.min(rows - first) * 2 * SIDE * SIDE];
        member.reader.read_exact(&mut pairs).map_err(damaged(member.place))?;
        let left = pairs.chunks(SIDE * SIDE).step_by(2).collect::<Vec<_>>().concat();
        let reduced = entry.fitter(1).fit_all(Picture { pixels: &left, width: SIDE, height: SIDE, channels: 1 });
        writer.push(&reduced.map_err(|cause| Error::invalid(member.place, cause))?)?;
    }
    // Reading to the end makes the gzip decoder compare its checksum.
    member.bytes().map(drop)
}
