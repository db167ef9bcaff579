"""PyTorch's side of the checks on the feature networks. Needs torchvision and safetensors.

    python3 scripts/feature_reference.py write tests/features
    python3 scripts/feature_reference.py compare target/release/factorflow WEIGHTS IMAGES

The first writes the values that tests/cli/features.rs expects, for weights and images that both
sides compute from a hash. The second runs factorflow and PyTorch with a safetensors file of either
network on a folder of square PNG files of one size, and fails if their features differ.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision import models, transforms  # type: ignore[import-untyped]

# The largest difference allowed, as a share of the largest feature.
TOLERANCE = 1e-4
# Height, width and channels: one image that is enlarged, and one that shrinks.
IMAGES = [(40, 40, 3), (320, 403, 1)]
# The centre and the half-width of the values of a batch normalisation's tensors.
NORM = {
    "weight": (1.0, 0.25),
    "bias": (0.0, 0.125),
    "running_mean": (0.0, 0.125),
    "running_var": (1.0, 0.5),
}


def hashed(name: str, count: int) -> NDArray[np.float32]:
    """Values in [-1, 1) that depend only on the name and their index."""
    key = 0
    for byte in name.encode():
        key = (key * 31 + byte) % 2**32
    x = np.arange(count, dtype=np.uint32) + np.uint32(key)
    for _ in range(3):
        x = (x ^ (x >> np.uint32(15))) * np.uint32(0x2C1B3C6D)
    return (x >> np.uint32(8)).astype(np.float32) / np.float32(2**23) - np.float32(1)


def hashed_image(height: int, width: int, channels: int) -> Image.Image:
    """Noise over diagonal ramps."""
    y, x, channel = np.indices((height, width, channels))
    noise = (hashed("image", y.size).reshape(y.shape) + 1) * 32
    pixels = ((3 * x + 5 * y + 70 * channel) % 192 + noise.astype(int)).astype(np.uint8)
    return Image.fromarray(pixels.squeeze())


def fill(network: nn.Module) -> list[str]:
    """Gives it hashed weights. Returns each convolution's name, normalisation and shape."""
    modules = list(network.named_modules())
    convs = [(name, conv) for name, conv in modules if isinstance(conv, nn.Conv2d)]
    norms = [(name, norm) for name, norm in modules if isinstance(norm, nn.BatchNorm2d)]
    lines = []
    for (conv_name, conv), (norm_name, norm) in zip(convs, norms, strict=True):
        shape = conv.weight.shape
        tensors = [(f"{conv_name}.weight", conv.weight, 0.0, math.sqrt(6 / shape[1:].numel()))]
        tensors += [(f"{norm_name}.{part}", getattr(norm, part), *NORM[part]) for part in NORM]
        for name, tensor, centre, spread in tensors:
            values = torch.from_numpy(hashed(name, tensor.numel()))
            tensor.copy_(centre + spread * values.view_as(tensor))
        lines.append(" ".join([conv_name, norm_name, *map(str, shape)]))
    return lines


def replace_pool(block: nn.Module, pool: nn.Module) -> None:
    """Makes an Inception block's `branch_pool` take this pool of the block's input."""
    inputs: list[Tensor] = []
    block.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    block.get_submodule("branch_pool").register_forward_pre_hook(lambda *_: pool(inputs.pop()))


def build(name: str) -> nn.Module:
    """ResNet-18, or torchvision's Inception with the pools of the one of 2015-12-05."""
    if name == "resnet18":
        network: nn.Module = models.resnet18()
    else:
        network = models.Inception3(aux_logits=False, init_weights=False)
        mean = nn.AvgPool2d(3, stride=1, padding=1, count_include_pad=False)
        for block in ["5b", "5c", "5d", "6b", "6c", "6d", "6e", "7b"]:
            replace_pool(network.get_submodule(f"Mixed_{block}"), mean)
        replace_pool(network.get_submodule("Mixed_7c"), nn.MaxPool2d(3, stride=1, padding=1))
    network.fc = nn.Identity()
    return network.eval()


def features(name: str, network: nn.Module, images: list[Image.Image]) -> NDArray[np.float32]:
    """With timm's preprocessing for resnet18.a1_in1k, or pytorch-fid's."""
    if name == "resnet18":
        steps = [
            transforms.Resize(math.floor(224 / 0.95), transforms.InterpolationMode.BICUBIC),
            transforms.CenterCrop(224),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    else:
        steps = [
            transforms.ToTensor(),
            transforms.Resize((299, 299), transforms.InterpolationMode.BILINEAR, antialias=False),
            transforms.Normalize(0.5, 0.5),
        ]
    prepare = transforms.Compose(steps)
    return np.concatenate([network(prepare(image.convert("RGB"))[None]) for image in images])


def write(folder: Path) -> None:
    for name in ["resnet18", "inception"]:
        network = build(name)
        (folder / f"{name}.txt").write_text("\n".join(fill(network)) + "\n")
        images = [hashed_image(*shape) for shape in IMAGES]
        np.save(folder / f"{name}.npy", features(name, network, images))


def compare(program: Path, weights: Path, folder: Path) -> None:
    state = {key: value for key, value in load_file(weights).items() if not key.startswith("fc.")}
    name = "resnet18" if "conv1.weight" in state else "inception"
    network = build(name)
    network.load_state_dict(state)
    images = [Image.open(path).convert("RGB") for path in sorted(folder.glob("*.png"))]
    expected = features(name, network, images)
    with tempfile.TemporaryDirectory() as scratch:
        out = f"{scratch}/features.npy"
        flags = ["--model", str(weights), "--out", out, "--set", f"data.size={images[0].width}"]
        subprocess.run([program.resolve(), "features", str(folder), *flags], check=True)
        difference = np.max(np.abs(np.load(out) - expected)) / np.max(expected)
    print(f"{name}, {len(images)} images: off by {difference:.1e} of the largest feature")
    sys.exit(0 if difference < TOLERANCE else 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("write").add_argument("folder", type=Path)
    comparison = commands.add_parser("compare")
    for name in ["program", "weights", "folder"]:
        comparison.add_argument(name, type=Path)
    arguments = parser.parse_args()
    with torch.no_grad():
        if arguments.command == "write":
            write(arguments.folder)
        else:
            compare(arguments.program, arguments.weights, arguments.folder)


if __name__ == "__main__":
    main()
