//! The swap score's judge: the real image nearest to each output.
//!
//! An image's sketch is its projection on images that are constant over each cell of a coarse grid. A projection never
//! lengthens a difference, so the distance between two sketches is at most that between their images, and most images
//! are ruled out by their sketch alone.

use crate::vector::widest;
use rayon::prelude::*;

/// Cells along each side.
const GRID: usize = 4;
/// Channels past the third share the first three's cells.
const COLOURS: usize = 3;
const CELLS: usize = GRID * GRID * COLOURS;
/// Images are compared a tile at a time, which stays in the cache and may be ruled out as a whole.
const TILE: usize = 32;

type Sketch = [f32; CELLS];

/// Finds, for each query, the image of a dataset at the least squared distance: exactly, and the lowest row on a tie.
#[derive(Clone, Debug)]
pub struct NearestImage {
    shape: [usize; 3],
    queries: Vec<Query>,
}

#[derive(Clone, Debug)]
struct Query {
    pixels: Vec<u8>,
    sketch: Sketch,
    /// The squared distance and row of the nearest image so far.
    best: (u64, usize),
    /// An image whose sketch is further than this, squared, cannot be as near.
    reach: f32,
}

impl NearestImage {
    /// `queries` holds whole images of `[height, width, channels]` bytes, one after another. Panics otherwise.
    pub fn new(queries: &[u8], shape: [usize; 3]) -> Self {
        let size = image_size(queries, shape);
        let pooling = Pooling::new(shape);
        let query = |pixels: &[u8]| Query {
            pixels: pixels.to_vec(),
            sketch: pooling.sketch(pixels),
            best: (u64::MAX, 0),
            reach: f32::INFINITY,
        };
        Self { shape, queries: queries.par_chunks(size).map(query).collect() }
    }

    /// Looks through the dataset's rows from `first_row` on. Chunks may come in any order; a few thousand images at a
    /// time keep the threads busy. Panics unless `images` holds whole images.
    pub fn feed(&mut self, first_row: usize, images: &[u8]) {
        let size = image_size(images, self.shape);
        let pooling = Pooling::new(self.shape);
        let tiles: Vec<Tile> = images.par_chunks(TILE * size).map(|pixels| Tile::new(pixels, size, &pooling)).collect();
        self.queries.par_chunks_mut(TILE).for_each(|queries| {
            widest(
                #[inline(always)]
                || {
                    for (index, tile) in tiles.iter().enumerate() {
                        for query in queries.iter_mut() {
                            query.search(tile, first_row + index * TILE);
                        }
                    }
                },
            );
        });
    }

    /// The nearest row to each query. Row 0 if no image was fed.
    pub fn finish(self) -> Vec<usize> {
        self.queries.iter().map(|query| query.best.1).collect()
    }
}

fn image_size(images: &[u8], shape: [usize; 3]) -> usize {
    let size: usize = shape.iter().product();
    assert!(size > 0 && images.len().is_multiple_of(size), "{} bytes are not whole images of {shape:?}", images.len());
    size
}

struct Tile<'a> {
    pixels: &'a [u8],
    sketches: Vec<Sketch>,
    /// Opposite corners of a box around the sketches.
    low: Sketch,
    high: Sketch,
}

impl<'a> Tile<'a> {
    fn new(pixels: &'a [u8], size: usize, pooling: &Pooling) -> Self {
        let sketches: Vec<Sketch> = pixels.chunks(size).map(|image| pooling.sketch(image)).collect();
        let corner = |pick: fn(f32, f32) -> f32| {
            sketches.iter().fold(sketches[0], |corner, sketch| std::array::from_fn(|i| pick(corner[i], sketch[i])))
        };
        Self { pixels, low: corner(f32::min), high: corner(f32::max), sketches }
    }
}

impl Query {
    #[inline(always)]
    fn search(&mut self, tile: &Tile, first_row: usize) {
        let positive = |x: f32| if x > 0.0 { x } else { 0.0 };
        let outside = |i: usize| positive(tile.low[i] - self.sketch[i]) + positive(self.sketch[i] - tile.high[i]);
        if squared_length(outside) > self.reach {
            return;
        }
        let size = self.pixels.len();
        for (row, (sketch, image)) in (first_row..).zip(tile.sketches.iter().zip(tile.pixels.chunks(size))) {
            if squared_length(|i| sketch[i] - self.sketch[i]) > self.reach {
                continue;
            }
            let distance = squared_distance(&self.pixels, image, self.best.0);
            if (distance, row) < self.best {
                self.best = (distance, row);
                // A sketch is at most 255 sqrt(size) long, and off by a few parts in ten million of that.
                let rounding = 1e-5 * 255.0 * (size as f32).sqrt();
                self.reach = ((distance as f32).sqrt() + rounding).powi(2);
            }
        }
    }
}

#[inline(always)]
fn squared_length(entry: impl Fn(usize) -> f32) -> f32 {
    let mut lanes = [0.0; 8];
    for start in (0..CELLS).step_by(8) {
        for (lane, sum) in lanes.iter_mut().enumerate() {
            let x = entry(start + lane);
            *sum += x * x;
        }
    }
    lanes.iter().sum()
}

/// The squared distance, or any number above `limit` if it is larger than that.
#[inline(always)]
fn squared_distance(a: &[u8], b: &[u8], limit: u64) -> u64 {
    const PIECE: usize = 512;
    let mut total = 0;
    for (a, b) in a.chunks(PIECE).zip(b.chunks(PIECE)) {
        let mut piece = 0;
        for (&a, &b) in a.iter().zip(b) {
            let difference = i32::from(i16::from(a) - i16::from(b));
            piece += difference * difference;
        }
        total += piece as u64;
        if total > limit {
            break;
        }
    }
    total
}

/// How bytes fall into cells.
struct Pooling {
    /// The bytes of each band of the grid.
    band_size: usize,
    /// The cell, within its band, of each byte of a line.
    cell_of: Vec<usize>,
    /// 1 / sqrt(bytes) of each cell.
    weights: [f64; CELLS],
}

impl Pooling {
    fn new([height, width, channels]: [usize; 3]) -> Self {
        let cell = |byte: usize| byte / channels * GRID / width * COLOURS + byte % channels % COLOURS;
        let cell_of = (0..width * channels).map(cell).collect();
        let mut pooling = Self { band_size: height.div_ceil(GRID) * width * channels, cell_of, weights: [0.0; CELLS] };
        let bytes = pooling.sums(&vec![1; height * width * channels]);
        pooling.weights = bytes.map(|bytes| (bytes.max(1) as f64).sqrt().recip());
        pooling
    }

    fn sketch(&self, image: &[u8]) -> Sketch {
        let sums = self.sums(image);
        std::array::from_fn(|cell| (sums[cell] as f64 * self.weights[cell]) as f32)
    }

    fn sums(&self, image: &[u8]) -> [u64; CELLS] {
        let mut sums = [0; CELLS];
        let mut columns = vec![0u32; self.cell_of.len()];
        for (band, sums) in image.chunks(self.band_size).zip(sums.chunks_mut(GRID * COLOURS)) {
            columns.fill(0);
            for line in band.chunks(columns.len()) {
                columns.iter_mut().zip(line).for_each(|(column, &byte)| *column += u32::from(byte));
            }
            columns.iter().zip(&self.cell_of).for_each(|(&column, &cell)| sums[cell] += u64::from(column));
        }
        sums
    }
}
