//! Recording launches once, to repeat them at almost no cost to the host.

use burn::tensor::{Bytes, Tensor};
use cubecl::client;

use super::buffer::{Buffer, raw};
use super::runtime::Failure;

/// The launches of some work, on the very memory that it used.
pub struct Graph(client::Graph);

impl Graph {
    /// Calls `work` twice on the device of `beside`: to size the memory pools, and then to record.
    ///
    /// The second call must launch what the first did, and may neither upload nor read. It computes nothing: its result
    /// has values only after a [replay](Self::replay).
    pub fn record<T>(beside: &Tensor<1>, mut work: impl FnMut() -> T) -> Result<(Self, T), Failure> {
        let client = Buffer::of(beside).expect("only a GPU records").client().clone();
        // A graph keeps memory of its own, so the pools give back theirs.
        client.memory_cleanup()?;
        client.graph_prepare()?;
        drop(work());
        if let Err(error) = client.start_capture() {
            // This ends the preparation, and has no graph to give.
            let _ = client.stop_capture();
            return Err(error.into());
        }
        let result = work();
        Ok((Self(client.stop_capture()?), result))
    }

    /// Queues the launches again.
    ///
    /// # Safety
    /// Every tensor that the work read and did not make, and its result, must still exist. All that uses them must be on
    /// the thread that recorded.
    pub unsafe fn replay(&self) -> Result<(), Failure> {
        // SAFETY: the caller promises what CubeCL asks.
        Ok(unsafe { self.0.replay() }?)
    }
}

/// Writes new values over those of a tensor that was uploaded, and so over those of its clones, for the next replay.
///
/// # Panics
/// Unless the tensor is on a GPU, without gaps, and has as many bytes as `values`.
pub fn overwrite(tensor: burn::backend::DispatchTensor, values: Bytes) {
    let tensor = raw(tensor).expect("only a GPU replays");
    let bytes = tensor.meta.num_elements() * tensor.dtype.size();
    assert!(tensor.is_contiguous() && bytes == values.len(), "the values do not fit the tensor");
    tensor.client.write(&tensor.handle, values);
}
