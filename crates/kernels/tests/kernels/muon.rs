//! Muon against its definition on singular values, and against the plain version.

use factorflow_kernels::{AdamW, Slot, muon, plain};

use crate::harness::{Random, assert_close, tensor, values};

const SETTINGS: AdamW =
    AdamW { learning_rate: 0.5, beta1: 0.9, beta2: 0.999, eps: 1e-8, weight_decay: 0.2, step: 1, ema_decay: 0.75 };

fn slot(weight: &[f32], momentum: &[f32]) -> Slot {
    let flat = |values: &[f32]| tensor(values, [values.len()]);
    Slot { weight: flat(weight), first: flat(momentum), second: flat(weight), ema: Some(flat(weight)) }
}

#[test]
fn each_singular_value_goes_through_the_quintic_five_times() {
    // A 4x2 gradient with the singular values 12 and 5, of norm 13.
    let gradient = [0.0, 5.0, 0.0, 0.0, -12.0, 0.0, 0.0, 0.0];
    let quintic = |x: f32| (0..5).fold(x, |x, _| 3.4445 * x - 4.775 * x.powi(3) + 2.0315 * x.powi(5));
    let expected = gradient.map(|g| 0.9 - 0.2 * 2.0 * 0.5 * quintic(g / 13.0));
    for step in [muon, plain::muon] {
        let slots = vec![slot(&[1.0; 8], &[0.0; 8]), slot(&[1.0; 8], &[0.0; 8])];
        let gradients = vec![tensor(&gradient, [8]), tensor(&[0.0; 8], [8])];
        let [moved, still] = step(slots, gradients, &[2, 2], tensor(&[0.1], [1]), SETTINGS).try_into().unwrap();
        assert_close(&values(moved.weight), &expected, 1e-5, "weight");
        assert_close(&values(moved.first), &gradient.map(|g| 0.1 * g), 1e-6, "momentum");
        assert_close(&values(moved.ema.unwrap()), &expected.map(|weight| 0.75 + 0.25 * weight), 1e-5, "average");
        assert_close(&values(still.weight), &[0.9; 8], 1e-6, "without a gradient");
    }
}

#[test]
fn the_gram_form_agrees_with_the_plain_one_on_tall_wide_and_square_matrices() {
    let mut random = Random(3);
    for (rows, columns) in [(1, 1), (70, 19), (19, 70), (32, 32), (288, 32), (16, 300)] {
        let [weight, momentum, gradient] = [(); 3].map(|()| random.values(rows * columns));
        let [tuned, reference] = [muon, plain::muon].map(|step| {
            let (slots, gradients) = (vec![slot(&weight, &momentum)], vec![tensor(&gradient, [gradient.len()])]);
            values(step(slots, gradients, &[columns], tensor(&[0.7], [1]), SETTINGS).remove(0).weight)
        });
        assert_close(&tuned, &reference, 1e-3, &format!("{rows}x{columns}"));
    }
}
