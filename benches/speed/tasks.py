"""The rows' work in PyTorch. Each task is a function that does the work once and waits for its result."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from benches.baseline.autoencoder import autoencoder
from benches.baseline.encoder import NormalisedConv
from benches.baseline.flow import Flow
from benches.baseline.pmp import Pmp
from benches.baseline.training import Trainer
from benches.baseline.vae import Vae
from benches.config import Config, parse, parse_backbone

Work = Callable[[], object]

ENCODED_PIXELS = {"cpu": 1 << 17, "cuda": 1 << 21}
"""At once: few enough for a CPU's cache, and enough to fill a GPU."""


@dataclass(frozen=True)
class Tasks:
    text: str
    """The resolved config."""
    pixels: Tensor
    """Bytes, `[rows, height, width, channels]`."""
    count: int
    device: torch.device
    layout: torch.memory_format
    compiled: bool

    @cached_property
    def config(self) -> Config:
        return parse(self.text)

    def place(self, network: nn.Module) -> None:
        network.to(self.device)
        network.to(memory_format=self.layout)  # type: ignore[call-overload]

    def images(self, pixels: Tensor) -> Tensor:
        images = pixels.to(self.device).permute(0, 3, 1, 2).to(torch.float32, memory_format=self.layout)
        return images.div_(127.5).sub_(1)

    def noise(self, count: int) -> Tensor:
        return torch.empty(count, *self.config.latent, device=self.device, memory_format=self.layout).normal_()

    def rows(self) -> Tensor:
        return torch.randint(len(self.pixels), [self.count], device=self.device)

    def step(self) -> Work:
        flow = Flow(self.config)
        self.place(flow)
        if self.compiled:
            flow.compile(fullgraph=True)
        trainer = Trainer(flow, flow.loss_weights, self.config.train)
        # Like calibrated latents, the table is centred and of unit variance.
        pixels, latents = self.pixels.to(self.device), self.noise(len(self.pixels))

        def work() -> float:
            rows, uniform = self.rows(), torch.rand(self.count, device=self.device)
            return finite(trainer.step(self.images(pixels[rows]), latents[rows], self.noise(self.count), uniform))

        return work

    def first_stage(self) -> Work:
        network = autoencoder(self.config.autoencoder)
        self.place(network)
        if self.compiled:
            network.compile(fullgraph=True)
        trainer = Trainer(network, network.loss_weights, self.config.first_stage_train)
        pixels = self.pixels.to(self.device)

        def work() -> float:
            noise = self.noise(self.count) if self.config.autoencoder.noise else None
            return finite(trainer.step(self.images(pixels[self.rows()]), noise))

        return work

    def backbone(self) -> Work:
        config = parse_backbone(self.text)
        network = Pmp(config, taken=0) if config.method == "pmp" else Vae(config)
        self.place(network)
        if self.compiled:
            network.compile(fullgraph=True)
        trainer, pixels = Trainer(network, network.loss_weights, config.train), self.pixels.to(self.device)

        def work() -> float:
            rows = torch.cat([self.rows(), self.rows()]) if config.paired else self.rows()
            if config.method == "pmp":
                drawn = torch.randperm(self.count * config.units, device=self.device)[: len(rows)]
            else:
                drawn = torch.randn(len(rows), config.units, device=self.device)
            return finite(trainer.step(self.images(pixels[rows]), drawn))

        return work

    def sample(self) -> Work:
        flow, first_stage = Flow(self.config).eval(), autoencoder(self.config.autoencoder).eval()
        self.place(flow)
        self.place(first_stage)
        decode = first_stage.decode
        if self.compiled:
            flow.unet.compile(fullgraph=True)
            decode = torch.compile(decode, fullgraph=True)

        @torch.inference_mode()
        def work() -> Tensor:
            scalars = torch.randn(self.count, self.config.model.units, device=self.device)
            images = decode(flow.solve(scalars, self.noise(self.count), self.config.solver_steps))
            return images.add(1).mul_(127.5).round_().clamp_(0, 255).byte().cpu()

        return work

    def encode(self) -> Work:
        flow = Flow(self.config).eval()
        del flow.unet
        for layer in list(flow.modules()):
            if isinstance(layer, NormalisedConv):
                layer.fold()
        self.place(flow)
        encode = torch.compile(flow.encode, fullgraph=True, dynamic=False) if self.compiled else flow.encode
        # A size that divides the count leaves one shape to compile.
        most = max(ENCODED_PIXELS[self.device.type] // self.config.image_size**2, 1)
        size = next((size for size in range(most, most // 2, -1) if self.count % size == 0), most)

        @torch.inference_mode()
        def work() -> Tensor:
            return torch.cat([encode(self.images(pixels)) for pixels in self.pixels.split(size)]).cpu()

        return work


def finite(loss: Tensor) -> float:
    """Reads the loss back, as a step of factorflow that logs does."""
    value = loss.item()
    if not math.isfinite(value):
        raise FloatingPointError(f"the loss is {value}")
    return value
