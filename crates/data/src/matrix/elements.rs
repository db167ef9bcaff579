//! The types of an array's elements, and their values.

use half::{bf16, f16};

/// How one element is stored. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    Bool,
    Int(usize),
    Uint(usize),
    Float(usize),
    BrainFloat,
    /// Bytes padded with zeros: numpy's `S`.
    Bytes(usize),
    /// UTF-32 padded with zeros: numpy's `U`.
    Unicode(usize),
}

impl Element {
    pub(crate) fn size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::BrainFloat => 2,
            Self::Int(size) | Self::Uint(size) | Self::Float(size) | Self::Bytes(size) | Self::Unicode(size) => size,
        }
    }

    pub(crate) fn is_text(self) -> bool {
        matches!(self, Self::Bytes(_) | Self::Unicode(_))
    }

    /// Appends the value of each little-endian element in `bytes`. Text has no value, and appends nothing.
    pub(super) fn decode<T>(self, bytes: &[u8], values: &mut Vec<T>, convert: impl Fn(f64) -> T) {
        macro_rules! each {
            ($stored:ty, $value:expr) => {
                values.extend(bytes.as_chunks().0.iter().map(|&raw| convert($value(<$stored>::from_le_bytes(raw)))))
            };
        }
        match self {
            Self::Bool => each!(u8, |byte| f64::from(byte != 0)),
            Self::Int(1) => each!(i8, f64::from),
            Self::Int(2) => each!(i16, f64::from),
            Self::Int(4) => each!(i32, f64::from),
            Self::Int(_) => each!(i64, |value| value as f64),
            Self::Uint(1) => each!(u8, f64::from),
            Self::Uint(2) => each!(u16, f64::from),
            Self::Uint(4) => each!(u32, f64::from),
            Self::Uint(_) => each!(u64, |value| value as f64),
            Self::Float(2) => each!(f16, f64::from),
            Self::Float(4) => each!(f32, f64::from),
            Self::Float(_) => each!(f64, f64::from),
            Self::BrainFloat => each!(bf16, f64::from),
            Self::Bytes(_) | Self::Unicode(_) => {}
        }
    }

    /// The text of one little-endian element. Bytes that are not UTF-8 are escaped, so that they stay distinct.
    pub(super) fn text(self, bytes: &[u8]) -> String {
        let text = if matches!(self, Self::Unicode(_)) {
            let points = bytes.as_chunks().0.iter().map(|&raw| u32::from_le_bytes(raw));
            points.map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
        } else {
            String::from_utf8(bytes.to_vec()).unwrap_or_else(|_| bytes.escape_ascii().to_string())
        };
        text.trim_end_matches('\0').trim().to_owned()
    }
}
