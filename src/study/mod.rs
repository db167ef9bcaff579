//! Studies: methods by datasets by seeds. A file gives a plan, processes fill a folder, and the folder gives a table.

mod built_in;
mod file;
mod folder;
pub(crate) mod local;
mod plan;
mod resolve;
pub(crate) mod slurm;
pub(crate) mod statistics;
pub(crate) mod tables;

pub(crate) use self::{
    built_in::STUDIES,
    file::StudyFile,
    folder::{Outcome, Results, StudyFolder},
    plan::{Changes, Plan, Run},
};
