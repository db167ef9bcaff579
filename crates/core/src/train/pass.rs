//! One forward and backward pass over a batch, in micro-batches where the method allows it.

use burn::tensor::{FloatDType, Gradients, Tensor};

use super::Batch;
use crate::{
    nn::layers::Statistics,
    params::{Layout, Weights},
};

/// Something to minimise: all that the trainer knows of a method or a first stage.
pub(crate) trait Objective: Sync {
    fn layout(&self) -> &Layout;

    /// How many standard normal values each sample needs.
    fn noise_len(&self) -> usize;

    /// Gives `pass` the named loss terms for a batch.
    fn losses(&self, pass: &mut Pass, batch: &Batch);

    /// The optimiser of the layout's adversary, if it has one.
    fn adversary(&self) -> Option<Adversary> {
        None
    }
}

/// Adam at a flat rate. The terms see to it that an adversary gets only the gradient of its own loss.
#[derive(Clone, Copy)]
pub(crate) struct Adversary {
    pub(crate) learning_rate: f64,
    pub(crate) betas: [f64; 2],
}

/// One part of a loss: a mean over the samples that it was computed on.
#[derive(Clone)]
pub(crate) struct Term {
    pub(crate) name: &'static str,
    pub(crate) weight: f64,
    pub(crate) value: Tensor<1>,
}

impl Term {
    pub(crate) fn new(name: &'static str, weight: f64, value: Tensor<1>) -> Self {
        Self { name, weight, value }
    }
}

pub(crate) struct Pass {
    /// The weights, with gradients being recorded.
    pub(crate) weights: Weights,
    pub(crate) statistics: Statistics,
    micro_batch: usize,
    terms: Vec<Term>,
    /// Losses that wait for the last backward pass.
    pending: Vec<Tensor<1>>,
    gradients: Vec<Option<Tensor<1>>>,
}

/// What a pass found. Nothing in it has been read back from the device.
pub(crate) struct Outcome {
    pub(crate) terms: Vec<Term>,
    /// One for each learned entry of the layout.
    pub(crate) gradients: Vec<Tensor<1>>,
    pub(crate) statistics: Statistics,
}

impl Pass {
    /// The loss terms and gradients of `objective` at `weights`, computing in the type `compute`.
    pub(crate) fn run(
        objective: &dyn Objective,
        weights: &Weights,
        batch: &Batch,
        micro_batch: usize,
        compute: FloatDType,
    ) -> Outcome {
        let entries = &objective.layout().entries;
        let tracked = entries.iter().zip(&weights.tensors).map(|(entry, tensor)| {
            if entry.learned() { tensor.clone().autodiff().require_grad() } else { tensor.clone() }
        });
        let mut pass = Self {
            weights: Weights { compute, ..Weights::new(tracked) },
            statistics: Vec::new(),
            micro_batch: if micro_batch == 0 { batch.len() } else { micro_batch },
            terms: Vec::new(),
            pending: Vec::new(),
            gradients: vec![None; entries.len()],
        };
        objective.losses(&mut pass, batch);
        if let Some(loss) = std::mem::take(&mut pass.pending).into_iter().reduce(Tensor::add) {
            pass.backward(loss);
        }
        let gradients = (pass.gradients.into_iter().zip(entries).zip(&weights.tensors))
            .filter(|((_, entry), _)| entry.learned())
            .map(|((gradient, _), weight)| gradient.unwrap_or_else(|| weight.zeros_like()));
        Outcome { terms: pass.terms, gradients: gradients.collect(), statistics: pass.statistics }
    }

    /// Adds terms that look across the batch.
    pub(crate) fn whole(&mut self, terms: Vec<Term>) {
        if !terms.is_empty() {
            let loss = self.record(terms, 1.0);
            self.pending.push(loss);
        }
    }

    /// Adds terms in which each sample stands alone, so that they can be computed a micro-batch at a time.
    pub(crate) fn per_sample(&mut self, batch: &Batch, terms: impl Fn(&Weights, &Batch) -> Vec<Term>) {
        self.in_parts(batch, None, |w, batch, _| terms(w, batch));
    }

    /// As [`Self::per_sample`], for terms of `codes`, `[batch, units, width]`, from a network that saw the whole batch.
    ///
    /// Their gradient is gathered over the micro-batches, and goes back through that network once.
    pub(crate) fn given_codes(
        &mut self,
        batch: &Batch,
        codes: Tensor<3>,
        terms: impl Fn(&Weights, &Batch, Tensor<3>) -> Vec<Term>,
    ) {
        self.in_parts(batch, Some(codes), |w, batch, codes| terms(w, batch, codes.expect("given above")));
    }

    fn in_parts(
        &mut self,
        batch: &Batch,
        codes: Option<Tensor<3>>,
        terms: impl Fn(&Weights, &Batch, Option<Tensor<3>>) -> Vec<Term>,
    ) {
        if self.micro_batch >= batch.len() {
            return self.whole(terms(&self.weights, batch, codes));
        }
        let mut code_gradients = Vec::new();
        for start in (0..batch.len()).step_by(self.micro_batch) {
            let len = self.micro_batch.min(batch.len() - start);
            let leaf =
                codes.clone().map(|codes| codes.without_autodiff().narrow(0, start, len).autodiff().require_grad());
            let part = terms(&self.weights, &batch.part(start, len), leaf.clone());
            let loss = self.record(part, len as f64 / batch.len() as f64);
            let mut gradients = self.backward(loss);
            code_gradients.extend(leaf.and_then(|leaf| leaf.grad_remove(&mut gradients)));
        }
        self.pending.extend(codes.map(|codes| (codes * Tensor::cat(code_gradients, 0)).sum()));
    }

    /// Notes terms that cover a `share` of the batch, and returns their part of the loss.
    fn record(&mut self, terms: Vec<Term>, share: f64) -> Tensor<1> {
        let parts = terms.into_iter().map(|Term { name, weight, value }| {
            let noted = value.clone().without_autodiff() * share;
            match self.terms.iter_mut().find(|term| term.name == name) {
                Some(term) => term.value = term.value.clone() + noted,
                None => self.terms.push(Term::new(name, weight, noted)),
            }
            value * (weight * share)
        });
        parts.reduce(Tensor::add).expect("a loss has a term")
    }

    fn backward(&mut self, loss: Tensor<1>) -> Gradients {
        let mut gradients = loss.backward();
        for (sum, weight) in self.gradients.iter_mut().zip(&self.weights.tensors) {
            *sum = sum.take().into_iter().chain(weight.grad_remove(&mut gradients)).reduce(Tensor::add);
        }
        gradients
    }
}
