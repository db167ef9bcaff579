//! The shape of one row of a dataset.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What one row is, as the model sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// Bytes in the order `[height, width, channels]`.
    Image {
        /// Rows of pixels.
        height: usize,
        /// Columns of pixels.
        width: usize,
        /// 1 for grey, 3 for RGB.
        channels: usize,
    },
    /// Coordinates in the order `[vertices, 3]`.
    Mesh {
        /// The number of vertices, the same in every row.
        vertices: usize,
    },
}

impl Shape {
    pub(crate) fn square(size: usize, channels: usize) -> Self {
        Self::Image { height: size, width: size, channels }
    }

    /// The number of values in one row.
    pub fn values(self) -> usize {
        match self {
            Self::Image { height, width, channels } => height * width * channels,
            Self::Mesh { vertices } => vertices * 3,
        }
    }

    /// The bytes that one row takes in the cache.
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::Image { .. } => self.values(),
            Self::Mesh { .. } => self.values() * size_of::<f32>(),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image { height, width, channels } => write!(f, "{height}x{width}x{channels}"),
            Self::Mesh { vertices } => write!(f, "{vertices} vertices"),
        }
    }
}
