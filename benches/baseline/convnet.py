"""The convolutional encoder and decoder of the VAEs and of product manifold projection."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from benches.config import IMAGE_CHANNELS, BackboneConfig


class Mlp(nn.ModuleList):
    def __init__(self, *widths: int) -> None:
        super().__init__(nn.Linear(*pair) for pair in pairwise(widths))

    def forward(self, x: Tensor) -> Tensor:
        for index, layer in enumerate(self):
            x = layer(F.relu(x, inplace=True) if index else x)
        return x


class ConvEncoder(nn.Module):
    def __init__(self, config: BackboneConfig, outputs: int) -> None:
        super().__init__()
        widths, kernels = config.encoder["widths"], config.encoder["kernels"]
        kernels = kernels + kernels[-1:] * len(widths)
        layers = zip(pairwise([IMAGE_CHANNELS, *widths]), kernels, strict=False)
        self.down = nn.ModuleList(nn.Conv2d(*pair, kernel, 2, kernel // 2 - 1) for pair, kernel in layers)
        self.head = Mlp((config.image_size >> len(widths)) ** 2 * widths[-1], *config.encoder["hidden"], outputs)

    def forward(self, x: Tensor) -> Tensor:
        """From pixels in [0, 1]."""
        for layer in self.down:
            x = F.relu(layer(x), inplace=True)
        return self.head(x.permute(0, 2, 3, 1).flatten(1))


class ConvDecoder(nn.Module):
    def __init__(self, config: BackboneConfig, inputs: int) -> None:
        super().__init__()
        widths = config.decoder["widths"]
        self.side = config.image_size >> len(widths)
        self.stem = Mlp(inputs, *config.decoder["hidden"], self.side**2 * widths[0])
        self.up = nn.ModuleList(nn.ConvTranspose2d(*pair, 4, 2, 1) for pair in pairwise([*widths, IMAGE_CHANNELS]))

    def forward(self, z: Tensor) -> Tensor:
        x = F.relu(self.stem(z)).unflatten(1, (self.side, self.side, -1)).permute(0, 3, 1, 2)
        if next(self.up.parameters()).is_contiguous():
            x = x.contiguous()
        for index, layer in enumerate(self.up):
            x = layer(F.relu(x, inplace=True) if index else x)
        return x


def error(config: BackboneConfig, outputs: Tensor, pixels: Tensor, reduction: str) -> Tensor:
    loss = F.binary_cross_entropy_with_logits if config.likelihood == "bernoulli" else F.mse_loss
    return loss(outputs, pixels, reduction=reduction)
