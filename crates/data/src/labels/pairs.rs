//! Pairs of rows from a table, for the weakly supervised methods.

use std::path::Path;

use super::index::{Index, Match};
use crate::Table;
use crate::error::{Error, Result};

const HEADINGS: [[&str; 2]; 2] = [["first", "second"], ["source", "target"]];

/// Reads two columns of row numbers or file names: those with known headings, or else the first two.
pub(crate) fn read_pairs(path: &Path, index: &Index) -> Result<Vec<(usize, usize)>> {
    let table = Table::read_expecting(path, HEADINGS.as_flattened())?;
    if table.width() < 2 {
        return Err(Error::invalid(path, "pairs need two columns, of file names or of row numbers"));
    }
    let headed = HEADINGS.iter().find_map(|[first, second]| Some([table.column(first)?, table.column(second)?]));
    let [first, second] = headed.unwrap_or([0, 1]);
    let pair = |first: &str, second: &str, line: usize| {
        let row = |cell| find(cell, index).map_err(|problem| Error::invalid(path, format!("line {line}: {problem}")));
        Ok((row(first)?, row(second)?))
    };

    // With words in every cell, the first pair of a table without a header looks like one.
    let header =
        table.header().filter(|header| headed.is_none() && header[..2].iter().any(|cell| find(cell, index).is_ok()));
    let opening = header.map(|header| pair(&header[0], &header[1], 1));
    opening.into_iter().chain(table.rows().map(|row| pair(row.get(first), row.get(second), row.line()))).collect()
}

fn find(cell: &str, index: &Index) -> Result<usize, String> {
    match (index.by_name(cell), index.by_number(cell)) {
        (Match::Row(named), Match::Row(numbered)) if named != numbered => {
            let file = index.describe(named);
            Err(format!("`{cell}` may be row {numbered} or the file {file}; write file names, with their extension"))
        }
        (Match::Row(row), _) | (Match::Nothing, Match::Row(row)) => Ok(row),
        (Match::Pages(..), _) => Err(format!("{cell} has several pages; name one, as in {cell}#1")),
        (Match::Several, _) => Err(format!("several files are called {cell}; give its path")),
        _ => Err(format!("`{cell}` is neither a file of the dataset nor a row from 0 to {}", index.rows - 1)),
    }
}
