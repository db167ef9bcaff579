"""One row from start to end: a first pass finds PyTorch's fastest variant, then both sides take turns."""

import subprocess
import sys
import tomllib
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from benches.config import resolve
from benches.speed.ours import Ours
from benches.speed.rows import ROOT, Failure, Measurement, Row, Setup
from benches.speed.theirs import Theirs, Variant

TRAINING_BATCHES = 4
"""The training images fill so many batches."""


@dataclass
class Result:
    row: Row
    ours: Measurement = field(default_factory=Measurement)
    theirs: Measurement = field(default_factory=Measurement)
    best: str = ""
    first_pass: dict[str, Measurement] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    """The variants that have no measurement, and why."""


def write_files(binary: Path, setup: Setup) -> None:
    setup.folder.mkdir()
    setup.config.write_text(resolve(binary, setup.row.experiment, setup.row.overrides))
    tables = tomllib.loads(setup.config.read_text())
    rows = TRAINING_BATCHES * max(tables[stage]["batch"] for stage in ("train", "autoencoder") if stage in tables)
    counts = {setup.images: setup.row.count} | {setup.training_images: rows}
    setup.pairs.write_text("first,second\n" + "".join(f"{row},{(row + 1) % rows}\n" for row in range(rows)))
    for path, count in counts.items():
        command = [sys.executable, "-m", "benches.speed.images", str(path), str(count), str(tables["data"]["size"])]
        subprocess.run(command, check=True, cwd=ROOT)


def first_pass(setup: Setup, variants: list[Variant], limit: float, result: Result, stack: ExitStack) -> Theirs:
    """Tries each variant, and returns the fastest one's process, still warm."""
    row, fastest = setup.row, None
    for variant in variants:
        print(f"{row.title}: trying {variant.name}", file=sys.stderr)
        theirs = stack.enter_context(Theirs(variant, setup))
        try:
            theirs.measure(row.warmup, limit if variant.compiled else None)
            found = result.first_pass[variant.name] = theirs.measure(row.repeats)
        except Failure as failure:
            result.missing[variant.name] = f"failed ({failure})"
            theirs.close()
            continue
        if fastest and found.median >= result.first_pass[result.best].median:
            theirs.close()
            continue
        if fastest:
            fastest.close()
        fastest, result.best = theirs, variant.name
    if not fastest:
        raise Failure(f"no variant of PyTorch ran: {result.missing}")
    return fastest


def contest(binary: Path, setup: Setup, variants: list[Variant], rounds: int, compile_limit: float) -> Result:
    row, ours, result = setup.row, Ours(binary, setup), Result(setup.row)
    write_files(binary, setup)
    ours.prepare()
    result.ours.device_mib = ours.device_mib()
    with ExitStack() as stack:
        theirs = first_pass(setup, variants, compile_limit, result, stack)
        for done in range(rounds):
            result.ours.add(ours.measure(row.repeats))
            result.theirs.add(theirs.measure(row.repeats))
            times = f"factorflow {result.ours.median:.3g} s, PyTorch {result.theirs.median:.3g} s"
            print(f"{row.title}: round {done + 1} of {rounds}: {times}", file=sys.stderr)
    return result
