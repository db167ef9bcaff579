"""Moving values between factorflow's layouts and PyTorch's."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from benches.baseline.layers import SubPixel


def stored_order(network: nn.Module, name: str, values: Tensor) -> Tensor:
    """A view of `values`, shaped like the tensor `name`, whose elements come in the order of factorflow's files."""
    layer = network.get_submodule(name.rpartition(".")[0])
    if isinstance(layer, SubPixel):
        # PyTorch orders the outputs by channel and then pixel; factorflow by pixel and then channel.
        values = values.unflatten(0, (-1, 4))
        return values.T if values.ndim == 2 else values.permute(3, 4, 2, 1, 0)
    if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and values.ndim == 4:
        return values.permute(2, 3, 1, 0)
    if isinstance(layer, nn.Linear) and values.ndim == 2:
        return values.T
    return values


@torch.no_grad()
def load(network: nn.Module, tensors: Mapping[str, Tensor], prefix: str = "") -> None:
    """Fills every parameter and running statistic from factorflow's tensors named `prefix` and then its name."""
    for name, target in network.state_dict().items():
        if not name.endswith("num_batches_tracked"):
            view = stored_order(network, name, target)
            view.copy_(tensors[prefix + name].reshape(view.shape))


def gradients(network: nn.Module) -> dict[str, Tensor]:
    """Every parameter's gradient, flat and in factorflow's order."""
    found = {}
    for name, parameter in network.named_parameters():
        assert parameter.grad is not None, f"the loss does not depend on {name}"
        found[name] = stored_order(network, name, parameter.grad).flatten()
    return found
