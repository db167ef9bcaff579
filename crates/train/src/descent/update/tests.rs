//! Updates against the formulas of PyTorch's documentation, worked out here in float64.

use burn::tensor::Device;
use factorflow_nn::{
    params::{Init, Layout},
    tensors::{download, upload},
};

use super::*;
use crate::method::{Batch, Group, Objective, Optimizer, Pass, TrainConfig, Turns};

/// The networks `a`, `b` and `critic`, each of one value that starts at 2.
struct Three(Layout, Vec<Group>);

impl Objective for Three {
    fn layout(&self) -> &Layout {
        &self.0
    }

    fn losses(&self, _: &mut Pass, _: &Batch) {
        unreachable!("the gradients are given")
    }

    fn groups(&self) -> Vec<Group> {
        self.1.clone()
    }
}

/// The three weights after a step for each of the `gradients`.
fn trained(settings: &TrainConfig, groups: Vec<Group>, gradients: &[[f32; 3]]) -> Vec<f64> {
    let (mut layout, device) = (Layout::default(), Device::flex());
    for network in ["a", "b", "critic"] {
        layout.scope(network).param("weight", [1], Init::Constant(2.0));
    }
    let mut state = State::at(layout.initialise(0, &device), settings);
    let objective = Three(layout, groups);
    let task = Task::new("test", &objective, settings);
    for step in gradients {
        let gradients = step.map(|gradient| Some(upload(vec![gradient], [1], &device))).into();
        task.update(&mut state, &mut Outcome { terms: vec![], gradients, unreached: vec![], statistics: vec![] });
    }
    state.weights.tensors.into_iter().map(|weight| download(weight)[0].into()).collect()
}

/// Adam from a weight of 2, with both kinds of decay.
fn adam(gradients: &[f64], rate: f64, [beta1, beta2]: [f64; 2], coupled: f64, decoupled: f64) -> f64 {
    let (mut weight, mut m, mut v) = (2.0, 0.0, 0.0);
    for (gradient, t) in gradients.iter().zip(1..) {
        let g = gradient + coupled * weight;
        m = beta1 * m + (1.0 - beta1) * g;
        v = beta2 * v + (1.0 - beta2) * g * g;
        weight *= 1.0 - rate * decoupled;
        weight -= rate * (m / (1.0 - beta1.powi(t))) / ((v / (1.0 - beta2.powi(t))).sqrt() + 1e-8);
    }
    weight
}

#[track_caller]
fn assert_close(found: &[f64], expected: [f64; 3]) {
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{found:?} for {expected:?}");
}

const BETAS: [f64; 2] = [0.9, 0.999];
/// The first has a norm of 13, and of 5 without the critic's. The second has one of 0.3.
const GRADIENTS: [[f32; 3]; 2] = [[3.0, -4.0, 12.0], [-0.2, -0.1, -0.2]];

#[test]
fn clipping_scales_the_whole_gradient_down_and_never_up() {
    let settings = TrainConfig { clip: 1.3, ..TrainConfig::adam(2, 2, 0.1, 0.0) };
    let expected = [[0.3, -0.2], [-0.4, -0.1], [1.2, -0.2]].map(|own| adam(&own, 0.1, BETAS, 0.0, 0.0));
    assert_close(&trained(&settings, vec![], &GRADIENTS), expected);
}

#[test]
fn adam_adds_its_decay_to_the_clipped_gradient_and_adamw_shrinks_the_weight() {
    let clipped = [[0.3, -0.2], [-0.4, -0.1], [1.2, -0.2]];
    let coupled = TrainConfig { clip: 1.3, ..TrainConfig::adam(2, 2, 0.1, 0.25) };
    assert_close(&trained(&coupled, vec![], &GRADIENTS), clipped.map(|own| adam(&own, 0.1, BETAS, 0.25, 0.0)));
    let decoupled = TrainConfig { optimizer: Optimizer::Adamw, ..coupled };
    assert_close(&trained(&decoupled, vec![], &GRADIENTS), clipped.map(|own| adam(&own, 0.1, BETAS, 0.0, 0.25)));
}

#[test]
fn an_adversary_has_its_own_rate_and_betas_and_no_part_in_clipping_or_decay() {
    let settings = TrainConfig { clip: 0.5, ..TrainConfig::adam(2, 2, 0.1, 0.25) };
    let [a, b] = [[0.3, -0.2], [-0.4, -0.1]].map(|own| adam(&own, 0.1, BETAS, 0.25, 0.0));
    let critic = adam(&[12.0, -0.2], 0.3, [0.5, 0.9], 0.0, 0.0);
    assert_close(&trained(&settings, vec![Group::adam("critic", 0.3, [0.5, 0.9])], &GRADIENTS), [a, b, critic]);
}

#[test]
fn groups_that_take_turns_see_only_the_gradients_of_their_own_steps() {
    let turns = |network, first| Group { turns: Turns { first, every: 2 }, ..Group::adam(network, 0.1, BETAS) };
    let gradients = [1.0, -2.0, 5.0, 0.5].map(|gradient| [gradient; 3]);
    let found = trained(&TrainConfig::adam(4, 2, 0.1, 0.0), vec![turns("b", 1), turns("critic", 2)], &gradients);
    let own: [&[f64]; 3] = [&[1.0, -2.0, 5.0, 0.5], &[1.0, 5.0], &[-2.0, 0.5]];
    assert_close(&found, own.map(|own| adam(own, 0.1, BETAS, 0.0, 0.0)));
}
