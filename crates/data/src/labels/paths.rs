//! Labels from the paths of the files.

use std::path::Path;

use ndarray::Array2;
use regex::Regex;

use super::{Labels, index::Index};
use crate::FactorTable;
use crate::error::{Error, Result, some_of};

/// A factor for each named group of the `pattern`, which is searched for in each row's name.
pub(crate) fn from_paths(pattern: &Regex, index: &Index, gaps: bool) -> Result<Labels> {
    let refuse = |problem| Error::Setting { key: "labels_from", problem };
    if index.names.is_empty() {
        return Err(refuse("the rows of this data are no files, and have no paths. Give data.labels".to_owned()));
    }
    let groups: Vec<&str> = pattern.capture_names().flatten().collect();
    let mut cells = Array2::<String>::default((index.rows, groups.len()));
    let mut unmatched = Vec::new();
    for (name, mut row) in index.names.iter().zip(cells.rows_mut()) {
        let found = pattern.captures(name);
        for (cell, group) in row.iter_mut().zip(&groups) {
            cell.extend(found.as_ref().and_then(|found| Some(found.name(group)?.as_str())));
        }
        unmatched.extend(row.iter().any(String::is_empty).then_some(name));
    }
    if cells.iter().all(String::is_empty) || !(gaps || unmatched.is_empty()) {
        return Err(refuse(format!(
            "`{pattern}` does not find each of its groups in {}. Correct it, leave those files out with data.include, or \
             set data.label_gaps=true",
            some_of(&unmatched)
        )));
    }
    let names = groups.into_iter().map(str::to_owned).collect();
    let place = |row: usize, group: &str| format!("`{group}` in {}", index.names[row]);
    Ok(FactorTable::from_words(Path::new("data.labels_from"), &cells, names, gaps, place)?.into())
}
