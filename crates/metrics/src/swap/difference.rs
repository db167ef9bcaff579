//! Sums of squared differences of small whole numbers.

/// Bytes between checks of the limit.
const PIECE: usize = 512;

/// The squared distance between two images, or any number above `limit` if it is larger than that.
#[inline(always)]
pub(super) fn squared_distance(a: &[u8], b: &[u8], limit: u64) -> u64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks(), b.as_chunks());
    let mut total = squared_difference(a_rest, b_rest) as u64;
    for (a, b) in a.iter().zip(b) {
        total += piece(a, b) as u64;
        if total > limit {
            break;
        }
    }
    total
}

/// sum (a - b)^2, for entries whose differences fit in `i16` and whose sum fits in `i32`.
#[inline(always)]
pub(super) fn squared_difference<T: Copy + Into<i16>>(a: &[T], b: &[T]) -> i32 {
    let mut sum = 0;
    for (&a, &b) in a.iter().zip(b) {
        let difference = i32::from(a.into() - b.into());
        sum += difference * difference;
    }
    sum
}

#[inline(always)]
fn piece(a: &[u8; PIECE], b: &[u8; PIECE]) -> i32 {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        // SAFETY: the function requires only AVX2, which was detected just above.
        return unsafe { piece_with_avx2(a, b) };
    }
    squared_difference(a, b)
}

/// Takes 32 bytes at a step, where the compiler's own vector code takes 8.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
fn piece_with_avx2(a: &[u8; PIECE], b: &[u8; PIECE]) -> i32 {
    use std::arch::x86_64::*;
    let zero = _mm256_setzero_si256();
    let mut sums = zero;
    for (a, b) in a.as_chunks::<32>().0.iter().zip(b.as_chunks::<32>().0) {
        // SAFETY: each load reads the 32 bytes of its array, and needs no alignment.
        let (a, b) = unsafe { (_mm256_loadu_si256(a.as_ptr().cast()), _mm256_loadu_si256(b.as_ptr().cast())) };
        let gap = _mm256_or_si256(_mm256_subs_epu8(a, b), _mm256_subs_epu8(b, a));
        let (low, high) = (_mm256_unpacklo_epi8(gap, zero), _mm256_unpackhi_epi8(gap, zero));
        sums = _mm256_add_epi32(sums, _mm256_add_epi32(_mm256_madd_epi16(low, low), _mm256_madd_epi16(high, high)));
    }
    let sums = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256::<1>(sums));
    let sums = _mm_add_epi32(sums, _mm_srli_si128::<8>(sums));
    _mm_cvtsi128_si32(sums) + _mm_extract_epi32::<1>(sums)
}
