//! How a table is written, as the user can state it: `FILE:separator=semicolon,header=yes,decimal=comma`.

use std::fmt;

use super::error::Problem;
use super::grid::SPACES;

const SEPARATORS: [(&str, u8); 5] =
    [("comma", b','), ("semicolon", b';'), ("tab", b'\t'), ("bar", b'|'), ("space", SPACES)];
const HEADERS: [(&str, bool); 2] = [("yes", true), ("no", false)];
const DECIMALS: [(&str, Decimal); 2] = [("point", Decimal::Point), ("comma", Decimal::Comma)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Decimal {
    Point,
    Comma,
}

/// What is not stated is found from the content.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Dialect {
    pub(super) separator: Option<u8>,
    /// Whether the first record holds the names.
    pub(super) header: Option<bool>,
    pub(super) decimal: Option<Decimal>,
}

impl Dialect {
    pub(super) fn parse(text: &str) -> Result<Self, Problem> {
        fn choose<T: Copy>(options: &[(&str, T)], word: &str) -> Option<T> {
            options.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim())).map(|&(_, value)| value)
        }
        let state = |dialect: Self, item: &str| {
            let (key, word) = item.split_once('=')?;
            Some(match key.trim() {
                "separator" => Self { separator: Some(choose(&SEPARATORS, word)?), ..dialect },
                "header" => Self { header: Some(choose(&HEADERS, word)?), ..dialect },
                "decimal" => Self { decimal: Some(choose(&DECIMALS, word)?), ..dialect },
                _ => return None,
            })
        };
        text.split(',').try_fold(Self::default(), state).ok_or_else(|| Problem::Dialect(text.to_owned()))
    }
}

/// As [`Dialect::parse`] reads it.
impl fmt::Display for Dialect {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fn item<T: PartialEq + Copy>(key: &str, options: &[(&str, T)], value: Option<T>) -> Option<String> {
            options.iter().find(|&&(_, option)| Some(option) == value).map(|(name, _)| format!("{key}={name}"))
        }
        let items = [
            item("separator", &SEPARATORS, self.separator),
            item("header", &HEADERS, self.header),
            item("decimal", &DECIMALS, self.decimal),
        ];
        formatter.write_str(&items.into_iter().flatten().collect::<Vec<_>>().join(","))
    }
}
