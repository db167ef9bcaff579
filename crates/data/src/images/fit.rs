//! Cropping, resizing and channel conversion. Errors are the cause alone: the caller names the source.

use std::collections::BTreeMap;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x4;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use rayon::prelude::*;

use crate::error::grouped;
use crate::{DataConfig, Fit, Shape};

/// Rows widened to four channels at a time, so that a large photograph is never copied whole.
const STRIP: usize = 256;

/// Borrowed pixels, `[height, width, channels]`: grey, grey and alpha, RGB, or RGB and alpha.
#[derive(Clone, Copy)]
pub(crate) struct Picture<'a> {
    pub(crate) pixels: &'a [u8],
    pub(crate) width: usize,
    pub(crate) height: usize,
    pub(crate) channels: usize,
}

impl<'a> Picture<'a> {
    pub(crate) fn square(pixels: &'a [u8], size: usize) -> Self {
        Self { pixels, width: size, height: size, channels: pixels.len() / (size * size) }
    }
}

/// Turns any picture into `[size, size, channels]` bytes.
#[derive(Clone, Copy)]
pub(crate) struct Fitter {
    size: usize,
    channels: usize,
    fit: Fit,
    crop: Option<[usize; 4]>,
    background: u8,
}

impl Fitter {
    /// `channels` holds unless the config sets them.
    pub(crate) fn new(config: &DataConfig, channels: usize) -> Self {
        let &DataConfig { size, fit, crop, background, .. } = config;
        Self { size, channels: config.channels.unwrap_or(channels), fit, crop, background }
    }

    pub(crate) fn shape(&self) -> Shape {
        Shape::square(self.size, self.channels)
    }

    /// Everything that decides the result, as text.
    pub(crate) fn settings(&self) -> String {
        serde_json::json!([self.size, self.channels, self.fit, self.crop, self.background]).to_string()
    }

    /// Whether pictures of this shape come out unchanged.
    pub(crate) fn keeps(&self, shape: Shape) -> bool {
        shape == self.shape() && self.crop.is_none()
    }

    /// The part of a picture that is kept, as `[left, top, width, height]`.
    pub(crate) fn window(&self, width: usize, height: usize) -> Result<[usize; 4], String> {
        if width == 0 || height == 0 {
            return Err("the image has no pixels".into());
        }
        let window @ [left, top, w, h] = self.crop.unwrap_or([0, 0, width, height]);
        if left.saturating_add(w) > width || top.saturating_add(h) > height {
            return Err(format!("data.crop = {window:?} (left, top, width, height) leaves the {width}x{height} image"));
        }
        let side = w.min(h);
        Ok(if self.fit == Fit::Crop { [left + (w - side) / 2, top + (h - side) / 2, side, side] } else { window })
    }

    /// What it does to pictures, given how many have each `[width, height]`.
    pub(crate) fn changes(&self, sides: &BTreeMap<[usize; 2], usize>) -> Vec<String> {
        let mut changes = Vec::new();
        let by_area = || sides.keys().map(|&[width, height]| (width * height, format!("{width}x{height}")));
        if let (Some((_, smallest)), Some((_, largest))) = (by_area().min(), by_area().max()) {
            let from = if smallest == largest { smallest } else { format!("between {smallest} and {largest}") };
            let is_resized = sides.keys().any(|&sides| sides != [self.size; 2]);
            changes.extend(is_resized.then(|| format!("brought from {from} to data.size={}", self.size)));
        }
        changes.extend(self.crop.map(|[left, top, w, h]| format!("cut to data.crop={left},{top},{w},{h}")));

        let windows = sides.iter().map(|(&sides, &count)| (self.crop.map_or(sides, |[.., w, h]| [w, h]), count));
        let oblong = windows.filter(|([width, height], _)| width != height);
        let lost = oblong.clone().map(|([w, h], _)| (100 * w.abs_diff(h)).div_ceil(w.max(h))).max();
        let count = grouped(oblong.map(|(_, count)| count).sum());
        changes.extend(lost.map(|lost| match self.fit {
            Fit::Crop => format!("{count} not square, and cropped by up to {lost}% (data.fit=pad keeps all)"),
            Fit::Pad => format!("{count} not square, and padded"),
            Fit::Stretch => format!("{count} not square, and stretched"),
        }));
        changes
    }

    /// Fits the pictures that follow one another in `all.pixels`, in parallel.
    pub(crate) fn fit_all(&self, all: Picture) -> Result<Vec<u8>, String> {
        let each = all.pixels.par_chunks(all.width * all.height * all.channels);
        Ok(each.map(|pixels| self.fit(Picture { pixels, ..all })).collect::<Result<Vec<_>, _>>()?.concat())
    }

    pub(crate) fn fit(&self, picture: Picture) -> Result<Vec<u8>, String> {
        let [left, top, width, height] = self.window(picture.width, picture.height)?;
        let longest = width.max(height);
        let scaled = |side: usize| match self.fit {
            Fit::Pad => ((side * self.size + longest / 2) / longest).max(1),
            Fit::Crop | Fit::Stretch => self.size,
        };
        let (new_width, new_height) = (scaled(width), scaled(height));

        // Rows first and then columns, rounding to bytes between, is the order in which Pillow resizes.
        let mut resizer = Resizer::new();
        let mut narrow = Vec::with_capacity(new_width * height);
        for first in (top..top + height).step_by(STRIP) {
            let rows = first..(first + STRIP).min(top + height);
            let mut strip = Vec::with_capacity(width * rows.len());
            for row in rows.clone() {
                let line =
                    &picture.pixels[(row * picture.width + left) * picture.channels..][..width * picture.channels];
                strip.extend(line.chunks_exact(picture.channels).map(|pixel| self.opaque(pixel)));
            }
            narrow.extend(lanczos(&mut resizer, strip, [width, rows.len()], [new_width, rows.len()])?);
        }
        let small = lanczos(&mut resizer, narrow, [new_width, height], [new_width, new_height])?;

        let mut out = vec![self.background; self.shape().values()];
        let corner = (self.size - new_height) / 2 * self.size + (self.size - new_width) / 2;
        for (row, line) in small.chunks_exact(new_width).enumerate() {
            let targets = out[(corner + row * self.size) * self.channels..].chunks_exact_mut(self.channels);
            for (target, pixel) in targets.zip(line) {
                let [red, green, blue, _] = pixel.0;
                match target {
                    [grey] => *grey = luma(red, green, blue),
                    _ => target.copy_from_slice(&[red, green, blue]),
                }
            }
        }
        Ok(out)
    }

    /// The colour of a pixel in front of the background.
    fn opaque(&self, pixel: &[u8]) -> U8x4 {
        let over = |value: u8, alpha: u8| {
            let mixed = u32::from(value) * u32::from(alpha) + u32::from(self.background) * u32::from(255 - alpha);
            ((mixed + 127) / 255) as u8
        };
        U8x4::new(match *pixel {
            [grey] => [grey; 4],
            [grey, alpha] => [over(grey, alpha); 4],
            [red, green, blue] => [red, green, blue, 0],
            _ => [over(pixel[0], pixel[3]), over(pixel[1], pixel[3]), over(pixel[2], pixel[3]), 0],
        })
    }
}

/// ITU-R BT.601: `0.299 R + 0.587 G + 0.114 B`.
fn luma(red: u8, green: u8, blue: u8) -> u8 {
    ((299 * u32::from(red) + 587 * u32::from(green) + 114 * u32::from(blue) + 500) / 1000) as u8
}

/// Resizes between two `[width, height]` with the three-lobed Lanczos filter.
fn lanczos(resizer: &mut Resizer, pixels: Vec<U8x4>, from: [usize; 2], to: [usize; 2]) -> Result<Vec<U8x4>, String> {
    if from == to {
        return Ok(pixels);
    }
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Lanczos3)).use_alpha(false);
    let mut out = vec![U8x4::default(); to[0] * to[1]];
    let source = TypedImageRef::new(from[0] as u32, from[1] as u32, &pixels).map_err(|cause| cause.to_string())?;
    let mut target =
        TypedImage::from_pixels_slice(to[0] as u32, to[1] as u32, &mut out).map_err(|cause| cause.to_string())?;
    resizer.resize_typed(&source, &mut target, &options).map_err(|cause| cause.to_string())?;
    Ok(out)
}
