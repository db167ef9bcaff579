//! Turns columns of text into numbers.

use std::collections::{BTreeMap, HashSet};

use ndarray::Array2;
use unicode_normalization::UnicodeNormalization;

use super::FactorTable;
use super::error::Problem;
use crate::table::number::{is_missing, is_number};
use crate::table::{Row, Table, same_name};

/// Headings of a column that says which input a row belongs to, and holds no values.
pub(crate) const ROW_NAMES: [&str; 17] = [
    "#",
    "index",
    "level_0",
    "idx",
    "id",
    "row",
    "sample",
    "sample_id",
    "image",
    "image_id",
    "image_name",
    "image_path",
    "file",
    "file_name",
    "file_path",
    "name",
    "path",
];

/// Settles a first row that is in doubt, and returns the columns that hold values.
pub(super) fn select(table: &mut Table, expected_rows: Option<usize>) -> Result<Vec<usize>, Problem> {
    if table.first_row_in_doubt() {
        let line = table.rows().next().map_or(1, |row| row.line());
        let is_header = match expected_rows {
            Some(rows) => table.rows().len() == rows + 1,
            None if table.width() >= 3 => true,
            None => return Err(Problem::HeaderInDoubt(line)),
        };
        if is_header {
            tracing::info!("{}: took line {line} for column numbers, not data", table.path().display());
            table.drop_first_row();
        }
    }
    let (left_out, columns): (Vec<_>, Vec<_>) = (0..table.width()).partition(|&column| names_rows(table, column));
    for column in left_out {
        tracing::info!("{}: left out column {}, which names the rows", table.path().display(), label(table, column));
    }
    let counts_rows = || table.rows().enumerate().all(|(index, row)| row.get(0).parse() == Ok(index));
    if table.header().is_none() && columns.len() > 1 && table.rows().len() > 2 && counts_rows() {
        tracing::warn!("{}: column 1 counts the rows; if it is an index, remove it", table.path().display());
    }
    if columns.is_empty() { Err(Problem::NoColumns) } else { Ok(columns) }
}

/// Whether a column is an index: it has a heading such as `id` or none, and whole numbers or words that all differ.
fn names_rows(table: &Table, column: usize) -> bool {
    let heading = table.header().map(|header| header[column].as_str());
    let is_listed = heading.is_some_and(|heading| ROW_NAMES.iter().any(|name| same_name(heading, name)));
    let is_unnamed = column == 0 && table.width() > 1 && heading.is_none_or(str::is_empty);
    let mut seen = HashSet::new();
    let is_name = |cell: &str| (is_listed && cell.parse::<i64>().is_ok()) || !(is_number(cell) || is_missing(cell));
    (is_listed || is_unnamed) && table.rows().map(|row| row.get(column)).all(|cell| is_name(cell) && seen.insert(cell))
}

/// Those of `columns` that are not remarks: words under a heading, without a single digit.
pub(super) fn without_remarks(table: &Table, columns: Vec<usize>) -> Vec<usize> {
    let is_remark = |&column: &usize| {
        let cells = table.rows().map(|row| row.get(column));
        let is_value = |cell: &str| cell.contains(char::is_numeric) || truth(cell).is_some();
        !cells.clone().any(is_value) && cells.clone().any(|cell| !is_missing(cell) && !is_number(cell))
    };
    let (remarks, values): (Vec<_>, Vec<_>) = columns.iter().copied().partition(is_remark);
    if table.header().is_none() || values.is_empty() {
        return columns;
    }
    for column in remarks {
        tracing::warn!("{}: left out column {}, which holds only words", table.path().display(), label(table, column));
    }
    values
}

fn label(table: &Table, column: usize) -> String {
    match table.header().map(|header| &header[column]).filter(|name| !name.is_empty()) {
        Some(name) => format!("`{name}`"),
        None => (column + 1).to_string(),
    }
}

fn place(table: &Table, row: Row, column: usize) -> String {
    format!("line {}, column {}", row.line(), label(table, column))
}

/// The headings of `columns`. One that is missing is made of `stem` and a number, and one that repeats is numbered.
pub(super) fn names(table: &Table, columns: &[usize], stem: &str) -> Vec<String> {
    let mut seen = HashSet::new();
    let name = |(index, &column): (usize, &usize)| match table.header().map_or("", |header| &header[column]) {
        "" => format!("{stem}_{index}"),
        name if !seen.insert(name) => format!("{name}_{index}"),
        name => name.split_whitespace().collect::<Vec<_>>().join(" "),
    };
    columns.iter().enumerate().map(name).collect()
}

/// Codes or features, shaped `[rows, columns]`.
pub(super) fn floats(table: &Table, columns: &[usize]) -> Result<Array2<f32>, Problem> {
    let mut values = Vec::new();
    for row in table.rows() {
        for &column in columns {
            let (text, place) = (row.get(column), || place(table, row, column));
            match row.number(column)?.or_else(|| truth(text)) {
                Some(value) if (value as f32).is_finite() => values.push(value as f32),
                Some(value) => return Err(Problem::NotFinite { place: place(), value }),
                None if is_missing(text) => return Err(Problem::Missing { place: place() }),
                None => return Err(Problem::NotNumber { place: place(), text: excerpt(text) }),
            }
        }
    }
    Ok(Array2::from_shape_vec((table.rows().len(), columns.len()), values).expect("one value per cell"))
}

pub(super) fn factors(table: &Table, columns: &[usize], gaps: bool) -> Result<FactorTable, Problem> {
    let rows: Vec<Row> = table.rows().collect();
    let read = |&column: &usize| {
        let cells = rows.iter().map(|row| Ok((row.get(column), row.number(column)?)));
        factor(&cells.collect::<Result<Vec<_>, Problem>>()?, gaps, |row| place(table, rows[row], column))
    };
    Ok(side_by_side(columns.iter().map(read).collect::<Result<_, _>>()?, rows.len(), names(table, columns, "factor")))
}

/// The factors in an array of strings, some of whose columns may spell numbers.
pub(super) fn word_factors(
    words: &Array2<String>,
    names: Vec<String>,
    gaps: bool,
    place: impl Fn(usize, usize) -> String,
) -> Result<FactorTable, Problem> {
    let read = |column: usize| {
        let cells: Vec<_> = words.column(column).into_iter().map(|word| (word.as_str(), word.parse().ok())).collect();
        factor(&cells, gaps, |row| place(row, column))
    };
    Ok(side_by_side((0..words.ncols()).map(read).collect::<Result<_, _>>()?, words.nrows(), names))
}

/// A cell's text, and the number that it spells, if any.
type Cell<'a> = (&'a str, Option<f64>);
/// One factor's value in each row, and the word of each class if it is of words.
type Factor = (Vec<f64>, Vec<String>);

fn side_by_side(factors: Vec<Factor>, rows: usize, names: Vec<String>) -> FactorTable {
    let values = Array2::from_shape_fn((rows, factors.len()), |(row, column)| factors[column].0[row]);
    FactorTable { values, names, words: factors.into_iter().map(|(_, words)| words).collect() }
}

/// Among words, `None` and `NA` can be classes.
fn is_gap_among_words((text, number): &Cell) -> bool {
    matches!(*text, "" | "#N/A") || number.is_some_and(f64::is_nan)
}

/// With `gaps`, a cell without a value becomes NaN.
fn factor(cells: &[Cell], gaps: bool, place: impl Fn(usize) -> String) -> Result<Factor, Problem> {
    if !gaps {
        return whole_factor(cells, place);
    }
    let has_words = cells.iter().any(|(text, number)| number.or(truth(text)).is_none() && !is_missing(text));
    let is_known = |&row: &usize| !is_gap_among_words(&cells[row]) && (has_words || !is_missing(cells[row].0));
    let rows: Vec<usize> = (0..cells.len()).filter(is_known).collect();
    let (known, words) = whole_factor(&rows.iter().map(|&row| cells[row]).collect::<Vec<_>>(), |at| place(rows[at]))?;
    let mut values = vec![f64::NAN; cells.len()];
    rows.iter().zip(known).for_each(|(&row, value)| values[row] = value);
    Ok((values, words))
}

fn whole_factor(cells: &[Cell], place: impl Fn(usize) -> String) -> Result<Factor, Problem> {
    if let Some(truths) = cells.iter().map(|(text, _)| truth(text)).collect() {
        return Ok((truths, Vec::new()));
    }
    let numbers = cells.iter().filter(|(_, number)| number.is_some_and(f64::is_finite)).count();
    let words = cells.iter().filter(|(text, number)| number.is_none() && !is_missing(text)).count();
    if numbers > words {
        let value = |(row, &(text, number)): (usize, &Cell)| match number {
            Some(value) if value.is_finite() => Ok(value),
            Some(value) => Err(Problem::NotFinite { place: place(row), value }),
            None if is_missing(text) => Err(Problem::Missing { place: place(row) }),
            None => Err(Problem::Mixed { place: place(row), text: excerpt(text) }),
        };
        return Ok((cells.iter().enumerate().map(value).collect::<Result<_, _>>()?, Vec::new()));
    }

    if let Some(row) = cells.iter().position(is_gap_among_words) {
        return Err(Problem::Missing { place: place(row) });
    }
    let keys: Vec<String> = cells.iter().map(|(text, _)| class_key(text)).collect();
    let mut counts = BTreeMap::new();
    keys.iter().for_each(|key| *counts.entry(key).or_insert(0usize) += 1);
    // Where classes are large, a word that stands alone is more often a slip than a class.
    if cells.len() >= 3 * counts.len()
        && let Some(row) = keys.iter().position(|key| counts[key] == 1)
    {
        tracing::warn!("{}: `{}` is a class of one row; check its spelling", place(row), excerpt(cells[row].0));
    }
    let classes: Vec<String> = counts.into_keys().cloned().collect();
    Ok((keys.iter().map(|key| classes.partition_point(|class| class < key) as f64).collect(), classes))
}

/// A word without its spacing, Unicode form and letter case. Up to two letters keep their case, as `a` and `A` are two
/// glyphs.
pub(crate) fn class_key(text: &str) -> String {
    let spaced: String = text.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect();
    if spaced.chars().count() > 2 { spaced.to_lowercase() } else { spaced }
}

pub(crate) fn truth(text: &str) -> Option<f64> {
    let spells = |words: [&str; 2]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if spells(["true", "yes"]) { Some(1.0) } else { spells(["false", "no"]).then_some(0.0) }
}

fn excerpt(text: &str) -> String {
    text.chars().take(40).flat_map(char::escape_debug).collect()
}
