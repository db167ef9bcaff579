//! Subnormal numbers count as zero inside the kernels.
//!
//! Intel's processors take over a hundred cycles for each vector that holds or makes one, and training makes many: the
//! momentum of a dead unit decays into them, and so do the powers of Muon's Gram matrix. A step can then take ten times
//! as long. Nothing below 1.2e-38 matters to a network, so x86's flush mode is on while a kernel runs, on every thread
//! that runs it. Other architectures keep their subnormals.

/// Runs `kernel` with subnormal operands and results taken as zero. The thread's mode is put back after it.
#[inline(always)]
pub(crate) fn flushed<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    let _mode = x86::Flush::enter();
    kernel()
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::asm;

    /// MXCSR's bits "flush to zero" and "denormals are zeros".
    const FLUSH: u32 = 1 << 15 | 1 << 6;

    /// Holds the register as it was.
    pub(super) struct Flush(u32);

    impl Flush {
        /// None if the mode is on already.
        #[inline(always)]
        pub(super) fn enter() -> Option<Self> {
            let mut before = 0;
            // SAFETY: this writes the four bytes of `before`.
            unsafe { asm!("stmxcsr [{}]", in(reg) &mut before, options(nostack, preserves_flags)) };
            (before & FLUSH != FLUSH).then(|| {
                set(before | FLUSH);
                Self(before)
            })
        }
    }

    impl Drop for Flush {
        #[inline(always)]
        fn drop(&mut self) {
            set(self.0);
        }
    }

    #[inline(always)]
    fn set(register: u32) {
        // SAFETY: only the two bits change. Rust's rules ask for the default mode, because the compiler may evaluate
        // or move arithmetic as if it held. That can only keep a subnormal value, and no index or length here comes from
        // one. The block may touch memory, so work on tensors cannot move across it.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &register, options(nostack)) };
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::{hint::black_box, panic::catch_unwind};

    use burn::tensor::{Device, Tensor};

    use super::*;
    use crate::{linear, parallel};

    /// 1e-40, which is subnormal.
    fn tiny() -> f32 {
        black_box(black_box(1e-20) * black_box(1e-20))
    }

    #[test]
    fn kernels_flush_on_every_thread_and_leave_the_mode_as_it_was() {
        for threads in [1, 3] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| {
                parallel::run(1000, &|_| assert_eq!(tiny().to_bits(), 0));
                let small = Tensor::<2>::full([64, 64], 1e-20, &Device::flex());
                assert_eq!(linear(small.clone(), small, None, None).max().into_scalar::<f32>().to_bits(), 0);
            });
            assert_eq!(pool.broadcast(|_| tiny().is_subnormal()), vec![true; threads]);
        }
        assert!(catch_unwind(|| flushed(|| assert!(tiny().is_subnormal()))).is_err());
        assert!(tiny().is_subnormal());
    }
}
