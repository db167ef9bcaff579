//! Counting and timing launches, and measuring memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use burn::tensor::Tensor;
use cubecl::MemoryScope;
use cubecl::logging::{LaunchObservation, LaunchObserver, TimingMethod, TimingRequest};

use super::buffer::Buffer;

/// By each kernel's name, how often it was launched and how long that took.
pub type Launches = BTreeMap<String, (usize, Duration)>;

#[derive(Default)]
struct Counter(Mutex<Launches>);

impl Counter {
    fn launches(&self) -> MutexGuard<'_, Launches> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `gather`, of `crate::module::gather::Gather<T>`.
fn short(name: &str) -> String {
    let path = name.split('<').next().unwrap_or(name);
    path.rsplit("::").nth(1).unwrap_or(path).to_owned()
}

impl LaunchObserver for Counter {
    fn launched(&self, kernel: &'static str) {
        self.launches().entry(short(kernel)).or_default().0 += 1;
    }

    fn timing(&self) -> TimingRequest {
        TimingRequest::Resolved
    }

    fn timed(&self, kernel: &'static str, duration: Duration, _: TimingMethod) {
        self.launches().entry(short(kernel)).or_default().1 += duration;
    }
}

/// Runs `work`, and notes what the whole process launches meanwhile. Each launch is waited for.
pub fn watch<T>(work: impl FnOnce() -> T) -> (T, Launches) {
    let counter = Arc::new(Counter::default());
    let observation = LaunchObservation::new(counter.clone());
    let result = work();
    drop(observation);
    let launches = std::mem::take(&mut *counter.launches());
    (result, launches)
}

/// The bytes that the pools hold on the device of `beside`, if that is a GPU. They keep what was needed at the peak.
pub fn reserved_bytes(beside: &Tensor<1>) -> Option<u64> {
    let report = Buffer::of(beside)?.client().memory_report(MemoryScope::Device);
    Some(report.streams.iter().map(|stream| stream.pools.usage().bytes_reserved).sum())
}
