//! A vector in plain Rust, for processors that have none of the others.

use std::ops::{Add, Div, Mul, Sub};

use super::Vector;

/// Eight lanes make the product's tile fill ARM's registers. On x86-64, where this type is only a fallback, sixteen let
/// any machine test the blocking that AVX-512 uses.
const LANES: usize = if cfg!(target_arch = "x86_64") { 16 } else { 8 };

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Portable([f32; LANES]);

impl Portable {
    #[inline]
    fn from_fn(lane: impl Fn(usize) -> f32) -> Self {
        Self(std::array::from_fn(lane))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl $name for Portable {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                Self::from_fn(|i| self.0[i].$method(other.0[i]))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Vector for Portable {
    const LANES: usize = LANES;

    #[inline]
    fn splat(value: f32) -> Self {
        Self([value; LANES])
    }

    #[inline(never)]
    fn load_short(from: &[f32]) -> Self {
        Self::from_fn(|i| from.get(i).copied().unwrap_or(0.0))
    }

    #[inline(never)]
    unsafe fn write_short(self, to: *mut f32, len: usize) {
        // SAFETY: the caller vouches for `len` values.
        unsafe { to.copy_from_nonoverlapping(self.0[..len].as_ptr(), len) };
    }

    #[inline]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // Without a fused instruction, `f32::mul_add` is a slow library call.
        if cfg!(target_arch = "aarch64") {
            Self::from_fn(|i| self.0[i].mul_add(factor.0[i], addend.0[i]))
        } else {
            self * factor + addend
        }
    }

    #[inline]
    fn max(self, other: Self) -> Self {
        other.if_below(self, self, other)
    }

    #[inline]
    fn min(self, other: Self) -> Self {
        self.if_below(other, self, other)
    }

    #[inline]
    fn sqrt(self) -> Self {
        Self::from_fn(|i| self.0[i].sqrt())
    }

    #[inline]
    fn if_below(self, limit: Self, below: Self, otherwise: Self) -> Self {
        Self::from_fn(|i| if self.0[i] < limit.0[i] { below.0[i] } else { otherwise.0[i] })
    }

    #[inline]
    fn shift_into_exponent(self) -> Self {
        Self::from_fn(|i| f32::from_bits(self.0[i].to_bits() << 23))
    }

    #[inline]
    fn sum(self) -> f32 {
        self.0.iter().sum()
    }

    unsafe fn transpose(from: *const f32, from_step: usize, to: *mut f32, to_step: usize) {
        for i in 0..8 {
            for j in 0..8 {
                // SAFETY: the caller vouches for both blocks.
                unsafe { *to.add(j * to_step + i) = *from.add(i * from_step + j) };
            }
        }
    }
}
