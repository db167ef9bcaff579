"""An experiment's settings, as `factorflow train --dry-run` resolves them.

No value has a default here. A key of a network or a loss that the baseline does not know is an error.
"""

import subprocess
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

IMAGE_CHANNELS = 3
PLAIN_LOSSES = ["autoencoder.perceptual=0", "autoencoder.adversarial=0"]
"""The baseline's first stage has neither of these, so both sides go without."""


@dataclass(frozen=True)
class AutoencoderConfig:
    kind: str
    widths: list[int]
    blocks: int
    channels: int
    codes: int
    groups: int
    noise: float
    perceptual: float
    adversarial: float
    adversarial_start: int
    discriminator: int
    steps: int
    batch: int
    optimizer: str
    learning_rate: float
    seed: int

    @property
    def halvings(self) -> int:
        return len(self.widths) - (self.kind == "vq")


@dataclass(frozen=True)
class EncoderConfig:
    stem: int
    widths: list[int]
    hidden: list[int]


@dataclass(frozen=True)
class UnetConfig:
    width: int
    positions: bool
    multipliers: list[int]
    blocks: int
    attention: list[int]
    middle: bool
    heads: int
    self_attention: bool
    feed_forward: int
    groups: int
    dropout: float


@dataclass(frozen=True)
class ModelConfig:
    units: int
    token_hidden: list[int]
    token_width: int
    routing_width: int
    encoder: EncoderConfig
    unet: UnetConfig


@dataclass(frozen=True)
class TimeConfig:
    shift: float
    scale: float


@dataclass(frozen=True)
class LossConfig:
    flow: float
    orthogonality: float


@dataclass(frozen=True)
class TrainConfig:
    """The keys of `[train]` that decide what a step computes."""

    batch: int
    optimizer: str
    learning_rate: float
    warmup: int
    betas: list[float]
    weight_decay: float
    clip: float
    ema: float


@dataclass(frozen=True)
class Config:
    image_size: int
    autoencoder: AutoencoderConfig
    model: ModelConfig
    time: TimeConfig
    loss: LossConfig
    train: TrainConfig
    solver_steps: int

    @property
    def latent(self) -> tuple[int, int, int]:
        """Channels, height and width."""
        side = self.image_size >> self.autoencoder.halvings
        return self.autoencoder.channels, side, side

    @property
    def first_stage_train(self) -> TrainConfig:
        """The first stage has no weight decay and no moving average."""
        stage = self.autoencoder
        warmup = min(stage.steps // 20, 500)
        return TrainConfig(
            stage.batch, stage.optimizer, stage.learning_rate, warmup, [0.9, 0.99], weight_decay=0.0, clip=1.0, ema=0.0
        )


@dataclass(frozen=True)
class BackboneConfig:
    """Of a VAE or of `pmp`."""

    method: str
    image_size: int
    steps: int
    train: TrainConfig
    loss: dict[str, float]
    paired: bool
    subspaces: dict[str, Any]
    units: int
    width: int
    likelihood: str
    encoder: dict[str, list[int]]
    decoder: dict[str, list[int]]


def is_flow(text: str) -> bool:
    return bool(tomllib.loads(text)["method"] == "flow")


def parse_train(tables: dict[str, Any]) -> TrainConfig:
    return TrainConfig(**{field.name: tables["train"][field.name] for field in fields(TrainConfig)})


def parse_backbone(text: str) -> BackboneConfig:
    tables = tomllib.loads(text)
    if "mesh" not in tables["model"]:
        raise SystemExit(f"the baseline has no {tables['method']}")
    del tables["model"]["mesh"]
    return BackboneConfig(
        method=tables["method"],
        image_size=tables["data"]["size"],
        steps=tables["train"]["steps"],
        train=parse_train(tables),
        loss=tables["loss"],
        paired="pairs" in tables,
        subspaces=tables.get("subspaces", {}),
        **{"width": 1} | tables["model"],
    )


def parse(text: str) -> Config:
    tables = tomllib.loads(text)
    model = tables["model"]
    switches = [model.pop("reads_latents"), model.pop("decoded"), tables["guess"]["width"]]
    switches += [model["unet"].pop("skip_dropout"), tables["anchors"]["blend"]]
    if any(switches) or tables["lookalikes"]["colour_units"]:
        raise SystemExit("the baseline has the paper's flow, without what `standard` and `dyga` add")
    model |= {"encoder": EncoderConfig(**model["encoder"]), "unet": UnetConfig(**model["unet"])}
    return Config(
        image_size=tables["data"]["size"],
        autoencoder=AutoencoderConfig(**tables["autoencoder"]),
        model=ModelConfig(**model),
        time=TimeConfig(**tables["time"]),
        loss=LossConfig(tables["loss"]["flow"], tables["loss"]["orthogonality"]),
        train=parse_train(tables),
        solver_steps=tables["sample"]["steps"],
    )


def set_flags(overrides: Sequence[str]) -> list[str]:
    return [word for override in overrides for word in ("--set", override)]


def resolve(binary: Path, experiment: str, overrides: Sequence[str]) -> str:
    """The whole config as TOML. Built-in colour images stand in for its data, which need not be at hand."""
    command = [str(binary), "train", experiment, "--dry-run", *set_flags([*overrides, "data.source=rooms"])]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
