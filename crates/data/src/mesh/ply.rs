//! PLY, as text or binary.

use ply_rs_bw::parser::Parser;
use ply_rs_bw::ply::{Property, PropertyAccess, PropertyAccessResult};

use super::{Mesh, Problem};

/// What is kept of a vertex or a face.
struct Item {
    position: [f32; 3],
    corners: Option<Vec<u32>>,
}

impl PropertyAccess for Item {
    fn new() -> Self {
        Self { position: [f32::NAN; 3], corners: None }
    }

    fn set_property(&mut self, name: &str, property: Property) -> PropertyAccessResult {
        if let Some(axis) = ["x", "y", "z"].iter().position(|axis| *axis == name) {
            self.position[axis] = property.to_f32_lossy().unwrap_or(f32::NAN);
        } else if matches!(name, "vertex_indices" | "vertex_index") {
            self.corners = property.to_u32_list();
        } else {
            return PropertyAccessResult::Ignored;
        }
        PropertyAccessResult::Set
    }
}

pub(super) fn parse(bytes: &[u8]) -> Result<Mesh, Problem> {
    let invalid = |error: ply_rs_bw::parser::ParseError| {
        Problem::Ply(error.to_string().split_whitespace().take(30).collect::<Vec<_>>().join(" "))
    };
    let parser = Parser::<Item>::new();
    let header = parser.read_ply_header(&mut &*bytes).map_err(invalid)?;
    // An element without properties takes no bytes, so the parser alone would believe any count of them.
    if header.elements.values().fold(0usize, |sum, element| sum.saturating_add(element.count)) > bytes.len() {
        return Err(Problem::Truncated);
    }
    let payload = parser.read_ply(&mut &*bytes).map_err(invalid)?.payload;
    let items = |name: &str| payload.get(name).into_iter().flatten();

    let mut mesh = Mesh { vertices: items("vertex").flat_map(|vertex| vertex.position).collect(), faces: Vec::new() };
    for (index, face) in items("face").enumerate() {
        let missing = || Problem::Ply(format!("face {index} has no list of vertex numbers from 0"));
        mesh.push_polygon(face.corners.as_ref().ok_or_else(missing)?);
    }
    Ok(mesh)
}

pub(super) fn write(mesh: &Mesh) -> Vec<u8> {
    let header = format!(
        "ply\nformat binary_little_endian 1.0\nelement vertex {}\nproperty float x\nproperty float y\n\
         property float z\nelement face {}\nproperty list uchar uint vertex_indices\nend_header\n",
        mesh.vertex_count(),
        mesh.faces.len()
    );
    let vertices = mesh.vertices.iter().flat_map(|value| value.to_le_bytes());
    let faces = mesh.faces.iter().flat_map(|face| [3].into_iter().chain(face.iter().flat_map(|at| at.to_le_bytes())));
    header.bytes().chain(vertices).chain(faces).collect()
}
