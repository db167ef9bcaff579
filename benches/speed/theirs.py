"""PyTorch's side: one process per variant, which stays warm between rounds and idles while factorflow runs."""

import json
import os
import select
import subprocess
import sys
from dataclasses import dataclass
from typing import Self

from benches.speed.rows import ROOT, Failure, Measurement, Setup, last_line

KEEP_FREED_MEMORY = dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(16 << 30))


@dataclass(frozen=True)
class Variant:
    name: str
    channels_last: bool = False
    compiled: bool = False
    tuned_malloc: bool = True
    graphs: bool = False
    devices: tuple[str, ...] = ("cpu", "cuda")


VARIANTS = [
    Variant("eager"),
    Variant("channels-last", channels_last=True),
    Variant("compile", channels_last=True, compiled=True),
    Variant("graphs", channels_last=True, compiled=True, graphs=True, devices=("cuda",)),
    Variant("eager, default malloc", tuned_malloc=False, devices=("cpu",)),
]


class Theirs:
    def __init__(self, variant: Variant, setup: Setup) -> None:
        row = setup.row
        command = [sys.executable, "-m", "benches.speed.worker", row.task, str(setup.config), str(setup.images)]
        command += ["--count", str(row.count), "--device", setup.device]
        command += ["--channels-last"] * variant.channels_last + ["--compile"] * variant.compiled
        environment = {name: value for name, value in os.environ.items() if name not in KEEP_FREED_MEMORY}
        if variant.tuned_malloc:
            environment |= KEEP_FREED_MEMORY
        if variant.graphs:
            environment["TORCHINDUCTOR_CUDAGRAPHS"] = "1"
        if row.task in ("sample", "encode"):
            environment["TORCHINDUCTOR_FREEZING"] = "1"
        self.stderr = setup.folder / f"{variant.name}.log"
        with self.stderr.open("w") as stderr:
            self.process = subprocess.Popen(
                command, cwd=ROOT, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def measure(self, repeats: int, limit: float | None = None) -> Measurement:
        requests, replies = self.process.stdin, self.process.stdout
        assert requests and replies
        os.write(requests.fileno(), f"{repeats}\n".encode())
        if not select.select([replies], [], [], limit)[0]:
            raise Failure(f"not ready after {limit:g} s")
        if not (reply := replies.readline()):
            raise Failure(last_line(self.stderr))
        return Measurement(**json.loads(reply))
