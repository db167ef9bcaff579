//! Labelled grids of pictures.

use crate::frame::Frame;
use crate::picture::WHITE;
use crate::text::Style;
use crate::{Drawing, Picture};

/// Pictures are enlarged by the largest whole factor that keeps them within this many pixels.
const SIDE: usize = 96;
const GAP: usize = 4;
/// Outlines pictures that would otherwise melt into the page.
const OUTLINE: [u8; 3] = [222, 224, 228];

/// A grid of pictures with a title, and labels for its rows and columns.
#[derive(Clone, Debug, Default)]
pub struct Sheet {
    /// The first line is the heading, and any others are a caption. May be empty.
    pub title: String,
    /// May be empty.
    pub columns: Vec<String>,
    /// Each row's label and pictures. Rows may differ in length.
    pub rows: Vec<(String, Vec<Picture>)>,
}

impl Sheet {
    /// An unlabelled sheet, about as wide as it is high.
    pub fn grid(title: String, pictures: &[Picture]) -> Self {
        let per_row = pictures.len().isqrt().max(8);
        let rows = pictures.chunks(per_row).map(|row| (String::new(), row.to_vec()));
        Self { title, columns: Vec::new(), rows: rows.collect() }
    }

    /// Draws the sheet. Small pictures are enlarged without smoothing, and long labels are wrapped or turned.
    pub fn render(&self) -> Picture {
        self.draw().render()
    }

    /// As [`Self::render`], for any format.
    pub fn draw(&self) -> Drawing {
        let pictures = || self.rows.iter().flat_map(|(_, pictures)| pictures);
        let zoom = |picture: &Picture| (SIDE / picture.width().max(picture.height()).max(1)).max(1);
        let longest = |side: fn(&Picture) -> usize| pictures().map(|picture| side(picture) * zoom(picture)).max();
        let mut page = Frame {
            title: &self.title,
            rows: self.rows.iter().map(|(label, _)| label.as_str()).collect(),
            columns: &self.columns,
            column_count: self.rows.iter().map(|(_, pictures)| pictures.len()).fold(self.columns.len(), usize::max),
            style: Style::LABEL,
            cell: (longest(Picture::width).unwrap_or(SIDE), longest(Picture::height).unwrap_or(0)),
            gap: GAP,
            aside: (0, 0),
        }
        .draw();

        for (row, (_, pictures)) in self.rows.iter().enumerate() {
            for (column, picture) in pictures.iter().enumerate().filter(|(_, p)| p.width() * p.height() > 0) {
                let (width, height) = (picture.width() * zoom(picture), picture.height() * zoom(picture));
                let (x, y) = page.corner(row, column);
                let (x, y) = (x + (page.pitch.0 - GAP - width) / 2, y + (page.pitch.1 - GAP - height) / 2);
                if picture.get(0, 0).iter().zip(WHITE).all(|(value, white)| white - value < 24) {
                    page.drawing.fill(x - 1, y - 1, width + 2, height + 2, OUTLINE);
                }
                page.drawing.paste(picture, x, y, zoom(picture));
            }
        }
        page.drawing
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::MARGIN;

    #[test]
    fn pictures_are_enlarged_in_place_and_unchanged() {
        let ramp = Picture::new(32, 32, 1, (0..1024).map(|i| (i % 199) as u8).collect());
        let red = Picture::new(1, 1, 3, vec![200, 0, 0]);
        let rows = vec![(String::new(), vec![red.clone()]), (String::new(), vec![red, ramp.clone()])];
        let sheet = Sheet { rows, ..Sheet::default() }.render();
        let second = MARGIN + 96 + GAP;
        assert_eq!([sheet.width(), sheet.height()], [second + 96 + MARGIN; 2]);
        assert_eq!([sheet.get(MARGIN, MARGIN), sheet.get(second, MARGIN)], [[200, 0, 0], WHITE]);
        for (x, y) in (0..96 * 96).map(|i| (i % 96, i / 96)) {
            assert_eq!(sheet.get(second + x, second + y), ramp.get(x / 3, y / 3));
        }
    }

    #[test]
    fn an_svg_has_the_labels_as_text_and_the_pictures_as_they_are() {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let ramp = Picture::new(2, 2, 1, vec![0, 50, 100, 150]);
        let rows = vec![("<b> & c".to_owned(), vec![ramp.clone()])];
        let svg = Sheet { title: "Größe".into(), rows, ..Sheet::default() }.draw().to_svg().unwrap();
        assert!(svg.contains(">Größe</text>") && svg.contains(">&lt;b&gt; &amp; c</text>"), "{svg}");
        assert!(
            svg.contains(r#"width="96" height="96""#) && svg.contains(&BASE64_STANDARD.encode(ramp.to_png().unwrap()))
        );
    }

    #[test]
    fn a_long_title_wraps_and_an_empty_sheet_still_encodes() {
        let size = |title: String| Sheet { title, ..Sheet::default() }.render();
        let (short, long) = (size("word".into()), size("word ".repeat(100)));
        assert!(long.width() < 600 && long.height() > short.height() + 100, "{short:?} {long:?}");
        assert!(size(String::new()).to_png().is_ok());
    }
}
