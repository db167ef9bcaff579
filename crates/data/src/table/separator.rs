//! Finds which character separates a file's cells.

use super::dialect::{Decimal, Dialect};
use super::error::Problem;
use super::grid::{Grid, SPACES, commonest};
use super::number::is_number;
use super::same_name;

/// The separator and the header are judged by this many records from the top.
pub(super) const SAMPLE: usize = 200;

/// Splits `text` at the separator that is `stated` or that its `sep=` line names, or else at the one that fits best.
pub(super) fn split(text: &str, names: &[&str], stated: Dialect) -> Result<Grid, Problem> {
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    let grid = match first.trim_matches('"').as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, ..] if separator.is_ascii() => {
            Grid::new(rest, 2, stated.separator.unwrap_or(*separator), usize::MAX)
        }
        _ => {
            let found = || match detect(text, names) {
                // Beside decimal commas, only quotes let commas separate too. So this is a single column.
                b',' if stated.decimal == Some(Decimal::Comma) && !text.contains('"') => b';',
                separator => separator,
            };
            Grid::new(text, 1, stated.separator.unwrap_or_else(found), usize::MAX)
        }
    };
    grid.check_quotes()?;
    Ok(grid)
}

fn detect(text: &str, names: &[&str]) -> u8 {
    let [tab, semicolon, bar, comma, spaces] =
        [b'\t', b';', b'|', b',', SPACES].map(|at| Grid::new(text, 1, at, SAMPLE));
    if let Some(grid) = [&tab, &semicolon, &bar, &comma].into_iter().find(|grid| splits_header(grid, names)) {
        return grid.separator;
    }

    // Of equal scores the last wins: a tab is least likely to be part of a cell.
    let other = [&bar, &semicolon, &tab].into_iter().max_by_key(|grid| score(grid)).unwrap_or(&tab);
    let beats_comma = |grid: &Grid| score(grid) > 0 && 2 * score(grid) >= score(&comma) && commas_are_decimal(grid);
    let stray_tabs = other.separator == b'\t' && 2 * score(other) < score(&spaces);
    if !stray_tabs && (score(other) >= score(&comma).max(1) || beats_comma(other)) {
        return other.separator;
    }
    // Spaces are also found inside names, so they need more evidence: a column of numbers, or of file names.
    let is_value = |cell: &str| is_number(cell) || cell.contains('.');
    let has_values = last_records(&spaces).all(|record| spaces.cells(record).any(is_value));
    if beats_comma(&spaces) && (has_values || splits_header(&spaces, names)) { SPACES } else { b',' }
}

fn splits_header(grid: &Grid, names: &[&str]) -> bool {
    let is_expected = |cell: &str| names.iter().any(|name| same_name(cell, name));
    let names_in = |record: usize| grid.cells(record).filter(|cell| is_expected(cell)).count();
    (0..grid.len()).any(|record| !grid.is_aside(record) && names_in(record) >= 2)
}

/// How many records split into the same number of cells, two or more. Zero if as many below them do not split.
fn score(grid: &Grid) -> usize {
    let widths = (0..grid.len()).filter(|&record| !grid.is_aside(record)).map(|record| grid.width(record));
    let below_titles = widths.skip_while(|&width| width < 2);
    let alike = commonest(below_titles.clone().filter(|&width| width >= 2)).map_or(0, |(_, count)| count);
    if alike > below_titles.filter(|&width| width < 2).count() { alike } else { 0 }
}

/// Whether every comma that is left in the cells is part of a number.
fn commas_are_decimal(grid: &Grid) -> bool {
    last_records(grid).flat_map(|record| grid.cells(record)).all(|cell| !cell.contains(',') || is_number(cell))
}

/// The last few records of the sample, which are data unless the table has none.
fn last_records(grid: &Grid) -> impl Iterator<Item = usize> {
    (0..grid.len()).rev().filter(|&record| !grid.is_aside(record)).take(grid.len().div_ceil(4))
}
