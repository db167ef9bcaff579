//! Random numbers as a function of a seed, a purpose and an index, so that threads never change them.

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

/// What a stream is for. The numbers are part of the protocol: changing one changes scores.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Rows = 1,
    BetaVae = 2,
    FactorVae = 3,
    Variances = 4,
    Ties = 5,
    Centroids = 6,
    Jitter = 7,
    Subsets = 8,
    Pairs = 9,
    Shuffles = 10,
    Interventions = 11,
}

/// A well-scattered function of two numbers: the output function of SplitMix64.
pub(crate) fn mix(state: u64, index: u64) -> u64 {
    let mut z = state.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// The seed of the `index`-th task with this purpose.
pub(crate) fn derive(seed: u64, purpose: Purpose, index: usize) -> u64 {
    mix(mix(seed, purpose as u64), index as u64)
}

/// The generator of the `index`-th task with this purpose.
pub(crate) fn stream(seed: u64, purpose: Purpose, index: usize) -> Pcg64Mcg {
    Pcg64Mcg::seed_from_u64(derive(seed, purpose, index))
}
