//! The factorflow command line.

fn main() {}
