//! Pairs of rows from a table, for the weakly supervised methods.

use std::path::Path;

use super::index::{Index, Match};
use crate::Table;
use crate::error::{Error, Result};

const HEADINGS: [[&str; 2]; 3] = [["first", "second"], ["source", "target"], ["a", "b"]];

/// Reads two columns of row numbers or file names: those with known headings, or else the first two.
pub(crate) fn read_pairs(path: &Path, index: &Index) -> Result<Vec<(usize, usize)>> {
    let table = Table::read_expecting(path, HEADINGS.as_flattened())?;
    if table.width() < 2 {
        return Err(Error::invalid(path, "pairs need two columns, of file names or of row numbers"));
    }
    let headed = HEADINGS.iter().find_map(|[first, second]| Some([table.column(first)?, table.column(second)?]));
    let columns = headed.unwrap_or([0, 1]);
    let find = |cell: &str| match (index.by_name(cell), index.by_number(cell)) {
        (Match::Row(named), Match::Row(numbered)) if named != numbered => Err(format!(
            "`{cell}` may be row {numbered} or the file {}; write file names with their extension",
            index.describe(named)
        )),
        (Match::Row(row), _) | (Match::Nothing, Match::Row(row)) => Ok(row),
        (Match::Several, _) => Err(format!("several files are called {cell}; give its path")),
        _ => Err(format!("`{cell}` is neither a file of the dataset nor a row from 0 to {}", index.rows - 1)),
    };

    let mut pairs = Vec::new();
    // With words in every cell, the first pair of a table without a header looks like one.
    if let (None, Some(header)) = (headed, table.header()) {
        pairs.extend(find(&header[0]).ok().zip(find(&header[1]).ok()));
    }
    for record in table.rows() {
        let [first, second] = columns.map(|column| {
            find(record.get(column))
                .map_err(|problem| Error::invalid(path, format!("line {}: {problem}", record.line())))
        });
        pairs.push((first?, second?));
    }
    Ok(pairs)
}
