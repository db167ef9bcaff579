//! Black-box tests: the real binary, in a scratch folder with a cache of its own.

mod data;
mod edit;
mod evaluate;
#[cfg(unix)]
mod external;
mod features;
mod figures;
mod fine_tuning;
mod generate;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;
mod groups;
mod hints;
mod holdout;
#[cfg(unix)]
mod interrupt;
mod kept;
mod labels;
mod learning;
mod library;
mod meshes;
mod methods;
mod not_finite;
mod rival;
mod scratch;
mod sharp;
mod slurm;
mod stored;
mod study;
mod train;
mod unsound;
