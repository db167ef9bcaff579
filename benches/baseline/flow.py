"""Factor-conditioned flow matching (Chi et al., arXiv 2602.05214)."""

from collections.abc import Callable
from dataclasses import asdict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benches.baseline import routing
from benches.baseline.encoder import Encoder
from benches.baseline.tokens import Tokens
from benches.baseline.unet import Unet
from benches.config import Config


class Flow(nn.Module):
    def __init__(self, config: Config, orthogonality: Callable[[Tensor, Tensor], Tensor] = routing.orthogonality):
        super().__init__()
        model = config.model
        self.encoder = Encoder(model.encoder, config.image_size, model.units)
        self.tokens = Tokens(model.units, model.token_hidden, model.token_width)
        self.unet = Unet(model.unet, config.latent, model.token_width)
        hidden_width = model.unet.width * model.unet.multipliers[0]
        self.routing = routing.Routing(hidden_width, model.token_width, model.routing_width)
        self.time = config.time
        self.orthogonality = orthogonality
        self.loss_weights: dict[str, float] = asdict(config.loss)

    def encode(self, images: Tensor) -> Tensor:
        """Images to tokens, `[batch, units, width]`."""
        return self.tokens(self.encoder(images))

    def forward(self, images: Tensor, z_1: Tensor, z_0: Tensor, uniform: Tensor) -> dict[str, Tensor]:
        """The terms of Eq. 20 for latents `z_1`, noise `z_0` and one draw from [0, 1) per sample."""
        s = self.encode(images)
        t = uniform / (uniform + self.time.shift * (1 - uniform))
        z_t = torch.lerp(z_0, z_1, t[:, None, None, None].to(z_0.dtype))  # Eq. 10
        v, h = self.unet(z_t, t * self.time.scale, self.unet.condition(s))
        return {"flow": F.mse_loss(v, z_1 - z_0), "orthogonality": self.orthogonality(self.routing(h, s), v)}

    def solve(self, scalars: Tensor, z: Tensor, steps: int) -> Tensor:
        """Euler's method from the noise `z` at `t = 0` to a latent at `t = 1`."""
        condition = self.unet.condition(self.tokens(scalars))
        for step in range(steps):
            v, _ = self.unet(z, z.new_full([len(z)], step / steps * self.time.scale), condition)
            z = z.add(v, alpha=1 / steps)
        return z
