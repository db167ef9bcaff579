"""Muon in float32. `torch.optim.Muon` takes no convolutions, and its bfloat16 products are slow on most CPUs."""

from collections import defaultdict

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
QUINTIC = (3.4445, -4.775, 2.0315)
ROUNDS = 5


def hidden_matrices(network: nn.Module) -> list[Tensor]:
    """The weights of convolutions and linear layers with both sides 16 or more, except those that embed the time."""
    layers = [(name, layer) for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    weights = [layer.weight for name, layer in layers if "time" not in name.split(".")]
    return [weight for weight in weights if min(len(weight), weight[0].numel()) >= 16]


def orthogonalise(x: Tensor) -> Tensor:
    """Newton-Schulz rounds for a batch of matrices, on their Gram matrices as factorflow does them."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT
    a, b, c = QUINTIC
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    gram, identity = x @ x.mT, torch.eye(x.shape[1], device=x.device)
    q = identity
    for index in range(ROUNDS):
        p = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        q = p if index == 0 else p @ q
        if index + 1 < ROUNDS:
            gram = p @ gram @ p
    return q @ x


class Muon:
    """Weights of one shape are stepped as one batch."""

    def __init__(self, weights: list[Tensor], weight_decay: float) -> None:
        groups = defaultdict(list)
        for weight in weights:
            groups[weight.shape].append(weight)
        self.groups = [(group, torch.zeros_like(torch.stack(group).flatten(2))) for group in groups.values()]
        self.weight_decay = weight_decay

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for weights, momentum in self.groups:
            gradients = torch.stack([weight.grad for weight in weights if weight.grad is not None]).flatten(2)
            torch.add(gradients, momentum, alpha=MOMENTUM, out=momentum)
            steps = orthogonalise(gradients.add_(momentum, alpha=MOMENTUM)).reshape(-1, *weights[0].shape)
            torch._foreach_mul_(weights, 1 - rate * self.weight_decay)
            torch._foreach_add_(weights, steps.unbind(), alpha=-0.2 * rate * max(momentum.shape[1:]) ** 0.5)
