//! Image files to their pages. Errors are the cause alone: the caller names the file.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Cursor, Seek};
use std::path::Path;

use image::codecs::{gif::GifDecoder, png::PngDecoder, pnm::PnmDecoder, webp::WebPDecoder};
use image::metadata::Orientation;
use image::{AnimationDecoder, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult, Limits};

use super::page::{Alpha, Page, Sample};
use super::tiff::{Tiff, is_tiff};
use crate::decoder::without_panic;
use crate::error::grouped;
use crate::limits;

const EXTENSIONS: [&str; 13] =
    ["png", "jpg", "jpeg", "jfif", "webp", "bmp", "tif", "tiff", "gif", "pgm", "ppm", "pbm", "pnm"];
/// Pictures that cannot be decoded. They count as broken images, so that they are not left out unnoticed.
const UNSUPPORTED: [&str; 4] = ["heic", "heif", "avif", "jxl"];
pub(super) const CONVERT: &str = "convert it to PNG, as ImageMagick's `magick FILE NEW.png` does";

/// An image file in memory. Its format is told from its content, so that a wrong extension does no harm.
pub(crate) struct ImageFile(Content);

enum Content {
    /// With the places of its pages.
    Tiff(Tiff, Vec<usize>),
    Single(Vec<u8>, ImageFormat),
}

/// Whether a file with this lower-case extension is taken for an image.
pub(crate) fn is_image(extension: &str) -> bool {
    EXTENSIONS.contains(&extension) || UNSUPPORTED.contains(&extension)
}

/// Whether the header of the file declares colour. A broken file does not.
pub(crate) fn is_colour(path: &Path) -> bool {
    header_says(path, Tiff::is_colour, |file| decoder(file).is_ok_and(|decoder| decoder.color_type().has_color()))
}

/// Whether the header declares values of a type that does not say which is white. Only TIFF has those.
pub(crate) fn is_unscaled(path: &Path) -> bool {
    header_says(path, Tiff::is_unscaled, |_| false)
}

fn header_says(path: &Path, of_tiff: fn(&Tiff) -> bool, of_other: fn(BufReader<File>) -> bool) -> bool {
    let ask = || {
        let mut file = BufReader::new(File::open(path).ok()?);
        Some(if is_tiff(file.fill_buf().ok()?) { of_tiff(&Tiff::open(path).ok()?) } else { of_other(file) })
    };
    without_panic(ask) == Ok(Some(true))
}

impl ImageFile {
    pub(crate) fn read(path: &Path) -> Result<Self, String> {
        if fs::metadata(path).is_ok_and(|file| file.len() > limits::FILE_BYTES) {
            return Err(format!("the file is past the limit of {} GiB for one image", limits::FILE_BYTES >> 30));
        }
        Self::new(fs::read(path).map_err(|cause| cause.to_string())?)
    }

    pub(crate) fn new(bytes: Vec<u8>) -> Result<Self, String> {
        if bytes.is_empty() {
            return Err("the file is empty".into());
        }
        if is_tiff(&bytes) {
            let tiff = without_panic(|| Tiff::new(bytes))??;
            let pages = tiff.pages();
            return Ok(Self(Content::Tiff(tiff, pages)));
        }
        let format = image::guess_format(&bytes).ok().filter(ImageFormat::reading_enabled).ok_or_else(|| {
            format!("it is not in a format that can be read (PNG, JPEG, WebP, BMP, TIFF, GIF, PGM); {CONVERT}")
        })?;
        Ok(Self(Content::Single(bytes, format)))
    }

    /// The number of pages that can be read. It is at least 1.
    pub(crate) fn pages(&self) -> usize {
        match &self.0 {
            Content::Tiff(_, pages) => pages.len(),
            Content::Single(..) => 1,
        }
    }

    pub(crate) fn page(&self, index: usize) -> Result<Page, String> {
        without_panic(|| match &self.0 {
            Content::Tiff(tiff, pages) => tiff.page(pages[index]),
            Content::Single(bytes, format) => single(bytes, *format),
        })?
    }

    /// Whether it has values of a type that does not say which is white.
    pub(super) fn is_unscaled(&self) -> bool {
        matches!(&self.0, Content::Tiff(tiff, _) if tiff.is_unscaled())
    }

    /// Whether there are frames beside the pages, which are not read.
    pub(super) fn has_further_frames(&self) -> bool {
        let is_animated = |bytes, format| -> ImageResult<bool> {
            match format {
                ImageFormat::Png => PngDecoder::new(bytes)?.is_apng(),
                ImageFormat::WebP => Ok(WebPDecoder::new(bytes)?.has_animation()),
                ImageFormat::Gif => Ok(GifDecoder::new(bytes)?.into_frames().nth(1).is_some()),
                _ => Ok(false),
            }
        };
        match &self.0 {
            Content::Tiff(tiff, _) => tiff.hides_pages(),
            Content::Single(bytes, format) => {
                matches!(without_panic(|| is_animated(Cursor::new(bytes), *format)), Ok(Ok(true)))
            }
        }
    }
}

pub(super) fn check_sides(width: u32, height: u32) -> Result<(), String> {
    if u64::from(width) * u64::from(height) <= limits::FILE_PIXELS {
        return Ok(());
    }
    let most = grouped(limits::FILE_PIXELS as usize);
    Err(format!("{width}x{height} is past the limit of {most} pixels; scale the image down"))
}

fn single(bytes: &[u8], format: ImageFormat) -> Result<Page, String> {
    let mut decoder = decoder(Cursor::new(bytes))?;
    let ((width, height), colour) = (decoder.dimensions(), decoder.color_type());
    check_sides(width, height)?;
    if format == ImageFormat::Jpeg && !jpeg_is_whole(bytes) {
        return Err("the JPEG data is cut short".into());
    }
    // Many programs keep JPEG's prefix when they copy EXIF data into WebP or PNG.
    let exif = decoder.exif_metadata().ok().flatten().unwrap_or_default();
    let orientation = Orientation::from_exif_chunk(exif.strip_prefix(b"Exif\0\0").unwrap_or(&exif));
    let mut values = vec![0; decoder.total_bytes() as usize];
    decoder.read_image(&mut values).map_err(unreadable)?;

    let size = colour.bytes_per_pixel() / colour.channel_count();
    let full = f64::from(8 * size).exp2() - 1.0;
    let white = match format {
        ImageFormat::Pnm => PnmDecoder::new(bytes).map_err(unreadable)?.header().maximal_sample().into(),
        _ => full,
    };
    Ok(Page {
        values,
        width,
        height,
        samples: colour.channel_count().into(),
        sample: Sample::Unsigned(size.into()),
        colours: if colour.has_color() { 3 } else { 1 },
        alpha: if colour.has_alpha() { Alpha::Straight } else { Alpha::None },
        white: Some(white),
        gain: full / white,
        inverted: false,
        orientation: orientation.unwrap_or(Orientation::NoTransforms),
    })
}

fn unreadable(cause: ImageError) -> String {
    format!("{}. If other programs open it, {CONVERT}", cause.to_string().trim().trim_end_matches('.'))
}

fn decoder<'a, R: BufRead + Seek + 'a>(bytes: R) -> Result<impl ImageDecoder + use<'a, R>, String> {
    let mut reader = ImageReader::new(bytes);
    let mut memory = Limits::default();
    memory.max_alloc = Some(limits::PICTURE_BYTES);
    reader.limits(memory);
    let reader = reader.with_guessed_format().map_err(|cause| cause.to_string())?;
    reader.into_decoder().map_err(unreadable)
}

/// Whether the end-of-image marker follows the first scan. The decoder fills a missing rest with grey, and says nothing.
///
/// The segments before the scan are stepped over, since an embedded thumbnail has an end marker of its own.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xDA;
    const END_OF_IMAGE: [u8; 2] = [0xFF, 0xD9];
    let mut rest = &bytes[2..];
    loop {
        let step = match *rest {
            [0xFF, START_OF_SCAN, ..] => return rest.windows(2).rev().any(|pair| pair == END_OF_IMAGE),
            [0xFF, 0xC0..=0xFE, high, low, ..] => 2 + usize::from(u16::from_be_bytes([high, low])),
            _ => 1,
        };
        match rest.get(step..) {
            Some(next) => rest = next,
            None => return false,
        }
    }
}
