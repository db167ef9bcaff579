//! Measures, wraps and draws text.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, ScaleFont, point};

use crate::picture::Colour;

pub(crate) const INK: Colour = [24, 26, 32];

/// The second has symbols, such as arrows, that the first lacks.
pub(crate) static FONTS: LazyLock<[FontRef<'static>; 2]> = LazyLock::new(|| {
    [epaint_default_fonts::UBUNTU_LIGHT, epaint_default_fonts::HACK_REGULAR]
        .map(|bytes| FontRef::try_from_slice(bytes).expect("the embedded fonts are valid"))
});
/// Room on each side of a line for strokes that reach past their letter's advance.
const OVERHANG: usize = 1;

/// The size and weight of text, in pixels.
#[derive(Clone, Copy, Debug)]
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

    /// The size as other formats give it: that of an em, and not from the ascent to the descent.
    pub(crate) fn em(self) -> f32 {
        (10.0 * self.em_in(&FONTS[0])).round() / 10.0
    }

    pub(crate) fn em_in(self, font: &FontRef) -> f32 {
        self.size * font.units_per_em().expect("the embedded fonts are valid") / font.height_unscaled()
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
    &FONTS[font_number(letter)]
}

pub(crate) fn font_number(letter: char) -> usize {
    FONTS.iter().position(|font| font.glyph_id(letter).0 != 0).unwrap_or(0)
}

/// The pieces of `text` after which a line may break.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive([' ', '_', '/', '\\', '\n'])
}

/// Where the lines of a label lie within its width.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Align {
    Left = 0,
    Centre = 1,
    Right = 2,
}

/// Text that has been broken into lines.
#[derive(Clone, Debug)]
pub(crate) struct Label {
    lines: Vec<String>,
    pub(crate) style: Style,
}

/// One line, and its place from the top left corner of its label.
pub(crate) struct Line<'a> {
    pub(crate) text: &'a str,
    pub(crate) start: f32,
    pub(crate) width: f32,
    pub(crate) baseline: f32,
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

    pub(crate) fn lines(&self, align: Align) -> impl Iterator<Item = Line<'_>> {
        let (style, width) = (self.style, self.width());
        self.lines.iter().enumerate().map(move |(index, text)| Line {
            text,
            start: (OVERHANG + (width - style.width(text)) * align as usize / 2) as f32,
            width: (style.width(text) - 2 * OVERHANG) as f32,
            baseline: (index * style.line_height()) as f32 + (style.size * 0.87).round(),
        })
    }

    /// Gives `put` each inked pixel within the label's width and height, and how much of it is covered.
    pub(crate) fn strike(&self, align: Align, mut put: impl FnMut(usize, usize, f32)) {
        let (style, width, height) = (self.style, self.width(), self.height());
        for Line { text, start: mut pen, baseline, .. } in self.lines(align) {
            for letter in text.chars() {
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
