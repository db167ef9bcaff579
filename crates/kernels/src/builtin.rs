//! Operations that are Burn's own on the CPU, and kernels of ours on a GPU.

use burn::tensor::{Int, Tensor};

use crate::bridge::on_gpu;

/// From `[b, m, k]` and `[b, k, n]` to `[b, m, n]`, with no rounding of the operands: for distances between codes.
///
/// # Panics
/// If the shapes do not fit each other.
pub fn matmul(a: Tensor<3>, b: Tensor<3>) -> Tensor<3> {
    let ([count, _, k], [copies, depth, _]) = (a.dims(), b.dims());
    assert_eq!([count, k], [copies, depth], "matmul: the shapes do not fit each other");
    on_gpu!(matmul(&a, &b, true));
    a.matmul(b)
}

/// The given rows of `table`.
pub fn select_rows(table: Tensor<2>, rows: Tensor<1, Int>) -> Tensor<2> {
    on_gpu!(select_rows(&table, &rows));
    table.select(0, rows)
}
