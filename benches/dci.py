"""Times DCI in factorflow and in scikit-learn, on the same files in one run.

    python3 benches/dci.py target/release/factorflow codes.npy factors.npy
    python3 benches/dci.py target/release/factorflow codes.npy factors.npy --scale 10

The first compares the values and the times, and fails if the values differ by more than the
tolerance. The second leaves scikit-learn out, and shows how factorflow's time and memory grow
with ten times the rows. factorflow's time includes starting it and reading the files.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

TOLERANCES = {
    "dci.disentanglement": 0.005,
    "dci.completeness": 0.005,
    "dci.informativeness": 0.015,
}


@dataclass(frozen=True)
class Case:
    """Files of codes and factors: fit on the first `train` rows, test on the next `test`."""

    codes: Path
    factors: Path
    train: int
    test: int


@dataclass(frozen=True)
class Timing:
    scores: dict[str, float]
    seconds: float
    peak_mib: float = 0.0


def peak_mib(pid: int) -> float:
    """A running process's peak resident memory, or 0 where Linux's /proc does not give it."""
    # getrusage would count this script's memory too, which a child has until it starts its program.
    try:
        found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0.0
    return int(found[1]) / 1024 if found else 0.0


def run_factorflow(binary: Path, case: Case) -> Timing:
    command = [str(binary), "evaluate", "--metrics", "dci", "--json"]
    command += ["--codes", str(case.codes), "--factors", str(case.factors)]
    command += ["--split", f"{case.train},{case.test}"]
    with tempfile.TemporaryFile() as output:
        start, peak = time.perf_counter(), 0.0
        with subprocess.Popen(command, stdout=output) as process:
            while process.poll() is None:
                peak = max(peak, peak_mib(process.pid))
                time.sleep(0.005)
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            sys.exit(f"{binary} exited with {process.returncode}")
        output.seek(0)
        return Timing(json.load(output)["scores"], seconds, peak)


def row_concentration(importance: NDArray[np.float64]) -> float:
    """One less the normalised entropy of each row, weighted by the rows' sums."""
    shares = importance + 1e-11
    shares /= shares.sum(axis=1, keepdims=True)
    entropy = -(shares * np.log(shares)).sum(axis=1) / np.log(importance.shape[1])
    return float(np.average(1 - entropy, weights=importance.sum(axis=1)))


def run_scikit_learn(case: Case) -> Timing:
    """As disentanglement_lib does it: a default classifier for each factor, one after another."""
    from sklearn.ensemble import GradientBoostingClassifier  # type: ignore[import-untyped]

    codes, factors = np.load(case.codes), np.load(case.factors)
    train, test = slice(case.train), slice(case.train, case.train + case.test)
    start = time.perf_counter()
    importances, accuracies = [], []
    for factor in factors.T:
        model = GradientBoostingClassifier(random_state=0).fit(codes[train], factor[train])
        importances.append(model.feature_importances_)
        accuracies.append(model.score(codes[test], factor[test]))
    importance = np.stack(importances, axis=1)
    scores = {
        "dci.disentanglement": row_concentration(importance),
        "dci.completeness": row_concentration(importance.T),
        "dci.informativeness": float(np.mean(accuracies)),
    }
    return Timing(scores, time.perf_counter() - start)


def compare(binary: Path, case: Case) -> None:
    ours, peer = run_factorflow(binary, case), run_scikit_learn(case)
    print(f"{'':22}{'factorflow':>12}{'scikit-learn':>14}")
    for key in TOLERANCES:
        print(f"{key:22}{ours.scores[key]:12.4f}{peer.scores[key]:14.4f}")
    print(f"{'seconds':22}{ours.seconds:12.2f}{peer.seconds:14.2f}")
    print(f"factorflow is {peer.seconds / ours.seconds:.0f} times as fast")
    for key, tolerance in TOLERANCES.items():
        if abs(ours.scores[key] - peer.scores[key]) > tolerance:
            sys.exit(f"{key} differs by more than {tolerance}")


def enlarge(case: Case, scale: int, folder: Path) -> Case:
    """Repeats each row, with noise of 2% of each code's spread so that the copies are not ties."""
    codes, factors = (np.load(path).repeat(scale, axis=0) for path in (case.codes, case.factors))
    noise = np.random.default_rng(0).normal(size=codes.shape) * 0.02 * codes.std(axis=0)
    large = Case(folder / "codes.npy", folder / "factors.npy", case.train * scale, case.test * scale)
    np.save(large.codes, (codes + noise).astype(np.float32))
    np.save(large.factors, factors)
    return large


def show_growth(binary: Path, case: Case, scale: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        small = run_factorflow(binary, case)
        large = run_factorflow(binary, enlarge(case, scale, Path(folder)))
    print(f"{'training rows':16}{case.train:10}{case.train * scale:10}{scale:8.1f}x")
    figures = [("seconds", small.seconds, large.seconds), ("peak MiB", small.peak_mib, large.peak_mib)]
    for name, before, after in figures:
        if before > 0:
            print(f"{name:16}{before:10.2f}{after:10.2f}{after / before:8.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path, help="the factorflow program")
    parser.add_argument("codes", type=Path, help=".npy, [rows, codes]")
    parser.add_argument("factors", type=Path, help=".npy of whole numbers, [rows, factors]")
    parser.add_argument("--train", type=int, default=10_000, help="rows to fit on (default 10000)")
    parser.add_argument("--test", type=int, default=5_000, help="rows to test on (default 5000)")
    parser.add_argument("--scale", type=int, help="show the growth at this many times the rows")
    args = parser.parse_args()
    case = Case(args.codes, args.factors, args.train, args.test)
    if args.scale is None:
        compare(args.binary, case)
    else:
        show_growth(args.binary, case, args.scale)


if __name__ == "__main__":
    main()
