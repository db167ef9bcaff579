//! Labels from a table with a column of file names, or with one line for each row.

use std::collections::HashSet;
use std::path::Path;

use ndarray::Axis;
use unicode_normalization::UnicodeNormalization;

use super::Labels;
use super::index::{Index, Match};
use crate::error::{Error, Result, grouped, some_of};
use crate::{FactorTable, Table, address, arrays, listing, read_factors_for};

/// Headings of the column that names the files.
const KEYS: [&str; 9] =
    ["file", "file_name", "file_path", "path", "image", "image_id", "image_name", "image_path", "mesh"];
/// Headings of columns that number the lines.
const COUNTERS: [&str; 4] = ["index", "idx", "id", "row"];
/// From this many lines on, a column that never repeats a value is not taken for a set of classes.
const ENOUGH_LINES: usize = 10;

/// `None` for a table without factors, such as one of captions.
pub(crate) fn read_labels(path: &Path, index: &Index) -> Result<Option<Labels>> {
    if index.names.is_empty() || !is_table(path) {
        return in_order(path, index).map(Some);
    }
    let table = Table::read_expecting(path, &KEYS)?;
    let key = key_column(&table, index).ok_or_else(|| {
        let problem =
            format!("no column holds the names of the files, such as {}; add one headed `file`", index.names[0]);
        Error::invalid(path, problem)
    })?;
    let columns: Vec<usize> = (0..table.width()).filter(|&column| column != key && is_factor(&table, column)).collect();
    if columns.is_empty() {
        tracing::warn!("{}: no column is a factor, so the data has no labels", path.display());
        return Ok(None);
    }
    let FactorTable { names, values } = FactorTable::from_columns(&table, &columns)?;

    // For each row of the dataset: its place in the table, and the line that is on.
    let mut found: Vec<Option<(usize, usize)>> = vec![None; index.rows];
    let mut absent = Vec::new();
    for (place, record) in table.rows().enumerate() {
        let (name, line) = (record.get(key), record.line());
        let rows = match index.by_name(name) {
            Match::Row(row) => row..=row,
            Match::Pages(first, last) => first..=last,
            Match::Several => {
                let problem = format!("line {line}: several files are called {name}; give its path");
                return Err(Error::invalid(path, problem));
            }
            Match::Nothing => {
                absent.push(name);
                continue;
            }
        };
        for row in rows {
            let (first, first_line) = *found[row].get_or_insert((place, line));
            if values.row(first) != values.row(place) {
                let problem =
                    format!("lines {first_line} and {line} label {} differently; remove one", index.describe(row));
                return Err(Error::invalid(path, problem));
            }
        }
    }
    let unlabelled: Vec<String> =
        (0..index.rows).filter(|&row| found[row].is_none()).map(|row| index.describe(row)).collect();
    if !unlabelled.is_empty() {
        let problem = format!("has no line for {}; add the lines, or move those files away", some_of(&unlabelled));
        return Err(Error::invalid(path, problem));
    }
    if !absent.is_empty() {
        tracing::warn!(
            "{}: ignoring the lines of files that are not in the dataset: {}",
            path.display(),
            some_of(&absent)
        );
    }
    let places: Vec<usize> = found.into_iter().flatten().map(|(place, _)| place).collect();
    Ok(Some(Labels::new(names, values.select(Axis(0), &places))))
}

/// Whether `path` is neither an array file nor `FILE:NAME`, an array within one.
pub(crate) fn is_table(path: &Path) -> bool {
    let extension = listing::extension(address::split(path).0);
    let extension = extension.split(':').next().unwrap_or_default();
    !arrays::is_array(extension) && extension != "safetensors"
}

/// The column that names the most files. A usual heading settles a tie.
fn key_column(table: &Table, index: &Index) -> Option<usize> {
    let score = |column: usize| {
        let named: HashSet<&str> = table.rows().map(|row| row.get(column)).collect();
        let is_headed = KEYS.iter().any(|key| table.column(key) == Some(column));
        // Files called 0.png, 1.png and so on must not be matched with a factor's levels.
        let can_be_key = is_headed || column == 0 || 2 * named.len() > table.rows().len();
        let files =
            if can_be_key { named.iter().filter(|name| index.by_name(name) != Match::Nothing).count() } else { 0 };
        (files, is_headed, std::cmp::Reverse(column))
    };
    (0..table.width()).map(score).max().filter(|&(files, ..)| files > 0).map(|(_, _, column)| column.0)
}

/// Captions, identifiers and line numbers tell every row apart, and a constant tells none apart.
fn is_factor(table: &Table, column: usize) -> bool {
    let cells: HashSet<String> = table.rows().map(|row| row.get(column).nfc().collect()).collect();
    let lines = table.rows().len();
    let is_counter = COUNTERS.iter().chain(&KEYS).any(|name| table.column(name) == Some(column));
    let is_text = || lines >= ENOUGH_LINES && table.rows().all(|row| matches!(row.number(column), Ok(None)));
    let reason = match cells.len() {
        1 if lines > 1 => "is the same on every line",
        distinct if distinct == lines && (is_counter || is_text()) => "is different on every line",
        _ => return true,
    };
    let heading = table.header().map_or_else(|| (column + 1).to_string(), |header| header[column].clone());
    tracing::info!("{}: column {heading} {reason}, so it is not taken for a factor", table.path().display());
    false
}

/// Labels that are given in the dataset's own order.
fn in_order(path: &Path, index: &Index) -> Result<Labels> {
    let FactorTable { names, values } = read_factors_for(path, index.rows)?;
    if values.nrows() != index.rows {
        let problem =
            format!("has labels for {} rows, but the data has {}", grouped(values.nrows()), grouped(index.rows));
        return Err(Error::invalid(path, problem));
    }
    let order = if is_table(path) { numbered_order(&Table::read(path)?, index)? } else { None };
    Ok(Labels::new(names, order.map(|places| values.select(Axis(0), &places)).unwrap_or(values)))
}

/// The place of each row in a table that has a `row` column, and so may have been sorted another way.
fn numbered_order(table: &Table, index: &Index) -> Result<Option<Vec<usize>>> {
    let Some(column) = table.column("row") else { return Ok(None) };
    let mut places = vec![None; index.rows];
    for (place, record) in table.rows().enumerate() {
        if !matches!(index.by_number(record.get(column)), Match::Row(row) if places[row].replace(place).is_none()) {
            let problem = format!(
                "line {}: the column `row` must hold each number from 0 to {} once",
                record.line(),
                index.rows - 1
            );
            return Err(Error::invalid(table.path(), problem));
        }
    }
    Ok(places.into_iter().collect())
}
