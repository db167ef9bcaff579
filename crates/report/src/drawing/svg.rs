//! A drawing as SVG.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, html};

use super::{Drawing, Mark, Text};
use crate::Error;
use crate::picture::Colour;

impl Drawing {
    /// An SVG file that holds its pictures. Its text is text, in Ubuntu where that is installed.
    pub fn to_svg(&self) -> Result<String, Error> {
        let marks = self.marks.iter().map(mark).collect::<Result<Vec<_>, _>>()?;
        let (width, height) = (self.width, self.height);
        let svg = html! {
            svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" width=(width) height=(height)
                viewBox=(format!("0 0 {width} {height}")) font-family="Ubuntu, Helvetica, Arial, sans-serif" {
                rect width=(width) height=(height) fill="#ffffff" {}
                @for mark in marks { "\n" (mark) }
            }
        };
        Ok(svg.into_string() + "\n")
    }
}

fn mark(mark: &Mark) -> Result<Markup, Error> {
    Ok(match mark {
        Mark::Fill([x, y, width, height], colour) => html! {
            rect x=(x) y=(y) width=(width) height=(height) fill=(hex(*colour)) shape-rendering="crispEdges" {}
        },
        Mark::Picture(picture, [x, y], zoom) => html! {
            image x=(x) y=(y) width=(picture.width() * zoom) height=(picture.height() * zoom)
                image-rendering="optimizeSpeed" style="image-rendering: pixelated"
                xlink:href=(format!("data:image/png;base64,{}", BASE64_STANDARD.encode(picture.to_png()?))) {}
        },
        Mark::Text(text) => lines(text),
    })
}

/// Each line is anchored on the side that it is aligned to, since the viewer's font may have other widths.
fn lines(text: &Text) -> Markup {
    html! {
        @for line in text.label.lines(text.align).filter(|line| !line.text.is_empty()) {
            @let [x, y] = text.point(&line, line.width * text.align as usize as f32 / 2.0);
            text x=(x) y=(y) font-size=(text.label.style.em()) fill=(hex(text.ink))
                text-anchor=(["start", "middle", "end"][text.align as usize])
                transform=[text.upwards.then(|| format!("rotate(-90 {x} {y})"))] { (line.text) }
        }
    }
}

fn hex([red, green, blue]: Colour) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}
