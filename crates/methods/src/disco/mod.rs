//! DisCo (Ren et al., 2022): directions in a generator and an encoder, learned together by contrasting their changes.

mod losses;

use burn::tensor::Tensor;
use factorflow_base::{
    Error,
    random::{keyed, normals},
    rules::{self, Checked},
};
use factorflow_data::Shape;
use factorflow_kernels::linear;
use factorflow_nn::{
    params::{Init, Layout, Param, Weights},
    solver::Sampler,
    tensors::dims,
};
use factorflow_train::method::{
    Batch, Codec, Common, Experiment, Frozen, LossWeights, Maps, Noise, Objective, Pass, Recipe, TrainConfig,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::gan::{
    Gan, GeneratorConfig,
    reader::{Reader, ReaderConfig},
};

/// A step has so many latents for each sample: a query, a positive and two negatives.
const ROLES: usize = 4;
/// The least size of a shift, as a share of their deviation.
const LEAST_SHIFT: f32 = 1.0 / 12.0;
/// Every query is compared with every other latent.
const MAX_QUERIES: usize = 1024;

/// `[contrast]`
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct ContrastConfig {
    /// The deviation of the distance that a latent is moved by.
    shift: f64,
    /// What both losses divide their logits by.
    temperature: f64,
}

/// The tables of `method = "disco"`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DiscoConfig {
    generator: GeneratorConfig,
    model: ReaderConfig,
    contrast: ContrastConfig,
    loss: LossWeights,
}

impl Default for DiscoConfig {
    fn default() -> Self {
        Self {
            generator: GeneratorConfig::default(),
            model: ReaderConfig::new(64, [128, 256, 256, 256], &[256, 256]),
            contrast: ContrastConfig { shift: 6.0, temperature: 1.0 },
            loss: LossWeights::new(&[("contrast", 1.0), ("entropy", 1.0), ("inversion", 1.0), ("reconstruction", 1.0)]),
        }
    }
}

impl Recipe for DiscoConfig {
    fn common(&self) -> Common {
        Common { train: TrainConfig::adam(70_000, 32, 1e-4, 0.0), ..Common::default() }
    }

    fn check(&self, common: &Common) -> Checked {
        self.generator.check(common.data.size)?;
        self.model.check(common.data.size, self.generator.width)?;
        rules::require(self.model.units >= 2, "model.units", "must be 2 or more, so that a direction has a contrast")?;
        rules::within("train.batch", common.train.batch, 2..=MAX_QUERIES)?;
        rules::within("contrast.shift", self.contrast.shift, 1e-3..=1e3)?;
        rules::within("contrast.temperature", self.contrast.temperature, 0.01..=100.0)?;
        self.loss.check()
    }

    fn build(&self, common: &Common, shape: Shape) -> Experiment {
        let (gan, mut layout, width) =
            (Gan::new(&self.generator, dims(shape)), Layout::default(), self.generator.width);
        let stage = gan.stage(common);
        let reader = Reader::new(&mut layout, &self.model, gan, dims(shape));
        // They start short, so that those of a narrow latent turn as fast as those of a wide one.
        let directions =
            layout.scope("directions").embedding().param("weight", [reader.units, width], Init::Uniform(0.05));
        let method = Disco { layout, reader, directions, contrast: self.contrast, loss: self.loss.clone() };
        Experiment::descending(common, method).after([stage])
    }
}

struct Disco {
    layout: Layout,
    reader: Reader,
    /// One row for each unit. Only their directions count.
    directions: Param<2>,
    contrast: ContrastConfig,
    loss: LossWeights,
}

/// `[4 count, units]`, with one shift in each row. The first half of the rows share a unit, which none of the rest has.
fn shifts(key: u32, count: usize, units: usize, deviation: f32) -> Vec<f32> {
    let mut rng = keyed(key.into(), "shifts", 0);
    let (shared, mut shifts) = (rng.random_range(0..units), vec![0.0; ROLES * count * units]);
    for (row, size) in normals(&mut rng, ROLES * count).into_iter().enumerate() {
        let unit = if row < 2 * count { shared } else { (shared + rng.random_range(1..units)) % units };
        shifts[row * units + unit] = deviation * size.abs().max(LEAST_SHIFT).copysign(size);
    }
    shifts
}

impl Objective for Disco {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn noise_len(&self) -> usize {
        ROLES * self.reader.gan.generator.width
    }

    fn maps(&self) -> Maps {
        Maps { whole: 5.0 * self.reader.kept + 3.0 * self.reader.gan.kept[0], in_parts: 0.0 }
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        let (Self { reader, loss, .. }, count, units) = (self, batch.len(), self.units());
        let ContrastConfig { shift, temperature } = self.contrast;
        let shifts = batch.values(move |chance| shifts(chance.keys[0], count, units, shift as f32));
        let shifts = shifts.reshape([ROLES * count, units]);
        let latents = reader.latents(&batch.frozen, batch.noise().reshape([(ROLES * count) as i32, -1]));

        // The codes before the move, and `unit(|E(G(w + ε v)) - E(G(w))|)`.
        let moved = |w: &Weights, start: usize| {
            let [latents, shifts] = [&latents, &shifts].map(|all| all.clone().narrow(0, start, 2 * count));
            let moves = linear(shifts, losses::unit(w.get(self.directions)), None, None);
            let [before, after] =
                [(latents.clone(), 0), (moves + latents, 1)].map(|(at, call)| reader.read(w, batch, at, start + call));
            (before.clone(), losses::unit((after - before).abs()))
        };
        let ((codes, alike), (others, negatives)) = (moved(&pass.weights, 0), moved(&pass.weights.frozen(), 2 * count));
        let [queries, positives] = [0, count].map(|start| alike.clone().narrow(0, start, count));
        pass.whole(vec![
            loss.term("contrast", losses::contrast([queries.clone(), positives, negatives], temperature)),
            loss.term("entropy", losses::entropy(queries, temperature)),
        ]);
        reader.learn_inverse(pass, batch, loss, [Tensor::cat(vec![codes.without_autodiff(), others], 0), latents]);
    }
}

impl Codec for Disco {
    fn units(&self) -> usize {
        self.reader.units
    }

    fn encode(&self, w: &Weights, _: &Frozen, images: Tensor<4>) -> Tensor<3> {
        self.reader.encode(w, images).unsqueeze_dim(2)
    }

    fn decode(
        &self,
        w: &Weights,
        frozen: &Frozen,
        codes: Tensor<3>,
        _: Noise,
        _: &Sampler,
    ) -> Result<Tensor<4>, Error> {
        Ok(self.reader.decode(w, frozen, codes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_and_positives_share_a_unit_that_no_negative_has() {
        for key in 0..50 {
            let all = shifts(key, 3, 4, 6.0);
            let moved: Vec<_> = (0..all.len()).filter(|&at| all[at] != 0.0).collect();
            assert!(moved.iter().map(|at| at / 4).eq(0..12) && moved.iter().all(|&at| all[at].abs() >= 0.5));
            assert!(moved.iter().enumerate().all(|(row, at)| (at % 4 == moved[0]) == (row < 6)));
        }
    }
}
