//! A figure as a list of marks, which becomes pixels, SVG or PDF.

mod pdf;
mod svg;

use crate::picture::{Colour, Picture};
use crate::text::{Align, INK, Label, Line};

/// A figure that is laid out. Its unit is a pixel of [`Self::render`], and three quarters of a point.
#[derive(Clone, Debug)]
pub struct Drawing {
    width: usize,
    height: usize,
    marks: Vec<Mark>,
}

#[derive(Clone, Debug)]
enum Mark {
    /// Left, top, width and height.
    Fill([usize; 4], Colour),
    /// The corner, and the side of each pixel.
    Picture(Picture, [usize; 2], usize),
    Text(Text),
}

#[derive(Clone, Debug)]
struct Text {
    label: Label,
    /// The label's top left corner, as it is read.
    corner: [usize; 2],
    upwards: bool,
    align: Align,
    ink: Colour,
}

impl Drawing {
    pub(crate) fn blank(width: usize, height: usize) -> Self {
        Self { width, height, marks: Vec::new() }
    }

    pub(crate) fn fill(&mut self, left: usize, top: usize, width: usize, height: usize, colour: Colour) {
        self.marks.push(Mark::Fill([left, top, width, height], colour));
    }

    /// With each of its pixels as a square of side `zoom`.
    pub(crate) fn paste(&mut self, picture: &Picture, left: usize, top: usize, zoom: usize) {
        self.marks.push(Mark::Picture(picture.clone(), [left, top], zoom));
    }

    /// With its top left corner at `(left, top)`.
    pub(crate) fn write(&mut self, label: &Label, left: usize, top: usize, align: Align, ink: Colour) {
        self.marks.push(Mark::Text(Text { label: label.clone(), corner: [left, top], upwards: false, align, ink }));
    }

    /// To be read upwards, with its start just above `(left, bottom)`.
    pub(crate) fn write_upwards(&mut self, label: &Label, left: usize, bottom: usize) {
        let text = Text { label: label.clone(), corner: [left, bottom], upwards: true, align: Align::Left, ink: INK };
        self.marks.push(Mark::Text(text));
    }

    /// As pixels.
    pub fn render(&self) -> Picture {
        let mut picture = Picture::blank(self.width, self.height);
        for mark in &self.marks {
            match *mark {
                Mark::Fill([left, top, width, height], colour) => picture.fill(left, top, width, height, colour),
                Mark::Picture(ref other, [left, top], zoom) => picture.paste(other, left, top, zoom),
                Mark::Text(Text { ref label, corner: [left, top], upwards, align, ink }) => {
                    label.strike(align, |x, y, cover| match upwards {
                        true => picture.blend(left + y, top - 1 - x, ink, cover),
                        false => picture.blend(left + x, top + y, ink, cover),
                    });
                }
            }
        }
        picture
    }
}

impl Text {
    /// Where on the page the point is that lies `along` a line's baseline.
    fn point(&self, line: &Line, along: f32) -> [f32; 2] {
        let ([left, top], along) = (self.corner.map(|at| at as f32), line.start + along);
        if self.upwards { [left + line.baseline, top - along] } else { [left + along, top + line.baseline] }
    }
}
