//! Everything that a step changes: the weights, their moving average and the optimiser's moments.

use burn::tensor::{Device, Tensor};
use factorflow_kernels::{self as kernels, AdamW, Slot};

use super::{Objective, Optimizer, TrainConfig, pass::Outcome};
use crate::{
    Error,
    params::{Entry, Layout, Role, Weights},
    run::{Checkpoint, EMA, Named, OPTIMIZER, WEIGHTS},
    tensors::read_back,
};

const MOMENTS: [&str; 2] = ["first.", "second."];

/// How an entry learns under these settings.
pub(super) fn role(entry: &Entry, settings: &TrainConfig) -> Role {
    match entry.role {
        Role::Matrix if settings.optimizer != Optimizer::Muon => Role::Other,
        role => role,
    }
}

/// The sizes of one step's update.
pub(super) struct Rates {
    pub(super) adamw: AdamW,
    /// Plain Adam's weight decay, which is added to the gradient.
    pub(super) coupled_decay: f64,
    pub(super) adversary: Option<AdamW>,
}

impl Rates {
    pub(super) fn at(step: u64, objective: &dyn Objective, settings: &TrainConfig) -> Self {
        let adam = |rate: f64, betas: [f64; 2], weight_decay: f64| {
            let [learning_rate, beta1, beta2, weight_decay, ema_decay] =
                [rate, betas[0], betas[1], weight_decay, settings.ema_decay(step)].map(|value| value as f32);
            AdamW { learning_rate, beta1, beta2, eps: 1e-8, weight_decay, step, ema_decay }
        };
        let (coupled_decay, decoupled) = match settings.optimizer {
            Optimizer::Adam => (settings.weight_decay, 0.0),
            Optimizer::Adamw | Optimizer::Muon => (0.0, settings.weight_decay),
        };
        Self {
            adamw: adam(settings.rate(step), settings.betas, decoupled),
            coupled_decay,
            adversary: objective.adversary().map(|own| adam(own.learning_rate, own.betas, 0.0)),
        }
    }
}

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
        Self::at(layout.initialise(seed, device), settings)
    }

    /// Before the first step.
    pub(super) fn at(weights: Weights, settings: &TrainConfig) -> Self {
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
    pub(super) fn is_finite(&self) -> Result<bool, Error> {
        let norms = [&self.weights, &self.moments[1]].map(|all| kernels::squared_norm(&all.tensors));
        Ok(read_back(Tensor::cat(norms.into(), 0))?.iter().all(|norm| norm.is_finite()))
    }

    /// Takes one step: clipping, the optimisers, the running statistics and the moving average.
    pub(super) fn update(&mut self, objective: &dyn Objective, outcome: &mut Outcome, settings: &TrainConfig) {
        self.step += 1;
        for (statistic, value) in outcome.statistics.drain(..) {
            self.weights.set(statistic, value);
        }
        let (entries, role) = (&objective.layout().entries, |entry: &Entry| role(entry, settings));
        let one = Tensor::ones([1], &self.weights.device());

        // The tensors move into the kernels and back, so that those can work in place.
        let (mut statistics, mut gradients) = (Vec::new(), outcome.gradients.drain(..));
        let [mut matrices, mut adversary, mut others]: [(Vec<Slot>, Vec<Tensor<1>>); 3] = Default::default();
        for (entry, slot) in entries.iter().zip(self.take_slots()) {
            match role(entry) {
                Role::Statistic => statistics.push(slot),
                Role::Matrix => matrices.extend(gradients.next().map(|gradient| (slot, gradient))),
                Role::Adversary => adversary.extend(gradients.next().map(|gradient| (slot, gradient))),
                Role::Other => others.extend(gradients.next().map(|gradient| (slot, gradient))),
            }
        }
        let mut scale = one.clone();
        if settings.clip > 0.0 {
            let norm = kernels::squared_norm(&[&matrices.1[..], &others.1[..]].concat()).sqrt();
            scale = ((norm + 1e-6).recip() * settings.clip).clamp_max(1.0);
        }
        let Rates { adamw, coupled_decay, adversary: own } = Rates::at(self.step, objective, settings);
        if coupled_decay > 0.0 {
            let scale = std::mem::replace(&mut scale, one.clone());
            let decayed =
                |(slot, gradient): (&Slot, Tensor<1>)| gradient * scale.clone() + slot.weight.clone() * coupled_decay;
            others.1 = others.0.iter().zip(others.1).map(decayed).collect();
        }

        let columns: Vec<_> = entries.iter().filter(|entry| role(entry) == Role::Matrix).map(Entry::columns).collect();
        let mut matrices = kernels::muon(matrices.0, matrices.1, &columns, scale.clone(), adamw).into_iter();
        let mut others = kernels::adamw(others.0, others.1, scale, adamw).into_iter();
        let mut adversary = own.map(|own| kernels::adamw(adversary.0, adversary.1, one, own)).into_iter().flatten();
        let mut statistics = statistics.into_iter().map(|slot| Slot {
            ema: slot.ema.map(|ema| ema * adamw.ema_decay + slot.weight.clone() * (1.0 - adamw.ema_decay)),
            ..slot
        });
        let slots = entries.iter().filter_map(|entry| match role(entry) {
            Role::Statistic => statistics.next(),
            Role::Matrix => matrices.next(),
            Role::Adversary => adversary.next(),
            Role::Other => others.next(),
        });
        self.put_slots(slots);
    }

    /// The reverse of [`Self::take_slots`].
    pub(super) fn put_slots(&mut self, slots: impl IntoIterator<Item = Slot>) {
        for Slot { weight, first, second, ema } in slots {
            self.weights.tensors.push(weight);
            self.moments[0].tensors.push(first);
            self.moments[1].tensors.push(second);
            if let Some(average) = &mut self.ema {
                average.tensors.extend(ema);
            }
        }
    }

    pub(super) fn take_slots(&mut self) -> impl Iterator<Item = Slot> + use<> {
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
