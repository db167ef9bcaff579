//! Vectors of `f32`, and the run-time choice among instruction sets.
//!
//! A kernel is an `#[inline(always)]` function generic over [`Vector`], called through [`dispatch`]. Its closures must
//! be `#[inline(always)]` too: code that is not inlined is compiled without the vector instructions.

pub(crate) mod math;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
pub(crate) mod portable;
pub(crate) mod subnormal;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

use std::ops::{Add, Div, Mul, Sub};
use std::sync::LazyLock;

use crate::memory::Element;

/// The lanes of the widest vector. Buffers padded to a multiple of this suit every instruction set.
pub(crate) const MAX_LANES: usize = 16;

/// One vector register of `f32`.
pub(crate) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const LANES: usize;

    fn splat(value: f32) -> Self;
    /// Loads from a slice shorter than a vector, with zeros after its end.
    fn load_short(from: &[f32]) -> Self;
    /// `self * factor + addend`
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The larger of the two, or `other` if either is NaN.
    fn max(self, other: Self) -> Self;
    /// The smaller of the two, or `other` if either is NaN.
    fn min(self, other: Self) -> Self;
    fn sqrt(self) -> Self;
    /// `if self < limit { below } else { otherwise }`
    fn if_below(self, limit: Self, below: Self, otherwise: Self) -> Self;
    /// Shifts the lowest bits of each lane into its exponent field.
    fn shift_into_exponent(self) -> Self;
    /// The sum of the lanes.
    fn sum(self) -> f32;

    /// Writes the first `len` lanes, which are fewer than all.
    ///
    /// # Safety
    /// `to` must be valid for `len` values.
    unsafe fn write_short(self, to: *mut f32, len: usize);

    /// Transposes a block of 8 by 8.
    ///
    /// # Safety
    /// Both pointers must be valid for 8 rows of 8 values, the given steps apart.
    unsafe fn transpose(from: *const f32, from_step: usize, to: *mut f32, to_step: usize);

    /// Hints that the cache line at `address` is needed soon. Any address is allowed.
    #[inline(always)]
    fn prefetch(_address: *const f32) {}

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.max(Self::zero() - self)
    }

    /// # Safety
    /// `from` must be valid for `LANES` values.
    #[inline(always)]
    unsafe fn read(from: *const f32) -> Self {
        // SAFETY: every implementation is exactly `LANES` floats, which the caller vouches for.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    /// # Safety
    /// `to` must be valid for `LANES` values.
    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: as in `read`.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// Loads the start of a slice, with zeros after its end.
    #[inline(always)]
    fn load(from: &[f32]) -> Self {
        // SAFETY: the length is checked.
        if from.len() >= Self::LANES { unsafe { Self::read(from.as_ptr()) } } else { Self::load_short(from) }
    }

    /// Stores as many lanes as fit into the start of a slice.
    #[inline(always)]
    fn store(self, to: &mut [impl Element]) {
        let (len, start) = (to.len(), to.as_mut_ptr().cast());
        // SAFETY: the length is checked, and an element takes any `f32`.
        unsafe { if len >= Self::LANES { self.write(start) } else { self.write_short(start, len) } }
    }
}

/// The offsets at which vectors start in `len` values.
#[inline(always)]
pub(crate) fn offsets<V: Vector>(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(V::LANES)).map(|index| index * V::LANES)
}

/// An instruction set that this processor has.
#[derive(Clone, Copy)]
pub(crate) enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
}

/// The widest instruction set at hand, unless `FACTORFLOW_SIMD` names a narrower one.
pub(crate) static ISA: LazyLock<Isa> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    {
        let limit = std::env::var("FACTORFLOW_SIMD").unwrap_or_default().to_lowercase();
        if limit != "portable" && is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            return if limit != "avx2" && is_x86_feature_detected!("avx512f") { Isa::Avx512 } else { Isa::Avx2 };
        }
    }
    #[cfg(target_arch = "aarch64")]
    if !std::env::var("FACTORFLOW_SIMD").is_ok_and(|limit| limit.eq_ignore_ascii_case("portable")) {
        return Isa::Neon;
    }
    Isa::Portable
});

/// Calls `kernel::<V>(arguments)` with the vector type of [`ISA`], compiled for that instruction set.
macro_rules! dispatch {
    ($kernel:ident $(::<$($constant:tt),+>)? ($($argument:expr),* $(,)?)) => {{
        use $crate::simd::*;
        match *ISA {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => {
                x86::with_avx512(#[inline(always)] || $kernel::<x86::Avx512 $($(, $constant)+)?>($($argument),*))
            }
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => {
                x86::with_avx2(#[inline(always)] || $kernel::<x86::Avx2 $($(, $constant)+)?>($($argument),*))
            }
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => $kernel::<neon::Neon $($(, $constant)+)?>($($argument),*),
            Isa::Portable => $kernel::<portable::Portable $($(, $constant)+)?>($($argument),*),
        }
    }};
}
pub(crate) use dispatch;

/// The lanes of the vectors in use.
pub(crate) fn lanes() -> usize {
    fn lanes_of<V: Vector>() -> usize {
        V::LANES
    }
    dispatch!(lanes_of())
}
