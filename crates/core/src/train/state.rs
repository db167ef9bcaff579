//! Everything that a step changes: the weights, their moving average and the optimiser's moments.

use burn::tensor::{Device, Tensor};
use factorflow_kernels::{self as kernels, AdamW, Slot};

use super::{Optimizer, TrainConfig, pass::Outcome};
use crate::{
    Error,
    params::{Entry, Layout, Role, Weights},
    run::{Checkpoint, EMA, Named, OPTIMIZER, WEIGHTS},
    tensors::download,
};

const MOMENTS: [&str; 2] = ["first.", "second."];

pub(super) struct State {
    /// Steps taken, and the seconds that they took.
    pub(super) step: u64,
    pub(super) seconds: f64,
    pub(super) weights: Weights,
    pub(super) ema: Option<Weights>,
    /// Like the weights, these cover every entry; those that are not needed stay zero.
    moments: [Weights; 2],
}

impl State {
    pub(super) fn new(layout: &Layout, seed: u64, settings: &TrainConfig, device: &Device) -> Self {
        let weights = layout.initialise(seed, device);
        Self {
            step: 0,
            seconds: 0.0,
            ema: (settings.ema > 0.0).then(|| weights.clone()),
            moments: MOMENTS.map(|_| Weights::new(weights.tensors.iter().map(Tensor::zeros_like))),
            weights,
        }
    }

    pub(super) fn load(checkpoint: &Checkpoint, layout: &Layout, device: &Device) -> Result<Self, Error> {
        let optimizer = checkpoint.tensors(OPTIMIZER)?;
        Ok(Self {
            step: checkpoint.step(),
            seconds: checkpoint.seconds(),
            weights: checkpoint.weights(WEIGHTS, layout, device)?,
            ema: checkpoint.has(EMA).then(|| checkpoint.weights(EMA, layout, device)).transpose()?,
            moments: [optimizer.weights(MOMENTS[0], layout, device)?, optimizer.weights(MOMENTS[1], layout, device)?],
        })
    }

    /// The files of a checkpoint.
    pub(super) fn files(&self, layout: &Layout) -> Vec<(&'static str, Vec<Named>)> {
        let moments = MOMENTS.iter().zip(&self.moments).flat_map(|(prefix, moment)| Named::all(prefix, layout, moment));
        let mut files = vec![(WEIGHTS, Named::all("", layout, &self.weights)), (OPTIMIZER, moments.collect())];
        files.extend(self.ema.iter().map(|ema| (EMA, Named::all("", layout, ema))));
        files
    }

    /// Reads back from the device.
    pub(super) fn is_finite(&self) -> bool {
        [&self.weights, &self.moments[1]].iter().all(|all| download(kernels::squared_norm(&all.tensors))[0].is_finite())
    }

    /// Takes one step: clipping, the optimiser, the running statistics and the moving average.
    pub(super) fn update(&mut self, layout: &Layout, outcome: &mut Outcome, settings: &TrainConfig) {
        self.step += 1;
        let gradients = std::mem::take(&mut outcome.gradients);
        let scale = if settings.clip > 0.0 {
            ((kernels::squared_norm(&gradients).sqrt() + 1e-6).recip() * settings.clip).clamp_max(1.0)
        } else {
            Tensor::ones([1], &self.weights.device())
        };
        for (statistic, value) in outcome.statistics.drain(..) {
            self.weights.set(statistic, value);
        }
        let ema_decay = settings.ema_decay(self.step) as f32;
        let adamw = AdamW {
            learning_rate: settings.rate(self.step) as f32,
            beta1: settings.betas[0] as f32,
            beta2: settings.betas[1] as f32,
            eps: 1e-8,
            weight_decay: settings.weight_decay as f32,
            step: self.step,
            ema_decay,
        };

        // The tensors move into the kernels and back, so that those can work in place.
        let role = |entry: &Entry| match (entry.role, settings.optimizer) {
            (Role::Matrix, Optimizer::Adamw) => Role::Other,
            (role, _) => role,
        };
        let (mut statistics, mut matrices, mut others) =
            (Vec::new(), (Vec::new(), Vec::new()), (Vec::new(), Vec::new()));
        let mut gradients = gradients.into_iter();
        for (entry, slot) in layout.entries.iter().zip(self.take_slots()) {
            match role(entry) {
                Role::Statistic => statistics.push(slot),
                Role::Matrix => matrices.extend(gradients.next().map(|gradient| (slot, gradient))),
                Role::Other => others.extend(gradients.next().map(|gradient| (slot, gradient))),
            }
        }
        let columns: Vec<_> =
            layout.entries.iter().filter(|entry| role(entry) == Role::Matrix).map(Entry::columns).collect();
        let mut matrices = kernels::muon(matrices.0, matrices.1, &columns, scale.clone(), adamw).into_iter();
        let mut others = kernels::adamw(others.0, others.1, scale, adamw).into_iter();
        let mut statistics = statistics.into_iter().map(|slot| Slot {
            ema: slot.ema.map(|ema| ema * ema_decay + slot.weight.clone() * (1.0 - ema_decay)),
            ..slot
        });
        let slots = layout.entries.iter().filter_map(|entry| match role(entry) {
            Role::Statistic => statistics.next(),
            Role::Matrix => matrices.next(),
            Role::Other => others.next(),
        });
        for Slot { weight, first, second, ema } in slots {
            self.weights.tensors.push(weight);
            self.moments[0].tensors.push(first);
            self.moments[1].tensors.push(second);
            if let Some(average) = &mut self.ema {
                average.tensors.extend(ema);
            }
        }
    }

    fn take_slots(&mut self) -> impl Iterator<Item = Slot> + use<> {
        let take = |weights: &mut Weights| std::mem::take(&mut weights.tensors).into_iter();
        let mut ema = self.ema.as_mut().map(take);
        let [first, second] = self.moments.each_mut().map(take);
        take(&mut self.weights).zip(first).zip(second).map(move |((weight, first), second)| Slot {
            weight,
            first,
            second,
            ema: ema.as_mut().and_then(Iterator::next),
        })
    }
}
