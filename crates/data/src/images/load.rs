//! Image files to rows, with a tally of what was done to them on the way.

use std::collections::BTreeMap;

use image::metadata::Orientation;

use super::decode::ImageFile;
use super::page::{Decoded, Span};
use crate::account::Account;
use crate::error::{counted, grouped, some_of};

/// Which values are black and white.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ranges {
    /// `data.range`, which holds for every file.
    pub(crate) stated: Option<[f64; 2]>,
    /// Otherwise, that of the files which declare none.
    pub(crate) found: Option<[f64; 2]>,
}

/// What is worth telling about some pictures.
#[derive(Default)]
pub(crate) struct Tally {
    /// How many have each `[width, height]`, once upright.
    pub(crate) sides: BTreeMap<[usize; 2], usize>,
    /// The values of those deeper than bytes, by the white that they declare.
    deep: BTreeMap<Option<u32>, Span>,
    shallow: usize,
    turned: usize,
    transparent: usize,
    /// The files with frames that are not read, and those with channels that are not.
    animated: Vec<String>,
    multiband: Vec<String>,
}

/// The extremes of the pages that do not say which value is white.
pub(crate) fn unscaled_span(file: &ImageFile) -> Result<Span, String> {
    (0..file.pages()).try_fold(Span::EMPTY, |span, index| match file.page(index)? {
        page if page.white.is_none() => Ok(span.join(page.span()?)),
        _ => Ok(span),
    })
}

impl Tally {
    /// Decodes a page of the file called `name`, and counts it.
    pub(crate) fn load(
        &mut self,
        file: &ImageFile,
        index: usize,
        name: &str,
        ranges: Ranges,
    ) -> Result<Decoded, String> {
        let page = file.page(index)?;
        if page.is_shallow() {
            self.shallow += 1;
        } else {
            self.add_deep(page.white.map(|white| white as u32), page.span()?);
        }
        self.turned += usize::from(page.orientation != Orientation::NoTransforms);
        self.transparent += usize::from(page.channels() > page.colours);
        self.animated.extend((index == 0 && file.has_further_frames()).then(|| name.to_owned()));
        self.multiband.extend((index == 0 && page.samples > page.channels()).then(|| name.to_owned()));
        let range = ranges.stated.or(ranges.found.filter(|_| page.white.is_none()));
        let image = page.into_image(range);
        *self.sides.entry([image.view().width, image.view().height]).or_default() += 1;
        Ok(image)
    }

    fn add_deep(&mut self, white: Option<u32>, span: Span) {
        self.deep.entry(white).and_modify(|known| *known = known.join(span)).or_insert(span);
    }

    pub(crate) fn add(&mut self, other: Self) {
        other.sides.into_iter().for_each(|(sides, count)| *self.sides.entry(sides).or_default() += count);
        other.deep.into_iter().for_each(|(white, span)| self.add_deep(white, span));
        self.shallow += other.shallow;
        self.turned += other.turned;
        self.transparent += other.transparent;
        self.animated.extend(other.animated);
        self.multiband.extend(other.multiband);
    }

    /// Adds to `account` all but the cropping and resizing.
    pub(crate) fn report(&self, ranges: Ranges, background: u8, account: &mut Account) {
        self.report_ranges(ranges, account);
        if self.turned > 0 {
            account.changes.push(format!("{} turned upright", grouped(self.turned)));
        }
        if self.transparent > 0 {
            account
                .changes
                .push(format!("{} with alpha laid on data.background={background}", grouped(self.transparent)));
        }
        if !self.animated.is_empty() {
            let advice = "to use the others, save them as files or as the pages of a TIFF";
            account.warnings.push(format!("only the first frame of {} is read; {advice}", some_of(&self.animated)));
        }
        if !self.multiband.is_empty() {
            let advice = "to use them, save them as RGB or as pages";
            let files = some_of(&self.multiband);
            account.warnings.push(format!("the channels beside grey or RGB of {files} are left out; {advice}"));
        }
    }

    fn report_ranges(&self, ranges: Ranges, account: &mut Account) {
        if let Some(range @ [black, white]) = ranges.stated {
            account.changes.push(range_taken(range, true));
            if self.shallow > 0 && (!self.deep.is_empty() || black < 0.0 || !(2.0..=255.0).contains(&white)) {
                let pictures = counted(self.shallow, "picture");
                account.warnings.push(format!("data.range={black},{white} also applies to {pictures} of 8 bits"));
            }
            return;
        }
        account.changes.extend(ranges.found.map(|range| range_taken(range, false)));
        for (white, &Span { low, high, .. }) in self.deep.iter().filter_map(|(white, span)| Some(((*white)?, span))) {
            account.changes.push(format!("values of {} bits taken as data.range=0,{white}", white.ilog2() + 1));
            // As when a camera of 10 to 14 bits writes files of 16.
            if high - low < f64::from(white) / 4.0 {
                let bits_white = (high + 1.0).log2().ceil().exp2() - 1.0;
                let [black, better] = if bits_white < f64::from(white) { [0.0, bits_white] } else { [low, high] };
                account.warnings.push(format!(
                    "values run only from {low} to {high} of a possible {white}, so the pictures come out dark or flat; \
                     state black and white, such as data.range={black},{}",
                    better.max(black + 1.0)
                ));
            }
        }
    }
}

/// How to tell of a range that was `stated`, or else judged from the values.
pub(crate) fn range_taken([black, white]: [f64; 2], stated: bool) -> String {
    match stated {
        true => format!("values clipped to data.range={black},{white}"),
        false => format!("values suggest data.range={black},{white}"),
    }
}
