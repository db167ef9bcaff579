"""The small convolutional autoencoder."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from benches.baseline.layers import SubPixel, conv3, halving
from benches.config import IMAGE_CHANNELS, AutoencoderConfig


class Encoder(nn.Module):
    def __init__(self, config: AutoencoderConfig) -> None:
        super().__init__()
        self.down = nn.ModuleList(halving(*pair) for pair in pairwise([IMAGE_CHANNELS, *config.widths]))
        self.out = nn.Conv2d(config.widths[-1], config.channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        for conv in self.down:
            x = F.silu(conv(x))
        return self.out(x).tanh()


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = conv3(width, width), conv3(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(F.silu(self.conv1(F.silu(x))))


class Decoder(nn.Module):
    def __init__(self, config: AutoencoderConfig) -> None:
        super().__init__()
        self.stem = conv3(config.channels, config.widths[-1])
        self.blocks = nn.Sequential(*(Block(config.widths[-1]) for _ in range(config.blocks)))
        self.up = nn.ModuleList(SubPixel(*pair) for pair in pairwise([*reversed(config.widths), IMAGE_CHANNELS]))

    def forward(self, z: Tensor) -> Tensor:
        x = self.blocks(self.stem(z))
        for conv in self.up:
            x = conv(F.silu(x))
        return x


class Plain(nn.Module):
    def __init__(self, config: AutoencoderConfig) -> None:
        super().__init__()
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.noise = config.noise
        self.loss_weights = {"reconstruction": 1.0}

    def decode(self, z: Tensor) -> Tensor:
        return self.decoder(z)

    def forward(self, images: Tensor, noise: Tensor | None) -> dict[str, Tensor]:
        """The loss terms. `noise` is standard normal, in the latent's shape."""
        z = self.encoder(images)
        if noise is not None:
            z = z + self.noise * noise
        return {"reconstruction": F.l1_loss(self.decoder(z), images)}
