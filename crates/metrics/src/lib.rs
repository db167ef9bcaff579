//! Disentanglement scores over ndarray arrays.
