"""The VQ-GAN's autoencoder (Esser et al. 2021), without its perceptual and adversarial losses."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benches.baseline.layers import add_positions, attend, conv3, positions, shortcut
from benches.config import IMAGE_CHANNELS, AutoencoderConfig

EPS = 1e-6


class NormSilu(nn.GroupNorm):
    def __init__(self, groups: int, width: int) -> None:
        super().__init__(groups, width, eps=EPS)

    def forward(self, input: Tensor) -> Tensor:
        return F.silu(super().forward(input))


class Halve(nn.Conv2d):
    """Pads the right and the bottom only."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, stride=2)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(F.pad(input, (0, 1, 0, 1)))


class Residual(nn.Module):
    def __init__(self, groups: int, source: int, target: int) -> None:
        super().__init__()
        self.norm1, self.conv1 = NormSilu(groups, source), conv3(source, target)
        self.norm2, self.conv2 = NormSilu(groups, target), conv3(target, target)
        self.shortcut = shortcut(source, target)

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut(x) + self.conv2(self.norm2(self.conv1(self.norm1(x))))


class Attention(nn.Module):
    def __init__(self, groups: int, width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(groups, width, eps=EPS)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        h = positions(self.norm(x)).contiguous()
        return add_positions(x, self.out(attend(self.query(h), self.key(h), self.value(h), heads=1)))


def middle(groups: int, width: int) -> list[nn.Module]:
    return [Residual(groups, width, width), Attention(groups, width), Residual(groups, width, width)]


def encoder(config: AutoencoderConfig) -> nn.Sequential:
    groups, depth, width = config.groups, config.channels, config.widths[0]
    layers: list[nn.Module] = [conv3(IMAGE_CHANNELS, width)]
    for level, target in enumerate(config.widths):
        if level > 0:
            layers.append(Halve(width))
        for _ in range(config.blocks):
            layers.append(Residual(groups, width, target))
            width = target
    head = [NormSilu(groups, width), conv3(width, depth), nn.Conv2d(depth, depth, 1)]
    return nn.Sequential(*layers, *middle(groups, width), *head)


def decoder(config: AutoencoderConfig) -> nn.Sequential:
    groups, depth, width = config.groups, config.channels, config.widths[-1]
    layers: list[nn.Module] = [nn.Conv2d(depth, depth, 1), conv3(depth, width), *middle(groups, width)]
    for level, target in enumerate(reversed(config.widths)):
        if level > 0:
            layers += [nn.Upsample(scale_factor=2), conv3(width, width)]
        for _ in range(config.blocks + 1):
            layers.append(Residual(groups, width, target))
            width = target
    return nn.Sequential(*layers, NormSilu(groups, width), conv3(width, IMAGE_CHANNELS))


class Vq(nn.Module):
    def __init__(self, config: AutoencoderConfig) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder(config), decoder(config)
        self.codebook = nn.Parameter(torch.empty(config.codes, config.channels).uniform_(-1, 1) / config.codes)
        self.loss_weights = {"reconstruction": 1.0, "commitment": 1.0, "codebook": 0.25}

    def quantise(self, z: Tensor) -> Tensor:
        """The nearest code `e` at each position, which has the least `|e|^2 - 2 <z, e>`."""
        points, codes = positions(z.detach()).flatten(0, 1), self.codebook.detach()
        nearest = torch.addmm(codes.square().sum(1), points, codes.T, alpha=-2).argmin(1)
        return F.embedding(nearest.view(len(z), *z.shape[2:]), self.codebook).permute(0, 3, 1, 2)

    def decode(self, z: Tensor) -> Tensor:
        return self.decoder(self.quantise(z))

    def forward(self, images: Tensor, noise: Tensor | None) -> dict[str, Tensor]:
        """The loss terms. Only a decoder without a codebook uses the noise."""
        z = self.encoder(images)
        e = self.quantise(z)
        return {
            "reconstruction": F.l1_loss(self.decoder(z + (e - z).detach()), images),
            "commitment": F.mse_loss(z, e.detach()),
            "codebook": F.mse_loss(e, z.detach()),
        }
