//! Text split into records and cells, before anything is known of their meaning.

use super::error::Problem;
use super::number::is_number;

/// The separator that stands for any run of spaces and tabs.
pub(super) const SPACES: u8 = b' ';

/// The records of a file that are not empty, with their cells trimmed and packed into one string.
#[derive(Debug)]
pub(super) struct Grid {
    pub(super) separator: u8,
    text: String,
    /// Where each cell starts in `text`, and where the last one ends.
    cell_starts: Vec<u32>,
    /// Where each record starts in `cell_starts`, and where the last one ends.
    record_starts: Vec<u32>,
    lines: Vec<u32>,
    /// The first line with a cell whose quotation marks swallow the lines after it.
    open_quote: Option<usize>,
}

impl Grid {
    pub(super) fn empty(separator: u8) -> Self {
        let (cell_starts, record_starts) = (vec![0], vec![0]);
        Self { separator, text: String::new(), cell_starts, record_starts, lines: Vec::new(), open_quote: None }
    }

    /// Splits the first `limit` records of `text`, which starts on line `first_line` of its file.
    pub(super) fn new(text: &str, first_line: usize, separator: u8, limit: usize) -> Self {
        let mut grid = Self::empty(separator);
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(separator)
            .from_reader(text.as_bytes());
        let mut record = csv::StringRecord::new();
        let (mut start, mut line) = (0, first_line);
        // The reader has nothing to refuse: the text is in memory, it is valid UTF-8, and records may differ in length.
        while grid.len() < limit && reader.read_record(&mut record).unwrap_or(false) {
            let end = reader.position().byte() as usize;
            let source = text[start..end].trim_start_matches('\n');
            line += end - start - source.len();
            if source.trim_end().contains('\n') && has_stray_quote(source, separator) {
                grid.open_quote.get_or_insert(line);
            }
            grid.push(&record, line);
            line += source.matches('\n').count();
            start = end;
        }
        grid
    }

    pub(super) fn push(&mut self, record: &csv::StringRecord, line: usize) {
        if record.iter().all(|cell| cell.trim().is_empty()) {
            return;
        }
        for cell in record {
            if self.separator == SPACES {
                cell.split('\t').filter(|part| !part.is_empty()).for_each(|part| self.push_cell(part));
            } else {
                self.push_cell(cell);
            }
        }
        self.record_starts.push(self.cell_starts.len() as u32 - 1);
        self.lines.push(line as u32);
    }

    fn push_cell(&mut self, cell: &str) {
        // The reader keeps the quotes of `a, "b"` and of the spreadsheet's text formula `="b"`.
        let trimmed = cell.trim();
        let opening = if cell.starts_with(' ') { "\"" } else { "=\"" };
        let unquoted = trimmed.strip_prefix(opening).and_then(|rest| rest.strip_suffix('"'));
        self.text.push_str(unquoted.unwrap_or(trimmed));
        self.cell_starts.push(self.text.len() as u32);
    }

    pub(super) fn check_quotes(&self) -> Result<(), Problem> {
        self.open_quote.map_or(Ok(()), |line| Err(Problem::OpenQuote { line }))
    }

    /// The number of records.
    pub(super) fn len(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn line(&self, record: usize) -> usize {
        self.lines[record] as usize
    }

    /// The number of cells in a record, empty ones included.
    pub(super) fn width(&self, record: usize) -> usize {
        (self.record_starts[record + 1] - self.record_starts[record]) as usize
    }

    /// The number of cells in a record up to its last one that is not empty.
    pub(super) fn reach(&self, record: usize) -> usize {
        (0..self.width(record)).rfind(|&column| !self.cell(record, column).is_empty()).map_or(0, |last| last + 1)
    }

    /// The number of cells in a record that are not empty.
    pub(super) fn filled(&self, record: usize) -> usize {
        self.cells(record).filter(|cell| !cell.is_empty()).count()
    }

    /// A cell's text: empty past the end of its record.
    pub(super) fn cell(&self, record: usize, column: usize) -> &str {
        if column >= self.width(record) {
            return "";
        }
        let cell = self.record_starts[record] as usize + column;
        &self.text[self.cell_starts[cell] as usize..self.cell_starts[cell + 1] as usize]
    }

    pub(super) fn cells(&self, record: usize) -> impl Iterator<Item = &str> + Clone {
        (0..self.width(record)).map(move |column| self.cell(record, column))
    }

    /// Whether a record is no part of the table: a comment, a rule such as `---,---`, or a fence of backticks.
    pub(super) fn is_aside(&self, record: usize) -> bool {
        let is_stroke = |cell: &str| cell.bytes().all(|byte| b"-=".contains(&byte));
        // A short row of signs is a row of classes, unless it lies right below the header.
        let is_long = || self.cells(record).any(|cell| cell.len() >= 3);
        let above_numbers = || record == 1 && self.len() > 2 && self.width(2) > 1 && self.cells(2).any(is_number);
        self.is_comment(record)
            || self.cell(record, 0).starts_with("```")
            || (self.cells(record).all(is_stroke) && (is_long() || above_numbers()))
    }

    /// Whether a record is a `#` comment, and not a row whose first cell is like `#ff0000`, `#1.png` or `#N/A`.
    pub(super) fn is_comment(&self, record: usize) -> bool {
        let Some(rest) = self.cell(record, 0).strip_prefix('#') else { return false };
        let wider_nearby =
            || [record.saturating_sub(1), self.len() / 2].into_iter().any(|other| self.filled(other) > 1);
        rest.starts_with([' ', '#'])
            || (rest.is_empty() && self.separator == SPACES)
            || (self.filled(record) == 1 && wider_nearby())
    }
}

/// Whether a quoted cell of this record never closes, or closes in the middle of another cell.
fn has_stray_quote(source: &str, separator: u8) -> bool {
    // Every second piece lies outside quotes. After a closing quote comes a separator, a line end, or a doubled quote.
    let ends_cell = |after: &str| after.bytes().next().is_none_or(|next| next == separator || b" \n".contains(&next));
    source.matches('"').count() % 2 == 1 || !source.split('"').skip(2).step_by(2).all(ends_cell)
}

/// The most frequent of `widths` and its count. Of equally frequent ones, the one that comes last.
pub(super) fn commonest(widths: impl Iterator<Item = usize> + Clone) -> Option<(usize, usize)> {
    widths
        .clone()
        .map(|width| (width, widths.clone().filter(|&other| other == width).count()))
        .max_by_key(|pair| pair.1)
}
