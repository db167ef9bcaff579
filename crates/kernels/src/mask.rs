//! The counter hash behind dropout's masks, which every device computes alike.

/// Spreads element indices before the key is mixed in. All multipliers are odd and below 2³¹.
pub(crate) const SPREAD: u32 = 0x61c8_8647;

/// The shift and multiplier of each xorshift-multiply round, from Chris Wellons' public-domain hash prospector.
pub(crate) const ROUNDS: [(u32, u32); 2] = [(16, 0x21f0_aaad), (15, 0x735a_2d97)];

/// Low bits of the hash that are left out of the draw.
pub(crate) const DISCARDED_BITS: u32 = 8;

/// An element is dropped when its draw is below this.
pub(crate) fn threshold(probability: f32) -> u32 {
    (f64::from(probability) * f64::from(1u32 << (32 - DISCARDED_BITS))) as u32
}

/// The uniform draw for one element of the sample with this key.
#[inline(always)]
pub(crate) fn draw(key: u32, index: u32) -> u32 {
    let mut hash = index.wrapping_mul(SPREAD) ^ key;
    for (shift, multiplier) in ROUNDS {
        hash = (hash ^ (hash >> shift)).wrapping_mul(multiplier);
    }
    hash >> DISCARDED_BITS
}
