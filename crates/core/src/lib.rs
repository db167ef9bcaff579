//! What a program calls: configs, training, trained models and their scores.
//!
//! [`Config::load`] resolves an experiment, [`train`] writes its run folder, [`Model::open`] reads one back to encode,
//! generate, swap and traverse, and [`score`] evaluates it. [`method`] adds a method.

mod arguments;
mod case;
mod config;
mod decode;
mod groups;
pub mod method;
mod model;
mod prior;
mod rank;
mod represent;
mod rows;
mod runs;
mod sample;
pub mod score;
mod score_names;
mod spread;
mod swap;
mod traverse;

pub use factorflow_base::{
    Error,
    files::{Partial, write_atomically},
    random::{distinct_rows, random_pair, random_row},
};
pub use factorflow_nn::{
    Device, DeviceName, FeatureModel, FeatureNetwork,
    solver::{Sampler, Solver},
};
pub use factorflow_train::{
    Agreement, KernelUse, Observer, Profile, Record, Trained, WeightSet, method::Representation,
};

pub use self::{
    case::Case,
    config::{Config, Preset},
    decode::Decodable,
    groups::{Effect, Groups, UnitGroup},
    model::Model,
    rank::Ranking,
    represent::Encoded,
    rows::On,
    runs::{best_checkpoint, describe_memory, export, require_resumable, train, train_first_stage},
    spread::Spread,
    swap::Swap,
    traverse::Traversal,
};
