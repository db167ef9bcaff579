"""Small pieces that several networks share."""

from torch import Tensor, nn
from torch.nn import functional as F


def zeroed(layer: nn.Module) -> nn.Module:
    """The layer with its parameters at zero, so that a residual branch starts as the identity."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def conv3(source: int, target: int) -> nn.Conv2d:
    return nn.Conv2d(source, target, 3, padding=1)


def halving(source: int, target: int) -> nn.Conv2d:
    return nn.Conv2d(source, target, 4, stride=2, padding=1)


def shortcut(source: int, target: int) -> nn.Module:
    return nn.Identity() if source == target else nn.Conv2d(source, target, 1)


class SubPixel(nn.Conv2d):
    """A 3x3 convolution to four times the channels, which are then spread over 2x2 pixels."""

    def __init__(self, source: int, target: int) -> None:
        super().__init__(source, 4 * target, 3, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_shuffle(super().forward(input), 2)


def positions(x: Tensor) -> Tensor:
    """A map as `[batch, positions, channels]`."""
    return x.permute(0, 2, 3, 1).flatten(1, 2)


def add_positions(x: Tensor, items: Tensor) -> Tensor:
    """The map `x` plus `[batch, positions, channels]`."""
    return x + items.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)


def attend(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    """`softmax(Q K' / sqrt(d)) V` in each head. All are `[batch, items, width]`."""
    q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
