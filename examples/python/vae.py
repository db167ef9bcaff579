"""Train a PyTorch VAE on the built-in rooms, and score it as it learns.

python examples/python/vae.py --steps 3000
"""

import argparse

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, RandomSampler

import factorflow

UNITS = 10


class Vae(nn.Module):
    """A beta-VAE for colour images of 32 pixels."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            *(nn.Conv2d(3, 16, 4, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(32 * 8 * 8, 128), nn.ReLU(), nn.Linear(128, 2 * UNITS)),
        )
        self.decoder = nn.Sequential(
            *(nn.Linear(UNITS, 128), nn.ReLU(), nn.Linear(128, 32 * 8 * 8), nn.ReLU(), nn.Unflatten(1, (32, 8, 8))),
            *(nn.ConvTranspose2d(32, 16, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(16, 3, 4, 2, 1)),
        )

    def loss(self, x: Tensor, beta: float = 4.0) -> Tensor:
        mean, log_variance = self.encoder(x).chunk(2, dim=1)
        z = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        error = nn.functional.binary_cross_entropy_with_logits(self.decoder(z), x, reduction="sum")
        divergence: Tensor = (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2
        return (error + beta * divergence) / len(x)


def pixels(images: Tensor) -> Tensor:
    """`uint8` `[n, height, width, channels]` as PyTorch's networks take it."""
    return images.permute(0, 3, 1, 2) / 255


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    steps = parser.parse_args().steps

    torch.manual_seed(0)
    rooms = factorflow.dataset("rooms", size=32)
    sampler = RandomSampler(rooms, replacement=True, num_samples=32 * steps)
    # PyTorch's types ask for its own base class, but a length and an index are all that it uses.
    loader: DataLoader[tuple[Tensor, Tensor]] = DataLoader(rooms, 32, sampler=sampler, num_workers=1)  # type: ignore[arg-type]
    images, factors = rooms[np.random.default_rng(0).choice(len(rooms), 5000, replace=False)]

    vae = Vae()
    optimiser = torch.optim.Adam(vae.parameters(), 1e-3)
    for step, (batch, _) in enumerate(loader, 1):
        loss = vae.loss(pixels(batch))
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        if step % max(steps // 3, 1) == 0:
            with torch.no_grad():
                codes = vae.encoder(pixels(torch.from_numpy(images)))[:, :UNITS]
            scores = factorflow.score(codes, factors, metrics=["dci_stable", "mig"])
            dci = scores["dci_stable.disentanglement"]
            print(f"step {step}: loss {loss.item():.1f}, DCI {dci:.3f}, MIG {scores['mig']:.3f}")


if __name__ == "__main__":
    main()
