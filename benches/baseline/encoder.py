"""The factor encoder (the flow paper's Table 5): an image to one scalar per unit."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from benches.baseline.layers import halving, positions
from benches.config import IMAGE_CHANNELS, EncoderConfig


class NormalisedConv(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.norm: nn.Module = nn.BatchNorm2d(conv.out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.norm(self.conv(x)), inplace=True)

    def fold(self) -> None:
        """Moves the running statistics into the convolution, for inference."""
        assert isinstance(self.norm, nn.BatchNorm2d)
        self.conv, self.norm = fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


class Encoder(nn.Module):
    def __init__(self, config: EncoderConfig, image_size: int, units: int) -> None:
        super().__init__()
        stem = config.stem
        self.stem = NormalisedConv(nn.Conv2d(IMAGE_CHANNELS, stem, 7, padding=3)) if stem else nn.Identity()
        widths = [stem or IMAGE_CHANNELS, *config.widths]
        self.down = nn.Sequential(*(NormalisedConv(halving(*pair)) for pair in pairwise(widths)))
        features = [widths[-1] * (image_size >> len(config.widths)) ** 2, *config.hidden]
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(features))
        self.out = nn.Linear(features[-1], units)

    def forward(self, images: Tensor) -> Tensor:
        """Images to `[batch, units]`."""
        x = positions(self.down(self.stem(images))).flatten(1)
        for layer in self.hidden:
            x = F.relu(layer(x))
        return self.out(x)
