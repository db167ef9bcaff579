//! Tuned tensor operations of factorflow, as Burn backend extensions.
//!
//! Each function takes and returns ordinary tensors and is differentiable unless it says otherwise. For `f32` on the
//! CPU it runs a vector kernel with a hand-written backward pass, and on a GPU most run a CubeCL kernel. Otherwise it
//! runs its namesake in [`plain`]. Images are channels-last: `[batch, height, width, channels]`.
//!
//! On the CPU, results are the same to the bit from run to run and for any number of Rayon threads, and a sample's
//! result does not depend on the rest of its batch (except in [`batch_norm`]). Rounding does depend on the instruction
//! set. The widest one is chosen at run time; the environment variable `FACTORFLOW_SIMD` can lower it to `avx2` or
//! `portable`. Subnormal numbers are slow, so the optimisers and [`routed_overlap`] may take values below 1e-16 as
//! zero, and the latter also attention below 1e-12.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use factorflow_kernels::{Window, conv2d};
//!
//! let device = Device::flex();
//! let (image, weight) = (Tensor::ones([1, 4, 4, 2], &device), Tensor::ones([3, 3, 2, 1], &device));
//! let sums = conv2d(image, weight, None, Window { stride: 1, before: 1, after: 1 }, None);
//! assert_eq!(sums.max().into_scalar::<f32>(), 18.0);
//! ```

mod attention;
mod bridge;
mod builtin;
mod codebook;
mod conv;
mod elementwise;
#[cfg(feature = "gpu")]
#[doc(hidden)]
pub mod gpu;
mod loss;
mod mask;
mod matrix;
mod memory;
mod modulate;
mod muon;
mod norm;
mod optimiser;
mod parallel;
pub mod plain;
mod pool;
mod reduce;
mod settings;
mod simd;
mod spatial;
mod tape;
mod unit_linear;

pub use attention::{attention, routed_overlap};
pub use codebook::nearest_code;
pub use conv::{conv_transpose2d, conv2d, linear};
pub use elementwise::{activate, dropout, geglu};
pub use loss::summed_error;
pub use modulate::modulate;
pub use muon::muon;
pub use norm::{batch_norm, group_norm, layer_norm};
pub use optimiser::{adamw, squared_norm};
pub use pool::max_pool;
pub use settings::{Activation, AdamW, Likelihood, Slot, Window};
pub use spatial::{concat_channels, depth_to_space, downsample, upsample};
pub use unit_linear::unit_linear;
// Like `gpu`, these serve the rest of factorflow, and may change.
#[doc(hidden)]
pub use {
    builtin::{matmul, select_rows},
    norm::group_norm_dropped,
    settings::Dropout,
};
