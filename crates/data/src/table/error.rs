//! Why a table cannot be read.

use std::path::{Path, PathBuf};

/// A table that cannot be read. The message names the file, the cause, and the line where there is one.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct TableError {
    path: PathBuf,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("{0}")]
    Io(std::io::Error),
    #[error("a table can hold at most 2 GiB of text; save it as .npy")]
    TooLarge,
    #[error("line {line} is not UTF-8 text; save the file as \"CSV UTF-8\"")]
    NotText { line: usize },
    #[error(
        "`:{0}` is not understood. After a table's path and a colon come, with commas between them, any of \
         separator=comma|semicolon|tab|bar|space, header=yes|no and decimal=point|comma"
    )]
    Dialect(String),
    #[error("line {line} is not one JSON object (see its column {column}); JSON Lines have one on each line")]
    NotAnObject { line: usize, column: usize },
    #[error("JSON is read only as .jsonl, with an object on each line; `jq -c '.[]' FILE` makes that of a list")]
    Json,
    #[error("the table has no rows of data")]
    Empty,
    #[error("line {line} opens a quotation mark that does not close its cell; remove it or close it")]
    OpenQuote { line: usize },
    #[error(
        "line {line} has {found} cells, but line {first} has {expected}; name every column, put quotes around a cell \
         that holds the separator, and start a title or note with #"
    )]
    TooManyCells { line: usize, found: usize, first: usize, expected: usize },
    #[error(
        "line {line} could be two columns, or one with a decimal comma; name both columns in a header, or add \
         `:separator=comma` or `:decimal=comma` to the path"
    )]
    OneOrTwoColumns { line: usize },
    #[error(
        "line {line}: the mark in `{text}` could separate decimals or thousands; save numbers with a decimal point \
         and without thousands separators, or add `:decimal=point` or `:decimal=comma` to the path"
    )]
    AmbiguousNumber { line: usize, text: String },
}

impl Problem {
    pub(super) fn at(self, path: &Path) -> TableError {
        TableError { path: path.to_owned(), problem: self }
    }
}
