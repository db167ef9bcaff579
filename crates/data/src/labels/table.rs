//! Labels from a table with a column of file names, or with one line for each row.

use std::collections::HashSet;
use std::path::Path;

use ndarray::Array2;
use unicode_normalization::UnicodeNormalization;

use super::index::{Index, Match};
use super::{Labels, chosen};
use crate::error::{Error, Result, grouped, some_of};
use crate::matrix::{self, Reading};
use crate::{FactorTable, Selection, Table, address, arrays, listing};

/// Headings of the column that names the files.
const KEYS: [&str; 9] =
    ["file", "file_name", "file_path", "path", "image", "image_id", "image_name", "image_path", "mesh"];
/// Headings of columns that number the lines.
const COUNTERS: [&str; 4] = ["index", "idx", "id", "row"];
/// From this many lines on, a column that never repeats a value is not taken for a set of classes.
const ENOUGH_LINES: usize = 10;

/// `None` for a table without factors, such as one of captions.
pub(crate) fn read_labels(path: &Path, index: &Index, selection: &Selection) -> Result<Option<Labels>> {
    let gaps = selection.label_gaps;
    if index.names.is_empty() || !is_table(path) {
        return in_order(path, index, selection).map(Some);
    }
    let table = Table::read_expecting(path, &KEYS)?;
    let key = key_column(&table, index).ok_or_else(|| {
        let problem =
            format!("no column holds the names of the files, such as {}; add one headed `file`", index.names[0]);
        Error::invalid(path, problem)
    })?;
    let factors = || (0..table.width()).filter(|&column| column != key && is_factor(&table, column)).collect();
    let columns = named_columns(&table, selection)?.unwrap_or_else(factors);
    if columns.is_empty() {
        tracing::warn!("{}: no column is a factor, so the data has no labels", path.display());
        return Ok(None);
    }
    let factors = FactorTable::of_table(&table, &columns, gaps)?;
    let bits = |place| factors.values.row(place).mapv(|value| (value + 0.0).to_bits());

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
            if bits(first) != bits(place) {
                let problem =
                    format!("lines {first_line} and {line} label {} differently; remove one", index.describe(row));
                return Err(Error::invalid(path, problem));
            }
        }
    }
    let unlabelled: Vec<String> =
        (0..index.rows).filter(|&row| found[row].is_none()).map(|row| index.describe(row)).collect();
    if !gaps && !unlabelled.is_empty() {
        let advice = "add the lines, move those files away, or set data.label_gaps=true";
        let problem = format!("has no line for {}; {advice}", some_of(&unlabelled));
        return Err(Error::invalid(path, problem));
    }
    if !absent.is_empty() {
        tracing::warn!(
            "{}: ignoring the lines of files that are not in the dataset: {}",
            path.display(),
            some_of(&absent)
        );
    }
    let places: Vec<_> = found.into_iter().map(|found| Some(found?.0)).collect();
    Ok(Some(placed(factors, &places)))
}

/// The columns that `data.factors` names, if it is set and the table has a header.
fn named_columns(table: &Table, selection: &Selection) -> Result<Option<Vec<usize>>> {
    let (Some(names), Some(header)) = (&selection.factors, table.header()) else { return Ok(None) };
    let missing = |name: &str| format!("{} has no column `{name}`, but {}", table.path().display(), some_of(header));
    chosen(names, |name| table.column(name).ok_or_else(|| missing(name))).map(Some)
}

/// The labels of rows that lie at these places among the `factors`, or nowhere.
fn placed(mut factors: FactorTable, places: &[Option<usize>]) -> Labels {
    let value = |(row, factor): (usize, usize)| places[row].map_or(f64::NAN, |place| factors.values[[place, factor]]);
    factors.values = Array2::from_shape_fn((places.len(), factors.names.len()), value);
    factors.into()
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

/// Labels that are given in the dataset's own order, or by the rows' numbers.
fn in_order(path: &Path, index: &Index, selection: &Selection) -> Result<Labels> {
    let table = is_table(path).then(|| Table::read(path)).transpose()?;
    let columns = table.as_ref().map(|table| named_columns(table, selection)).transpose()?.flatten();
    let reading = Reading { rows: Some(index.rows), columns, gaps: selection.label_gaps };
    let (factors, _) = matrix::factors(path, reading)?;
    let numbered = table.as_ref().and_then(|table| Some((table, table.column("row")?)));
    let rows = factors.values.nrows();
    if rows != index.rows && !(selection.label_gaps && numbered.is_some()) {
        let advice = if selection.label_gaps { "; a column `row` can say which they are" } else { "" };
        let problem =
            format!("has labels for {} rows, but the data has {}{advice}", grouped(rows), grouped(index.rows));
        return Err(Error::invalid(path, problem));
    }
    match numbered {
        Some((table, column)) => Ok(placed(factors, &numbered_order(table, column, index)?)),
        None => Ok(factors.into()),
    }
}

/// The place of each row in a table whose `column` numbers the rows, and which so may have been sorted another way.
fn numbered_order(table: &Table, column: usize, index: &Index) -> Result<Vec<Option<usize>>> {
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
    Ok(places)
}
