//! Parameters, layers, networks, solvers and devices. Nothing here knows of a method.
//!
//! Feature maps are channels-last: `[batch, height, width, channels]`.
//!
//! [`params`], [`layers`], [`tensors`] and the items at the root are stable. The other modules hold the built-in methods'
//! networks, and may change between releases, but for what `factorflow-core` re-exports at its root.

pub mod backbone;
pub mod conditioned;
pub mod convnet;
mod device;
pub mod encoder;
mod features;
pub mod layers;
pub mod maps;
pub mod params;
pub mod pointnet;
pub mod resnet;
pub mod solver;
pub mod tensors;
pub mod tokens;
pub mod unet;

pub use factorflow_kernels::{Activation, Window, activate};

pub use self::{
    device::{Device, DeviceName},
    features::{FeatureModel, FeatureNetwork},
};
