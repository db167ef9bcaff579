//! Streams the elements of a `.npy` array from any reader, such as a member of an archive.

use std::io::{self, Read};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

pub(crate) use super::elements::Element;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
/// The longest header that numpy itself loads by default.
const MAX_HEADER: usize = 10_000;
/// Memory is taken in steps of this many bytes, so a header that overstates the size costs nothing.
const BLOCK: usize = 1 << 16;

/// Why an array cannot be read. The caller adds the file's name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NpyError {
    #[error(transparent)]
    Io(io::Error),
    #[error("this is not a valid .npy array ({0}); save it again with numpy.save")]
    Header(String),
    #[error(
        "the array holds pickled Python objects, which are never loaded; convert it with .astype(float) or \
         .astype(str) and save it again"
    )]
    Pickled,
    #[error("arrays of {0} are not supported; save plain numbers, booleans or strings")]
    Unsupported(String),
    #[error("the file ends before its array does; copy or save it again")]
    Truncated,
}

impl From<io::Error> for NpyError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated } else { Self::Io(error) }
    }
}

/// An array's header, and a reader at its next element. The array's size in bytes fits a `usize`.
#[derive(Debug)]
pub(crate) struct NpyReader<R> {
    pub(crate) shape: Vec<usize>,
    pub(crate) element: Element,
    /// Whether the first axis changes fastest, not the last. Elements always come in the file's order.
    pub(crate) fortran_order: bool,
    big_endian: bool,
    reader: R,
}

impl<R: Read> NpyReader<R> {
    /// Reads the header, and no further.
    pub(crate) fn new(mut reader: R) -> Result<Self, NpyError> {
        let header = read_header(&mut reader)?;
        let DType::Plain(kind) = header.dtype() else { return Err(NpyError::Unsupported("records".into())) };
        let element = match (kind.type_char(), kind.num_bytes().unwrap_or(0)) {
            (TypeChar::Object, _) => return Err(NpyError::Pickled),
            (TypeChar::Bool, 1) => Element::Bool,
            (TypeChar::Int, size @ (1 | 2 | 4 | 8)) => Element::Int(size),
            (TypeChar::Uint, size @ (1 | 2 | 4 | 8)) => Element::Uint(size),
            (TypeChar::Float, size @ (2 | 4 | 8)) => Element::Float(size),
            (TypeChar::ByteStr, size @ 1..=BLOCK) => Element::Bytes(size),
            (TypeChar::UnicodeStr, size @ 1..=BLOCK) => Element::Unicode(size),
            _ => return Err(NpyError::Unsupported(format!("type {kind}"))),
        };
        Ok(Self {
            shape: header.shape().iter().map(|&length| length as usize).collect(),
            element,
            fortran_order: header.order() == Order::Fortran,
            big_endian: kind.endianness() == Endianness::Big,
            reader,
        })
    }

    /// An array without a header: little-endian, last axis fastest.
    pub(super) fn raw(reader: R, shape: Vec<usize>, element: Element) -> Self {
        Self { shape, element, fortran_order: false, big_endian: false, reader }
    }

    /// The number of elements in the whole array.
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Fills `bytes`, which must hold a whole number of elements, with the next ones in little-endian order.
    pub(crate) fn read_bytes(&mut self, bytes: &mut [u8]) -> Result<(), NpyError> {
        self.reader.read_exact(bytes)?;
        if self.big_endian && !matches!(self.element, Element::Bytes(_)) {
            let word = if self.element.is_text() { 4 } else { self.element.size() };
            bytes.chunks_exact_mut(word).for_each(<[u8]>::reverse);
        }
        Ok(())
    }

    /// The next `count` elements, each passed through `convert`.
    pub(crate) fn read_numbers<T>(&mut self, count: usize, convert: impl Fn(f64) -> T) -> Result<Vec<T>, NpyError> {
        let element = self.element;
        if element.is_text() {
            return Err(NpyError::Header("it holds text where numbers are needed".into()));
        }
        let mut values = Vec::new();
        self.each_block(count, |bytes| element.decode(bytes, &mut values, &convert))?;
        Ok(values)
    }

    /// The next `count` elements of an array of text.
    pub(crate) fn read_words(&mut self, count: usize) -> Result<Vec<String>, NpyError> {
        let element = self.element;
        if !element.is_text() {
            return Err(NpyError::Header("it holds numbers where text is needed".into()));
        }
        let mut words = Vec::new();
        self.each_block(count, |bytes| words.extend(bytes.chunks_exact(element.size()).map(|raw| element.text(raw))))?;
        Ok(words)
    }

    /// Reads past the last element, which is when a member of a zip archive is compared with its checksum.
    pub(crate) fn finish(mut self) -> Result<(), NpyError> {
        self.reader.read(&mut [0]).map(drop).map_err(NpyError::from)
    }

    fn each_block(&mut self, mut count: usize, mut take: impl FnMut(&[u8])) -> Result<(), NpyError> {
        let size = self.element.size();
        let mut block = vec![0; count.min(BLOCK / size) * size];
        while count > 0 {
            let elements = count.min(BLOCK / size);
            self.read_bytes(&mut block[..elements * size])?;
            take(&block[..elements * size]);
            count -= elements;
        }
        Ok(())
    }
}

/// Bounds the header's length, nesting and numbers, all of which `npyz` takes on trust, and lets it parse the rest.
fn read_header(reader: &mut impl Read) -> Result<NpyHeader, NpyError> {
    let invalid = |cause: &str| Err(NpyError::Header(cause.into()));
    let mut start = [0; 12];
    reader.read_exact(&mut start[..10])?;
    if !start.starts_with(MAGIC) {
        return invalid("it does not start as one");
    }
    let text_at = if start[6] == 1 { 10 } else { 12 };
    reader.read_exact(&mut start[10..text_at])?;
    let length = u32::from_le_bytes([start[8], start[9], start[10], start[11]]) as usize;
    if length > MAX_HEADER {
        return invalid("its header is too long");
    }
    let mut text = vec![0; length];
    reader.read_exact(&mut text)?;

    if text.contains(&b'[') {
        return Err(NpyError::Unsupported("records or times".into()));
    }
    if text.iter().filter(|byte| b"({+-".contains(byte)).count() > 2 {
        return invalid("its header is malformed");
    }
    // Python 2 wrote long integers as `3L`.
    let text = String::from_utf8_lossy(&text).replace('L', " ");
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    // A character of text takes four bytes.
    if numbers.try_fold(4isize, |bytes, digits| bytes.checked_mul(digits.parse::<isize>().ok()?.max(1))).is_none() {
        return invalid("its header claims an impossible size");
    }
    NpyHeader::from_reader(start[..text_at].chain(text.as_bytes()))
        .or_else(|error| invalid(error.to_string().lines().next().unwrap_or_default()))
}
