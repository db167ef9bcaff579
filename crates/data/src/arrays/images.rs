//! An array read as images: which axis holds the channels, and which values mean black and white.

use std::fmt::Display;
use std::ops::ControlFlow;

use super::{Array, Block};
use crate::error::{Error, Result, grouped};
use crate::images::{Picture, Span, byte};
use crate::{Layout, Progress, Shape, limits};

/// Values converted and handed on at a time.
const BATCH_VALUES: usize = 4 << 20;

pub(crate) struct ImageArray {
    array: Array,
    height: usize,
    width: usize,
    /// Grey, grey and alpha, RGB, or RGB and alpha.
    channels: usize,
    channels_first: bool,
}

impl ImageArray {
    pub(crate) fn new(array: Array, layout: Option<Layout>) -> Result<Self> {
        let shape = &array.shape;
        let refuse = |advice: &str| Err(array.invalid(format!("has the shape {shape:?}; {advice}")));
        let is_channels = |length: usize| [1, 3, 4].contains(&length);
        let (height, width, channels, channels_first) = match (&shape[..], layout) {
            _ if shape.contains(&0) => return refuse("it is empty"),
            (&[_, _, 3], None) => {
                return refuse("that is one colour image or a set of meshes, not [rows, height, width, channels]");
            }
            (&[_, height, width], _) => (height, width, 1, false),
            (&[_, first, _, last], None) if is_channels(first) && is_channels(last) => {
                return refuse("set data.layout to channels_first or channels_last");
            }
            (&[_, height, width, last], None | Some(Layout::ChannelsLast)) if is_channels(last) => {
                (height, width, last, false)
            }
            (&[_, first, height, width], None | Some(Layout::ChannelsFirst)) if is_channels(first) => {
                (height, width, first, true)
            }
            (&[_, _, _, _], Some(_)) => {
                return refuse("the axis that data.layout points at is not 1, 3 or 4 channels long");
            }
            _ => return refuse("images are [rows, height, width], with 1, 3 or 4 channels as the second or last axis"),
        };
        let values = shape.iter().fold(1, |values: u64, &length| values.saturating_mul(length as u64));
        if height.saturating_mul(width) > limits::ARRAY_PIXELS
            || shape[0] > limits::ROWS
            || values > limits::DATASET_BYTES
        {
            let [pixels, rows, values] =
                [limits::ARRAY_PIXELS, limits::ROWS, limits::DATASET_BYTES as usize].map(grouped);
            return refuse(&format!("the limits are {pixels} pixels for each image, {rows} rows and {values} values"));
        }
        Ok(Self { array, height, width, channels, channels_first })
    }

    pub(crate) fn rows(&self) -> usize {
        self.array.shape[0]
    }

    /// The shape of an image as stored, which may have an alpha channel.
    pub(crate) fn shape(&self) -> Shape {
        Shape::Image { height: self.height, width: self.width, channels: self.channels }
    }

    pub(crate) fn sides(&self) -> (usize, usize) {
        (self.width, self.height)
    }

    /// The array's name and the order of its axes, as the keys that state them.
    pub(crate) fn choice(&self) -> String {
        let layout = if self.channels_first { " with data.layout=channels_first" } else { "" };
        format!("from data.array={}{layout}", self.array.name)
    }

    pub(crate) fn is_colour(&self) -> bool {
        self.channels >= 3
    }

    pub(crate) fn invalid(&self, problem: impl Display) -> Error {
        self.array.invalid(problem)
    }

    /// The values that mean `[black, white]`, judged from all the values.
    pub(crate) fn guess_range(&self, progress: &dyn Progress) -> Result<[f64; 2]> {
        let (mut span, mut seen) = (Span::EMPTY, 0);
        let rows = self.rows() as u64;
        let report = |done: u64| progress.update("finding the range of values", done, Some(rows));
        self.array.blocks(&mut |block| {
            match block {
                Block::Bytes(bytes) => {
                    span = span.with(0.0).with(bytes.iter().copied().max().unwrap_or(0).into());
                    if span.high > 1.0 {
                        return Ok(ControlFlow::Break(()));
                    }
                    seen += bytes.len();
                }
                Block::Numbers(numbers) => {
                    self.check_finite(numbers, seen)?;
                    span = numbers.iter().copied().fold(span, Span::with);
                    seen += numbers.len();
                }
            }
            report((seen / self.array.row_values()) as u64);
            Ok(ControlFlow::Continue(()))
        })?;
        report(rows);
        span.range().map_err(|problem| self.invalid(problem))
    }

    /// `before` is the number of values that precede these.
    fn check_finite(&self, numbers: &[f64], before: usize) -> Result<()> {
        let Some(at) = numbers.iter().position(|value| !value.is_finite()) else { return Ok(()) };
        let row = (before + at) / self.array.row_values();
        Err(self.invalid(format!("row {row} holds {}; replace it with a finite value", numbers[at])))
    }

    /// Hands on runs of images as bytes, channels last: `255 (value - black) / (white - black)`, rounded and clipped.
    pub(crate) fn read(&self, [black, white]: [f64; 2], mut each: impl FnMut(Picture) -> Result<()>) -> Result<()> {
        let Self { width, height, channels, .. } = *self;
        let (area, row) = (width * height, self.array.row_values());
        // Few enough rows that enlarging tiny images to the largest size takes little memory too.
        let step = (BATCH_VALUES / row).clamp(1, 64) * row;
        let byte = |value: f64| byte(value, [black, white]);
        let bytes: [u8; 256] = std::array::from_fn(|value| byte(value as f64));
        let mut hand_on = |pixels: &[u8]| {
            if !self.channels_first {
                return each(Picture { pixels, width, height, channels });
            }
            let mut turned = Vec::with_capacity(pixels.len());
            for planes in pixels.chunks_exact(row) {
                turned.extend(
                    (0..area).flat_map(|pixel| (0..channels).map(move |channel| planes[channel * area + pixel])),
                );
            }
            each(Picture { pixels: &turned, width, height, channels })
        };
        let mut seen = 0;
        self.array.blocks(&mut |block| {
            match block {
                Block::Bytes(values) if [black, white] == [0.0, 255.0] => {
                    values.chunks(step).try_for_each(&mut hand_on)?
                }
                Block::Bytes(values) => {
                    for run in values.chunks(step) {
                        hand_on(&run.iter().map(|&value| bytes[usize::from(value)]).collect::<Vec<_>>())?;
                    }
                }
                Block::Numbers(values) => {
                    self.check_finite(values, seen)?;
                    seen += values.len();
                    for run in values.chunks(step) {
                        hand_on(&run.iter().map(|&value| byte(value)).collect::<Vec<_>>())?;
                    }
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}
