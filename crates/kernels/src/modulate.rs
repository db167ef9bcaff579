//! A scale and a shift for each channel of each sample.

use burn::tensor::Tensor;

use crate::bridge::{Call, operand};
use crate::memory::{Blank, Unwritten};
use crate::simd::{Vector, dispatch, offsets};
use crate::{parallel, plain};

/// `x scale + shift`, where `x` is `[b, h, w, c]` and the others are `[b, c]`.
///
/// # Panics
/// If the shapes do not fit each other.
pub fn modulate(x: Tensor<4>, scale: Tensor<2>, shift: Tensor<2>) -> Tensor<4> {
    let dims @ [b, h, w, c] = x.dims();
    assert_eq!([scale.dims(), shift.dims()], [[b, c]; 2], "modulate: the scale or the shift does not fit the input");
    let Some((call, [x, scale, shift], [])) = Call::open([operand(&x), operand(&scale), operand(&shift)], []) else {
        return plain::modulate(x, scale, shift);
    };
    call.finish(dims, modulated(&x, &scale, &shift, c, h * w * c), move |dy, wanted| {
        let (mut by_scale, mut by_shift) = (vec![0.0; b * c], vec![0.0; b * c]);
        let dx = wanted[0].then(|| modulated(&dy, &scale, &by_shift, c, h * w * c).into());
        parallel::each(by_scale.chunks_mut(c).zip(by_shift.chunks_mut(c)), |sample, (by_scale, by_shift)| {
            let own = sample * h * w * c..(sample + 1) * h * w * c;
            dispatch!(sums(&x[own.clone()], &dy[own], by_scale, by_shift));
        });
        vec![dx, Some(by_scale.into()), Some(by_shift.into())]
    })
}

/// A sample has `size` values.
fn modulated(x: &[f32], scale: &[f32], shift: &[f32], c: usize, size: usize) -> Vec<f32> {
    #[inline(always)]
    fn pixels<V: Vector>(x: &[f32], scale: &[f32], shift: &[f32], y: &mut [Blank]) {
        for (x, y) in x.chunks(scale.len()).zip(y.chunks_mut(scale.len())) {
            for i in offsets::<V>(scale.len()) {
                V::load(&x[i..]).mul_add(V::load(&scale[i..]), V::load(&shift[i..])).store(&mut y[i..]);
            }
        }
    }
    let mut y = Unwritten::new(x.len());
    parallel::each(y.chunks_mut(size), |sample, y| {
        dispatch!(pixels(&x[sample * size..][..size], &scale[sample * c..][..c], &shift[sample * c..][..c], y));
    });
    // SAFETY: every channel of every pixel of every sample was stored.
    unsafe { y.written() }
}

/// The sums of `x dy` and of `dy` over one sample's pixels.
#[inline(always)]
fn sums<V: Vector>(x: &[f32], dy: &[f32], by_scale: &mut [f32], by_shift: &mut [f32]) {
    let c = by_scale.len();
    for i in offsets::<V>(c) {
        let (mut product, mut sum) = (V::zero(), V::zero());
        for (x, dy) in x.chunks(c).zip(dy.chunks(c)) {
            let dy = V::load(&dy[i..]);
            (product, sum) = (V::load(&x[i..]).mul_add(dy, product), sum + dy);
        }
        product.store(&mut by_scale[i..]);
        sum.store(&mut by_shift[i..]);
    }
}
