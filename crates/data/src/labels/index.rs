//! Finding the row that a cell of a table means.

use std::collections::HashMap;

use crate::whole_number;

/// The rows of a dataset, by number and by every way that people write a file's name.
pub(crate) struct Index<'a> {
    pub(super) rows: usize,
    pub(super) names: &'a [String],
    exact: HashMap<&'a str, usize>,
    /// Lower-case paths and bare names, with and without the extension. `None` where several files share one.
    loose: HashMap<String, Option<usize>>,
}

/// What a cell refers to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Match {
    Row(usize),
    Several,
    Nothing,
}

impl<'a> Index<'a> {
    /// `names` is empty for a dataset whose rows have none.
    pub(crate) fn new(rows: usize, names: &'a [String]) -> Self {
        let mut loose = HashMap::new();
        for (row, name) in names.iter().enumerate() {
            let path = name.to_lowercase();
            let bare = path.rsplit('/').next().unwrap_or_default();
            let stems = [&path, bare].map(|form| form.rsplit_once('.').map_or(form, |(stem, _)| stem));
            for form in [&path, bare, stems[0], stems[1]] {
                let owner = loose.entry(form.to_owned()).or_insert(Some(row));
                *owner = owner.filter(|&owner| owner == row);
            }
        }
        Self { rows, names, exact: names.iter().map(String::as_str).zip(0..).collect(), loose }
    }

    pub(super) fn by_number(&self, cell: &str) -> Match {
        whole_number(cell).filter(|&row| row < self.rows).map_or(Match::Nothing, Match::Row)
    }

    /// A path may start further up than the folder does, so its leading parts are dropped one by one.
    pub(super) fn by_name(&self, cell: &str) -> Match {
        let path = cell.replace('\\', "/");
        let mut rest = path.as_str();
        loop {
            if let Some(&row) = self.exact.get(rest) {
                return Match::Row(row);
            }
            // `dog/1.jpg` is not `cat/1.jpg`: what is left of a longer path must be the whole of a file's.
            let is_whole =
                |row: usize| rest.len() == path.len() || rest.contains('/') || !self.names[row].contains('/');
            match self.loose.get(&rest.to_lowercase()) {
                Some(&Some(row)) if is_whole(row) => return Match::Row(row),
                Some(None) if rest.len() == path.len() => return Match::Several,
                _ => {}
            }
            match rest.split_once('/') {
                Some((_, shorter)) => rest = shorter,
                None => return Match::Nothing,
            }
        }
    }

    /// How to call a row in a message.
    pub(super) fn describe(&self, row: usize) -> String {
        self.names.get(row).cloned().unwrap_or_else(|| format!("row {row}"))
    }
}
