//! Tuned tensor operations of factorflow, as Burn backend extensions.

mod mask;
pub mod plain;
mod settings;

pub use plain::*;
pub use settings::{Activation, AdamW, Slot, Window};
