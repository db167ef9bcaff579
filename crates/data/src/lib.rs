//! Datasets, factor grids, and array and table files of factorflow.

mod builtin;
mod matrix;
mod mesh;
mod table;

pub use matrix::{
    Codes, FactorTable, MatrixError, NpyWriter, read_codes, read_factors, read_factors_for, read_features,
};
pub use mesh::{Mesh, MeshError};
pub use table::{Row, Table, TableError};
