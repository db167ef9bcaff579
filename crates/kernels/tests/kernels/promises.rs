//! What holds for all operations: repeatable results, every instruction set, other precisions, checked shapes.

use std::process::Command;

use burn::tensor::{DType, Tensor};
use factorflow_kernels::{Activation, Window, attention, conv2d, group_norm, layer_norm, linear};

use crate::agreement::{large_cases, small_cases};
use crate::harness::{Inputs, Random, assert_close, tensor, values};

fn random<const D: usize>(dims: [usize; D]) -> Tensor<D> {
    let len = dims.iter().product();
    tensor(&Random(len as u64).values(len), dims)
}

#[test]
fn the_thread_count_changes_no_bit() {
    let pools = [1, 2, 7].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    for case in large_cases() {
        let [one, two, seven] = pools.each_ref().map(|pool| pool.install(|| case.run(&mut Inputs::new(), true)));
        assert!(one == two && one == seven, "{}", case.name);
    }
}

#[test]
fn the_rest_of_the_batch_changes_no_bit() {
    let network = |x: Tensor<4>| {
        let conv = |x: Tensor<4>, k, stride, co| {
            let weight = random([k, k, x.dims()[3], co]) * 0.1;
            conv2d(x, weight, Some(random([co])), Window { stride, before: 1, after: 1 }, None)
        };
        let x = conv(conv(conv(x, 3, 1, 16), 4, 2, 160), 3, 1, 160);
        let x = group_norm(x, random([160]), random([160]), 8, 1e-5, None, Activation::Silu).reshape([-1, 64, 160]);
        let x = linear(layer_norm(x, random([160]), random([160]), 1e-5), random([160, 24]) * 0.1, None, None);
        attention(x.clone(), x.clone(), x, 3)
    };
    let batch = random([19, 16, 16, 3]);
    let together = network(batch.clone());
    for sample in [0, 7, 18] {
        assert!(values(network(batch.clone().narrow(0, sample, 1))) == values(together.clone().narrow(0, sample, 1)));
    }
}

#[test]
fn narrower_instruction_sets_agree_too() {
    for name in ["avx2", "portable"] {
        let mut tests = Command::new(std::env::current_exe().unwrap());
        let output = tests.args(["agreement::", "values::"]).env("FACTORFLOW_SIMD", name).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && report.contains("large_shapes ... ok"), "{name}: {report}");
    }
}

#[test]
fn gradients_match_finite_differences() {
    for case in small_cases() {
        for tuned in [false, true] {
            let [estimate, exact] = case.slopes(tuned, 2e-3);
            assert_close(&[estimate], &[exact], 5e-3, &case.name);
        }
    }
}

#[test]
fn bf16_stays_near_f32() {
    for case in small_cases() {
        let dtype = (case.operation)(&mut Inputs::in_precision(DType::BF16), true).1.dtype();
        assert_eq!(
            dtype,
            if case.name.starts_with("routed_overlap") { DType::F32 } else { DType::BF16 },
            "{}",
            case.name
        );
        let half = case.run(&mut Inputs::in_precision(DType::BF16), true);
        half.assert_close(&case.run(&mut Inputs::new(), true), 0.05, &case.name);
    }
}

#[test]
#[should_panic(expected = "the residual must be [4, 3]")]
fn a_residual_of_another_shape_is_refused() {
    linear(random([4, 2]), random([2, 3]), None, Some(random([1, 3])));
}

#[test]
#[should_panic(expected = "the input's channels differ from the weight's")]
fn weights_of_another_width_are_refused() {
    conv2d(random([1, 4, 4, 2]), random([3, 3, 5, 2]), None, Window { stride: 1, before: 1, after: 1 }, None);
}
