"""One training step: forward, backward, clipping, the optimiser and the moving average."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from benches.baseline.muon import Muon, hidden_matrices
from benches.config import TrainConfig


def total(terms: Mapping[str, Tensor], weights: Mapping[str, float]) -> Tensor:
    return torch.stack([weights[name] * value for name, value in terms.items()]).sum()


class Trainer:
    """Trains a network that returns its loss terms by name."""

    def __init__(self, network: nn.Module, loss_weights: Mapping[str, float], config: TrainConfig) -> None:
        self.network, self.loss_weights, self.config = network, loss_weights, config
        self.parameters = list(network.parameters())
        betas = (config.betas[0], config.betas[1])
        matrices = hidden_matrices(network) if config.optimizer == "muon" else []
        others = [parameter for parameter in self.parameters if all(parameter is not matrix for matrix in matrices)]
        adam = torch.optim.Adam if config.optimizer == "adam" else torch.optim.AdamW
        self.optimiser = adam(others, config.learning_rate, betas, weight_decay=config.weight_decay, fused=True)
        self.muon = Muon(matrices, config.weight_decay) if matrices else None
        self.state = [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
        self.average = [tensor.clone() for tensor in self.state] if config.ema else []
        self.steps = 0

    def step(self, *batch: Tensor | None) -> Tensor:
        config = self.config
        self.steps += 1
        loss = total(self.network(*batch), self.loss_weights)
        loss.backward()
        if config.clip:
            nn.utils.clip_grad_norm_(self.parameters, config.clip, foreach=True)
        rate = config.learning_rate * min(1, self.steps / max(config.warmup, 1))
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.step()
        if self.muon:
            self.muon.step(rate)
        for parameter in self.parameters:
            parameter.grad = None
        if self.average:
            decay = min(config.ema, (1 + self.steps) / (10 + self.steps))
            get_ema_multi_avg_fn(decay)(self.average, self.state, None)
        return loss.detach()
