//! The `[data]` table of a config.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::builtin::Builtin;
use crate::error::{Error, Result};
use crate::{catalogue, limits};

/// Which data to use, and how it is brought to the model's shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DataConfig {
    /// A built-in dataset, a benchmark of the catalogue, or the path of a folder or an array file.
    pub source: String,
    /// Images become `size` by `size` pixels.
    pub size: usize,
    /// How an image that is not square becomes square.
    pub fit: Fit,
    /// A window `[left, top, width, height]`, in pixels, cut from each image before it is fitted.
    pub crop: Option<[usize; 4]>,
    /// 1 for grey or 3 for colour. When unset: 1 if every image is grey, else 3.
    pub channels: Option<usize>,
    /// The grey level that shows through transparent pixels and fills padding.
    pub background: u8,
    /// Leaves out image files that cannot be decoded, instead of stopping.
    pub skip_broken: bool,
    /// The array that holds the images, in an `.npz` or HDF5 file.
    pub array: Option<String>,
    /// Where the channel axis of an array is. Needed only where the shape leaves it open.
    pub layout: Option<Layout>,
    /// The stored values that mean `[black, white]`. Needed only where the values leave it open.
    pub range: Option<[f64; 2]>,
    /// A table of labels. When unset, a folder's `labels` or `metadata` file, `.csv` or `.jsonl`, is used.
    pub labels: Option<PathBuf>,
    /// A table of pairs of rows, for the weakly supervised methods.
    pub pairs: Option<PathBuf>,
}

/// How an image that is not square becomes square.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fit {
    /// Keeps the largest centred square.
    #[default]
    Crop,
    /// Keeps the whole image and its proportions, centred on the background.
    Pad,
    /// Keeps the whole image and changes its proportions.
    Stretch,
}

/// The order of the axes in an array of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Layout {
    /// `[rows, channels, height, width]`.
    ChannelsFirst,
    /// `[rows, height, width, channels]`.
    ChannelsLast,
}

impl Default for DataConfig {
    fn default() -> Self {
        Self {
            source: "rooms".into(),
            size: 64,
            fit: Fit::Crop,
            crop: None,
            channels: None,
            background: u8::MAX,
            skip_broken: false,
            array: None,
            layout: None,
            range: None,
            labels: None,
            pairs: None,
        }
    }
}

impl DataConfig {
    /// The default settings for `source`.
    pub fn new(source: impl Into<String>) -> Self {
        Self { source: source.into(), ..Self::default() }
    }

    /// Whether `source` names a built-in dataset or a benchmark. A folder of such a name is written `./NAME`.
    pub fn is_name(source: &str) -> bool {
        Builtin::NAMES.contains(&source) || catalogue::find(source).is_some()
    }

    /// Makes the relative paths absolute, taking them to start at `base`. Names stay as they are.
    pub fn resolve_paths(&mut self, base: &Path) {
        let resolve = |path: &Path| -> PathBuf {
            let joined = base.join(path);
            // Collecting the components drops `.` and a final slash, so that one place is spelt one way.
            std::path::absolute(&joined).unwrap_or(joined).components().collect()
        };
        if !Self::is_name(&self.source) && !self.source.is_empty() {
            self.source = resolve(Path::new(&self.source)).to_string_lossy().into_owned();
        }
        for path in [&mut self.labels, &mut self.pairs].into_iter().flatten() {
            *path = resolve(path);
        }
    }

    /// Refuses values that no data could satisfy.
    pub(crate) fn check(&self) -> Result<()> {
        let refuse = |key, problem| Err(Error::Setting { key, problem });
        if !(1..=limits::SIZE).contains(&self.size) {
            return refuse("size", format!("must be from 1 to {}, not {}", limits::SIZE, self.size));
        }
        if let Some(channels) = self.channels.filter(|channels| ![1, 3].contains(channels)) {
            return refuse("channels", format!("must be 1 (grey) or 3 (colour), not {channels}"));
        }
        if let Some(crop @ ([_, _, 0, _] | [_, _, _, 0])) = self.crop {
            return refuse("crop", format!("{crop:?} is empty; give [left, top, width, height] in pixels"));
        }
        if let Some(range) = self.range.filter(|[black, white]| !(black < white && (white - black).is_finite())) {
            return refuse("range", format!("must be [black, white] with black below white, not {range:?}"));
        }
        Ok(())
    }

    /// The settings that decide the cached pixels, as text.
    pub(crate) fn pixel_settings(&self) -> String {
        let Self {
            source: _,
            labels: _,
            pairs: _,
            size,
            fit,
            crop,
            channels,
            background,
            skip_broken,
            array,
            layout,
            range,
        } = self;
        serde_json::json!([size, fit, crop, channels, background, skip_broken, array, layout, range]).to_string()
    }
}
