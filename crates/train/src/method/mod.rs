//! What a method is written with.
//!
//! A [`Recipe`] is the method's config, and builds an [`Experiment`]: its [`Stage`]s, and the [`Codec`] that encodes and
//! decodes with the result. A stage descends an [`Objective`], or is a [`Fit`]. None of them is ever given a label.

mod augment;
mod batch;
mod codec;
mod common;
mod experiment;
#[cfg_attr(not(feature = "gpu"), allow(dead_code, reason = "only a GPU replays a step"))]
pub(crate) mod feed;
mod frozen;
mod group;
mod loss_weights;
mod objective;
mod pass;
mod pretrained;
mod recipe;
mod representation;
mod samples;
mod stage;
mod supervise_config;
mod train_config;

pub use self::{
    augment::AugmentConfig,
    batch::{Batch, Chance, halves},
    codec::{Codec, Noise},
    common::{Common, EvaluateConfig},
    experiment::Experiment,
    frozen::Frozen,
    group::{Group, Optimizer, Schedule, Turns},
    loss_weights::LossWeights,
    objective::{AfterStep, Latents, Maps, Objective},
    pass::{Pass, Term},
    pretrained::Pretrained,
    recipe::Recipe,
    representation::Representation,
    samples::Samples,
    stage::{Fit, MAIN, Stage},
    supervise_config::SuperviseConfig,
    train_config::{Precision, TrainConfig},
};
pub(crate) use self::{pass::Outcome, stage::Work};
pub use crate::store::TensorFile;
