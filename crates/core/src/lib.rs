//! Networks, losses, solvers, methods, training and checkpoints of factorflow.
