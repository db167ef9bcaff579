//! Some images or meshes of one shape.

/// Images or meshes, one after another.
#[derive(Clone, Debug, PartialEq)]
pub enum Items {
    /// `[n, height, width, channels]`
    Images(Vec<u8>),
    /// `[n, vertices, 3]`
    Meshes(Vec<f32>),
}

impl Items {
    /// Adds `more` at the end.
    ///
    /// # Panics
    /// If one holds images and the other meshes.
    pub fn append(&mut self, more: Self) {
        match (self, more) {
            (Self::Images(pixels), Self::Images(more)) => pixels.extend(more),
            (Self::Meshes(vertices), Self::Meshes(more)) => vertices.extend(more),
            _ => panic!("images and meshes cannot be joined"),
        }
    }
}
