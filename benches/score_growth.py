"""Times scores on a synthetic grid of 48,000 rows, and with ten times the rows and the training rows.

python benches/score_growth.py target/release/factorflow irs unfairness unsupervised
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np


def seconds(binary: Path, metric: str, scale: int) -> float:
    """The least of three times. A larger grid repeats the combinations, so the classes stay the same."""
    draw = np.random.default_rng(0)
    factors = draw.permutation(np.indices((10, 10, 10, 4, 4, 3)).reshape(6, -1).T.repeat(scale, axis=0))
    mixing = np.eye(6, 10) + 0.1 * draw.normal(size=(6, 10))
    codes = factors @ mixing + 0.1 * draw.normal(size=(len(factors), 10))
    flags = f"--codes codes.npy --factors factors.npy --metrics {metric} --split {10_000 * scale},{5_000 * scale}"
    times = []
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "codes.npy"), codes)
        np.save(Path(folder, "factors.npy"), factors)
        for _ in range(3):
            start = time.perf_counter()
            subprocess.run([binary.resolve(), "evaluate", *flags.split()], cwd=folder, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("metrics", nargs="+")
    arguments = parser.parse_args()
    for metric in arguments.metrics:
        usual, large = (seconds(arguments.binary, metric, scale) for scale in (1, 10))
        print(f"{metric:14}{usual:8.2f} s{large:8.2f} s{large / usual:8.1f}x")


if __name__ == "__main__":
    main()
