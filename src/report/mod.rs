//! The HTML pages of a run and of a study.

mod curves;
mod run;
mod study;

use std::path::{Path, PathBuf};

use anyhow::Result;
use factorflow_core::write_atomically;
use factorflow_report::Page;

pub(crate) use self::{run::report_run, study::report_study};

pub(crate) const PAGE: &str = "report.html";

fn write(page: &Page, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(PAGE);
    write_atomically(&path, page.to_html().as_bytes())?;
    Ok(path)
}
