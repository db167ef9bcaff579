//! Images and meshes in the form in which they are drawn and written.

use factorflow_core::Model;
use factorflow_data::{Items, Mesh, Shape};
use factorflow_report::{Picture, mesh_picture};

/// Pixels a side of a drawn mesh.
const MESH_SIZE: usize = 128;

/// An image, or a mesh with its picture.
#[derive(Clone)]
pub(crate) struct Shown {
    pub(crate) picture: Picture,
    pub(crate) mesh: Option<Mesh>,
}

impl Shown {
    /// Each of the items that a model takes or gives.
    pub(crate) fn of(model: &Model, items: &Items) -> Vec<Self> {
        Self::each(items, model.shape(), model.faces(), model.radius())
    }

    /// Meshes are centred, and reach as far as `radius`.
    pub(crate) fn each(items: &Items, shape: Shape, faces: &[[u32; 3]], radius: f32) -> Vec<Self> {
        match (items, shape) {
            (Items::Images(images), Shape::Image { height, width, channels }) => {
                let picture = |pixels: &[u8]| Picture::new(width, height, channels, pixels.to_vec());
                images.chunks(shape.values()).map(|pixels| Self { picture: picture(pixels), mesh: None }).collect()
            }
            (Items::Meshes(meshes), _) => {
                let shown = |vertices: &[f32]| Self {
                    picture: mesh_picture(vertices, faces, radius, MESH_SIZE),
                    mesh: Some(Mesh::new(vertices.to_vec(), faces.to_vec())),
                };
                meshes.chunks(shape.values()).map(shown).collect()
            }
            (Items::Images(_), _) => unreachable!("images have an image's shape"),
        }
    }
}
