//! A folder of registered meshes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use super::Local;
use crate::error::{Error, Result, listed, some_of};
use crate::store::{Extras, Job, Writer};
use crate::{Mesh, Shape};

/// Reads every file, even after one has failed, so that all the faulty ones can be named together.
pub(super) fn import<'a>(folder: &Local, path: &'a Path, job: Job<'a>) -> Result<(Writer<'a>, Extras)> {
    let mut first: Option<(Writer, Mesh)> = None;
    let mut by_count: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    let (mut faults, mut other_faces) = (Vec::new(), Vec::new());
    for file in &folder.files {
        let mesh = match Mesh::read(&file.path) {
            Ok(mesh) => mesh,
            Err(error) => {
                let message = error.to_string();
                let cause = message.strip_prefix(&format!("{}: ", file.path.display())).unwrap_or(&message);
                faults.push((file.name.clone(), cause.to_owned()));
                continue;
            }
        };
        let vertices = mesh.vertex_count();
        by_count.entry(vertices).or_default().push(&file.name);
        let (writer, model) = match &mut first {
            Some(first) => first,
            None => first.insert((Writer::create(path, Shape::Mesh { vertices }, job)?, mesh.clone())),
        };
        if vertices == model.vertex_count() {
            writer.push_vertices(&mesh.vertices)?;
            other_faces.extend((mesh.faces != model.faces).then_some(&file.name));
        }
    }
    let usual = by_count.iter().max_by_key(|(_, names)| (names.len(), Reverse(names[0])));
    if let Some((&usual, like)) = usual {
        for (count, names) in by_count.iter().filter(|&(&count, _)| count != usual) {
            let cause = format!("has {count} vertices, but {} has {usual}", like[0]);
            faults.extend(names.iter().map(|&name| (name.to_owned(), cause.clone())));
        }
    }
    let Some((writer, model)) = first.filter(|_| faults.is_empty()) else {
        let advice = "Repair or remove them. Meshes must be registered: the same vertices in the same order";
        return Err(Error::invalid(
            &folder.path,
            format!("{} of the meshes cannot be used:\n{}\n{advice}", faults.len(), listed(&faults)),
        ));
    };
    let names: Vec<String> = folder.files.iter().map(|file| file.name.clone()).collect();
    if !other_faces.is_empty() {
        let (others, first) = (some_of(&other_faces), &names[0]);
        tracing::warn!(
            "the faces of {others} differ from those of {first}, which are used; are the meshes registered?"
        );
    }
    Ok((writer, Extras { names, faces: model.faces, ..Extras::default() }))
}
