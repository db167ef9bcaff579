//! Putting a table of factors in the order of a file of codes, by the names of their rows.

use std::collections::HashSet;
use std::path::Path;

use ndarray::Axis;

use super::index::{Index, Match};
use crate::error::{Error, Result, some_of};
use crate::matrix::{self, ROW_NAMES, Reading};
use crate::table::same_name;
use crate::{Codes, Dataset, FactorTable, Table};

/// Headings of a column that names the rows even if a name repeats.
const FILE_NAMES: [&str; 4] = ["file", "file_name", "file_path", "path"];
/// Headings of a column that counts lines, so that its numbers are not the names of files.
const COUNTERS: [&str; 5] = ["#", "index", "level_0", "idx", "row"];

/// A column that may say which input each row is of.
struct Key {
    heading: String,
    names: Vec<String>,
    /// Whether the heading says so, or is missing as that of an index is.
    is_headed: bool,
    is_text: bool,
}

/// Reads codes, and factors in the same order. Where both name their rows, the names decide; otherwise position does.
///
/// `list` is a table that names the rows of an array of codes.
pub fn read_joined(codes_path: &Path, list: Option<&Path>, factors_path: &Path) -> Result<(Codes, FactorTable)> {
    let (codes, table) = matrix::codes_and_table(codes_path)?;
    let rows = codes.values.dim().0;
    let (mut factors, theirs) = matrix::factors(factors_path, Reading::for_rows(rows))?;
    let theirs = theirs.as_ref().map(keys).unwrap_or_default();
    if theirs.is_empty() {
        return Ok((codes, factors));
    }
    let table = table.map(Ok).or_else(|| list.map(Table::read)).transpose()?;
    if let Some(list) = table.as_ref().filter(|list| list.rows().len() != rows) {
        let problem =
            format!("it does not list the {rows} rows of {}. Remove it, or encode again", codes_path.display());
        return Err(Error::invalid(list.path(), problem));
    }
    let ours = table.as_ref().map(keys).unwrap_or_default();
    match common_key(&ours, &theirs) {
        Some((ours, theirs)) if ours.names == theirs.names => {}
        Some((ours, theirs)) => {
            let places = places(ours, theirs, codes_path, factors_path)?;
            factors.values = factors.values.select(Axis(0), &places);
        }
        None => tracing::info!(
            "{}: matched to the rows of {} by position, since they have no column of names in common",
            factors_path.display(),
            codes_path.display()
        ),
    }
    Ok((codes, factors))
}

/// Reads the codes of every row of a dataset, in its order. A table may name the rows, by their files or numbers.
pub fn read_codes_of(path: &Path, dataset: &Dataset) -> Result<Codes> {
    let (mut codes, table) = matrix::codes_and_table(path)?;
    let key = |heading: &str, names, is_text| Key { heading: heading.to_owned(), names, is_headed: true, is_text };
    let files: Vec<_> = (0..dataset.len()).map_while(|row| dataset.row_name(row).map(str::to_owned)).collect();
    let mut ours = vec![key("row", (0..dataset.len()).map(|row| row.to_string()).collect(), false)];
    ours.extend((!files.is_empty()).then(|| key("file", files, true)));
    let theirs = table.as_ref().map(keys).unwrap_or_default();
    if let Some((ours, theirs)) = common_key(&ours, &theirs) {
        codes.values = codes.values.select(Axis(0), &places(ours, theirs, Path::new(dataset.name()), path)?);
    }
    let (found, name, rows) = (codes.values.dim().0, dataset.name(), dataset.len());
    if found != rows {
        let problem = format!("has codes for {found} rows, and {name} has {rows}. Give those of every row, in order");
        return Err(Error::invalid(path, problem));
    }
    Ok(codes)
}

/// The columns whose cells all differ and are words, or numbers under a usual heading; and those headed as files.
fn keys(table: &Table) -> Vec<Key> {
    let key = |column: usize| {
        let heading = table.header().map_or("", |header| &header[column]);
        let is_text = table.rows().any(|row| matches!(row.number(column), Ok(None)));
        let is_headed = is_among(heading, &ROW_NAMES) || (is_text && column == 0 && heading.is_empty());
        let mut seen = HashSet::new();
        let all_differ = (is_text || is_headed) && table.rows().all(|row| seen.insert(row.get(column)));
        (all_differ || is_among(heading, &FILE_NAMES)).then(|| {
            let names = table.rows().map(|row| plain(row.get(column))).collect();
            Key { heading: heading.to_owned(), names, is_headed, is_text }
        })
    };
    (0..table.width()).filter_map(key).collect()
}

fn is_among(heading: &str, headings: &[&str]) -> bool {
    headings.iter().any(|other| same_name(heading, other))
}

/// With forward slashes, and without the apostrophe that keeps a spreadsheet from taking a name for a formula.
fn plain(name: &str) -> String {
    name.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@'])).unwrap_or(name).replace('\\', "/")
}

impl Key {
    /// The row of this column that each of the `other`'s names means.
    fn find(&self, other: &Self) -> Vec<Match> {
        let index = Index::new(self.names.len(), &self.names);
        other.names.iter().map(|name| index.by_name(name)).collect()
    }
}

/// The two columns that have most names in common. Words come before numbers, which may only count the lines.
fn common_key<'a>(ours: &'a [Key], theirs: &'a [Key]) -> Option<(&'a Key, &'a Key)> {
    let pairs = ours.iter().flat_map(|ours| theirs.iter().map(move |theirs| (ours, theirs)));
    let ranked = pairs.filter_map(|(ours, theirs)| {
        let is_text = ours.is_text && theirs.is_text;
        let are_headed = ours.is_headed && theirs.is_headed;
        let are_alike = is_text || same_name(&ours.heading, &theirs.heading);
        let count = ours.find(theirs).into_iter().filter(|&row| row != Match::Nothing).count();
        // Numbers may be the names of files without their endings.
        let are_stems = ours.is_text && count == ours.names.len() && !is_among(&theirs.heading, &COUNTERS);
        let is_key = if are_alike { count > 0 || are_headed } else { are_stems };
        is_key.then_some(((ours.is_text, count, is_text), ours, theirs))
    });
    ranked.max_by_key(|ranked| ranked.0).map(|(_, ours, theirs)| (ours, theirs))
}

/// For each row of the codes, its place among the factors.
fn places(ours: &Key, theirs: &Key, codes: &Path, factors: &Path) -> Result<Vec<usize>> {
    let column = if theirs.heading.is_empty() { "1".to_owned() } else { format!("`{}`", theirs.heading) };
    let codes = codes.display();
    let refuse = |problem: String| {
        Error::invalid(
            factors,
            format!("{problem}. Correct the names, or remove that column to match rows by position"),
        )
    };
    let (mut places, mut unused) = (vec![None; ours.names.len()], Vec::new());
    for (place, (row, name)) in ours.find(theirs).into_iter().zip(&theirs.names).enumerate() {
        match row {
            Match::Row(row) if places[row].is_none() => places[row] = Some(place),
            Match::Row(_) => return Err(refuse(format!("column {column} names {name} twice"))),
            Match::Nothing => unused.push(name),
            _ => return Err(refuse(format!("{name} in column {column} fits several rows of {codes}"))),
        }
    }
    let missing = ours.names.iter().zip(&places).filter(|(_, place)| place.is_none());
    let missing: Vec<_> = missing.map(|(name, _)| name).collect();
    if !missing.is_empty() {
        return Err(refuse(format!("column {column} has no line for these rows of {codes}: {}", some_of(&missing))));
    }
    tracing::info!("{}: matched to the rows of {codes} by column {column}", factors.display());
    if !unused.is_empty() {
        tracing::warn!("{}: ignoring the lines that have no codes: {}", factors.display(), some_of(&unused));
    }
    Ok(places.into_iter().flatten().collect())
}
