//! How many values of feature maps each sample keeps for the backward pass.
//!
//! The counts follow the networks' layers, with the number of maps that a layer keeps as a round figure.

use factorflow_data::Shape;
use serde_json::Value;

use crate::{Config, config::Keys, medium::dims};

/// Values per sample.
pub(super) struct Maps {
    /// In the networks that see the whole batch at once.
    pub(super) whole: f64,
    /// In those that see a micro-batch.
    pub(super) in_parts: f64,
}

impl Maps {
    pub(super) fn first_stage(config: &Config) -> Self {
        let [encoder, decoder] = Settings(config.experiment()).autoencoder();
        Self { whole: 0.0, in_parts: encoder + decoder }
    }

    pub(super) fn main(config: &Config, shape: Shape) -> Self {
        let (settings, [height, width, channels]) = (Settings(config.experiment()), dims(shape));
        let (area, item) = (height as f64 * width as f64, (height * width * channels) as f64);
        let halving = |key: &str| pyramid(area / 4.0, settings.list(key));
        let (encoder, decoder, to_pixels) = if let Some(first_stage) = config.method.first_stage() {
            let encoder = area * settings.number("model.encoder.stem") + halving("model.encoder.widths");
            let unet = settings.unet(area / 4f64.powi(first_stage.halvings() as i32));
            (3.0 * encoder, unet, settings.autoencoder()[1])
        } else if let Shape::Mesh { .. } = shape {
            (2.0 * area * settings.list("model.mesh.points").iter().sum::<f64>(), 6.0 * item, 0.0)
        } else {
            let decoder = pyramid(area / 4.0, settings.list("model.decoder.widths").into_iter().rev());
            (2.5 * halving("model.encoder.widths") + item, 3.0 * decoder + 4.0 * item, 0.0)
        };
        // The consistency loss decodes and encodes again, for half of the batch.
        let again = if settings.number("loss.consistency") > 0.0 { (decoder + to_pixels + encoder) / 2.0 } else { 0.0 };
        Self { whole: encoder + again, in_parts: decoder }
    }
}

/// The values in one map of each width, where the first has `area` positions and each next one a quarter as many.
fn pyramid(area: f64, widths: impl IntoIterator<Item = f64>) -> f64 {
    widths.into_iter().zip(0..).map(|(width, level)| width * area / 4f64.powi(level)).sum()
}

struct Settings(Keys);

impl Settings {
    /// 1 for true, and 0 for false or a key that the method lacks.
    fn number(&self, key: &str) -> f64 {
        self.0.get(key).and_then(|value| value.as_f64().or(value.as_bool().map(f64::from))).unwrap_or(0.0)
    }

    fn list(&self, key: &str) -> Vec<f64> {
        self.0.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_f64).collect()
    }

    /// Its encoder and its decoder.
    fn autoencoder(&self) -> [f64; 2] {
        let (area, blocks) = (self.number("data.size").powi(2), self.number("autoencoder.blocks"));
        let widths = self.list("autoencoder.widths");
        let innermost = |area: f64| widths.last().unwrap_or(&0.0) * area / 4f64.powi(widths.len() as i32 - 1);
        if self.0.get("autoencoder.kind").is_some_and(|kind| kind == "vq") {
            let (levels, middle) = (pyramid(area, widths.clone()), 14.0 * innermost(area));
            [(4.0 * blocks + 1.0) * levels + middle, (4.0 * blocks + 12.0) * levels + middle]
        } else {
            let levels = pyramid(area / 4.0, widths.clone());
            [2.5 * levels, 3.0 * levels + 4.0 * blocks * innermost(area / 4.0) + 15.0 * area]
        }
    }

    /// On a latent of `area` positions.
    fn unet(&self, area: f64) -> f64 {
        let unet = |key: &str| self.number(&format!("model.unet.{key}"));
        let transformer = 7.0 + 6.0 * unet("self_attention") + 3.0 * unet("feed_forward");
        let (attention, multipliers) = (self.list("model.unet.attention"), self.list("model.unet.multipliers"));
        let maps = multipliers.iter().zip(0..).map(|(multiplier, level)| {
            let attends = f64::from(attention.contains(&2f64.powi(level)));
            // Blocks on the way up also keep the joined maps, and each level has two blocks that resample.
            let blocks = (2.0 * unet("blocks") + 1.0) * (6.0 + attends * transformer) + 8.0;
            multiplier * unet("width") * blocks
        });
        pyramid(area, maps) + area * 2.0 * (self.number("model.routing_width") + 2.0 * self.number("model.units"))
    }
}
