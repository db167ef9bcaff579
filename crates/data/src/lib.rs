//! Datasets, factor grids, and array and table files of factorflow.
//!
//! A [`DataConfig`] names a built-in dataset, a benchmark of the [`catalogue`], or the user's own files.
//! [`Dataset::open`] streams whatever is missing into a [`Cache`] and maps it into memory.

mod account;
mod address;
mod arrays;
mod builtin;
mod cache;
pub mod catalogue;
mod config;
mod dataset;
mod decoder;
mod digest;
mod download;
mod error;
mod holdout;
mod images;
mod items;
mod labels;
mod limits;
mod listing;
mod lock;
mod mapped;
mod matrix;
mod mesh;
mod pairs;
mod progress;
mod selection;
mod shape;
mod source;
mod store;
mod table;
#[cfg(test)]
mod tests;

pub use cache::Cache;
pub use config::{DataConfig, Fit, Layout};
pub use dataset::Dataset;
pub use download::download;
pub use error::Error;
pub use holdout::Holdout;
pub use images::load_image;
pub use items::Items;
pub use labels::Labels;
#[doc(hidden)]
pub use lock::{lacks_locks, try_lock};
pub use mapped::Mapped;
pub use matrix::{
    Codes, FactorTable, MatrixError, NpyWriter, read_codes, read_factors, read_factors_for, read_features,
};
pub use mesh::{Mesh, MeshError};
pub use pairs::{PairConfig, Pairs};
pub use progress::Progress;
pub use selection::{DataTable, Selection};
pub use shape::Shape;
pub use table::{Row, Table, TableError, number::whole_number};

#[doc(hidden)]
pub use self::{
    labels::{read_codes_of, read_joined},
    matrix::read_statistics,
};
