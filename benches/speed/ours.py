"""factorflow's side: the real binary, timed by its own log."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from benches.config import parse, set_flags
from benches.speed.rows import Failure, Measurement, Setup, last_line

POLL_SECONDS = 0.1
SPARE_STEPS = 100_000
"""A timed run is ended long before its last step, so that it never saves."""


class Ours:
    def __init__(self, binary: Path, setup: Setup) -> None:
        self.binary, self.setup = binary, setup
        self.run, self.stdout, self.stderr = (setup.folder / name for name in ("run", "printed", "factorflow.log"))

    def prepare(self) -> None:
        """Untimed: fills the caches of images, latents and kernels, or makes the run to sample or encode with."""
        if self.setup.row.task in ("sample", "encode"):
            self.execute(self.train_command(first_stage=0, main=1))
            self.measure(1)
        else:
            self.steps(1)

    def device_mib(self) -> float:
        """The most GPU memory that a step of the row reserves, or 0 where that does not apply."""
        task = self.setup.row.task
        if self.setup.device == "cpu" or task in ("sample", "encode"):
            return 0.0
        self.execute(["profile", str(self.setup.config), "--steps", "1", "--json"])
        stages = json.loads(self.stdout.read_text())
        return float(stages[0 if task == "first-stage" else -1]["device_bytes"]) / 2**20

    def measure(self, repeats: int) -> Measurement:
        row = self.setup.row
        if row.task in ("step", "first-stage", "backbone"):
            found = self.steps(row.warmup + repeats)
            return Measurement(found.seconds[row.warmup :], found.resident_mib)
        if row.task == "sample":
            steps = parse(self.setup.config.read_text()).solver_steps
            flags = ["--count", str(row.count), "--solver", "euler", "--solver-steps", str(steps)]
        else:
            flags = ["--data", str(self.setup.images), "--out", str(self.setup.folder / "codes.npy")]
        measurement = Measurement()
        for _ in range(repeats):
            resident = self.execute([row.task, str(self.run), *flags])
            logged = re.search(rf"(?:generated|encoded) {row.count} images in ([\d.]+) s", self.stderr.read_text())
            if not logged:
                raise Failure(f"factorflow {row.task} logged no time for {row.count} images")
            measurement.add(Measurement([float(logged[1])], resident))
        return measurement

    def train_command(self, first_stage: int, main: int) -> list[str]:
        overrides = [
            f"data.source={self.setup.training_images}",
            f"data.pairs={self.setup.pairs}"
            if self.setup.row.task == "backbone"
            else f"autoencoder.steps={first_stage}",
            f"train.steps={main}",
            f"train.save_every={max(first_stage, main)}",
            "train.log_every=1",
            "evaluate.metrics=[]",
        ]
        return ["train", str(self.setup.config), "--out", str(self.run), *set_flags(overrides)]

    def steps(self, count: int) -> Measurement:
        """Each of the first `count` steps of a new run."""
        if self.run.exists():
            shutil.rmtree(self.run)
        log, steps = self.run / "log.jsonl", count + SPARE_STEPS
        command = self.train_command(steps if self.setup.row.task == "first-stage" else 0, steps)
        resident = self.execute(command, lambda: log.exists() and log.read_bytes().count(b"\n") >= count)
        clock = [json.loads(line)["seconds"] for line in log.read_text().splitlines()[:count]]
        return Measurement([end - start for start, end in pairwise([0.0, *clock])], resident)

    def execute(self, arguments: list[str], enough: Callable[[], bool] | None = None) -> float:
        """Runs the binary to its end, or until it has done `enough`. Returns its peak resident memory in MiB."""
        command = [str(self.binary), *arguments, "--device", self.setup.device]
        environment = os.environ | {"FACTORFLOW_CACHE": str(self.setup.cache)}
        with (
            self.stdout.open("w") as stdout,
            self.stderr.open("w") as stderr,
            subprocess.Popen(command, env=environment, stdout=stdout, stderr=stderr) as process,
        ):
            try:
                # WNOWAIT leaves the process for wait4, which alone gives one child's memory.
                while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    if enough and enough():
                        break
                    time.sleep(POLL_SECONDS)
            finally:
                os.kill(process.pid, signal.SIGKILL)
            _, status, usage = os.wait4(process.pid, 0)
        if not (enough() if enough else status == 0):
            raise Failure(f"factorflow {arguments[0]} failed: {last_line(self.stderr)}")
        return usage.ru_maxrss / 1024
