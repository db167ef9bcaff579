//! Pixels in memory, and the few ways of painting on them.

use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder};

use crate::Error;

pub(crate) type Colour = [u8; 3];

pub(crate) const WHITE: Colour = [255; 3];

/// A grey or RGB image of bytes.
#[derive(Clone, PartialEq, Eq)]
pub struct Picture {
    width: usize,
    height: usize,
    channels: usize,
    pixels: Vec<u8>,
}

impl std::fmt::Debug for Picture {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Picture({} x {} x {})", self.width, self.height, self.channels)
    }
}

impl Picture {
    /// Wraps `pixels`, shaped `[height, width, channels]`.
    ///
    /// # Panics
    /// If `channels` is not 1 or 3, or `pixels` has another length.
    pub fn new(width: usize, height: usize, channels: usize, pixels: Vec<u8>) -> Self {
        assert!(channels == 1 || channels == 3, "a picture has 1 or 3 channels, not {channels}");
        assert_eq!(pixels.len(), width * height * channels, "the pixels must fill the picture");
        Self { width, height, channels, pixels }
    }

    /// In pixels.
    pub fn width(&self) -> usize {
        self.width
    }

    /// In pixels.
    pub fn height(&self) -> usize {
        self.height
    }

    /// The bytes of a PNG file, grey if the picture is.
    pub fn to_png(&self) -> Result<Vec<u8>, Error> {
        let (width, height) = checked_size(self.width, self.height, "PNG", i32::MAX as usize)?;
        let kind = if self.channels == 1 { ExtendedColorType::L8 } else { ExtendedColorType::Rgb8 };
        let mut bytes = Vec::new();
        PngEncoder::new_with_quality(&mut bytes, CompressionType::Default, FilterType::Adaptive)
            .write_image(&self.pixels, width, height, kind)
            .map_err(|error| Error::Encode(error.to_string()))?;
        Ok(bytes)
    }

    /// A white RGB picture to paint on.
    pub(crate) fn blank(width: usize, height: usize) -> Self {
        Self::new(width, height, 3, WHITE.repeat(width * height))
    }

    pub(crate) fn get(&self, x: usize, y: usize) -> Colour {
        let at = (y * self.width + x) * self.channels;
        [0, 1, 2].map(|channel| self.pixels[at + channel % self.channels])
    }

    /// Paints one pixel of an RGB picture. Layouts leave room for all they draw, so being outside is a fault.
    pub(crate) fn set(&mut self, x: usize, y: usize, colour: Colour) {
        assert!(x < self.width && y < self.height, "({x}, {y}) is outside {self:?}");
        self.pixels.as_chunks_mut().0[y * self.width + x] = colour;
    }

    pub(crate) fn blend(&mut self, x: usize, y: usize, ink: Colour, cover: f32) {
        self.set(x, y, mix(self.get(x, y), ink, cover));
    }

    /// The pixels, and whether they are grey.
    pub(crate) fn bytes(&self) -> (&[u8], bool) {
        (&self.pixels, self.channels == 1)
    }

    pub(crate) fn fill(&mut self, left: usize, top: usize, width: usize, height: usize, colour: Colour) {
        for y in top..top + height {
            (left..left + width).for_each(|x| self.set(x, y, colour));
        }
    }

    /// Copies `other`, with each of its pixels as a square of side `zoom`.
    pub(crate) fn paste(&mut self, other: &Self, left: usize, top: usize, zoom: usize) {
        for y in 0..other.height * zoom {
            (0..other.width * zoom).for_each(|x| self.set(left + x, top + y, other.get(x / zoom, y / zoom)));
        }
    }
}

/// The colour that lies `share` of the way from `from` to `to`.
pub(crate) fn mix(from: Colour, to: Colour, share: f32) -> Colour {
    [0, 1, 2].map(|i| (f32::from(from[i]) + (f32::from(to[i]) - f32::from(from[i])) * share + 0.5) as u8)
}

pub(crate) fn checked_size(
    width: usize,
    height: usize,
    format: &'static str,
    limit: usize,
) -> Result<(u32, u32), Error> {
    if width == 0 || height == 0 {
        Err(Error::Empty)
    } else if width.max(height) > limit {
        Err(Error::TooLarge { width, height, format })
    } else {
        Ok((width as u32, height as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_png_decodes_to_the_same_bytes() {
        for channels in [1, 3] {
            let pixels: Vec<u8> = (0..6 * channels as u8).map(|value| value * 14).collect();
            let decoded =
                image::load_from_memory(&Picture::new(3, 2, channels, pixels.clone()).to_png().unwrap()).unwrap();
            assert_eq!((decoded.width(), decoded.as_bytes()), (3, &pixels[..]));
        }
        assert!(matches!(Picture::blank(0, 4).to_png(), Err(Error::Empty)));
    }
}
