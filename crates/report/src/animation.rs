//! Looping GIF files.

use image::codecs::gif::{GifEncoder, Repeat};
use image::{Delay, Frame, Rgba, RgbaImage};

use crate::picture::{WHITE, checked_size};
use crate::{Error, Picture};

/// The palette is fitted to one pixel in this many.
const PALETTE_SAMPLING: i32 = 5;
/// Browsers replace shorter delays with a much longer one.
const MIN_DELAY_MS: u32 = 20;

/// The bytes of a GIF that shows each frame for `delay_ms`, in steps of 10 from 20 up, and loops for ever.
///
/// Frames that are smaller than the largest are padded with white, to the right and below.
pub fn animation(frames: &[Picture], delay_ms: u32) -> Result<Vec<u8>, Error> {
    let longest = |side: fn(&Picture) -> usize| frames.iter().map(side).max().unwrap_or(0);
    let (width, height) = checked_size(longest(Picture::width), longest(Picture::height), "GIF", u16::MAX.into())?;
    let delay = Delay::from_numer_denom_ms(delay_ms.max(MIN_DELAY_MS), 1);
    let padded = |picture: &Picture| {
        let pixel = |x: u32, y: u32| {
            let (x, y) = (x as usize, y as usize);
            let [red, green, blue] =
                if x < picture.width() && y < picture.height() { picture.get(x, y) } else { WHITE };
            Rgba([red, green, blue, 255])
        };
        Frame::from_parts(RgbaImage::from_fn(width, height, pixel), 0, 0, delay)
    };

    let mut bytes = Vec::new();
    let mut encoder = GifEncoder::new_with_speed(&mut bytes, PALETTE_SAMPLING);
    let written = encoder.set_repeat(Repeat::Infinite).and_then(|()| encoder.encode_frames(frames.iter().map(padded)));
    // The file's last byte is written on drop.
    drop(encoder);
    written.map(|()| bytes).map_err(|error| Error::Encode(error.to_string()))
}

#[cfg(test)]
mod tests {
    use image::AnimationDecoder;
    use image::codecs::gif::GifDecoder;

    use super::*;

    #[test]
    fn frames_keep_their_order_colours_and_delay() {
        let frames = [Picture::new(2, 1, 3, vec![9, 8, 7, 200, 0, 0]), Picture::new(1, 1, 1, vec![50])];
        let bytes = animation(&frames, 120).unwrap();
        assert!(bytes.windows(15).any(|block| block == b"NETSCAPE2.0\x03\x01\0\0"), "the mark of an endless loop");
        let decoded = GifDecoder::new(std::io::Cursor::new(bytes)).unwrap().into_frames().collect_frames().unwrap();
        let pixels: Vec<_> = decoded.iter().map(|frame| frame.buffer().to_vec()).collect();
        assert_eq!(pixels, [[9, 8, 7, 255, 200, 0, 0, 255], [50, 50, 50, 255, 255, 255, 255, 255]]);
        assert_eq!(decoded[1].delay().numer_denom_ms(), (120, 1));
    }

    #[test]
    fn what_a_gif_cannot_hold_is_an_error() {
        assert!(matches!(animation(&[], 100), Err(Error::Empty)));
        assert!(matches!(animation(&[Picture::blank(70_000, 1)], 100), Err(Error::TooLarge { .. })));
    }
}
