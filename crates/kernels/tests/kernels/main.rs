//! The tuned operations against the plain ones, and both against values worked out by other means.

mod agreement;
mod harness;
mod muon;
mod promises;
mod values;
