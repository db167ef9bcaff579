//! Which rows are in a node. They are gathered as the bits of a word, which needs no branch and no write to memory.

/// Rows per word.
pub(super) const WORD: usize = 64;

/// The places in `rows`, of which there are at most [`WORD`], of the rows whose entry in `node_of` is `id`.
#[inline(always)]
pub(super) fn among(rows: &[u32], node_of: &[u8], id: u8) -> impl Iterator<Item = usize> + use<> {
    let push = |bits: u64, row: u32| bits + bits + u64::from(node_of[row as usize] == id);
    let (fours, rest) = rows.as_chunks();
    let last = rest.iter().rev().fold(0, |bits, &row| push(bits, row));
    ones(fours.iter().rev().fold(last, |bits, &[a, b, c, d]| push(push(push(push(bits, d), c), b), a)))
}

/// Replaces `rows` by all the rows whose entry in `node_of` is `id`.
#[inline(always)]
pub(super) fn list(node_of: &[u8], id: u8, rows: &mut Vec<u32>) {
    /// Multiplying by this collects the lowest bit of each byte of a word in its top byte.
    const COLLECT: u64 = 0x0102_0408_1020_4080;
    rows.clear();
    for (word, ids) in node_of.chunks(WORD).enumerate() {
        let mut flags = [0; WORD];
        flags.iter_mut().zip(ids).for_each(|(flag, &node)| *flag = u8::from(node == id));
        let mut bits = 0;
        for (byte, &flags) in flags.as_chunks().0.iter().enumerate() {
            bits |= (u64::from_le_bytes(flags).wrapping_mul(COLLECT) >> 56) << (8 * byte);
        }
        rows.extend(ones(bits).map(|place| (word * WORD + place) as u32));
    }
}

/// The places of the set bits, from the lowest.
#[inline(always)]
pub(super) fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    (0..bits.count_ones()).map(move |_| {
        let place = bits.trailing_zeros() as usize;
        bits &= bits - 1;
        place
    })
}
