"""What is timed, and what a measurement is."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Literal

Task = Literal["step", "first-stage", "sample", "encode", "backbone"]
"""`backbone` is a step of a VAE or of `pmp`."""

ROOT = Path(__file__).resolve().parents[2]
"""Where `python -m benches...` runs."""


@dataclass(frozen=True)
class Row:
    title: str
    task: Task
    experiment: str
    overrides: list[str]
    count: int
    """Images in a batch, or in all when sampling or encoding."""
    repeats: int
    """Timed repeats in each round."""
    warmup: int
    """Steps that a process takes before any is timed."""


@dataclass(frozen=True)
class Setup:
    """A row with its files."""

    row: Row
    device: str
    folder: Path
    cache: Path
    """factorflow's."""

    @property
    def config(self) -> Path:
        return self.folder / "config.toml"

    @property
    def training_images(self) -> Path:
        return self.folder / "training.npz"

    @property
    def pairs(self) -> Path:
        return self.folder / "pairs.csv"

    @property
    def images(self) -> Path:
        """Those that the row itself reads."""
        return self.folder / "encoding.npz" if self.row.task == "encode" else self.training_images


@dataclass
class Measurement:
    seconds: list[float] = field(default_factory=list)
    resident_mib: float = 0.0
    device_mib: float = 0.0

    @property
    def median(self) -> float:
        return median(self.seconds)

    def add(self, other: "Measurement") -> None:
        self.seconds += other.seconds
        self.resident_mib = max(self.resident_mib, other.resident_mib)
        self.device_mib = max(self.device_mib, other.device_mib)


class Failure(Exception):
    """A process gave no measurement."""


def last_line(log: Path) -> str:
    """The last line of a process's log that names an error, or else its last."""
    lines = log.read_text(errors="replace").strip().splitlines() or ["it printed nothing"]
    return ([line for line in lines if "error" in line.lower()] or lines)[-1].strip()
