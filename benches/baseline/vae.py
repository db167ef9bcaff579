"""beta-VAE, beta-TCVAE and Ada-GVAE."""

import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from benches.baseline.convnet import ConvDecoder, ConvEncoder, error
from benches.config import BackboneConfig


def normal(mean: Tensor, variance: Tensor) -> Normal:
    return Normal(mean, variance.sqrt(), validate_args=False)


def share(mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Ada-GVAE: both members of a pair get their average in the units where they diverge least."""
    means, variances = mean.unflatten(0, (2, -1)), variance.unflatten(0, (2, -1))
    kl = kl_divergence(normal(means[0], variances[0]), normal(means[1], variances[1]))
    shared = kl < (kl.amax(1, keepdim=True) + kl.amin(1, keepdim=True)) / 2
    mean, variance = (torch.where(shared, both.mean(0), both).flatten(0, 1) for both in (means, variances))
    return mean, variance


class Vae(nn.Module):
    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        assert config.method != "factor-vae", "the baseline has no discriminator"
        self.encoder, self.decoder = ConvEncoder(config, 2 * config.units), ConvDecoder(config, config.units)
        self.config, self.loss_weights = config, config.loss

    def forward(self, images: Tensor, noise: Tensor) -> dict[str, Tensor]:
        pixels = images * 0.5 + 0.5
        mean, log_variance = self.encoder(pixels).chunk(2, dim=1)
        variance = log_variance.exp()
        if self.config.paired:
            mean, variance = share(mean, variance)
        z = mean + variance.sqrt() * noise
        terms = {
            "reconstruction": error(self.config, self.decoder(z), pixels, "sum") / len(z),
            "kl": (mean.square() + variance - variance.log() - 1).sum() / (2 * len(z)),
        }
        if "total_correlation" in self.loss_weights:
            densities = normal(mean, variance).log_prob(z[:, None])
            terms["total_correlation"] = (densities.sum(2).logsumexp(1) - densities.logsumexp(1).sum(1)).mean()
        return terms
