//! Normalisation by groups of channels, with a modulation, an activation and dropout.
//!
//! Each direction is two passes: one sums chunks of rows, and the next adds up the chunks and writes the result. The
//! backward passes compute the result again, so only the input and its statistics are kept.

use cubecl::prelude::*;

use super::floats;
use super::strips::{LANES, Place, Sizes, Strips, across_lanes, in_pair, index, place, store_sums};
use crate::gpu::activation::{pulled_back, value};
use crate::gpu::buffer::{ALIGNMENT, Buffer, cube_dim};
use crate::gpu::sum::sum_rows;
use crate::{Activation, Dropout, mask};

pub(super) struct Mask {
    keys: Buffer,
    salt: u32,
    probability: f32,
}

impl Mask {
    pub(super) fn of(dropout: &Dropout) -> Option<Self> {
        Some(Self { keys: Buffer::of_integers(&dropout.keys)?, salt: dropout.salt, probability: dropout.probability })
    }
}

pub(super) struct Layer {
    pub(super) x: Buffer,
    pub(super) gamma: Buffer,
    pub(super) beta: Buffer,
    pub(super) modulation: Option<Buffer>,
    pub(super) mask: Option<Mask>,
    pub(super) activation: Activation,
    pub(super) strips: Strips,
    /// Channels in a group.
    pub(super) group: usize,
    pub(super) eps: f32,
}

/// What follows the standardisation.
#[derive(CubeLaunch, CubeType)]
struct Tail<E: Float> {
    gamma: Box<[f32]>,
    beta: Box<[f32]>,
    modulation: ComptimeOption<Box<[E]>>,
    keys: ComptimeOption<Box<[u32]>>,
    salt: u32,
    threshold: u32,
    kept_scale: f32,
    eps: f32,
    group: usize,
    #[cube(comptime)]
    activation: Activation,
}

impl Layer {
    fn tail<E: Float>(&self) -> TailLaunch<E> {
        let (salt, probability) = self.mask.as_ref().map_or((0, 0.0), |mask| (mask.salt, mask.probability));
        TailLaunch::new(
            self.gamma.arg(),
            self.beta.arg(),
            self.modulation.as_ref().map(Buffer::arg).into(),
            self.mask.as_ref().map(|mask| mask.keys.arg()).into(),
            salt,
            mask::threshold(probability),
            1.0 / (1.0 - probability),
            self.eps,
            self.group,
            self.activation,
        )
    }

    /// Leaves at most one pair of sums for each lane.
    fn gathered(&self, parts: Buffer) -> (Buffer, usize) {
        if self.strips.chunks > LANES {
            (sum_rows(&parts, self.strips.pair_len()), 1)
        } else {
            (parts, self.strips.chunks)
        }
    }

    /// The result, and the pair of each channel's mean and variance.
    pub(super) fn forward(&self) -> (Buffer, Buffer) {
        let Self { x, strips, .. } = self;
        let parts = floats(x, strips.chunks * strips.pair_len());
        let (client, element) = (x.client(), x.element());
        moments::launch(client, strips.grid(x), cube_dim(), x.arg(), parts.arg(), strips.sizes(), self.group, element);
        let (parts, count) = self.gathered(parts);
        let (y, statistics) = (x.twin(), floats(x, strips.pair_len()));
        normalise::launch(
            client,
            strips.grid(x),
            cube_dim(),
            x.arg(),
            parts.arg(),
            y.arg(),
            statistics.arg(),
            self.tail(),
            strips.sizes(),
            count,
            element,
        );
        (y, statistics)
    }

    /// The gradients of the input, gamma, beta and the modulation.
    pub(super) fn backward(&self, statistics: &Buffer, dy: &Buffer) -> Vec<Option<Buffer>> {
        let Self { x, strips, .. } = self;
        let parts = floats(x, strips.chunks * strips.pair_len());
        gradient_sums::launch(
            x.client(),
            strips.grid(x),
            cube_dim(),
            x.arg(),
            dy.arg(),
            statistics.arg(),
            parts.arg(),
            self.tail(),
            strips.sizes(),
            x.element(),
        );
        let (parts, count) = self.gathered(parts);
        let beta_at = strips.channels.next_multiple_of(ALIGNMENT);
        let (dx, d_affine) = (x.twin(), floats(x, strips.samples * (beta_at + strips.channels)));
        let d_modulation = x.beside(2 * strips.samples * strips.channels, x.dtype());
        normalise_backward::launch(
            x.client(),
            strips.grid(x),
            cube_dim(),
            x.arg(),
            dy.arg(),
            statistics.arg(),
            parts.arg(),
            dx.arg(),
            d_affine.arg(),
            d_modulation.arg(),
            self.tail(),
            strips.sizes(),
            count,
            beta_at,
            x.element(),
        );
        let d_affine = sum_rows(&d_affine, beta_at + strips.channels);
        let [d_gamma, d_beta] = [0, beta_at].map(|start| Some(d_affine.view(start, strips.channels)));
        vec![Some(dx), d_gamma, d_beta, self.modulation.is_some().then_some(d_modulation)]
    }
}

/// A channel's `1 + scale` for half 0, and its shift for half 1.
#[cube]
fn modulation<E: Float>(tail: &Tail<E>, sizes: &Sizes, sample: usize, channel: usize, #[comptime] half: usize) -> f32 {
    let mut value = comptime!(if half == 0 { 1.0f32 } else { 0.0f32 }).runtime();
    #[comptime]
    if let ComptimeOption::Some(modulation) = &tail.modulation {
        value += f32::cast_from(modulation[(2 * sample + half) * sizes.channels + channel]);
    }
    value
}

/// From one channel's input to its activation's: `weight (x - mean) inverse + shift`.
#[derive(CubeType)]
struct Line {
    mean: f32,
    inverse: f32,
    weight: f32,
    shift: f32,
    key: u32,
}

#[cube]
fn line<E: Float>(tail: &Tail<E>, sizes: &Sizes, at: &Place, mean: f32, variance: f32) -> Line {
    let gain = modulation(tail, sizes, at.sample, at.channel, 0usize);
    let mut key = tail.salt;
    #[comptime]
    if let ComptimeOption::Some(keys) = &tail.keys {
        key ^= keys[at.sample];
    }
    Line {
        mean,
        inverse: 1.0f32 / (variance + tail.eps).sqrt(),
        weight: tail.gamma[at.channel] * gain,
        shift: tail.beta[at.channel] * gain + modulation(tail, sizes, at.sample, at.channel, 1usize),
        key,
    }
}

#[cube]
fn stored_line<E: Float>(tail: &Tail<E>, sizes: &Sizes, at: &Place, statistics: &[f32]) -> Line {
    let own = in_pair(sizes, 0usize, at.sample, at.channel);
    line(tail, sizes, at, statistics[own], statistics[own + sizes.pair_stride])
}

/// Dropout of the sample's value number `index`, with the draw of [`mask::draw`].
#[cube]
fn dropped<E: Float>(value: f32, tail: &Tail<E>, key: u32, index: usize) -> f32 {
    let mut result = value;
    #[comptime]
    if let ComptimeOption::Some(_keys) = &tail.keys {
        let mut hash = (index as u32 * comptime!(mask::SPREAD)) ^ key;
        hash = (hash ^ (hash >> comptime!(mask::ROUNDS[0].0))) * comptime!(mask::ROUNDS[0].1);
        hash = (hash ^ (hash >> comptime!(mask::ROUNDS[1].0))) * comptime!(mask::ROUNDS[1].1);
        result = select(hash >> comptime!(mask::DISCARDED_BITS) < tail.threshold, 0.0f32, value * tail.kept_scale);
    }
    result
}

/// The group's first value. Sums are taken from it, so that a large mean does not cancel the variance's digits.
#[cube]
fn pivot<E: Float>(x: &[E], sizes: &Sizes, at: &Place, group: usize) -> f32 {
    f32::cast_from(x[index(sizes, at, 0usize) - at.channel % group])
}

#[cube(launch)]
fn moments<E: Float>(x: &[E], parts: &mut [f32], sizes: Sizes, group: usize, #[define(E)] _type: ElemType) {
    let at = place(&sizes);
    if at.sample >= sizes.samples {
        terminate!();
    }
    let origin = pivot(x, &sizes, &at, group);
    let mut sum = 0.0f32;
    let mut squares = 0.0f32;
    for row in range_stepped(at.start, at.end, LANES) {
        let offset = f32::cast_from(x[index(&sizes, &at, row)]) - origin;
        sum += offset;
        squares += offset * offset;
    }
    store_sums(parts, &sizes, &at, sum, squares);
}

/// `parts` has `count` pairs.
#[cube(launch)]
fn normalise<E: Float>(
    x: &[E],
    parts: &[f32],
    y: &mut [E],
    statistics: &mut [f32],
    tail: Tail<E>,
    sizes: Sizes,
    count: usize,
    #[define(E)] _type: ElemType,
) {
    let at = place(&sizes);
    if at.sample >= sizes.samples {
        terminate!();
    }
    let mut sum = 0.0f32;
    let mut squares = 0.0f32;
    if at.lane < count {
        let first = in_pair(&sizes, at.lane, at.sample, at.channel - at.channel % tail.group);
        for member in first..first + tail.group {
            sum += parts[member];
            squares += parts[member + sizes.pair_stride];
        }
    }
    let values = f32::cast_from(sizes.rows * tail.group);
    let offset = across_lanes(sum) / values;
    let spread = across_lanes(squares) / values - offset * offset;
    let variance = select(spread < 0.0f32, 0.0f32, spread);
    let own = line(&tail, &sizes, &at, pivot(x, &sizes, &at, tail.group) + offset, variance);
    if at.leads && at.chunk == 0 {
        let index = in_pair(&sizes, 0usize, at.sample, at.channel);
        statistics[index] = own.mean;
        statistics[index + sizes.pair_stride] = variance;
    }
    for row in range_stepped(at.start, at.end, LANES) {
        let index = index(&sizes, &at, row);
        let normal = (f32::cast_from(x[index]) - own.mean) * own.inverse;
        let activated = value(own.weight * normal + own.shift, comptime!(tail.activation));
        y[index] = E::cast_from(dropped(activated, &tail, own.key, row * sizes.channels + at.channel));
    }
}

/// The standardised value in one row, and the gradient at the activation's input.
#[cube]
fn upstream<E: Float>(
    x: &[E],
    dy: &[E],
    tail: &Tail<E>,
    sizes: &Sizes,
    at: &Place,
    own: &Line,
    row: usize,
) -> (f32, f32) {
    let index = index(sizes, at, row);
    let normal = (f32::cast_from(x[index]) - own.mean) * own.inverse;
    let gradient = dropped(f32::cast_from(dy[index]), tail, own.key, row * sizes.channels + at.channel);
    (normal, pulled_back(gradient, own.weight * normal + own.shift, comptime!(tail.activation)))
}

/// Sums the gradient `g` at the activation's input, and `g x̂`.
#[cube(launch)]
fn gradient_sums<E: Float>(
    x: &[E],
    dy: &[E],
    statistics: &[f32],
    parts: &mut [f32],
    tail: Tail<E>,
    sizes: Sizes,
    #[define(E)] _type: ElemType,
) {
    let at = place(&sizes);
    if at.sample >= sizes.samples {
        terminate!();
    }
    let own = stored_line(&tail, &sizes, &at, statistics);
    let mut plain = 0.0f32;
    let mut weighted = 0.0f32;
    for row in range_stepped(at.start, at.end, LANES) {
        let (normal, gradient) = upstream(x, dy, &tail, &sizes, &at, &own, row);
        plain += gradient;
        weighted += gradient * normal;
    }
    store_sums(parts, &sizes, &at, plain, weighted);
}

/// `dx = inverse (w g - mean(w g) - x̂ mean(w g x̂))`, with the means over the group, and `w` each channel's weight.
///
/// `d_affine` has a row for each sample: its share of gamma's gradient, and from `beta_at` on of beta's.
#[cube(launch)]
fn normalise_backward<E: Float>(
    x: &[E],
    dy: &[E],
    statistics: &[f32],
    parts: &[f32],
    dx: &mut [E],
    d_affine: &mut [f32],
    d_modulation: &mut [E],
    tail: Tail<E>,
    sizes: Sizes,
    count: usize,
    beta_at: usize,
    #[define(E)] _type: ElemType,
) {
    let at = place(&sizes);
    if at.sample >= sizes.samples {
        terminate!();
    }
    let mut own_plain = 0.0f32;
    let mut own_weighted = 0.0f32;
    let mut plain = 0.0f32;
    let mut weighted = 0.0f32;
    if at.lane < count {
        let start = in_pair(&sizes, at.lane, at.sample, 0usize);
        own_plain = parts[start + at.channel];
        own_weighted = parts[start + at.channel + sizes.pair_stride];
        let first = at.channel - at.channel % tail.group;
        for member in first..first + tail.group {
            let weight = tail.gamma[member] * modulation(&tail, &sizes, at.sample, member, 0usize);
            plain += weight * parts[start + member];
            weighted += weight * parts[start + member + sizes.pair_stride];
        }
    }
    let values = f32::cast_from(sizes.rows * tail.group);
    plain = across_lanes(plain) / values;
    weighted = across_lanes(weighted) / values;
    own_plain = across_lanes(own_plain);
    own_weighted = across_lanes(own_weighted);
    if at.leads && at.chunk == 0 {
        let gain = modulation(&tail, &sizes, at.sample, at.channel, 0usize);
        let affine = at.sample * (beta_at + sizes.channels) + at.channel;
        d_affine[affine] = gain * own_weighted;
        d_affine[affine + beta_at] = gain * own_plain;
        let scale = 2 * at.sample * sizes.channels + at.channel;
        d_modulation[scale] = E::cast_from(tail.gamma[at.channel] * own_weighted + tail.beta[at.channel] * own_plain);
        d_modulation[scale + sizes.channels] = E::cast_from(own_plain);
    }
    let own = stored_line(&tail, &sizes, &at, statistics);
    for row in range_stepped(at.start, at.end, LANES) {
        let (normal, gradient) = upstream(x, dy, &tail, &sizes, &at, &own, row);
        dx[index(&sizes, &at, row)] = E::cast_from(own.inverse * (own.weight * gradient - plain - normal * weighted));
    }
}
