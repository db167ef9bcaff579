"""The U-Net's residual block, modulated by the time."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benches.baseline.layers import conv3, shortcut, zeroed
from benches.config import UnetConfig


class Residual(nn.Module):
    def __init__(self, config: UnetConfig, source: int, target: int, resample: nn.Module) -> None:
        super().__init__()
        self.norm1 = nn.GroupNorm(config.groups, source)
        self.resample = resample
        self.conv1 = conv3(source, target)
        self.time = nn.Linear(4 * config.width, 2 * target)
        self.norm2 = nn.GroupNorm(config.groups, target)
        self.dropout = nn.Dropout(config.dropout)
        self.conv2 = zeroed(conv3(target, target))
        self.shortcut = shortcut(source, target)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        h = self.conv1(self.resample(F.silu(self.norm1(x))))
        scale, shift = self.time(time)[..., None, None].chunk(2, dim=1)
        h = F.silu(torch.addcmul(shift, self.norm2(h), 1 + scale))
        return self.shortcut(self.resample(x)) + self.conv2(self.dropout(h))
