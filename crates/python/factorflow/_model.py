"""Training, and trained models."""

import hashlib
import os
import pathlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from factorflow import _native
from factorflow._convert import Path, array, flags, numbers, overrides
from factorflow._scores import Scores


class Model:
    """A trained run. `train` and `load` give one.

    It gives images as `uint8` `[n, height, width, channels]`, and meshes as `float32` `[n, vertices, 3]`. It takes one
    or several of those; or any other array of images, or a path, which it fits as it did its training data.
    Whatever generates takes the command's `solver`, `solver_steps` and `tolerance` as its `settings`.
    """

    def __init__(self, native: _native.Model) -> None:
        self._native = native

    def __repr__(self) -> str:
        return f"<factorflow.Model {self.folder} at step {self.step}: {self.units} units>"

    @property
    def folder(self) -> pathlib.Path:
        """The run's."""
        return self._native.folder()

    @property
    def step(self) -> int:
        """The checkpoint's."""
        return self._native.step()

    @property
    def units(self) -> int:
        """How many there are."""
        return sum(map(len, self._native.subspaces()))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one image or mesh."""
        return tuple(self._native.shape())

    @property
    def held_out(self) -> list[int]:
        """The rows of the training data that `data.holdout` kept back."""
        return self._native.held_out()

    def encode(self, images: ArrayLike | Path, representation: str | None = None) -> NDArray[np.float32]:
        """The codes, `[n, units, width]`; or `[n, d]` as the representation `scalars`, `flat`, `pca` or `sum`."""
        with self._taken(images) as taken:
            return array(self._native.encode(taken, representation))

    def decode(self, codes: ArrayLike, seed: int = 0, **settings: object) -> NDArray[Any]:
        """Generate an image for each row of what `encode` gives, edited or not. `pca` cannot be decoded."""
        return array(self._native.decode(numbers("codes", codes, np.float32), _count("seed", seed), flags(**settings)))

    def swap(
        self,
        sources: ArrayLike | Path,
        targets: ArrayLike | Path,
        units: int | Iterable[int],
        seed: int = 0,
        invert: bool = False,
        **settings: object,
    ) -> NDArray[Any]:
        """Generate each source with all these units taken from its target. One source or target serves for all.

        With `invert`, a flow starts from the source's own noise, and so keeps what the units do not hold.
        """
        with self._taken(sources) as first, self._taken(targets) as second:
            made = self._native.swap((first, second), _units(units), invert, _count("seed", seed), flags(**settings))
        return array(made)

    def traverse(
        self,
        image: ArrayLike | Path | None = None,
        units: int | Iterable[int] | None = None,
        frames: int = 9,
        to: ArrayLike | Path | None = None,
        seed: int = 0,
        **settings: object,
    ) -> NDArray[Any]:
        """Generate `frames` images in which the units move together, over their range or to their values in `to`.

        Without `units`, each moves in turn, which gives `[units, frames, ...]`. Without an `image`, it starts from one
        that the checkpoint remembers.
        """
        if units is None:
            each = self._native.subspaces()
            return np.stack([self.traverse(image, own, frames, to, seed, **settings) for own in each])
        counts = _count("frames", frames), _count("seed", seed)
        with self._taken(image) as start, self._taken(to) as end:
            return array(self._native.traverse((start, end), _units(units), *counts, flags(**settings)))

    def sample(self, count: int = 64, seed: int = 0, **settings: object) -> NDArray[Any]:
        """Generate new images, from a prior that was fitted to the training data's units."""
        return array(self._native.sample(_count("count", count), _count("seed", seed), flags(**settings)))

    def evaluate(
        self,
        metrics: str | Iterable[str] | None = None,
        data: ArrayLike | Path | None = None,
        set: Mapping[str, object] | None = None,
        **settings: object,
    ) -> Scores:
        """Score the run, and keep the scores in its folder, as `factorflow evaluate RUN` does.

        Args:
            metrics: The default is the run's `evaluate.metrics`.
            data: Other data than the training data.
            set: Keys of `[data]`, such as `{"data.labels": "labels.csv"}`.
            settings: `on`, `count`, `model`, and those of `score` and of the solver.
        """
        keys = [f"--set={key}={value}" for key, value in overrides(set or {})]
        return Scores.from_json(self._native.evaluate(flags(metrics=metrics, data=_source(data), **settings) + keys))

    @contextmanager
    def _taken(self, images: ArrayLike | Path | None) -> Iterator[Any]:
        """What is not in the model's own form goes through the command's import, so that the same rules hold."""
        if images is None or isinstance(images, str | os.PathLike):
            yield None if images is None else (os.fspath(images), None)
            return
        given = np.asarray(images)
        if len(self.shape) == 2:
            yield numbers("meshes", given[None] if given.ndim == 2 else given, np.float32)
            return
        is_one = given.ndim == 2 or (given.ndim == 3 and given.shape[-1] in (1, 3, 4))
        given = given[None] if is_one or given.shape == (self.shape[2], *self.shape[:2]) else given
        if given.dtype == np.uint8 and given.shape[1:] == self.shape and len(given):
            yield np.ascontiguousarray(given)
            return
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = pathlib.Path(folder, "images.npy")
            np.save(path, _savable(given))
            yield str(path), folder


def train(
    config: Path,
    data: ArrayLike | Path | None = None,
    out: Path | None = None,
    seed: int | None = None,
    device: str = "auto",
    set: Mapping[str, object] | None = None,
) -> Model:
    """Train a run, or go on with the one in `out`, as `factorflow train` does. Ctrl-C saves it and stops.

    Args:
        config: A preset's name, or a TOML file.
        data: A dataset's name, a path, or an array of images. The default is the config's.
        out: The run's folder. The default is `runs/NAME-seedN`.
        seed: The default is the config's, which is 0 in every preset.
        device: `auto`, `cpu`, `cuda[:N]` or `wgpu[:N]`.
        set: Keys of the config, such as `{"train.steps": 2000, "data.holdout": 0.1, "from": "runs/other"}`.
    """
    keys = overrides(set or {}) + overrides({"data.source": _source(data), "seed": seed})
    return Model(_native.Model.train(os.fspath(config), keys, out, flags(device=device)))


def load(run: Path, device: str = "auto", weights: str | None = None, checkpoint: str = "last") -> Model:
    """Open a run's folder, or one checkpoint's folder inside it.

    Args:
        run: The folder.
        device: As for `train`.
        weights: `ema` or `raw`. The default is the moving average, where there is one.
        checkpoint: `last`, or `best` for that with the lowest held-out loss.
    """
    return Model(_native.Model.load(run, flags(device=device, weights=weights, checkpoint=checkpoint)))


def _source(data: ArrayLike | Path | None) -> str | None:
    """An array is kept in the cache under its hash, so that its run can be resumed and scored like any other."""
    if data is None or isinstance(data, str | os.PathLike):
        return None if data is None else os.fspath(data)
    images = _savable(np.asarray(data))
    digest = hashlib.sha256(f"{images.dtype.str}{images.shape}".encode())
    digest.update(images.reshape(-1).data)
    path = _native.cache() / "arrays" / digest.hexdigest()[:32] / "images.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as folder:
            np.save(pathlib.Path(folder, path.name), images)
            pathlib.Path(folder, path.name).replace(path)
    return str(path)


def _savable(images: NDArray[Any]) -> NDArray[Any]:
    is_usual = images.dtype.kind in "biuf" and images.itemsize <= 8
    return numbers("images", images, images.dtype.newbyteorder("=") if is_usual else float)


def _count(name: str, value: int) -> int:
    if not isinstance(value, int | np.integer) or not 0 <= value < 2**63:
        raise ValueError(f"{name} must be a whole number, 0 or more, and not {value!r}")
    return int(value)


def _units(units: int | Iterable[int]) -> list[int]:
    listed = np.ravel(list(units) if isinstance(units, Iterable) else units).tolist()
    return [_count("a unit", unit) for unit in listed]
