"""The choice of a first stage."""

from benches.baseline.plain import Plain
from benches.baseline.vq import Vq
from benches.config import AutoencoderConfig

KINDS: dict[str, type[Vq] | type[Plain]] = {"vq": Vq, "plain": Plain}


def autoencoder(config: AutoencoderConfig) -> Vq | Plain:
    return KINDS[config.kind](config)
