//! Normalisation layers.

mod batch;
mod channels;
mod group;
mod layer;

pub use batch::batch_norm;
pub use group::{group_norm, group_norm_dropped};
pub use layer::layer_norm;
