//! Black-box tests: the real binary, in a scratch folder with a cache of its own.

mod data;
mod evaluate;
mod features;
mod generate;
#[cfg(unix)]
mod interrupt;
mod scratch;
mod stored;
mod train;
