"""Writes random images: `python -m benches.speed.images FILE.npz COUNT SIZE`.

It is a process of its own because a child's peak memory starts from its parent's.
"""

import sys

import numpy as np

from benches.config import IMAGE_CHANNELS

if __name__ == "__main__":
    path, count, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    shape = (count, size, size, IMAGE_CHANNELS)
    np.savez(path, images=np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
