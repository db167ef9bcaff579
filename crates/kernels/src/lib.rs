//! Tuned tensor operations of factorflow, as Burn backend extensions.
