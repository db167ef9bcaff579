//! A picture's values as its file stores them, and their way to upright 8-bit pixels.

use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer};

use super::Picture;

/// The type of one stored value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sample {
    /// With its size in bytes.
    Unsigned(usize),
    Signed(usize),
    Float(usize),
}

/// What a pixel has beside its colour.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Alpha {
    None,
    Straight,
    /// The colour has been multiplied by it.
    Premultiplied,
}

/// One picture of a file.
pub(crate) struct Page {
    /// `[height, width, samples]`, in the machine's byte order. A pixel is its colours, its alpha, and the rest.
    pub(super) values: Vec<u8>,
    pub(super) width: u32,
    pub(super) height: u32,
    pub(super) samples: usize,
    pub(super) sample: Sample,
    /// 1 or 3.
    pub(super) colours: usize,
    pub(super) alpha: Alpha,
    /// The value that the file declares to be the brightest. Floats, signed and 32-bit numbers have none.
    pub(super) white: Option<f64>,
    /// What the decoder has multiplied the stored values by.
    pub(super) gain: f64,
    /// Whether zero is white.
    pub(super) inverted: bool,
    pub(super) orientation: Orientation,
}

/// The extremes of some values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub(crate) low: f64,
    pub(crate) high: f64,
    /// Whether all are whole numbers.
    pub(crate) whole: bool,
}

/// An image with one byte for each of its one to four channels.
pub(crate) struct Decoded(DynamicImage);

impl Sample {
    fn size(self) -> usize {
        let (Self::Unsigned(size) | Self::Signed(size) | Self::Float(size)) = self;
        size
    }

    /// The value at `index` of a run of them.
    fn read(self, values: &[u8], index: usize) -> f64 {
        fn at<const N: usize>(values: &[u8], index: usize) -> [u8; N] {
            values.as_chunks().0[index]
        }
        match self {
            Self::Unsigned(1) => values[index].into(),
            Self::Unsigned(2) => u16::from_ne_bytes(at(values, index)).into(),
            Self::Unsigned(4) => u32::from_ne_bytes(at(values, index)).into(),
            Self::Unsigned(_) => u64::from_ne_bytes(at(values, index)) as f64,
            Self::Signed(1) => values[index].cast_signed().into(),
            Self::Signed(2) => i16::from_ne_bytes(at(values, index)).into(),
            Self::Signed(4) => i32::from_ne_bytes(at(values, index)).into(),
            Self::Signed(_) => i64::from_ne_bytes(at(values, index)) as f64,
            Self::Float(4) => f32::from_ne_bytes(at(values, index)).into(),
            Self::Float(_) => f64::from_ne_bytes(at(values, index)),
        }
    }

    /// The alpha of an opaque pixel, where the file does not say.
    fn opaque(self) -> f64 {
        match self {
            Self::Unsigned(size) => (8.0 * size as f64).exp2() - 1.0,
            Self::Signed(size) => (8.0 * size as f64 - 1.0).exp2() - 1.0,
            Self::Float(_) => 1.0,
        }
    }
}

impl Span {
    pub(crate) const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY, whole: true };

    pub(crate) fn with(self, value: f64) -> Self {
        self.join(Self { low: value, high: value, whole: value == f64::from(value as i32) })
    }

    pub(crate) fn join(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high), whole: self.whole && other.whole }
    }

    /// The values that mean `[black, white]`, or the advice to state them.
    ///
    /// The extremes can leave the range open: a little below zero may be overshoot in [0, 1], or pale in [-1, 1].
    pub(crate) fn range(self) -> Result<[f64; 2], String> {
        /// How far rounding may have carried a float past the end of its range.
        const SLACK: f64 = 1e-3;
        let Self { low, high, whole } = self;
        if high <= 1.0 + SLACK && low >= -SLACK {
            Ok([0.0, 1.0])
        } else if high <= 1.0 + SLACK && (-1.0 - SLACK..=-0.5).contains(&low) {
            Ok([-1.0, 1.0])
        } else if whole && low >= 0.0 && high <= 255.0 {
            Ok([0.0, 255.0])
        } else {
            Err(format!(
                "its values run from {} to {}, which is not plainly [0, 1], [-1, 1] or bytes; set data.range=[BLACK,WHITE]",
                low as f32, high as f32
            ))
        }
    }
}

/// `255 (value - black) / (white - black)`, rounded and clipped.
pub(crate) fn byte(value: f64, [black, white]: [f64; 2]) -> u8 {
    ((value - black) / (white - black) * 255.0 + 0.5) as u8
}

impl Page {
    /// Whether its values are ordinary bytes, or fewer bits.
    pub(super) fn is_shallow(&self) -> bool {
        self.white.is_some_and(|white| white <= 255.0)
    }

    pub(super) fn channels(&self) -> usize {
        self.colours + usize::from(self.alpha != Alpha::None)
    }

    fn pixels(&self) -> impl Iterator<Item = &[u8]> {
        self.values.chunks_exact(self.samples * self.sample.size())
    }

    fn colour(&self, pixel: &[u8], channel: usize) -> f64 {
        let value = self.sample.read(pixel, channel);
        if self.gain == 1.0 { value } else { (value / self.gain).round() }
    }

    /// The extremes of its colours, which must be finite.
    pub(crate) fn span(&self) -> Result<Span, String> {
        let mut values = self.pixels().flat_map(|pixel| (0..self.colours).map(|channel| self.colour(pixel, channel)));
        values.try_fold(Span::EMPTY, |span, value| match value.is_finite() {
            true => Ok(span.with(value)),
            false => Err(format!("it holds {value}; replace that with a finite value")),
        })
    }

    /// The picture with `range` as `[black, white]`. Without one, it has the range that its file declares.
    pub(crate) fn into_image(mut self, range: Option<[f64; 2]>) -> Decoded {
        let opaque = self.white.map_or(self.sample.opaque(), |white| (white * self.gain).round());
        if range.is_none() {
            self.gain = 1.0;
        }
        let (range, channels) = (range.unwrap_or([0.0, opaque]), self.channels());
        let are_bytes = self.sample == Sample::Unsigned(1) && range == [0.0, 255.0] && self.gain == 1.0;
        let is_ready = are_bytes && self.samples == channels && !self.inverted && self.alpha != Alpha::Premultiplied;
        let pixels = if is_ready { std::mem::take(&mut self.values) } else { self.bytes(range, opaque) };
        let (width, height) = (self.width, self.height);
        let image = match channels {
            1 => ImageBuffer::from_raw(width, height, pixels).map(DynamicImage::ImageLuma8),
            2 => ImageBuffer::from_raw(width, height, pixels).map(DynamicImage::ImageLumaA8),
            3 => ImageBuffer::from_raw(width, height, pixels).map(DynamicImage::ImageRgb8),
            _ => ImageBuffer::from_raw(width, height, pixels).map(DynamicImage::ImageRgba8),
        };
        let mut image = image.expect("a decoder fills the whole picture");
        image.apply_orientation(self.orientation);
        Decoded(image)
    }

    fn bytes(&self, range: [f64; 2], opaque: f64) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.width as usize * self.height as usize * self.channels());
        for pixel in self.pixels() {
            let alpha = (self.alpha != Alpha::None).then(|| self.sample.read(pixel, self.colours));
            let share = alpha.filter(|&alpha| self.alpha == Alpha::Premultiplied && alpha > 0.0);
            let share = share.map_or(1.0, |alpha| alpha / opaque);
            let levels = (0..self.colours).map(|channel| byte(self.colour(pixel, channel) / share, range));
            bytes.extend(levels.map(|level| if self.inverted { !level } else { level }));
            bytes.extend(alpha.map(|alpha| byte(alpha, [0.0, opaque])));
        }
        bytes
    }
}

impl Decoded {
    pub(crate) fn view(&self) -> Picture<'_> {
        Picture {
            pixels: self.0.as_bytes(),
            width: self.0.width() as usize,
            height: self.0.height() as usize,
            channels: self.0.color().channel_count().into(),
        }
    }
}
