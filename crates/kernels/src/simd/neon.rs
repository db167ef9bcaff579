//! NEON, which every 64-bit ARM processor has.

use std::arch::aarch64::*;
use std::ops::{Add, Div, Mul, Sub};

use super::Vector;

/// Two registers, so that the product's tile fills ARM's 32.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Neon([float32x4_t; 2]);

/// Evaluates `$body` for each half.
macro_rules! halves {
    (|$half:ident| $body:expr) => {
        // SAFETY: these instructions touch no memory, and NEON is part of the target.
        unsafe {
            Neon([
                {
                    let $half = 0;
                    $body
                },
                {
                    let $half = 1;
                    $body
                },
            ])
        }
    };
}

macro_rules! operators {
    ($($name:ident $method:ident $instruction:ident),*) => {$(
        impl $name for Neon {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                halves!(|i| $instruction(self.0[i], other.0[i]))
            }
        }
    )*};
}
operators!(Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);

impl Vector for Neon {
    const LANES: usize = 8;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        halves!(|_i| vdupq_n_f32(value))
    }

    #[inline(never)]
    fn load_short(from: &[f32]) -> Self {
        let mut lanes = [0.0; Self::LANES];
        lanes[..from.len()].copy_from_slice(from);
        Self::load(&lanes)
    }

    #[inline(never)]
    unsafe fn write_short(self, to: *mut f32, len: usize) {
        let mut lanes = [0f32; Self::LANES];
        self.store(&mut lanes);
        // SAFETY: the caller vouches for `len` values.
        unsafe { to.copy_from_nonoverlapping(lanes[..len].as_ptr(), len) };
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        halves!(|i| vfmaq_f32(addend.0[i], self.0[i], factor.0[i]))
    }

    /// NEON's own maximum and minimum treat NaN otherwise than the trait says.
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        other.if_below(self, self, other)
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        self.if_below(other, self, other)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        halves!(|i| vabsq_f32(self.0[i]))
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        halves!(|i| vsqrtq_f32(self.0[i]))
    }

    #[inline(always)]
    fn if_below(self, limit: Self, below: Self, otherwise: Self) -> Self {
        halves!(|i| vbslq_f32(vcltq_f32(self.0[i], limit.0[i]), below.0[i], otherwise.0[i]))
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        halves!(|i| vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(self.0[i]))))
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        // SAFETY: as in `halves`.
        unsafe { vaddvq_f32(vaddq_f32(self.0[0], self.0[1])) }
    }

    /// Four blocks of 4 by 4: each is two rounds of interleaving.
    #[inline(always)]
    unsafe fn transpose(from: *const f32, from_step: usize, to: *mut f32, to_step: usize) {
        for (row, column) in [(0, 0), (0, 4), (4, 0), (4, 4)] {
            // SAFETY: the caller vouches for both blocks.
            unsafe {
                let [a, b, c, d] = [0, 1, 2, 3].map(|i| vld1q_f32(from.add((row + i) * from_step + column)));
                let (ac, bd) = (vzipq_f32(a, c), vzipq_f32(b, d));
                let (low, high) = (vzipq_f32(ac.0, bd.0), vzipq_f32(ac.1, bd.1));
                for (i, line) in [low.0, low.1, high.0, high.1].into_iter().enumerate() {
                    vst1q_f32(to.add((column + i) * to_step + row), line);
                }
            }
        }
    }
}
