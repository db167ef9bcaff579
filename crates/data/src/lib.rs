//! Datasets, factor grids, and array and table files of factorflow.

mod builtin;
