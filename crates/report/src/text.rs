//! Measures, wraps and draws text.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, ScaleFont, point};

use crate::picture::{Colour, Picture, mix};

pub(crate) const INK: Colour = [24, 26, 32];

/// The second has symbols, such as arrows, that the first lacks.
static FONTS: LazyLock<[FontRef<'static>; 2]> = LazyLock::new(|| {
    [epaint_default_fonts::UBUNTU_LIGHT, epaint_default_fonts::HACK_REGULAR]
        .map(|bytes| FontRef::try_from_slice(bytes).expect("the embedded fonts are valid"))
});
/// Room on each side of a line for strokes that reach past their letter's advance.
const OVERHANG: usize = 1;

/// The size and weight of text, in pixels.
#[derive(Clone, Copy)]
pub(crate) struct Style {
    pub(crate) size: f32,
    /// The font is light, so each letter is struck twice, this far apart.
    pub(crate) weight: f32,
}

impl Style {
    pub(crate) const TITLE: Self = Self { size: 19.0, weight: 0.7 };
    pub(crate) const LABEL: Self = Self { size: 16.0, weight: 0.35 };
    pub(crate) const SMALL: Self = Self { size: 14.0, weight: 0.3 };

    pub(crate) fn line_height(self) -> usize {
        (self.size * 1.15).ceil() as usize
    }

    fn advance(self, letter: char) -> f32 {
        let font = font_of(letter).as_scaled(self.size);
        font.h_advance(font.glyph_id(letter)) + self.weight / 2.0
    }

    pub(crate) fn width(self, line: &str) -> usize {
        line.chars().map(|letter| self.advance(letter)).sum::<f32>().ceil() as usize + 2 * OVERHANG
    }
}

fn font_of(letter: char) -> &'static FontRef<'static> {
    FONTS.iter().find(|font| font.glyph_id(letter).0 != 0).unwrap_or(&FONTS[0])
}

/// The pieces of `text` after which a line may break.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive([' ', '_', '/', '\\', '\n'])
}

/// Where the lines of a label lie within its width.
#[derive(Clone, Copy)]
pub(crate) enum Align {
    Left = 0,
    Centre = 1,
    Right = 2,
}

/// Text that has been broken into lines.
pub(crate) struct Label {
    lines: Vec<String>,
    style: Style,
}

impl Label {
    /// Breaks `text` at its line ends and, to stay within `limit` pixels, between words, or inside one that is longer.
    pub(crate) fn new(text: &str, style: Style, limit: usize) -> Self {
        let mut lines = Vec::new();
        for paragraph in text.lines() {
            let paragraph = paragraph.replace(char::is_control, " ");
            let pieces = words(&paragraph).flat_map(|word| {
                let too_long = style.width(word.trim_end()) > limit;
                word.split_inclusive(move |_| too_long)
            });
            let mut line = String::new();
            for piece in pieces {
                if !line.is_empty() && style.width(format!("{line}{piece}").trim_end()) > limit {
                    lines.push(line.trim_end().to_owned());
                    line.clear();
                }
                line.push_str(piece);
            }
            lines.push(line.trim_end().to_owned());
        }
        Self { lines, style }
    }

    /// `text` on one line, however long.
    pub(crate) fn line(text: &str, style: Style) -> Self {
        Self { lines: vec![text.replace(char::is_control, " ")], style }
    }

    pub(crate) fn width(&self) -> usize {
        self.lines.iter().map(|line| self.style.width(line)).max().unwrap_or(0)
    }

    pub(crate) fn height(&self) -> usize {
        self.lines.len() * self.style.line_height()
    }

    /// Draws the label with its top left corner at `(left, top)`.
    pub(crate) fn draw(&self, picture: &mut Picture, left: usize, top: usize, align: Align, ink: Colour) {
        self.strike(align, |x, y, cover| blend(picture, left + x, top + y, ink, cover));
    }

    /// Draws the label to be read upwards, with its start at the bottom, just above `(left, bottom)`.
    pub(crate) fn draw_upwards(&self, picture: &mut Picture, left: usize, bottom: usize) {
        self.strike(Align::Left, |x, y, cover| blend(picture, left + y, bottom - 1 - x, INK, cover));
    }

    /// Gives `put` each inked pixel within the label's width and height, and how much of it is covered.
    fn strike(&self, align: Align, mut put: impl FnMut(usize, usize, f32)) {
        let (style, width, height) = (self.style, self.width(), self.height());
        for (index, line) in self.lines.iter().enumerate() {
            let mut pen = (OVERHANG + (width - style.width(line)) * align as usize / 2) as f32;
            let baseline = (index * style.line_height()) as f32 + (style.size * 0.87).round();
            for letter in line.chars() {
                let font = font_of(letter);
                for offset in [0.0, style.weight] {
                    let glyph =
                        font.glyph_id(letter).with_scale_and_position(style.size, point(pen + offset, baseline));
                    let Some(outline) = font.outline_glyph(glyph) else { continue };
                    let corner = outline.px_bounds().min;
                    outline.draw(|x, y, cover| {
                        let (x, y) = (corner.x + x as f32, corner.y + y as f32);
                        if (0.0..width as f32).contains(&x) && (0.0..height as f32).contains(&y) {
                            put(x as usize, y as usize, cover.min(1.0));
                        }
                    });
                }
                pen += style.advance(letter);
            }
        }
    }
}

fn blend(picture: &mut Picture, x: usize, y: usize, ink: Colour, cover: f32) {
    picture.set(x, y, mix(picture.get(x, y), ink, cover));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_keeps_every_letter_and_the_limit() {
        let text = "unit 3 → floor_hue\nphotos/averyveryveryverylongfilename.png";
        for limit in [30, 70, 150, 1000] {
            let label = Label::new(text, Style::LABEL, limit);
            assert!(label.width() <= limit, "{:?}", label.lines);
            assert_eq!(label.lines.concat().replace(' ', ""), text.replace([' ', '\n'], ""));
        }
        assert_eq!(Label::new("floor_hue of it", Style::LABEL, 55).lines, ["floor_", "hue of", "it"]);
    }

    #[test]
    fn a_label_holds_all_the_ink_of_its_letters() {
        let ink = |label: Label| {
            let mut total = 0.0;
            label.strike(Align::Left, |_, _, cover| total += cover);
            total
        };
        for letter in ["j", "f", "_", "Q", "(", "é", "→"] {
            let roomy = Label::new(&format!("\n   {letter}\u{a0}\u{a0}.\n\n"), Style::LABEL, 500);
            let share = ink(Label::line(letter, Style::LABEL)) / (ink(roomy) - ink(Label::line(".", Style::LABEL)));
            assert!((share - 1.0).abs() < 0.03, "{letter}: {share}");
        }
    }
}
