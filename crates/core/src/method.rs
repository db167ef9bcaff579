//! Adding a method from outside: all that one is written with, and the registry that this process uses.
//!
//! A method that is written with these items keeps working in later releases. Traits gain only methods that have a
//! default. Structs may gain fields, so make a [`Common`], a [`TrainConfig`] or a [`Group`] from another, with `..`.
//! [`nn`] says which of its modules are stable.

use std::sync::OnceLock;

pub use burn::tensor;
pub use factorflow_base::rules;
pub use factorflow_data::{PairConfig, Shape};
pub use factorflow_methods::{autoencoder, registry as built_in};
pub use factorflow_nn as nn;
pub use factorflow_train::{Registry, method::*};

pub use crate::{Error, Sampler};

static REGISTRY: OnceLock<Registry> = OnceLock::new();

/// Chooses the methods and presets that configs and runs are read with, in place of the [built-in](built_in) ones.
///
/// It has to come before the first is read. Otherwise the registry is given back.
pub fn install(registry: Registry) -> Result<(), Registry> {
    REGISTRY.set(registry)
}

pub(crate) fn registry() -> &'static Registry {
    REGISTRY.get_or_init(built_in)
}
