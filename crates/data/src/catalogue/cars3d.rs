//! Cars3D: one MATLAB file for each car, or one `.npz` of the images already reduced.

use std::collections::BTreeMap;

use matfile::{MatFile, NumericData};
use rayon::prelude::*;

use super::bundle::{Bundle, Member, damaged};
use super::entry::Entry;
use super::grids;
use crate::arrays::ArrayFile;
use crate::decoder::without_panic;
use crate::error::{Error, Result};
use crate::images::Picture;
use crate::store::{Extras, Writer};
use crate::{Labels, listing};

const SIDE: usize = 128;
const AZIMUTHS: usize = 24;
const ELEVATIONS: usize = 4;
const VIEWS: usize = ELEVATIONS * AZIMUTHS;

pub(super) fn read(entry: &Entry, bundle: &Bundle, writer: &mut Writer) -> Result<Extras> {
    // The car is the fastest factor and an archive has the cars in any order, so all are held: 216 MB.
    let mut cars = BTreeMap::new();
    let is_car = |name: &str| name.starts_with("car_") && name.ends_with("_mesh.mat");
    bundle.visit(is_car, |mut member| {
        if cars.len() * VIEWS >= entry.rows {
            return Err(Error::invalid(bundle.from, format!("holds more than the {} cars of Cars3D", cars.len())));
        }
        cars.insert(member.name.to_owned(), views(entry, &mut member)?);
        Ok(())
    })?;
    if cars.is_empty() {
        let npz = bundle.file(|name| name.starts_with("cars3d") && name.ends_with(".npz"));
        let npz = npz.filter(|path| listing::extension(path) == "npz");
        let npz = npz.ok_or_else(|| bundle.lacks("file named like car_001_mesh.mat"))?;
        return grids::labelled(entry, &ArrayFile::open(npz)?, "factors", writer);
    }
    for view in 0..VIEWS {
        cars.values().try_for_each(|car| writer.push(&car[view]))?;
    }
    let labels = Labels::grid(entry.factor_names(), &[ELEVATIONS, AZIMUTHS, cars.len()], writer.rows());
    Ok(Extras { labels: Some(labels), ..Extras::default() })
}

/// The reduced images of one car, by elevation and then azimuth.
fn views(entry: &Entry, member: &mut Member) -> Result<Vec<Vec<u8>>> {
    let bytes = member.bytes()?;
    let file = without_panic(|| MatFile::parse(&bytes[..])).map_err(damaged(member.place))?;
    let file = file.map_err(damaged(member.place))?;
    let images = file.find_by_name("im").filter(|array| array.size() == &[SIDE, SIDE, 3, AZIMUTHS, ELEVATIONS]);
    let values = match images.map(|array| array.data()) {
        Some(NumericData::UInt8 { real, .. }) if real.len() == SIDE * SIDE * 3 * VIEWS => real,
        _ => {
            return Err(Error::invalid(
                member.place,
                "has no uint8 variable `im` of 128x128x3x24x4, as a Cars3D file does",
            ));
        }
    };
    let fitter = entry.fitter(3);
    let reduce = |view: &[u8]| {
        // MATLAB stores the first axis fastest: row, column, channel.
        let at = |index: usize| view[index / (3 * SIDE) + SIDE * (index / 3 % SIDE + SIDE * (index % 3))];
        fitter.fit(Picture::square(&(0..view.len()).map(at).collect::<Vec<_>>(), SIDE))
    };
    let reduced: Result<_, String> = values.par_chunks(SIDE * SIDE * 3).map(reduce).collect();
    reduced.map_err(|cause| Error::invalid(member.place, cause))
}
