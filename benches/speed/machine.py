"""Prints, as JSON, the machine, its float32 matrix-product peak, and the arithmetic in one step of a config.

python -m benches.speed.machine DEVICE [CONFIG]
"""

import json
import platform
import re
import sys
import timeit
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from benches.baseline.flow import Flow
from benches.baseline.training import total
from benches.config import IMAGE_CHANNELS, Config, parse
from benches.speed.worker import open_device

SIDES = {"cpu": 2048, "cuda": 8192}


def describe(device: torch.device) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = f"{model[1] if model else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"
    return f"{torch.cuda.get_device_name(device)} and {cpu}" if device.type == "cuda" else cpu


def peak_flops(device: torch.device) -> float:
    """Per second, in the fastest of ten products of square matrices."""
    side = SIDES[device.type]
    a, b, out = torch.randn(3, side, side, device=device)
    seconds = timeit.repeat(lambda: torch.mm(a, b, out=out)[0, 0].item(), repeat=10, number=1)
    return 2 * side**3 / min(seconds)


def step_flops(config: Config) -> int:
    """In the products and convolutions of a forward and a backward pass, with convolutions counted as direct."""
    batch, size = config.train.batch, config.image_size
    # On the meta device nothing is computed, and attention falls back to products that the counter sees.
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        flow, latents = Flow(config), torch.empty(batch, *config.latent)
        terms = flow(torch.empty(batch, IMAGE_CHANNELS, size, size), latents, latents, torch.empty(batch))
        total(terms, flow.loss_weights).backward()
    return counter.get_total_flops()


def main() -> None:
    device = open_device(sys.argv[1])
    facts = {
        "machine": describe(device),
        "versions": f"PyTorch {torch.__version__}, Python {platform.python_version()}",
        "peak_flops": peak_flops(device),
        "step_flops": step_flops(parse(Path(sys.argv[2]).read_text())) if sys.argv[2:] else None,
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
