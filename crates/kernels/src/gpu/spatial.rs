//! Resampling and joining feature maps. Each kernel is the backward pass of its opposite.

use burn::tensor::Tensor;
use cubecl::prelude::*;

use super::buffer::{Buffer, cube_dim, vector_size};
use super::call::{Call, operand_as, takes};
use crate::bridge::operand;

/// The index, in the large map, of the first of the four pixels that the small map's `index` stands for.
#[cube]
fn first_of_four(index: usize, width: usize, channels: usize) -> usize {
    let pixel = index / channels;
    (pixel / width * 4 * width + pixel % width * 2) * channels + index % channels
}

#[cube(launch)]
fn pool<E: Float, N: Size>(
    large: &[Vector<E, N>],
    small: &mut [Vector<E, N>],
    width: usize,
    channels: usize,
    scale: f32,
    #[define(E)] _type: ElemType,
) {
    if ABSOLUTE_POS < small.len() {
        let first = first_of_four(ABSOLUTE_POS, width, channels);
        let mut sum = Vector::<f32, N>::new(0.0f32);
        #[unroll]
        for pixel in 0..4usize {
            sum += Vector::<f32, N>::cast_from(large[first + (pixel / 2 * 2 * width + pixel % 2) * channels]);
        }
        small[ABSOLUTE_POS] = Vector::cast_from(sum * Vector::new(scale));
    }
}

#[cube(launch)]
fn spread<E: Float, N: Size>(
    small: &[Vector<E, N>],
    large: &mut [Vector<E, N>],
    width: usize,
    channels: usize,
    scale: f32,
    #[define(E)] _type: ElemType,
) {
    if ABSOLUTE_POS < small.len() {
        let first = first_of_four(ABSOLUTE_POS, width, channels);
        let value = Vector::<E, N>::cast_from(Vector::<f32, N>::cast_from(small[ABSOLUTE_POS]) * Vector::new(scale));
        #[unroll]
        for pixel in 0..4usize {
            large[first + (pixel / 2 * 2 * width + pixel % 2) * channels] = value;
        }
    }
}

/// Between a small map of this width and one twice as high and wide, with every value multiplied by `scale`.
#[derive(Clone, Copy)]
struct Resampling {
    width: usize,
    channels: usize,
    scale: f32,
}

impl Resampling {
    fn apply(self, x: &Buffer, up: bool) -> Buffer {
        let vector = vector_size(&[self.channels]);
        let y = x.beside(if up { 4 * x.len() } else { x.len() / 4 }, x.dtype());
        let grid = x.threads(x.len().min(y.len()) / vector);
        let launch = if up { spread::launch } else { pool::launch };
        let channels = self.channels / vector;
        launch(x.client(), grid, cube_dim(), vector, x.arg(), y.arg(), self.width, channels, self.scale, x.element());
        y
    }

    fn run(self, x: &Tensor<4>, dims: [usize; 4], up: bool) -> Option<Tensor<4>> {
        takes(x).then_some(())?;
        let (call, [x], []) = Call::open([operand(x)], [])?;
        call.finish(dims, self.apply(&x, up), move |dy, _| vec![Some(self.apply(&dy, !up))])
    }
}

pub(crate) fn downsample(x: &Tensor<4>) -> Option<Tensor<4>> {
    let [batch, height, width, channels] = x.dims();
    Resampling { width: width / 2, channels, scale: 0.25 }.run(x, [batch, height / 2, width / 2, channels], false)
}

pub(crate) fn upsample(x: &Tensor<4>) -> Option<Tensor<4>> {
    let [batch, height, width, channels] = x.dims();
    Resampling { width, channels, scale: 1.0 }.run(x, [batch, 2 * height, 2 * width, channels], true)
}

#[cube(launch)]
fn join<E: Float, N: Size>(
    a: &[Vector<E, N>],
    b: &[Vector<E, N>],
    both: &mut [Vector<E, N>],
    first: usize,
    second: usize,
    #[define(E)] _type: ElemType,
) {
    if ABSOLUTE_POS < both.len() {
        let pixel = ABSOLUTE_POS / (first + second);
        let channel = ABSOLUTE_POS % (first + second);
        if channel < first {
            both[ABSOLUTE_POS] = a[pixel * first + channel];
        } else {
            both[ABSOLUTE_POS] = b[pixel * second + channel - first];
        }
    }
}

#[cube(launch)]
fn part<E: Float, N: Size>(
    a: &mut [Vector<E, N>],
    b: &mut [Vector<E, N>],
    both: &[Vector<E, N>],
    first: usize,
    second: usize,
    #[define(E)] _type: ElemType,
) {
    if ABSOLUTE_POS < both.len() {
        let pixel = ABSOLUTE_POS / (first + second);
        let channel = ABSOLUTE_POS % (first + second);
        if channel < first {
            a[pixel * first + channel] = both[ABSOLUTE_POS];
        } else {
            b[pixel * second + channel - first] = both[ABSOLUTE_POS];
        }
    }
}

pub(crate) fn concat_channels(a: &Tensor<4>, b: &Tensor<4>) -> Option<Tensor<4>> {
    takes(a).then_some(())?;
    let ([batch, height, width, first], [.., second]) = (a.dims(), b.dims());
    let (call, [a, b], []) = Call::open([operand(a), operand_as(b, a.dtype())], [])?;
    let vector = vector_size(&[first, second]);
    let copy = move |[a, b, both]: [&Buffer; 3], joining: bool| {
        let launch = if joining { join::launch } else { part::launch };
        let (grid, first, second) = (both.threads(both.len() / vector), first / vector, second / vector);
        launch(both.client(), grid, cube_dim(), vector, a.arg(), b.arg(), both.arg(), first, second, both.element());
    };
    let lens = [a.len(), b.len()];
    let both = a.beside(lens[0] + lens[1], a.dtype());
    copy([&a, &b, &both], true);
    call.finish([batch, height, width, first + second], both, move |dy, _| {
        let [da, db] = lens.map(|len| dy.beside(len, dy.dtype()));
        copy([&da, &db, &dy], false);
        vec![Some(da), Some(db)]
    })
}
