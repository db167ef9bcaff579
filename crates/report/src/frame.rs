//! The title and the row and column labels around a grid of cells.

use crate::Drawing;
use crate::text::{Align, INK, Label, Style, words};

pub(crate) const MARGIN: usize = 16;
/// Between a label and the grid.
const SPACING: usize = 8;
/// Row labels wrap at this width.
const ROW_LABEL_WIDTH: usize = 240;
/// A title may make a figure this wide before it wraps.
const TITLE_WIDTH: usize = 520;

/// What a figure wants around its grid.
pub(crate) struct Frame<'a> {
    pub(crate) title: &'a str,
    pub(crate) rows: Vec<&'a str>,
    pub(crate) columns: &'a [String],
    pub(crate) column_count: usize,
    pub(crate) style: Style,
    /// Width and height of a cell. Rows grow if a label needs it.
    pub(crate) cell: (usize, usize),
    /// Between cells.
    pub(crate) gap: usize,
    /// Width and height to keep free to the right of the grid.
    pub(crate) aside: (usize, usize),
}

/// A drawing with everything but the cells, and where those go.
pub(crate) struct Page {
    pub(crate) drawing: Drawing,
    /// The top left corner of the grid.
    pub(crate) origin: (usize, usize),
    /// From one cell to the next, across and down.
    pub(crate) pitch: (usize, usize),
}

impl Page {
    /// The top left corner of a cell.
    pub(crate) fn corner(&self, row: usize, column: usize) -> (usize, usize) {
        (self.origin.0 + column * self.pitch.0, self.origin.1 + row * self.pitch.1)
    }
}

impl Frame<'_> {
    pub(crate) fn draw(&self) -> Page {
        let spaced = |extent: usize| if extent == 0 { 0 } else { extent + SPACING };
        let rows: Vec<Label> = self.rows.iter().map(|text| Label::new(text, self.style, ROW_LABEL_WIDTH)).collect();
        let cell = (self.cell.0.max(self.style.line_height()), self.cell.1.max(largest(&rows, Label::height)));
        let pitch = (cell.0 + self.gap, cell.1 + self.gap);
        let (columns, upwards) = self.column_labels(cell.0);

        let left = MARGIN + spaced(largest(&rows, Label::width));
        let right = left + (self.column_count * pitch.0).saturating_sub(self.gap) + self.aside.0;
        let title = self.title_labels((right - MARGIN).max(TITLE_WIDTH));
        let title_height = spaced(spaced(title.iter().map(Label::height).sum()));
        let top = MARGIN + title_height + spaced(largest(&columns, if upwards { Label::width } else { Label::height }));
        let bottom = top + (rows.len() * pitch.1).saturating_sub(self.gap).max(self.aside.1);
        let mut drawing = Drawing::blank(right.max(MARGIN + largest(&title, Label::width)) + MARGIN, bottom + MARGIN);

        let mut y = MARGIN;
        for label in &title {
            drawing.write(label, MARGIN, y, Align::Left, INK);
            y += label.height();
        }
        for (row, label) in rows.iter().enumerate().filter(|(_, label)| label.width() > 0) {
            let y = top + row * pitch.1 + (cell.1 - label.height()) / 2;
            drawing.write(label, left - SPACING - label.width(), y, Align::Right, INK);
        }
        for (column, label) in columns.iter().enumerate() {
            let x = left + column * pitch.0;
            if upwards {
                drawing.write_upwards(label, x + (cell.0 - label.height()) / 2, top - SPACING);
            } else {
                let y = top - SPACING / 2 - label.height();
                drawing.write(label, x + (cell.0 - label.width()) / 2, y, Align::Centre, INK);
            }
        }
        Page { drawing, origin: (left, top), pitch }
    }

    /// The first line of the title is its heading, and the others are a caption.
    fn title_labels(&self, width: usize) -> [Label; 2] {
        let (heading, caption) = self.title.split_once('\n').unwrap_or((self.title, ""));
        [Label::new(heading, Style::TITLE, width), Label::new(caption, Style::LABEL, width)]
    }

    /// The column labels, each no wider than `width`, and whether they have to be turned to read upwards.
    fn column_labels(&self, width: usize) -> (Vec<Label>, bool) {
        let texts = &self.columns[..self.columns.len().min(self.column_count)];
        let room = width.saturating_sub(2);
        for style in [self.style, Style::SMALL] {
            let words_fit = texts.iter().flat_map(|text| words(text)).all(|word| style.width(word.trim_end()) <= room);
            let labels: Vec<Label> = texts.iter().map(|text| Label::new(text, style, room)).collect();
            if words_fit && largest(&labels, Label::height) <= 4 * style.line_height() {
                return (labels, false);
            }
        }
        let turned = |text: &String| {
            let longest_word = words(text).map(|word| self.style.width(word)).max().unwrap_or(0).min(320);
            let limits = [160, 320, 640].into_iter().map(|limit| longest_word.max(limit));
            let mut wrapped = limits.map(|limit| Label::new(text, self.style, limit));
            wrapped.find(|label| label.height() <= room).unwrap_or_else(|| Label::line(text, self.style))
        };
        (texts.iter().map(turned).collect(), true)
    }
}

fn largest(labels: &[Label], extent: fn(&Label) -> usize) -> usize {
    labels.iter().map(extent).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::picture::WHITE;

    #[test]
    fn labels_stay_out_of_the_grid_the_margin_and_each_other() {
        let long = "a_rather long/label ".repeat(6);
        let unbroken = "W".repeat(60);
        for text in ["x", "floor_hue", "two\nlines", &long, &unbroken] {
            for cell in [(1, 1), (30, 18), (96, 96)] {
                // Only the middle row and column are labelled, so ink beside the others has strayed.
                let columns = ["", text, ""].map(String::from);
                let (rows, style) = (vec!["", text, ""], Style::LABEL);
                let page =
                    Frame { title: "", rows, columns: &columns, column_count: 3, style, cell, gap: 2, aside: (0, 0) }
                        .draw();
                let (picture, (left, top), from, to) =
                    (&page.drawing.render(), page.origin, page.corner(1, 1), page.corner(2, 2));
                let all = (0..picture.height()).flat_map(|y| (0..picture.width()).map(move |x| (x, y)));
                let inked: Vec<_> = all.filter(|&(x, y)| picture.get(x, y) != WHITE).collect();
                let beside = |&(x, y): &(usize, usize)| (MARGIN..left).contains(&x) && (from.1..to.1).contains(&y);
                let above = |&(x, y): &(usize, usize)| (MARGIN..top).contains(&y) && (from.0..to.0).contains(&x);
                assert!(inked.iter().any(beside) && inked.iter().any(above), "{text} {cell:?}");
                assert!(inked.iter().all(|at| beside(at) || above(at)), "{text} {cell:?}");
            }
        }
    }
}
