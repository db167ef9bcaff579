//! The native half of the Python package. `factorflow/` beside it turns what users give into what this takes.

mod arrays;
mod call;
mod dataset;
mod model;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use factorflow::host;
use factorflow_data::{Cache, Codes, FactorTable};
use factorflow_metrics::Factors;
use ndarray::{Array2, ArrayD, Ix2};
use pyo3::prelude::*;

use self::{
    arrays::Given,
    call::{call, exception},
};

/// As in the binary. It serves only this module's own allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<dataset::Dataset>()?;
    module.add_class::<model::Model>()?;
    module.add_function(wrap_pyfunction!(cache, module)?)?;
    module.add_function(wrap_pyfunction!(command_line, module)?)?;
    module.add_function(wrap_pyfunction!(score, module)?)
}

#[pyfunction]
fn cache() -> PyResult<PathBuf> {
    Ok(Cache::locate().map_err(exception)?.root().to_owned())
}

#[pyfunction]
fn command_line(py: Python, program: PathBuf, arguments: Vec<OsString>) -> u8 {
    py.detach(|| host::command_line(program, arguments))
}

/// `[rows, factors]`, as numbers or as the text of each cell.
#[derive(FromPyObject)]
enum Cells {
    Numbers(Given<f64>),
    Words(Vec<String>),
}

/// Gives the JSON that `evaluate --json` prints.
#[pyfunction]
fn score(
    py: Python,
    codes: (Given<f32>, Option<Vec<String>>),
    factors: (Cells, Vec<String>),
    flags: Vec<String>,
) -> PyResult<String> {
    call(py, move |_| {
        let ((Given(codes), code_names), (cells, names)) = (codes, factors);
        let factors = match cells {
            Cells::Numbers(Given(values)) => Factors::new(ArrayD::into_dimensionality::<Ix2>(values)?.view(), names)?,
            Cells::Words(words) => {
                let words = Array2::from_shape_vec([words.len() / names.len().max(1), names.len()], words)?;
                let place = |row, name: &str| format!("row {row} (counting from 0) of `{name}`");
                let table = FactorTable::from_words(Path::new("factors"), &words, names, false, place)?;
                Factors::new(table.values.view(), table.names)?
            }
        };
        let report = host::score(&Codes::new(codes, code_names)?, &factors, &flags)?;
        host::require_scores(&report).map(|()| report.to_json())
    })
}
