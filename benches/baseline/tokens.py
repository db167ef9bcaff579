"""One small MLP per unit, from its scalar to its token. All units run in one batched product."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class UnitLinear(nn.Module):
    def __init__(self, units: int, source: int, target: int) -> None:
        super().__init__()
        bound = source**-0.5
        self.weight = nn.Parameter(torch.empty(units, source, target).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(units, target).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        """`[units, batch, source]` to `[units, batch, target]`."""
        return torch.baddbmm(self.bias[:, None], x, self.weight)


class Tokens(nn.Module):
    def __init__(self, units: int, hidden: list[int], width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(UnitLinear(units, *pair) for pair in pairwise([1, *hidden, width]))

    def forward(self, scalars: Tensor) -> Tensor:
        """`[batch, units]` to `[batch, units, width]`."""
        x = scalars.T[..., None]
        for index, layer in enumerate(self.layers):
            x = layer(F.elu(x) if index else x)
        return x.transpose(0, 1).contiguous()
