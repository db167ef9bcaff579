//! A dataset, whose rows are read when they are asked for.

use std::sync::Arc;

use factorflow_core::Config;
use factorflow_data::{self as data, Cache, DataTable};
use ndarray::Array2;
use pyo3::{exceptions::PyIndexError, prelude::*};

use crate::{
    arrays::{Made, sides},
    call::{call, exception},
};

#[pyclass(frozen)]
pub(crate) struct Dataset(Arc<data::Dataset>);

#[pymethods]
impl Dataset {
    /// The `[data]` table as JSON. Its paths are absolute, so any process opens the same data by it.
    #[staticmethod]
    fn resolve(overrides: Vec<(String, String)>) -> PyResult<String> {
        let table = Config::load_data_table(&DataTable::default(), &overrides).map_err(exception)?;
        serde_json::to_string(&table).map_err(exception)
    }

    #[new]
    fn new(py: Python, table: String) -> PyResult<Self> {
        call(py, move |call| {
            let table = serde_json::from_str(&table)?;
            Ok(Self(Arc::new(data::Dataset::open_table(&table, &Cache::locate()?, call)?)))
        })
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn shape(&self) -> Vec<usize> {
        sides(self.0.shape())
    }

    fn factor_names(&self) -> Vec<String> {
        self.0.labels_with_gaps().map(|labels| labels.names().to_vec()).unwrap_or_default()
    }

    fn factors(&self) -> Made {
        let none = Array2::zeros([self.0.len(), 0]);
        Made::of(self.0.labels_with_gaps().map_or(none.view(), |labels| labels.values()), "float64")
    }

    fn items(&self, py: Python, rows: Vec<usize>) -> PyResult<Made> {
        if let Some(row) = rows.iter().find(|&&row| row >= self.0.len()) {
            return Err(PyIndexError::new_err(format!(
                "row {row} is past the {} rows of {}",
                self.0.len(),
                self.name()
            )));
        }
        let (dataset, is_one) = (self.0.clone(), rows.len() == 1);
        let read = move || Made::of_items(dataset.items(&rows), dataset.shape());
        if is_one { Ok(py.detach(read)) } else { call(py, move |_| Ok(read())) }
    }
}
