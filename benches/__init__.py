"""Benchmarks, and the PyTorch baseline that factorflow is checked and timed against."""
