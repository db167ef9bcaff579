//! Writes `.npy` files piece by piece.

use std::io::{self, Write};

use super::npy::MAGIC;

/// Streams an array of `f32` to a `.npy` file, last axis fastest, in constant memory.
///
/// ```
/// let mut writer = factorflow_data::NpyWriter::new(Vec::new(), &[2, 3])?;
/// writer.push(&[1.0, 2.0, 3.0])?;
/// writer.push(&[4.0, 5.0, 6.0])?;
/// assert_eq!(writer.finish()?.len(), 128 + 6 * 4);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct NpyWriter<W> {
    writer: W,
    missing: usize,
}

impl<W: Write> NpyWriter<W> {
    /// Writes the header of an array of this shape.
    pub fn new(mut writer: W, shape: &[usize]) -> io::Result<Self> {
        let too_large = || misuse("the shape is too large for a .npy file");
        let missing =
            shape.iter().try_fold(1usize, |count, &length| count.checked_mul(length)).ok_or_else(too_large)?;
        let lengths: Vec<String> = shape.iter().map(usize::to_string).collect();
        let tuple = lengths.join(", ") + if shape.len() == 1 { "," } else { "" };
        let text = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({tuple}), }}");
        // With the ten bytes before it and its line end, the text fills a multiple of 64 bytes.
        let width = (text.len() + 11).next_multiple_of(64) - 11;
        let length = u16::try_from(width + 1).map_err(|_| too_large())?;
        writer.write_all(&[MAGIC, &[1, 0], &length.to_le_bytes(), format!("{text:width$}\n").as_bytes()].concat())?;
        Ok(Self { writer, missing })
    }

    /// Writes the next values. It is an error to give more than the shape holds.
    pub fn push(&mut self, values: &[f32]) -> io::Result<()> {
        self.missing =
            self.missing.checked_sub(values.len()).ok_or_else(|| misuse("more values than the shape holds"))?;
        for block in values.chunks(1 << 14) {
            self.writer.write_all(&block.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>())?;
        }
        Ok(())
    }

    /// Flushes the writer and returns it. It is an error if values are still missing.
    pub fn finish(mut self) -> io::Result<W> {
        if self.missing > 0 {
            return Err(misuse("fewer values than the shape holds"));
        }
        self.writer.flush()?;
        Ok(self.writer)
    }
}

fn misuse(message: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}
