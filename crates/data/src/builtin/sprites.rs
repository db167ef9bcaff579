//! `sprites`: a white square, ellipse or heart on black, with the five factors of dSprites.
//!
//! Edges are anti-aliased, so that steps of half a pixel still show at 32 pixels.

use super::geometry::sin_cos;

pub(super) const FACTORS: [&str; 5] = ["shape", "scale", "orientation", "position_x", "position_y"];
pub(super) const SIZES: [usize; 5] = [3, 6, 40, 32, 32];

/// Lengths are in 64ths of the image's side. No shape reaches further than this from its pivot.
const REACH: f32 = 13.6;
/// With a prime number of steps to a turn, not even the square looks the same at two of its 40 orientations.
const DEGREES_PER_STEP: f32 = 360.0 / 41.0;
/// Samples along each side of a pixel.
const SAMPLES: usize = 4;

pub(super) fn draw(levels: [usize; 5], size: usize, pixels: &mut [u8]) {
    assert_eq!(pixels.len(), size * size, "the buffer must hold one image");
    match levels[0] {
        0 => fill(levels, size, pixels, |x, y| x.abs().max(y.abs()) <= 9.6),
        1 => fill(levels, size, pixels, |x, y| x * x * (7.2 * 7.2) + y * y * (12.8 * 12.8) <= 92.16 * 92.16),
        _ => fill(levels, size, pixels, |x, y| in_heart(x * (1.0 / 8.5), y * (1.0 / 7.3))),
    }
}

/// The heart curve `(x² + y² - 1)³ = x² y³`.
fn in_heart(x: f32, y: f32) -> bool {
    let ring = x * x + y * y - 1.0;
    ring * ring * ring <= x * x * y * y * y
}

/// Draws the shape whose points, upright and at full scale with y up, satisfy `inside`.
fn fill([_, scale, orientation, x, y]: [usize; 5], size: usize, pixels: &mut [u8], inside: impl Fn(f32, f32) -> bool) {
    let unit = size as f32 / 64.0;
    let zoom = (0.5 + 0.1 * scale as f32) * unit;
    let (sin, cos) = sin_cos(DEGREES_PER_STEP * orientation as f32);
    let (sin, cos) = (sin / zoom, cos / zoom);
    let [pivot_x, pivot_y] = [x, y].map(|level| (16.0 + 32.0 * level as f32 / 31.0) * unit);
    let near = |pivot: f32| (pivot - REACH * zoom) as usize..((pivot + REACH * zoom) as usize + 1).min(size);
    let within = |sample: usize| (sample as f32 + 0.5) / SAMPLES as f32;

    pixels.fill(0);
    for row in near(pivot_y) {
        for column in near(pivot_x) {
            let covered = (0..SAMPLES * SAMPLES).filter(|sample| {
                let right = column as f32 - pivot_x + within(sample % SAMPLES);
                let up = pivot_y - row as f32 - within(sample / SAMPLES);
                inside(cos * right + sin * up, cos * up - sin * right)
            });
            pixels[row * size + column] = (covered.count() * 255 / (SAMPLES * SAMPLES)) as u8;
        }
    }
}
