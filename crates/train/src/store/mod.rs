//! The files that a stage writes: tensors, checkpoints and the log.

mod checkpoint;
mod log;
mod tensor_file;

pub(crate) use self::{
    checkpoint::MANIFEST,
    log::{Log, add_scores, lowest_holdout},
    tensor_file::Named,
};
pub use self::{
    checkpoint::{Checkpoint, Checkpoints, EMA, OPTIMIZER, PRIOR, WEIGHTS, WeightSet},
    log::Record,
    tensor_file::TensorFile,
};
