//! The tuned and the plain operations against closed forms and direct sums.

use burn::tensor::Tensor;
use factorflow_kernels::{self as tuned, Activation, AdamW, Slot, Window, plain};

use crate::harness::{ACTIVATIONS, Random, assert_close, tensor, values};

/// Asserts the result of both versions of an operation.
macro_rules! assert_both {
    ($operation:ident $arguments:tt $(.$field:tt)?, $expected:expr) => {
        assert_close(&values(tuned::$operation $arguments $(.$field)?), &$expected, 1e-6, "tuned");
        assert_close(&values(plain::$operation $arguments $(.$field)?), &$expected, 1e-6, "plain");
    };
}

fn counting<const D: usize>(dims: [usize; D]) -> Tensor<D> {
    tensor(&Vec::from_iter((0..dims.iter().product()).map(|i: usize| i as f32)), dims)
}

fn vector(values: &[f32]) -> Tensor<1> {
    tensor(values, [values.len()])
}

#[test]
fn convolution_pads_and_strides_as_documented() {
    // The image is 0..9 and the taps are 1, 10, 100, 1000 in reading order.
    let (weight, window) =
        (tensor(&[1.0, 10.0, 100.0, 1000.0], [2, 2, 1, 1]), Window { stride: 2, before: 0, after: 1 });
    assert_both!(
        conv2d(counting([1, 3, 3, 1]), weight.clone(), Some(vector(&[0.5])), window, None),
        [4310.5, 502.5, 76.5, 8.5]
    );
}

#[test]
fn linear_layers() {
    assert_both!(
        linear(counting([1, 2]), counting([2, 2]), Some(vector(&[10.0, 20.0])), Some(counting([1, 2]))),
        [12.0, 24.0]
    );
    assert_both!(unit_linear(counting([1, 2, 1]) + 1.0, counting([2, 1, 2]), counting([2, 2])), [0.0, 2.0, 6.0, 9.0]);
}

#[test]
fn activations() {
    // The logistic function of -1 and 2, exp(-1), and the normal distribution's mass below -1 and 2.
    let expected = [
        [-1.0, 2.0],
        [0.0, 2.0],
        [-0.268_941_4, 2.0 * 0.880_797_1],
        [0.367_879_45 - 1.0, 2.0],
        [-0.158_655_26, 2.0 * 0.977_249_9],
    ];
    for (activation, expected) in ACTIVATIONS.into_iter().zip(expected) {
        assert_both!(activate(vector(&[-1.0, 2.0]), activation), expected);
    }
    assert_both!(geglu(vector(&[3.0, 5.0, -1.0, 0.0])), [3.0 * -0.158_655_26, 0.0]);
}

#[test]
fn activations_survive_extremes_and_pass_on_nan() {
    for (activation, floor) in ACTIVATIONS.into_iter().skip(1).zip([0.0, 0.0, -1.0, 0.0]) {
        for activate in [tuned::activate, plain::activate] {
            let x = vector(&[-1e4, 1e4]).autodiff().require_grad();
            let y = activate(x.clone(), activation);
            assert_close(&values(x.grad(&y.clone().sum().backward()).unwrap()), &[0.0, 1.0], 1e-6, "slopes");
            assert_close(&values(y / vector(&[1.0, 1e4])), &[floor, 1.0], 1e-6, "values");
        }
        assert!(values(tuned::activate(vector(&[f32::NAN]), activation))[0].is_nan());
    }
}

#[test]
fn normalisations_of_values_far_from_zero() {
    let (x, identity) = (tensor(&[4099.0, 1.0, 4093.0, 7.0], [1, 2, 1, 2]), Activation::Identity);
    let (gamma, beta) = (|| vector(&[5.0, 10.0]), || vector(&[1.0, 2.0]));
    // Each channel has a variance of 9, so with eps = 16 it becomes ±3/5.
    assert_both!(batch_norm(x.clone(), gamma(), beta(), 16.0, identity).0, [4.0, -4.0, -2.0, 8.0]);
    assert_both!(batch_norm(x.clone(), gamma(), beta(), 16.0, identity).1, [4096.0, 4.0]);
    assert_both!(batch_norm(x.clone(), gamma(), beta(), 16.0, identity).2, [9.0, 9.0]);
    let modulation = Some(tensor(&[1.0, 0.0, 0.0, 3.0], [1, 4]));
    assert_both!(
        group_norm(x.clone(), gamma(), beta(), 2, 16.0, modulation.clone(), Activation::Relu),
        [8.0, 0.0, 0.0, 11.0]
    );
    assert_both!(layer_norm(vector(&[4099.0, 4093.0]), gamma(), beta(), 16.0), [4.0, -4.0]);
}

#[test]
fn attention_and_overlap() {
    // The first head's logits differ by ln 3, so its weights are 1/4 and 3/4. The second has one overwhelming key.
    let (q, k) = (tensor(&[3f32.ln(), 500.0], [1, 1, 2]), tensor(&[0.0, 1.0, 1.0, -1.0], [1, 2, 2]));
    assert_both!(attention(q.clone(), k.clone(), tensor(&[4.0, 5.0, 8.0, 9.0], [1, 2, 2]), 2), [7.0, 5.0]);
    let (q, k) = (tensor(&[3f32.ln() / 2.0; 4], [1, 1, 4]), tensor(&[[0.0; 4], [1.0; 4]].concat(), [1, 2, 4]));
    assert_both!(routed_overlap(q.clone(), k.clone(), tensor(&[16.0], [1, 1])), [1.0, 3.0, 3.0, 9.0]);
}

#[test]
fn pixels_go_where_documented() {
    assert_both!(downsample(counting([1, 2, 4, 1])), [2.5, 4.5]);
    assert_both!(upsample(counting([1, 1, 2, 1])), [0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0, 1.0]);
    assert_both!(depth_to_space(counting([1, 1, 2, 4]), 2), [0.0, 1.0, 4.0, 5.0, 2.0, 3.0, 6.0, 7.0]);
    assert_both!(concat_channels(counting([1, 1, 2, 1]) + 8.0, counting([1, 1, 2, 2])), [8.0, 0.0, 1.0, 9.0, 2.0, 3.0]);
}

#[test]
fn dropout_is_independent_between_keys_and_neighbours() {
    let size = 64 * 64 * 32;
    let kept = values(tuned::dropout(tensor(&vec![0.75; 2 * size], [2, 64, 64, 32]), 0.25, &[0, 1]));
    assert!(kept.iter().all(|&x| x == 0.0 || x == 1.0));
    for lag in [0, 1, 2, 32, 64 * 32, size] {
        let both = kept.iter().zip(&kept[lag..]).map(|(a, b)| a * b).sum::<f32>() / (kept.len() - lag) as f32;
        assert!((both - if lag == 0 { 0.75 } else { 0.5625 }).abs() < 0.006, "{both} at a lag of {lag}");
    }
}

#[test]
fn nearest_codes_match_a_search() {
    let mut random = Random(3);
    for (n, count, d) in [(1, 1, 1), (77, 300, 3), (1000, 41, 5)] {
        let (z, codes) = (random.values(n * d), random.values(count * d));
        let distance =
            |point: &[f32], i: usize| point.iter().zip(&codes[i * d..]).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
        let nearest =
            |point| (0..count).min_by(|&i, &j| distance(point, i).total_cmp(&distance(point, j))).unwrap() as i64;
        for search in [tuned::nearest_code, plain::nearest_code] {
            let found = search(tensor(&z, [n, d]).autodiff(), tensor(&codes, [count, d]));
            assert_eq!(found.try_into_vec_as::<i64>().unwrap(), Vec::from_iter(z.chunks(d).map(nearest)));
        }
    }
}

#[test]
fn squared_norm_of_whole_numbers() {
    let squares = |n: f32| (n - 1.0) * n * (2.0 * n - 1.0) / 6.0;
    assert_both!(squared_norm(&[counting([37]), tensor(&[2.0; 40_001], [40_001])]), [squares(37.0) + 160_004.0]);
}

#[test]
fn adamw_under_a_constant_gradient() {
    // Both corrected moments are then exact, so each step moves a weight by `rate g / (|g| + eps)` after its decay.
    let settings =
        AdamW { learning_rate: 0.1, beta1: 0.9, beta2: 0.99, eps: 0.25, weight_decay: 0.5, step: 0, ema_decay: 0.75 };
    let (start, gradient) = (Random(1).values(20_003), Random(2).values(20_003));
    for adamw in [tuned::adamw, plain::adamw] {
        let (shared, mut weight, mut ema) = (vector(&start), start.clone(), start.clone());
        let slot = |ema| Slot { weight: shared.clone(), first: shared.zeros_like(), second: shared.zeros_like(), ema };
        let mut slots = vec![slot(Some(shared.clone())), slot(None)];
        for step in 1..=3 {
            slots = adamw(slots, vec![vector(&gradient); 2], vector(&[0.5]), AdamW { step, ..settings });
            for ((weight, ema), g) in weight.iter_mut().zip(&mut ema).zip(gradient.iter().map(|g| g / 2.0)) {
                *weight = *weight * 0.95 - 0.1 * g / (g.abs() + 0.25);
                *ema = 0.75 * *ema + 0.25 * *weight;
            }
        }
        slots.iter().for_each(|slot| assert_close(&values(slot.weight.clone()), &weight, 1e-6, "weights"));
        assert_close(&values(slots[0].ema.clone().unwrap()), &ema, 1e-6, "average");
        assert!(slots[1].ema.is_none() && values(shared) == start);
    }
}
