"""The results as Markdown."""

from statistics import quantiles

from benches.speed.contest import Result
from benches.speed.rows import Measurement

HEADER = """\
| Task | factorflow | PyTorch | Its variant | Ratio | factorflow, MiB | PyTorch, MiB | Leanest PyTorch, MiB |
|---|--:|--:|---|--:|--:|--:|--:|"""

LEGEND = """\
Times are medians, ± half the interquartile range. The ratio is PyTorch's time over factorflow's. Memory is the peak
resident set of the process, with the interpreter and any compiler in PyTorch's. PyTorch is always timed warm;
factorflow samples and encodes once, in a new process."""

CUDA_LEGEND = """\
The table's memory is the host's; the GPU's, below, is what each side's allocator reserved. Both sides may use TF32,
and read the loss back at every step. factorflow's times for sampling and encoding include loading its kernels."""


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.1f} ms"


def timing(measurement: Measurement) -> str:
    if len(measurement.seconds) < 2:
        return duration(measurement.median)
    low, middle, high = quantiles(measurement.seconds, n=4, method="inclusive")
    return f"{duration(middle)} ± {(high - low) / 2 / middle:.0%}"


def line(result: Result) -> str:
    variants = result.first_pass | {result.best: result.theirs}
    leanest = min(variants, key=lambda name: variants[name].resident_mib)
    cells = [
        result.row.title,
        timing(result.ours),
        timing(result.theirs),
        result.best,
        f"{result.theirs.median / result.ours.median:.2f}",
        f"{result.ours.resident_mib:,.0f}",
        f"{result.theirs.resident_mib:,.0f}",
        f"{variants[leanest].resident_mib:,.0f} ({leanest})",
    ]
    return f"| {' | '.join(cells)} |"


def variants(result: Result) -> str:
    """What the first pass found."""
    parts = [
        f"{name}: {duration(found.median)}" + (f", {found.device_mib:,.0f} MiB on the GPU" if found.device_mib else "")
        for name, found in result.first_pass.items()
    ]
    parts += [f"{name}: {reason}" for name, reason in result.missing.items()]
    if result.ours.device_mib:
        parts.append(f"factorflow: {result.ours.device_mib:,.0f} MiB on the GPU")
    return f"- {result.row.title}. {'; '.join(parts)}."


def share_of_peak(result: Result, flops: int, peak: float) -> str:
    ours, theirs = (flops / side.median for side in (result.ours, result.theirs))
    return (
        f"{result.row.title}, is {flops / 1e9:,.1f} GFLOP, with convolutions counted as direct. factorflow reaches "
        f"{ours / 1e9:,.1f} GFLOP/s, {ours / peak:.0%} of the peak, and PyTorch {theirs / 1e9:,.1f}, "
        f"{theirs / peak:.0%}."
    )
