//! FAUST: the hundred registered training meshes.

use std::collections::BTreeMap;

use ndarray::Array2;

use super::bundle::{Bundle, damaged};
use super::entry::Entry;
use crate::error::{Error, Result};
use crate::store::{Extras, Writer};
use crate::{Labels, Mesh, Shape};

const POSES: usize = 10;

pub(super) fn read(entry: &Entry, bundle: &Bundle, writer: &mut Writer) -> Result<Extras> {
    let number = |name: &str| {
        let number: usize = name.strip_prefix("tr_reg_")?.strip_suffix(".ply")?.parse().ok()?;
        (number < entry.rows).then_some(number)
    };
    let mut meshes = BTreeMap::new();
    bundle.visit(
        |name| number(name).is_some(),
        |mut member| {
            let mesh = Mesh::from_reader(&member.bytes()?[..], member.name.as_ref()).map_err(damaged(member.place))?;
            let shape = Shape::Mesh { vertices: mesh.vertex_count() };
            if shape != entry.shape {
                let problem = format!(
                    "has {shape}, but FAUST has {}; give remeshed copies as a folder in data.source",
                    entry.shape
                );
                return Err(Error::invalid(member.place, problem));
            }
            meshes.extend(number(member.name).map(|number| (number, (member.name.to_owned(), mesh))));
            Ok(())
        },
    )?;
    let (_, first) = meshes.values().next().ok_or_else(|| bundle.lacks("file named like tr_reg_000.ply"))?;
    meshes.values().try_for_each(|(_, mesh)| writer.push_vertices(&mesh.vertices))?;
    let levels: Vec<[f64; 2]> =
        meshes.keys().map(|number| [(number / POSES) as f64, (number % POSES) as f64]).collect();
    Ok(Extras {
        labels: Some(Labels::new(entry.factor_names(), Array2::from(levels))),
        names: meshes.values().map(|(name, _)| name.clone()).collect(),
        faces: first.faces.clone(),
        ..Extras::default()
    })
}
