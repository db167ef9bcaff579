//! Buffers for results and for working space.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, PoisonError};

/// Values in a cache line.
pub(crate) const LINE: usize = 16;

/// A result that is not cleared first. The kernel must write each element before anything reads it.
///
/// Debug builds fill it with NaN, so that tests notice an element that was missed.
#[allow(clippy::uninit_vec, reason = "clearing a result costs as much as the cheaper kernels do")]
pub(crate) fn unwritten(len: usize) -> Vec<f32> {
    if cfg!(debug_assertions) {
        return vec![f32::NAN; len];
    }
    let mut values = Vec::with_capacity(len);
    // SAFETY: the capacity is there, floats need no drop, and callers write before they read.
    unsafe { values.set_len(len) };
    values
}

/// Buffers that are not in use, from the smallest to the largest.
type Spares = Arc<Mutex<Vec<Vec<f32>>>>;

thread_local!(static SPARES: Spares = Spares::default());

/// Working space that starts on a cache line and holds stale values. Each thread reuses its own, so it is often cached.
pub(crate) struct Scratch {
    values: Vec<f32>,
    start: usize,
    len: usize,
    /// The spares of the thread that made it. Left with a thread that only drops buffers, they would pile up there.
    home: Spares,
}

impl Scratch {
    pub(crate) fn new(len: usize) -> Self {
        let (needed, home) = (len + LINE, SPARES.with(Arc::clone));
        let spare = {
            // The smallest that fits, or else the largest is given up for a new one.
            let mut spares = home.lock().unwrap_or_else(PoisonError::into_inner);
            let fitting = spares.partition_point(|values| values.len() < needed);
            spares.len().checked_sub(1).map(|last| spares.remove(fitting.min(last)))
        };
        let values = spare.filter(|values| values.len() >= needed).unwrap_or_else(|| vec![0.0; needed]);
        Self { start: values.as_ptr().addr().wrapping_neg() / size_of::<f32>() % LINE, values, len, home }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut spares = self.home.lock().unwrap_or_else(PoisonError::into_inner);
        let place = spares.partition_point(|other| other.len() < self.values.len());
        spares.insert(place, std::mem::take(&mut self.values));
    }
}

impl Deref for Scratch {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.values[self.start..][..self.len]
    }
}

impl DerefMut for Scratch {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.start..][..self.len]
    }
}

/// A buffer whose interleaved parts are written by several tasks at once.
#[derive(Clone, Copy)]
pub(crate) struct Shared<'a> {
    start: *mut f32,
    len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: this only hands out raw pointers, whose users answer for keeping their writes apart.
unsafe impl Sync for Shared<'_> {}

impl<'a> Shared<'a> {
    pub(crate) fn new(values: &'a mut [f32]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), borrow: PhantomData }
    }

    /// The address of `offset`, having checked that `len` values follow it.
    #[inline]
    pub(crate) fn at(self, offset: usize, len: usize) -> *mut f32 {
        assert!(offset + len <= self.len);
        self.start.wrapping_add(offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_buffer_serves_growing_requests_wherever_it_is_dropped() {
        for len in [5, 3000, 40, 70_000] {
            let scratch = Scratch::new(len);
            assert_eq!((scratch.len(), scratch.as_ptr().addr() % 64), (len, 0));
            std::thread::spawn(|| drop(scratch)).join().unwrap();
            assert_eq!(SPARES.with(|spares| spares.lock().unwrap().len()), 1);
        }
    }
}
