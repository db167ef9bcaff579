//! One forward and backward pass over a batch, in micro-batches where the method allows it.

use burn::tensor::{FloatDType, Gradients, Tensor};
use factorflow_nn::{
    layers::Statistics,
    params::{Layout, Weights},
};

use super::{Batch, Objective};

/// One part of a loss: a mean over the samples that it was computed on.
#[derive(Clone)]
pub struct Term {
    /// What the log calls it.
    pub name: &'static str,
    /// What it is multiplied by.
    pub weight: f64,
    /// `[1]`
    pub value: Tensor<1>,
}

impl Term {
    /// A term with a weight that no key sets.
    pub fn new(name: &'static str, weight: f64, value: Tensor<1>) -> Self {
        Self { name, weight, value }
    }
}

/// Takes the terms of one step, and finds their gradients.
pub struct Pass {
    /// The weights, with gradients being recorded.
    pub weights: Weights,
    /// New values of running statistics, which are stored with the step.
    pub statistics: Statistics,
    micro_batch: usize,
    terms: Vec<Term>,
    /// Losses that wait for the last backward pass.
    pending: Vec<Tensor<1>>,
    gradients: Vec<Option<Tensor<1>>>,
    left_out: Vec<&'static str>,
}

/// What a pass found. Nothing in it has been read back from the device.
pub(crate) struct Outcome {
    pub(crate) terms: Vec<Term>,
    /// One for each entry of the layout. A statistic has none, nor has a parameter that no term reached.
    pub(crate) gradients: Vec<Option<Tensor<1>>>,
    /// The learned entries that no term reached, unless that was declared.
    pub(crate) unreached: Vec<usize>,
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
        Self::of(objective.layout(), |pass| objective.losses(pass, batch), weights, batch.len(), micro_batch, compute)
    }

    /// As [`Self::run`], for any `losses` of a batch of this `size`.
    pub(crate) fn of(
        layout: &Layout,
        losses: impl FnOnce(&mut Self),
        weights: &Weights,
        size: usize,
        micro_batch: usize,
        compute: FloatDType,
    ) -> Outcome {
        let entries = &layout.entries;
        let tracked = entries.iter().zip(&weights.tensors).map(|(entry, tensor)| {
            if entry.learned() { tensor.clone().autodiff().require_grad() } else { tensor.clone() }
        });
        let mut pass = Self {
            weights: Weights { compute, ..Weights::new(tracked) },
            statistics: Vec::new(),
            micro_batch: if micro_batch == 0 { size } else { micro_batch },
            terms: Vec::new(),
            pending: Vec::new(),
            gradients: vec![None; entries.len()],
            left_out: Vec::new(),
        };
        losses(&mut pass);
        if let Some(loss) = std::mem::take(&mut pass.pending).into_iter().reduce(Tensor::add) {
            pass.backward(loss);
        }
        let is_left_out = |index: usize| pass.left_out.iter().any(|prefix| is_below(&entries[index].name, prefix));
        let is_unreached =
            |&index: &usize| entries[index].learned() && pass.gradients[index].is_none() && !is_left_out(index);
        let unreached = (0..entries.len()).filter(is_unreached).collect();
        Outcome { terms: pass.terms, gradients: pass.gradients, unreached, statistics: pass.statistics }
    }

    /// Declares that no term need reach the parameters at or below this dotted name. Their gradient is then zero.
    pub fn leave_out(&mut self, name: &'static str) {
        self.left_out.push(name);
    }

    /// Adds terms that look across the batch.
    pub fn whole(&mut self, terms: Vec<Term>) {
        if !terms.is_empty() {
            let loss = self.record(terms, 1.0);
            self.pending.push(loss);
        }
    }

    /// The micro-batches, in order, for a loss that has to go through them itself with [`Self::part`].
    pub fn parts(&self, batch: &Batch) -> Vec<Batch> {
        let starts = (0..batch.len()).step_by(self.micro_batch);
        starts.map(|start| batch.part(start, self.micro_batch.min(batch.len() - start))).collect()
    }

    /// Adds the terms of a micro-batch that is a `share` of the batch, and goes back through its networks at once.
    ///
    /// Their `output` also gets a `gradient`, of terms that were differentiated apart and are given without one.
    pub fn part<const D: usize>(&mut self, terms: Vec<Term>, share: f64, output: Tensor<D>, gradient: Tensor<D>) {
        let given = (output * gradient).sum();
        let loss = if terms.is_empty() { given } else { given + self.record(terms, share) };
        self.backward(loss);
    }

    /// Adds terms in which each sample stands alone, so that they can be computed a micro-batch at a time.
    pub fn per_sample(&mut self, batch: &Batch, terms: impl Fn(&Weights, &Batch) -> Vec<Term>) {
        self.in_parts(batch, None, |w, batch, _| terms(w, batch));
    }

    /// As [`Self::per_sample`], for terms of `codes`, `[batch, units, width]`, from a network that saw the whole batch.
    ///
    /// Their gradient is gathered over the micro-batches, and goes back through that network once.
    pub fn given_codes(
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
            if part.is_empty() {
                continue;
            }
            let loss = self.record(part, len as f64 / batch.len() as f64);
            let mut gradients = self.backward(loss);
            code_gradients.extend(leaf.and_then(|leaf| leaf.grad_remove(&mut gradients)));
        }
        if let Some(codes) = codes.filter(|_| !code_gradients.is_empty()) {
            self.pending.push((codes * Tensor::cat(code_gradients, 0)).sum());
        }
    }

    /// Notes terms that cover a `share` of the batch, and returns their weighted sum: Eq. 20 of the flow paper, and
    /// Eq. 1 of the manifold paper.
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

fn is_below(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
