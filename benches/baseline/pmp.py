"""Product manifold projection (Fumero et al., arXiv 2103.01638), with the reductions of its authors' code."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benches.baseline.convnet import ConvDecoder, ConvEncoder, error
from benches.baseline.tokens import UnitLinear
from benches.config import BackboneConfig


class Projectors(nn.Module):
    def __init__(self, units: int, width: int) -> None:
        super().__init__()
        self.units, self.layers = units, nn.ModuleList(UnitLinear(units, width, width) for _ in range(2))

    def forward(self, z: Tensor) -> Tensor:
        """`[batch, width]` to `[batch, units, width]`."""
        return self.layers[1](F.relu(self.layers[0](z.expand(self.units, -1, -1)))).transpose(0, 1)


def choose(uniform: list[float], total: int) -> Tensor:
    """Different numbers below `total`, one for each draw from [0, 1), as factorflow chooses its hybrids."""
    order = list(range(total))
    for index, u in enumerate(uniform):
        other = index + int(u * (total - index))
        order[index], order[other] = order[other], order[index]
    return torch.tensor(order[: len(uniform)])


class Pmp(nn.Module):
    """With the weights that the schedule gives after `taken` steps, which must be past its start."""

    def __init__(self, config: BackboneConfig, taken: int) -> None:
        super().__init__()
        own = config.subspaces
        plain = (own["oracle"], own["scale"], own["noise"], own["exchange"]) == ("largest", "raw", 0, False)
        assert plain, "the baseline has only the authors' form of the losses"
        self.encoder, self.decoder = ConvEncoder(config, config.width), ConvDecoder(config, config.width)
        self.projectors, self.config = Projectors(config.units, config.width), config
        taken -= taken % own["epoch"]
        w_1, w_2 = (math.exp(min(0, (taken - own[full]) / own["ramp"])) for full in ("distance_at", "consistency_at"))
        assert taken >= own["start"] and w_2 > 0.01, "the baseline has no first phase"
        shares = {"distance": w_1, "sparsity": w_1, "consistency": w_2, "regularisation": 1 - w_1}
        self.loss_weights = {name: weight * shares.get(name, 1) for name, weight in config.loss.items()}

    def forward(self, images: Tensor, hybrids: Tensor) -> dict[str, Tensor]:
        """`images` has the first member of every pair, and then the second. A hybrid is `pair x units + unit`."""
        own, units, pixels = self.config.subspaces, self.config.units, images * 0.5 + 0.5
        s = self.projectors(self.encoder(pixels))
        first, second = s.chunk(2)
        distances = (first - second).square().sum(2)
        with torch.no_grad():
            by_unit = s.transpose(0, 1).contiguous()
            changed = F.one_hot((distances / (torch.cdist(by_unit, by_unit).mean((1, 2)) + 1e-8)).argmax(1), units)

        taken = F.one_hot(hybrids % units, units).bool()[..., None]
        mixed = torch.where(taken, first[hybrids // units], second[hybrids // units])
        outputs = self.decoder(mixed.sum(1))
        again = self.projectors(self.encoder(outputs.sigmoid() if self.config.likelihood == "bernoulli" else outputs))
        terms = {
            "reconstruction": error(self.config, self.decoder(s.sum(1)), pixels, "mean"),
            "distance": torch.where(changed.bool(), own["push"] * F.relu(own["margin"] - distances), distances).mean(),
            "sparsity": (s * (s.sum(1, keepdim=True) - s)).abs().sum(1).mean(),
            "consistency": F.mse_loss(again, mixed),
        }
        if self.loss_weights["regularisation"]:
            terms["regularisation"] = (
                100 * ((own["temperature"] * distances).softmax(1).mean(0) - 1 / units).square().mean()
            )
        return terms
