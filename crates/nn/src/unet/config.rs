//! `[model.unet]`

use factorflow_base::rules::{self, Checked};
use serde::{Deserialize, Serialize};

use crate::maps::pyramid;

/// The shape of a U-Net.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct UnetConfig {
    /// Channels at a multiplier of 1.
    pub width: usize,
    /// Whether a learned vector for each position is added after the first convolution.
    pub(super) positions: bool,
    /// One level each; the map halves between levels.
    pub(super) multipliers: Vec<usize>,
    /// Residual blocks per level on the way down; the way up has one more.
    pub(super) blocks: usize,
    /// The downsampling factors at which a transformer follows each residual block.
    attention: Vec<usize>,
    /// Whether two residual blocks and a transformer stand between the way down and the way up.
    pub(super) middle: bool,
    pub(super) heads: usize,
    pub(super) self_attention: bool,
    /// Width of a transformer's feed-forward layer, as a multiple of its own; 0 leaves it out.
    pub(super) feed_forward: usize,
    /// Of its normalisations.
    pub groups: usize,
    pub(super) dropout: f64,
    /// The share of channels that training drops from the skip connections of the two finest levels.
    pub skip_dropout: f64,
}

impl Default for UnetConfig {
    fn default() -> Self {
        Self {
            width: 64,
            positions: false,
            multipliers: vec![1, 2, 4, 4],
            blocks: 2,
            attention: vec![1, 2, 4],
            middle: true,
            heads: 8,
            self_attention: true,
            feed_forward: 4,
            groups: 32,
            dropout: 0.1,
            skip_dropout: 0.0,
        }
    }
}

impl UnetConfig {
    /// Four levels of three blocks, with transformers on all but the finest.
    pub fn for_pixels() -> Self {
        let (multipliers, attention) = (vec![1, 2, 3, 4], vec![2, 4, 8]);
        Self { width: 192, multipliers, blocks: 3, attention, feed_forward: 0, ..Self::default() }
    }

    /// The default, with transformers that only attend.
    pub fn without_feed_forward() -> Self {
        Self { feed_forward: 0, ..Self::default() }
    }

    /// As `[model.unet]` of a U-Net that attends to tokens, for square latents of this side.
    pub fn check(&self, latent_size: usize) -> Checked {
        self.check_table("model.unet", latent_size)?;
        let sees_tokens = self.middle || (0..self.multipliers.len()).any(|level| self.attends(level));
        rules::require(sees_tokens, "model.unet.attention", "names no level, so the U-Net would never see the tokens")
    }

    /// As the `table` of any U-Net, for square maps of this side.
    pub fn check_table(&self, table: &str, size: usize) -> Checked {
        let key = |name: &str| format!("{table}.{name}");
        rules::within(&key("width"), self.width, 2..=rules::MAX_WIDTH)?;
        rules::widths(&key("multipliers"), &self.multipliers, 1)?;
        rules::halves(&key("multipliers"), size, self.multipliers.len() - 1)?;
        rules::within(&key("blocks"), self.blocks, 1..=16)?;
        rules::within(&key("feed_forward"), self.feed_forward, 0..=16)?;
        rules::within(&key("dropout"), self.dropout, 0.0..=0.9)?;
        rules::within(&key("skip_dropout"), self.skip_dropout, 0.0..=0.9)?;
        rules::require(self.width.is_multiple_of(2), &key("width"), "must be even")?;
        rules::divides(&key("heads"), self.heads, &key("width"), self.width)?;
        rules::divides(&key("groups"), self.groups, &key("width"), self.width)?;
        let powers = self.attention.iter().all(|factor| factor.is_power_of_two());
        rules::require(powers, &key("attention"), "must list downsampling factors: 1, 2, 4, ...")
    }

    /// Channels of the last hidden map.
    pub fn hidden_width(&self) -> usize {
        self.width * self.multipliers[0]
    }

    pub(super) fn time_width(&self) -> usize {
        4 * self.width
    }

    pub(super) fn attends(&self, level: usize) -> bool {
        self.attention.contains(&(1 << level))
    }

    /// The [values that it keeps](crate::maps) for a latent of `area` positions.
    pub fn kept(&self, area: f64) -> f64 {
        let transformer = 7 + 6 * usize::from(self.self_attention) + 3 * self.feed_forward;
        let widths = self.multipliers.iter().enumerate().map(|(level, multiplier)| {
            let block = 6 + usize::from(self.attends(level)) * transformer;
            // Blocks on the way up also keep the joined maps, and each level has two blocks that resample.
            multiplier * self.width * ((2 * self.blocks + 1) * block + 8)
        });
        pyramid(area, widths)
    }

    /// Turns dropout off.
    pub fn without_dropout(&mut self) {
        (self.dropout, self.skip_dropout) = (0.0, 0.0);
    }
}
