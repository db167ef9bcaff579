//! Image files to upright 8-bit pixels. Errors are the cause alone: the caller names the file.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Cursor, Seek};
use std::path::Path;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};

use super::Picture;
use crate::error::grouped;
use crate::limits;

const EXTENSIONS: [&str; 13] =
    ["png", "jpg", "jpeg", "jfif", "webp", "bmp", "tif", "tiff", "gif", "pgm", "ppm", "pbm", "pnm"];
/// Pictures that cannot be decoded. They count as broken images, so that they are not left out unnoticed.
const UNSUPPORTED: [&str; 4] = ["heic", "heif", "avif", "jxl"];

/// An image with one byte for each of its one to four channels.
pub(crate) struct Decoded(DynamicImage);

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

/// Whether a file with this lower-case extension is taken for an image.
pub(crate) fn is_image(extension: &str) -> bool {
    EXTENSIONS.contains(&extension) || UNSUPPORTED.contains(&extension)
}

/// Whether the header of the file declares colour. A broken file does not.
pub(crate) fn is_colour(path: &Path) -> bool {
    let header = File::open(path).ok().and_then(|file| decoder(BufReader::new(file)).ok());
    header.is_some_and(|decoder| decoder.color_type().has_color())
}

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    if fs::metadata(path).is_ok_and(|file| file.len() > limits::FILE_BYTES) {
        return Err(format!("the file is past the limit of {} GiB for one image", limits::FILE_BYTES >> 30));
    }
    fs::read(path).map_err(|cause| cause.to_string())
}

/// Decodes by content, so that a wrong extension does no harm, and turns the image as its EXIF data says.
pub(crate) fn decode(bytes: &[u8]) -> Result<Decoded, String> {
    if bytes.is_empty() {
        return Err("the file is empty".into());
    }
    let format = image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled);
    let format = format.ok_or("it is not in a format that can be read (PNG, JPEG, WebP, BMP, TIFF, GIF, PGM)")?;
    let mut decoder = decoder(Cursor::new(bytes))?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > limits::FILE_PIXELS {
        let most = grouped(limits::FILE_PIXELS as usize);
        return Err(format!("{width}x{height} is past the limit of {most} pixels; scale the image down"));
    }
    if format == ImageFormat::Jpeg && !jpeg_is_whole(bytes) {
        return Err("the JPEG data is cut short".into());
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let image = DynamicImage::from_decoder(decoder).map_err(|cause| cause.to_string())?;
    let mut image: DynamicImage = match image.color().channel_count() {
        1 => image.into_luma8().into(),
        2 => image.into_luma_alpha8().into(),
        3 => image.into_rgb8().into(),
        _ => image.into_rgba8().into(),
    };
    image.apply_orientation(orientation);
    Ok(Decoded(image))
}

fn decoder<'a, R: BufRead + Seek + 'a>(bytes: R) -> Result<impl ImageDecoder + use<'a, R>, String> {
    let mut reader = ImageReader::new(bytes);
    let mut memory = Limits::default();
    memory.max_alloc = Some(limits::FILE_PIXELS * 8);
    reader.limits(memory);
    let reader = reader.with_guessed_format().map_err(|cause| cause.to_string())?;
    reader.into_decoder().map_err(|cause| cause.to_string().trim().to_owned())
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
