//! Random changes to a batch's images.

use std::f32::consts::TAU;

use factorflow_base::rules::{self, Checked};
use factorflow_nn::tensors::Dims;
use rand::RngExt;
use serde::{Deserialize, Serialize};

/// Each channel's part in the brightness of a colour (ITU-R BT.601).
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

/// `[augment]`: each number is the largest change either way, and a change is uniform up to that.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct AugmentConfig {
    /// Half of the images are mirrored, left to right.
    flip: bool,
    flip_vertical: bool,
    /// As a share of the side, along each axis.
    shift: f64,
    /// These four multiply by 1 plus the change.
    scale: f64,
    brightness: f64,
    contrast: f64,
    saturation: f64,
    /// In turns of the colour wheel.
    hue: f64,
}

impl AugmentConfig {
    pub(crate) fn is_used(&self) -> bool {
        *self != Self::default()
    }

    pub(crate) fn check(&self) -> Checked {
        rules::within("augment.shift", self.shift, 0.0..=0.5)?;
        rules::within("augment.scale", self.scale, 0.0..=0.5)?;
        rules::within("augment.brightness", self.brightness, 0.0..=1.0)?;
        rules::within("augment.contrast", self.contrast, 0.0..=1.0)?;
        rules::within("augment.saturation", self.saturation, 0.0..=1.0)?;
        rules::within("augment.hue", self.hue, 0.0..=0.5)
    }

    pub(crate) fn draw(&self, rng: &mut impl RngExt) -> Change {
        let mut up_to = |most: f64| most as f32 * (2.0 * rng.random::<f32>() - 1.0);
        Change {
            mirrored: [self.flip_vertical, self.flip].map(|flips| up_to(1.0) < 0.0 && flips),
            shift: [up_to(self.shift), up_to(self.shift)],
            scale: 1.0 + up_to(self.scale),
            brightness: 1.0 + up_to(self.brightness),
            contrast: 1.0 + up_to(self.contrast),
            saturation: 1.0 + up_to(self.saturation),
            angle: TAU * up_to(self.hue),
        }
    }
}

/// What is done to one image. Pairs of values are for the vertical axis, and then the horizontal.
#[derive(Clone, Copy)]
pub(crate) struct Change {
    mirrored: [bool; 2],
    shift: [f32; 2],
    scale: f32,
    brightness: f32,
    contrast: f32,
    saturation: f32,
    angle: f32,
}

impl Change {
    /// The values are in [-1, 1].
    pub(crate) fn apply(&self, image: &mut [f32], dims: Dims) {
        self.resample(image, dims);
        if dims[2] == 3 {
            self.recolour(image);
        }
        let mean = image.iter().sum::<f32>() / image.len() as f32;
        for value in image {
            *value = ((mean + (*value - mean) * self.contrast + 1.0) * self.brightness - 1.0).clamp(-1.0, 1.0);
        }
    }

    /// Bilinear, with the edge's pixels repeated beyond it.
    fn resample(&self, image: &mut [f32], [height, width, channels]: Dims) {
        let sources = |axis: usize, side: usize| -> Vec<(usize, usize, f32)> {
            let (centre, sign) = ((side - 1) as f32 / 2.0, if self.mirrored[axis] { -1.0 } else { 1.0 });
            let source = |at: usize| {
                let from = centre + sign * (at as f32 - centre - self.shift[axis] * side as f32) / self.scale;
                let from = from.clamp(0.0, 2.0 * centre);
                (from as usize, from.ceil() as usize, from.fract())
            };
            (0..side).map(source).collect()
        };
        let (rows, columns, original) = (sources(0, height), sources(1, width), image.to_vec());
        for (line, &(above, below, down)) in image.chunks_mut(width * channels).zip(&rows) {
            for (pixel, &(left, right, across)) in line.chunks_mut(channels).zip(&columns) {
                for (channel, value) in pixel.iter_mut().enumerate() {
                    let at = |y: usize, x: usize| original[(y * width + x) * channels + channel];
                    let [above, below] = [above, below].map(|y| at(y, left) + (at(y, right) - at(y, left)) * across);
                    *value = above + (below - above) * down;
                }
            }
        }
    }

    /// Turns each colour about the axis of the greys, and then scales its distance from its own grey.
    fn recolour(&self, image: &mut [f32]) {
        let (sin, cos) = self.angle.sin_cos();
        for pixel in image.as_chunks_mut::<3>().0 {
            let mean = pixel.iter().sum::<f32>() / 3.0;
            let across = |at: usize| (pixel[(at + 2) % 3] - pixel[(at + 1) % 3]) / 3f32.sqrt();
            let turned = [0, 1, 2].map(|at| mean + (pixel[at] - mean) * cos + across(at) * sin);
            let grey: f32 = turned.iter().zip(LUMA).map(|(value, part)| value * part).sum();
            *pixel = turned.map(|value| grey + (value - grey) * self.saturation);
        }
    }
}

#[cfg(test)]
mod tests {
    use factorflow_base::random::keyed;

    use super::*;

    #[track_caller]
    fn assert_gives(edit: impl Fn(&mut Change), dims: Dims, image: &[f32], expected: &[f32]) {
        let (mut change, mut image) = (AugmentConfig::default().draw(&mut keyed(0, "", 0)), image.to_vec());
        edit(&mut change);
        change.apply(&mut image, dims);
        assert!(image.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{image:?}");
    }

    #[test]
    fn each_change_is_the_one_worked_out_by_hand() {
        let (ramp, line, square) = ([0.0, 0.2, 0.4, 0.6], [1, 4, 1], [2, 2, 1]);
        assert_gives(|_| {}, square, &ramp, &ramp);
        assert_gives(|change| change.mirrored = [false, true], square, &ramp, &[0.2, 0.0, 0.6, 0.4]);
        assert_gives(|change| change.mirrored = [true, false], square, &ramp, &[0.4, 0.6, 0.0, 0.2]);
        assert_gives(|change| change.shift = [0.0, 0.375], line, &ramp, &[0.0, 0.0, 0.1, 0.3]);
        assert_gives(|change| change.scale = 2.0, line, &ramp, &[0.15, 0.25, 0.35, 0.45]);
        assert_gives(|change| change.contrast = 2.0, line, &ramp, &[-0.3, 0.1, 0.5, 0.9]);
        assert_gives(|change| change.brightness = 1.5, line, &ramp, &[0.5, 0.8, 1.0, 1.0]);
        let (red, pixel) = ([1.0, -1.0, -1.0], [1, 1, 3]);
        assert_gives(|change| change.angle = TAU / 3.0, pixel, &red, &[-1.0, 1.0, -1.0]);
        assert_gives(|change| change.saturation = 0.0, pixel, &red, &[2.0 * 0.299 - 1.0; 3]);
    }

    #[test]
    fn draws_fill_their_range_and_leave_the_rest_alone() {
        let (config, mut rng) = (AugmentConfig { flip: true, scale: 0.2, ..Default::default() }, keyed(0, "", 0));
        let changes: Vec<_> = (0..1000).map(|_| config.draw(&mut rng)).collect();
        assert!((450..550).contains(&changes.iter().filter(|change| change.mirrored[1]).count()));
        assert!((200..300).contains(&changes.iter().filter(|change| change.scale < 0.9).count()));
        assert!(changes.iter().all(|change| !change.mirrored[0] && (0.8..=1.2).contains(&change.scale)));
    }
}
