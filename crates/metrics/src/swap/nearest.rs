//! The swap score's judge: the real image nearest to each output.
//!
//! Most images are ruled out before their pixels are read: a tile at a time by a box around their coarse sketches, then
//! each by its coarse and its fine sketch.

use super::difference::{squared_difference, squared_distance};
use super::sketch::{COARSE, Sketcher, Sketches};
use crate::vector::widest;
use rayon::prelude::*;

/// Images per tile, and queries that visit a tile while it is in the cache.
const TILE: usize = 32;

/// Finds, for each query, the image of a dataset at the least squared distance: exactly, and the lowest row on a tie.
#[derive(Clone, Debug)]
pub struct NearestImage {
    shape: [usize; 3],
    sketcher: Sketcher,
    queries: Vec<Query>,
}

#[derive(Clone, Debug)]
struct Query {
    pixels: Vec<u8>,
    sketches: Sketches,
    /// The squared distance and row of the nearest image so far.
    best: (u64, usize),
    /// An image whose coarse or fine sketch is further than this cannot be as near.
    reach: (i32, i32),
}

impl NearestImage {
    /// `queries` holds whole images of `[height, width, channels]` bytes, one after another. Panics otherwise.
    pub fn new(queries: &[u8], shape: [usize; 3]) -> Self {
        let size = image_size(queries, shape);
        let sketcher = Sketcher::new(shape);
        let query = |pixels: &[u8]| Query {
            pixels: pixels.to_vec(),
            sketches: sketcher.sketch(pixels),
            best: (u64::MAX, 0),
            reach: (i32::MAX, i32::MAX),
        };
        let queries = queries.par_chunks(size).map(query).collect();
        Self { shape, sketcher, queries }
    }

    /// Looks through the dataset's rows from `first_row` on. Chunks may come in any order; a few thousand images at a
    /// time keep the threads busy. Panics unless `images` holds whole images.
    pub fn feed(&mut self, first_row: usize, images: &[u8]) {
        let size = image_size(images, self.shape);
        let sketcher = &self.sketcher;
        let tiles: Vec<Tile> = images.par_chunks(TILE * size).map(|pixels| Tile::new(pixels, size, sketcher)).collect();
        self.queries.par_chunks_mut(TILE).for_each(|queries| {
            widest(
                #[inline(always)]
                || {
                    for (index, tile) in tiles.iter().enumerate() {
                        for query in queries.iter_mut() {
                            query.search(tile, first_row + index * TILE, sketcher);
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
    sketches: Vec<Sketches>,
    /// Opposite corners of a box around the coarse sketches.
    low: [i16; COARSE],
    high: [i16; COARSE],
}

impl<'a> Tile<'a> {
    fn new(pixels: &'a [u8], size: usize, sketcher: &Sketcher) -> Self {
        let sketches: Vec<_> = pixels.chunks(size).map(|image| sketcher.sketch(image)).collect();
        let (mut low, mut high) = ([i16::MAX; COARSE], [0; COARSE]);
        for Sketches { coarse, .. } in &sketches {
            low = std::array::from_fn(|i| low[i].min(coarse[i]));
            high = std::array::from_fn(|i| high[i].max(coarse[i]));
        }
        Self { pixels, sketches, low, high }
    }
}

impl Query {
    #[inline(always)]
    fn search(&mut self, tile: &Tile, first_row: usize, sketcher: &Sketcher) {
        let Sketches { coarse, fine } = &self.sketches;
        let mut nearest_in_box = *coarse;
        for ((entry, &low), &high) in nearest_in_box.iter_mut().zip(&tile.low).zip(&tile.high) {
            *entry = (*entry).max(low).min(high);
        }
        if squared_difference(coarse, &nearest_in_box) > self.reach.0 {
            return;
        }
        let size = self.pixels.len();
        for (index, sketches) in tile.sketches.iter().enumerate() {
            if squared_difference(coarse, &sketches.coarse) > self.reach.0
                || squared_difference(fine, &sketches.fine) > self.reach.1
            {
                continue;
            }
            let distance = squared_distance(&self.pixels, &tile.pixels[index * size..][..size], self.best.0);
            if (distance, first_row + index) < self.best {
                self.best = (distance, first_row + index);
                self.reach = sketcher.reach(distance);
            }
        }
    }
}
