//! Matrices as coloured cells.

use ndarray::ArrayView2;

use crate::Drawing;
use crate::frame::Frame;
use crate::picture::{Colour, Picture, WHITE, mix};
use crate::text::{Align, INK, Label, Style};

/// From zero to the largest value, and from zero to its negative. Both darken steadily, so they also read in grey.
const POSITIVE: [Colour; 5] = [[244, 247, 250], [186, 219, 232], [96, 168, 208], [36, 104, 172], [14, 42, 98]];
const NEGATIVE: [Colour; 5] = [[244, 247, 250], [250, 208, 176], [236, 140, 98], [192, 62, 48], [104, 14, 28]];
const UNDEFINED: Colour = [190, 190, 190];

/// Values are printed in the cells up to this many rows and columns.
const MOST_PRINTED: (usize, usize) = (64, 24);
const BAR_WIDTH: usize = 14;
const BAR_DISTANCE: usize = 18;
const TICK: usize = 4;

/// One pixel for each value, in the colours of a [`heat_map`] whose largest value is `top`.
pub fn shade(values: ArrayView2<f32>, top: f32) -> Picture {
    let scale = Scale { top: top.into(), signed: false };
    let pixels = values.iter().flat_map(|&value| scale.colour(value.min(top).into()));
    Picture::new(values.ncols(), values.nrows(), 3, pixels.collect())
}

/// Maps values to colours and text.
struct Scale {
    /// The largest finite magnitude, or 1 if there is none above zero.
    top: f64,
    signed: bool,
}

impl Scale {
    fn of(values: ArrayView2<f64>) -> Self {
        let finite = || values.iter().filter(|value| value.is_finite());
        let top = finite().fold(0.0, |top, value| value.abs().max(top));
        Self { top: if top > 0.0 { top } else { 1.0 }, signed: finite().any(|&value| value < 0.0) }
    }

    fn colour(&self, value: f64) -> Colour {
        if !value.is_finite() {
            return UNDEFINED;
        }
        let stops = if value < 0.0 { NEGATIVE } else { POSITIVE };
        let position = (value.abs() / self.top) as f32 * (stops.len() - 1) as f32;
        let below = (position as usize).min(stops.len() - 2);
        mix(stops[below], stops[below + 1], position - below as f32)
    }

    /// With as many decimals as show two or three digits of the largest value.
    fn label(&self, value: f64) -> Label {
        let text = match self.top {
            _ if !value.is_finite() => "n/a".to_owned(),
            0.01..0.1 => format!("{value:.3}"),
            0.1..10.0 => format!("{value:.2}"),
            10.0..100.0 => format!("{value:.1}"),
            100.0..1e5 => format!("{value:.0}"),
            _ => format!("{value:.1e}"),
        };
        let unsigned_zero = text.strip_prefix('-').filter(|rest| rest.parse() == Ok(0.0));
        Label::line(unsigned_zero.unwrap_or(&text), Style::SMALL)
    }

    /// The value `share` of the way down the colour bar.
    fn down_the_bar(&self, share: f64) -> f64 {
        self.top * (1.0 - share * if self.signed { 2.0 } else { 1.0 })
    }
}

/// Draws `values`, shaped `[rows, columns]`, with labels and a colour bar.
///
/// Colours run from zero to the largest magnitude: blue above zero, red below, and grey for NaN and infinity. Up to 64
/// rows and 24 columns, each cell shows its value too. Missing labels are left blank.
pub fn heat_map(title: &str, values: ArrayView2<f64>, rows: &[String], columns: &[String]) -> Picture {
    draw_heat_map(title, values, rows, columns).render()
}

/// As [`heat_map`], for any format.
pub fn draw_heat_map(title: &str, values: ArrayView2<f64>, rows: &[String], columns: &[String]) -> Drawing {
    let scale = Scale::of(values);
    let ticks = [0.0, 0.5, 1.0].map(|share| (share, scale.label(scale.down_the_bar(share))));
    let text_width = ticks.iter().map(|(_, label)| label.width()).max().unwrap_or(0);
    let printed = values.nrows() <= MOST_PRINTED.0 && values.ncols() <= MOST_PRINTED.1;
    let cell = if printed {
        ((text_width + 16).max(if values.ncols() <= 12 { 80 } else { 46 }), if values.nrows() <= 20 { 34 } else { 22 })
    } else {
        ((480 / values.ncols().max(1)).clamp(20, 80), Style::SMALL.line_height())
    };
    let bar_height = (values.nrows() * (cell.1 + 1)).clamp(70, 360) - 1;
    let mut page = Frame {
        title,
        rows: (0..values.nrows()).map(|row| rows.get(row).map_or("", String::as_str)).collect(),
        columns,
        column_count: values.ncols(),
        style: if printed { Style::LABEL } else { Style::SMALL },
        cell,
        gap: 1,
        aside: (BAR_DISTANCE + BAR_WIDTH + 2 * TICK + text_width, bar_height),
    }
    .draw();

    let (width, height) = (page.pitch.0 - 1, page.pitch.1 - 1);
    for ((row, column), &value) in values.indexed_iter() {
        let (x, y) = page.corner(row, column);
        page.drawing.fill(x, y, width, height, scale.colour(value));
        if printed {
            let label = scale.label(value);
            let ink = if value.is_finite() && value.abs() > 0.6 * scale.top { WHITE } else { INK };
            let (x, y) = (x + (width - label.width()) / 2, y + (height - label.height()) / 2);
            page.drawing.write(&label, x, y, Align::Centre, ink);
        }
    }

    let (left, top) = page.corner(0, values.ncols());
    let (left, span) = (left + BAR_DISTANCE - 1, (bar_height - 1) as f64);
    for y in 0..bar_height {
        page.drawing.fill(left, top + y, BAR_WIDTH, 1, scale.colour(scale.down_the_bar(y as f64 / span)));
    }
    for (share, label) in ticks {
        let y = top + (share * span) as usize;
        page.drawing.fill(left + BAR_WIDTH, y, TICK, 1, INK);
        page.drawing.write(&label, left + BAR_WIDTH + 2 * TICK, y - label.height() / 2, Align::Left, INK);
    }
    page.drawing
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, array};

    use super::*;
    use crate::frame::MARGIN;

    #[test]
    fn each_cell_has_its_own_colour() {
        let picture = heat_map("", array![[0.0, 4.0, 2.0], [-4.0, f64::NAN, -1.0]].view(), &[], &[]);
        let cells = [0, 1].map(|row| [0, 1, 2].map(|column| picture.get(MARGIN + 81 * column, MARGIN + 35 * row)));
        assert_eq!(cells, [[POSITIVE[0], POSITIVE[4], POSITIVE[2]], [NEGATIVE[4], UNDEFINED, NEGATIVE[1]]]);
    }

    #[test]
    fn larger_magnitudes_are_darker() {
        let scale = Scale { top: 1.0, signed: true };
        for sign in [1.0, -1.0] {
            let light = |step| scale.colour(sign * f64::from(step) / 50.0).map(u32::from).iter().sum::<u32>();
            assert!((0..50).all(|step| light(step) > light(step + 1)));
        }
    }

    #[test]
    fn any_shape_and_magnitude_fits() {
        for (shape, value) in [((0, 0), 1.0), ((1, 1), 0.0), ((2, 20), -1e-300), ((3, 3), f64::MAX), ((512, 40), 7.0)] {
            let names = |count| (0..count).map(|index| format!("attribute_number_{index}")).collect::<Vec<_>>();
            let picture = heat_map("title", Array2::from_elem(shape, value).view(), &names(shape.0), &names(shape.1));
            assert!(
                picture.height() > 17 * shape.0 && picture.height() < 10_000 && picture.width() < 1800,
                "{picture:?}"
            );
        }
    }
}
