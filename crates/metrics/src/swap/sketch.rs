//! Small summaries of an image whose distances bound the images' own from below.
//!
//! A sketch is the image's projection on those that are constant over each cell of a grid. A projection never lengthens
//! a difference, so two images are at least as far apart as their sketches.

/// Cells along each side of the fine grid. The coarse grid has half as many.
const GRID: usize = 8;
/// Channels past the third share the first three's cells.
const COLOURS: usize = 3;
const FINE: usize = GRID * GRID * COLOURS;
pub(super) const COARSE: usize = FINE / 4;
/// An entry counts in steps of about a twelfth of a grey level: the finest whose squares still sum within `i32`.
const STEPS: f64 = 12.0;

#[derive(Clone, Debug)]
pub(super) struct Sketches {
    pub(super) coarse: [i16; COARSE],
    pub(super) fine: [i16; FINE],
}

/// Makes the sketches of images of one shape.
#[derive(Clone, Debug)]
pub(super) struct Sketcher {
    /// The bytes in each row of cells.
    band_size: usize,
    /// The cell, within its band, of each byte of a line.
    cell_of: Vec<usize>,
    coarse: Scale<COARSE>,
    fine: Scale<FINE>,
}

/// From the sums over cells to a sketch.
#[derive(Clone, Debug)]
struct Scale<const N: usize> {
    /// A sketch is this many times as long as the projection.
    gain: f64,
    /// gain / sqrt(bytes) for each cell.
    weights: [f64; N],
}

impl<const N: usize> Scale<N> {
    fn new(bytes: [u64; N]) -> Self {
        let gain = STEPS / (bytes.into_iter().fold(1, u64::max) as f64).sqrt();
        Self { gain, weights: bytes.map(|bytes| gain / (bytes.max(1) as f64).sqrt()) }
    }

    fn sketch(&self, sums: &[u64; N]) -> [i16; N] {
        std::array::from_fn(|cell| (sums[cell] as i64 as f64 * self.weights[cell]) as i16)
    }

    /// Rounding changes the difference in each entry by less than 1.
    fn reach(&self, squared_distance: u64) -> i32 {
        ((squared_distance as f64).sqrt() * self.gain + (N as f64).sqrt()).powi(2).ceil() as i32
    }
}

impl Sketcher {
    pub(super) fn new([height, width, channels]: [usize; 3]) -> Self {
        let cell = |byte: usize| byte / channels * GRID / width * COLOURS + byte % channels % COLOURS;
        let cell_of: Vec<usize> = (0..width * channels).map(cell).collect();
        let band_size = height.div_ceil(GRID) * width * channels;
        let (coarse, fine) = sums(&vec![1; height * width * channels], band_size, &cell_of);
        Self { band_size, cell_of, coarse: Scale::new(coarse), fine: Scale::new(fine) }
    }

    pub(super) fn sketch(&self, image: &[u8]) -> Sketches {
        let (coarse, fine) = sums(image, self.band_size, &self.cell_of);
        Sketches { coarse: self.coarse.sketch(&coarse), fine: self.fine.sketch(&fine) }
    }

    /// The largest squared distances of the coarse and the fine sketches of two images this far apart.
    pub(super) fn reach(&self, squared_distance: u64) -> (i32, i32) {
        (self.coarse.reach(squared_distance), self.fine.reach(squared_distance))
    }
}

/// The sum of the bytes in each coarse and each fine cell.
fn sums(image: &[u8], band_size: usize, cell_of: &[usize]) -> ([u64; COARSE], [u64; FINE]) {
    let mut fine = [0; FINE];
    let mut columns = vec![0u32; cell_of.len()];
    for (band, fine) in image.chunks(band_size).zip(fine.chunks_mut(GRID * COLOURS)) {
        columns.fill(0);
        for line in band.chunks(columns.len()) {
            columns.iter_mut().zip(line).for_each(|(column, &byte)| *column += u32::from(byte));
        }
        columns.iter().zip(cell_of).for_each(|(&column, &cell)| fine[cell] += u64::from(column));
    }
    let mut coarse = [0; COARSE];
    for (cell, colours) in fine.as_chunks::<COLOURS>().0.iter().enumerate() {
        let parent = cell / GRID / 2 * (GRID / 2) + cell % GRID / 2;
        coarse[parent * COLOURS..].iter_mut().zip(colours).for_each(|(coarse, fine)| *coarse += fine);
    }
    (coarse, fine)
}
