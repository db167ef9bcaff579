//! Whether a product uses tensor cores, and checking those that do against ordinary arithmetic.

use std::cell::{Cell, RefCell};

use burn::tensor::{DType, Device, FloatDType, Tensor};
use cubecl::features::MmaConfig;
use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::Client;

use super::{Addressing, Product, kernel::SIDE};
use crate::gpu::{Switches, buffer::Buffer};

thread_local! {
    static EXACT: Cell<bool> = const { Cell::new(false) };
    static AUDITS: RefCell<Option<Vec<Audit>>> = const { RefCell::new(None) };
}

/// What the operands are rounded to, and what multiplies them. Sums are always `f32`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Arithmetic {
    staged: FloatKind,
    cores: bool,
}

impl Arithmetic {
    pub(super) const EXACT: Self = Self { staged: FloatKind::F32, cores: false };
    const TF32: Self = Self { staged: FloatKind::TF32, cores: true };
    const BF16: Self = Self { staged: FloatKind::BF16, cores: true };

    pub(super) fn for_operand(operand: &Buffer) -> Self {
        let fast = if operand.dtype() == DType::BF16 { Self::BF16 } else { Self::TF32 };
        let allowed = Switches::get().tensor_cores && !EXACT.get();
        if allowed && fast.is_on(operand.client()) { fast } else { Self::EXACT }
    }

    fn is_on(self, client: &Client) -> bool {
        let (operand, side) = (self.staged(), SIDE as u32);
        let k = self.fragment_depth() as u32;
        let sum = ElemType::Float(FloatKind::F32);
        let wanted = MmaConfig { a_type: operand, b_type: operand, cd_type: sum, m: side, n: side, k };
        client.properties().hardware.plane_size_max == 32 && client.features().matmul.cmma.contains(&wanted)
    }

    pub(super) fn staged(self) -> ElemType {
        ElemType::Float(self.staged)
    }

    pub(super) fn staged_for_cores(self) -> bool {
        self.staged != FloatKind::F32
    }

    pub(super) fn fragment_depth(self) -> usize {
        match (self.cores, self.staged) {
            (false, _) => 0,
            (true, FloatKind::TF32) => 8,
            (true, _) => 16,
        }
    }

    pub(super) fn tile_depth(self) -> usize {
        if self.staged_for_cores() { 32 } else { 16 }
    }

    /// Tensor cores want rows to be a multiple of 16 bytes apart.
    pub(super) fn padding(self, side_major: bool) -> usize {
        match (self.staged, side_major) {
            (FloatKind::F32, _) => 1,
            (FloatKind::TF32, true) => 4,
            _ => 8,
        }
    }
}

/// Whether the device has tensor cores for products of this type. `f32` is rounded to TF32 on them.
pub fn has_tensor_cores(device: &Device, dtype: FloatDType) -> bool {
    let arithmetic = if dtype == FloatDType::BF16 { Arithmetic::BF16 } else { Arithmetic::TF32 };
    Buffer::of(&Tensor::<1>::empty([1], device)).is_some_and(|buffer| arithmetic.is_on(buffer.client()))
}

/// Runs `work` with this thread's products in whole `f32`, off the tensor cores.
pub fn exactly<T>(work: impl FnOnce() -> T) -> T {
    let before = EXACT.replace(true);
    let result = work();
    EXACT.set(before);
    result
}

/// One product from the tensor cores, against the same rounded operands multiplied by ordinary arithmetic.
pub struct Audit {
    /// Its sizes.
    pub name: String,
    /// The norm of the difference, and then of the reference.
    pub norms: Tensor<1>,
}

/// Runs `work`, and computes a second time each product that it gives to the tensor cores.
pub fn audited<T>(work: impl FnOnce() -> T) -> (T, Vec<Audit>) {
    AUDITS.set(Some(Vec::new()));
    let result = work();
    (result, AUDITS.take().unwrap_or_default())
}

pub(super) fn audit(product: &Product, arithmetic: Arithmetic, result: &Buffer) {
    if !arithmetic.cores || AUDITS.with_borrow(Option::is_none) {
        return;
    }
    let Product { batches, m, n, k, out, len, .. } = *product;
    // Gaps between the matrices of a result are never written.
    let gapless = out.addressing != Addressing::Strided || out.batch_stride <= m * n;
    let written = if product.column_sums_at.is_some() { batches * m * n } else { len };
    let compared = if gapless { written } else { m * n };
    let values = |buffer: &Buffer| buffer.view(0, compared).into_tensor([compared]).cast(DType::F32);
    let reference = values(&product.run_with(Arithmetic { cores: false, ..arithmetic }));
    let norms = [values(result) - reference.clone(), reference].map(|values| values.square().sum().sqrt());
    let audit = Audit { name: format!("{batches}x{m}x{k}x{n}"), norms: Tensor::cat(norms.into(), 0) };
    AUDITS.with_borrow_mut(|audits| audits.get_or_insert_default().push(audit));
}
