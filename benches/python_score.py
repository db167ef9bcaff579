"""Times `factorflow.score` beside the command `evaluate`, on the same arrays. It needs the wheel.

python benches/python_score.py codes.npy factors.npy
"""

import argparse
import statistics
import subprocess
import time

import numpy as np

import factorflow

METRICS = "dci,mig"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("codes")
    parser.add_argument("factors")
    paths = parser.parse_args()
    command = ["factorflow", "evaluate", "--codes", paths.codes, "--factors", paths.factors, "--metrics", METRICS]
    ratios = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        middle = time.perf_counter()
        factorflow.score(np.load(paths.codes), np.load(paths.factors), METRICS.split(","))
        ratios.append((time.perf_counter() - middle) / (middle - start))
    print(f"`score` takes {statistics.median(ratios):.2f} times as long ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
