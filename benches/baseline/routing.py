"""Output attention, which shares the velocity out among the factors, and the loss that keeps the shares apart."""

import torch
from torch import Tensor, nn

from benches.baseline.layers import positions

EPSILON = 1e-8
"""That of Eq. 16."""
NORM_FLOOR = 1e-12
"""Under the root of each norm: the velocity starts at zero, where a root has no derivative."""


class Routing(nn.Module):
    def __init__(self, hidden_width: int, token_width: int, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(hidden_width, width, bias=False)
        self.key = nn.Linear(token_width, width, bias=False)

    def forward(self, h: Tensor, s: Tensor) -> Tensor:
        """Eq. 17 and 18: each position's softmax over the units, `[batch, positions, units]`."""
        q, k = self.query(positions(h)), self.key(s)
        return (q @ k.mT * q.shape[-1] ** -0.5).softmax(dim=-1)


def orthogonality_as_written(attention: Tensor, v: Tensor) -> Tensor:
    """Eq. 19, `v_i = Attn_i v`, then Eq. 16: the mean of `(<v_i, v_j> / (|v_i| |v_j| + epsilon))^2` over `i != j`."""
    factors = [(share[..., None] * positions(v)).flatten(1) for share in attention.unbind(2)]
    cosines = [
        (v_i * v_j).sum(1) / (v_i.norm(dim=1) * v_j.norm(dim=1) + EPSILON)
        for i, v_i in enumerate(factors)
        for j, v_j in enumerate(factors)
        if i != j
    ]
    return torch.stack(cosines).square().mean()


def orthogonality(attention: Tensor, v: Tensor) -> Tensor:
    """The same from `<v_i, v_j> = sum_p Attn_ip Attn_jp |v_p|^2`, which never forms the `v_i`."""
    batch, _, units = attention.shape
    products = (attention * v.square().sum(1).flatten(1)[..., None]).mT @ attention
    norms = (products.diagonal(dim1=1, dim2=2) + NORM_FLOOR).sqrt()
    cosines = products / (norms[:, :, None] * norms[:, None] + EPSILON)
    return 2 * cosines.triu(1).square().sum() / (batch * units * (units - 1))
