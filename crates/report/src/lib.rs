//! Figures and tables of factorflow.
