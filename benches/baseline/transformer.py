"""The U-Net's transformer block: self-attention, cross-attention on the tokens, and a gated feed-forward layer."""

from torch import Tensor, nn
from torch.nn import functional as F

from benches.baseline.layers import add_positions, attend, positions, zeroed
from benches.config import UnetConfig

Memory = tuple[Tensor, Tensor]
"""Keys and values, `[batch, items, width]` each."""


class Attention(nn.Module):
    """Eq. 12, with a residual connection."""

    def __init__(self, width: int, memory_width: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(memory_width, width, bias=False)
        self.value = nn.Linear(memory_width, width, bias=False)
        self.out = nn.Linear(width, width)
        self.heads = heads

    def memory(self, items: Tensor) -> Memory:
        return self.key(items), self.value(items)

    def forward(self, x: Tensor, memory: Memory | None = None) -> Tensor:
        h = self.norm(x)
        keys, values = self.memory(h) if memory is None else memory
        return x + self.out(attend(self.query(h), keys, values, self.heads))


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 2 * hidden)
        self.down = nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        value, gate = self.up(self.norm(x)).chunk(2, dim=-1)
        return x + self.down(value * F.gelu(gate))


class Transformer(nn.Module):
    def __init__(self, config: UnetConfig, width: int, token_width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(config.groups, width, eps=1e-6)
        self.enter = nn.Linear(width, width)
        self.self_attention = Attention(width, width, config.heads) if config.self_attention else nn.Identity()
        self.cross_attention = Attention(width, token_width, config.heads)
        self.feed_forward = FeedForward(width, config.feed_forward * width) if config.feed_forward else nn.Identity()
        self.leave = zeroed(nn.Linear(width, width))

    def forward(self, x: Tensor, tokens: Memory) -> Tensor:
        h = self.self_attention(self.enter(positions(self.norm(x))))
        return add_positions(x, self.leave(self.feed_forward(self.cross_attention(h, tokens))))
