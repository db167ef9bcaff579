"""The U-Net (the flow paper's Table 6): a latent, a time and tokens to a velocity."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benches.baseline.layers import conv3, zeroed
from benches.baseline.residual import Residual
from benches.baseline.transformer import Memory, Transformer
from benches.config import UnetConfig


class Block(NamedTuple):
    """A residual block and the transformer after it, if any, by their places in the U-Net's lists."""

    residual: int
    transformer: int | None
    joins: bool
    """Whether it first takes a skip connection."""


class Positions(nn.Module):
    """Adds a learned vector at each position."""

    def __init__(self, channels: int, height: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(height, width, channels).uniform_(-1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight.permute(2, 0, 1)


class Unet(nn.Module):
    frequencies: Tensor

    def __init__(self, config: UnetConfig, latent: tuple[int, int, int], token_width: int) -> None:
        super().__init__()
        channels = latent[0]
        half, time_width = config.width // 2, 4 * config.width
        frequencies = 10_000 ** (-torch.arange(half, dtype=torch.float64) / half)
        self.register_buffer("frequencies", frequencies, persistent=False)
        self.time = nn.ModuleList([nn.Linear(config.width, time_width), nn.Linear(time_width, time_width)])
        self.stem = conv3(channels, config.width)
        self.positions = Positions(config.width, *latent[1:]) if config.positions else nn.Identity()
        self.residuals, self.transformers = nn.ModuleList(), nn.ModuleList()
        width = config.width

        def block(target: int, attends: bool = False, skip: int = 0, resample: nn.Module | None = None) -> Block:
            nonlocal width
            self.residuals.append(Residual(config, width + skip, target, resample or nn.Identity()))
            width = target
            if attends:
                self.transformers.append(Transformer(config, width, token_width))
            return Block(len(self.residuals) - 1, len(self.transformers) - 1 if attends else None, skip > 0)

        levels = [(config.width * m, 2**level in config.attention) for level, m in enumerate(config.multipliers)]
        self.down, skips = [], [width]
        for level, (target, attends) in enumerate(levels):
            if level > 0:
                self.down.append(block(width, resample=nn.AvgPool2d(2)))
                skips.append(width)
            self.down += [block(target, attends) for _ in range(config.blocks)]
            skips += [target] * config.blocks
        self.up = [block(width, attends=True), block(width)] if config.middle else []
        for level, (target, attends) in reversed(list(enumerate(levels))):
            self.up += [block(target, attends, skips.pop()) for _ in range(config.blocks + 1)]
            if level > 0:
                self.up.append(block(width, resample=nn.Upsample(scale_factor=2)))
        self.norm = nn.GroupNorm(config.groups, width)
        self.head = zeroed(conv3(width, channels))

    def condition(self, tokens: Tensor) -> list[Memory]:
        """Every transformer's keys and values. One set serves a whole solve."""
        return [block.cross_attention.memory(tokens) for block in self.transformers if isinstance(block, Transformer)]

    def forward(self, z: Tensor, times: Tensor, condition: list[Memory]) -> tuple[Tensor, Tensor]:
        """The velocity and the last hidden map."""
        # Angles reach 1,000 radians, where float32 would lose four digits.
        angles = times[:, None].double() * self.frequencies
        time = torch.cat([angles.cos(), angles.sin()], dim=1).to(z.dtype)
        for layer in self.time:
            time = F.silu(layer(time))

        def apply(block: Block, h: Tensor) -> Tensor:
            h = self.residuals[block.residual](h, time)
            index = block.transformer
            return h if index is None else self.transformers[index](h, condition[index])

        h = self.positions(self.stem(z))
        skips = [h]
        for block in self.down:
            h = apply(block, h)
            skips.append(h)
        for block in self.up:
            h = apply(block, torch.cat([h, skips.pop()], dim=1) if block.joins else h)
        return self.head(F.silu(self.norm(h))), h
