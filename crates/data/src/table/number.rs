//! Numbers as they are written in different countries.

use super::dialect::Decimal;

/// Which decimal marks the numbers of a table use beyond doubt.
#[derive(Debug, Default)]
pub(super) struct Marks {
    point: bool,
    comma: bool,
    stated: Option<Decimal>,
}

/// A number with two readings, such as `1,234`.
pub(super) struct Ambiguous;

impl Marks {
    pub(super) fn stated(decimal: Decimal) -> Self {
        Self { stated: Some(decimal), ..Self::default() }
    }

    /// The mark that is used, unless both are.
    pub(super) fn decimal(&self) -> Option<Decimal> {
        let found = if self.comma { Decimal::Comma } else { Decimal::Point };
        self.stated.or((!(self.comma && self.point)).then_some(found))
    }

    /// Without a comma in any cell there is nothing to settle, and no cell is parsed.
    pub(super) fn of<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> Self {
        let mut marks = Self::default();
        if cells.clone().any(|cell| cell.contains(',')) {
            for cell in cells {
                let (point, comma) = readings(cell);
                marks.point |= point.is_some() && comma.is_none();
                marks.comma |= comma.is_some() && point.is_none();
            }
        }
        marks
    }

    pub(super) fn read(&self, text: &str) -> Result<Option<f64>, Ambiguous> {
        match self.stated {
            Some(Decimal::Point) => return Ok(text.parse().ok().or_else(|| read(text, '.', ','))),
            Some(Decimal::Comma) => return Ok(read(text, ',', '.')),
            None => {}
        }
        if !self.comma
            && let Ok(value) = text.parse()
        {
            return Ok(Some(value));
        }
        match readings(text) {
            (Some(point), Some(comma)) if point != comma && text.contains([',', '.']) => {
                match (text.contains(','), self.point, self.comma) {
                    (true, false, true) => Ok(Some(comma)),
                    (true, true, false) | (false, _, false) | (false, true, true) => Ok(Some(point)),
                    _ => Err(Ambiguous),
                }
            }
            (point, comma) => Ok(point.or(comma)),
        }
    }
}

/// Whether `text` is a number with either decimal mark.
pub(crate) fn is_number(text: &str) -> bool {
    text.parse::<f64>().is_ok() || readings(text) != (None, None)
}

/// Whether `text` is empty, or is what some program writes in place of a missing number.
pub(crate) fn is_missing(text: &str) -> bool {
    ["", "NA", "N/A", "#N/A", "<NA>", "NaN", "null", "None"].iter().any(|mark| mark.eq_ignore_ascii_case(text))
}

/// The value of `text` with a decimal point, and with a decimal comma.
fn readings(text: &str) -> (Option<f64>, Option<f64>) {
    (read(text, '.', ','), read(text, ',', '.'))
}

fn read(text: &str, decimal: char, thousands: char) -> Option<f64> {
    // A leading apostrophe is how a spreadsheet marks a number as text.
    let text = text.strip_prefix('\'').unwrap_or(text);
    let (text, percent) = text.strip_suffix('%').map_or((text, false), |rest| (rest.trim_end(), true));
    let text = text.replace('\u{2212}', "-");
    let (whole, fraction) = text.split_once(decimal).map_or((&*text, None), |(whole, rest)| (whole, Some(rest)));

    let groups: Vec<&str> = whole.split([thousands, '\'', '\u{2019}', '\u{a0}', '\u{202f}']).collect();
    let is_group = |group: &&str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
    let lead = groups[0].trim_start_matches(['-', '+']);
    let well_grouped = (1..=3).contains(&lead.len()) && !lead.starts_with('0') && groups[1..].iter().all(is_group);
    if groups.len() > 1 && !well_grouped {
        return None;
    }
    let mut plain = groups.concat();
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    if percent {
        plain.push_str("e-2");
    }
    plain.parse().ok()
}

/// A row or unit number as programs write it: `3`, pandas' `3.0`, or NumPy's `3.000e+00`. `3.000` may be thousands, and is
/// none.
///
/// ```
/// let read = ["12", "12.0", "1.200000e+01", "12.000", "1.25e+01", "-1e+00"].map(factorflow_data::whole_number);
/// assert_eq!(read, [Some(12), Some(12), Some(12), None, None, None]);
/// ```
pub fn whole_number(text: &str) -> Option<usize> {
    if !text.contains("e+") && !text.contains("E+") {
        return text.strip_suffix(".0").unwrap_or(text).parse().ok();
    }
    text.parse().ok().filter(|value: &f64| *value >= 0.0 && value.fract() == 0.0).map(|value| value as usize)
}
