"""One PyTorch variant of one row. For each number on stdin, it repeats the work so often and prints a measurement."""

import argparse
import json
import resource
import sys
import timeit
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from benches.speed.rows import Measurement
from benches.speed.tasks import Tasks


def open_device(name: str) -> torch.device:
    """On a GPU, float32 products may use TF32, as factorflow's may."""
    device = torch.device(name)
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.benchmark = True
    return device


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("config", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--device", required=True)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()

    torch.manual_seed(0)
    device = open_device(args.device)
    layout = torch.channels_last if args.channels_last else torch.contiguous_format
    pixels = torch.from_numpy(np.load(args.images)["images"])
    tasks = Tasks(args.config.read_text(), pixels, args.count, device, layout, args.compile)
    work = getattr(tasks, args.task.replace("-", "_"))()
    for line in sys.stdin:
        with redirect_stdout(sys.stderr):
            seconds = timeit.repeat(work, repeat=int(line), number=1)
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        on_device = torch.cuda.max_memory_reserved(device) / 2**20 if device.type == "cuda" else 0.0
        print(json.dumps(asdict(Measurement(seconds, resident, on_device))), flush=True)


if __name__ == "__main__":
    main()
