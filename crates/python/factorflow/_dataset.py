"""Datasets, for any model."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from factorflow import _native
from factorflow._convert import Path, array, overrides


class Dataset:
    """Rows that are read, or drawn, only when they are asked for. It suits a PyTorch `DataLoader` and its workers."""

    def __init__(self, table: str) -> None:
        """Use `dataset`."""
        self._table = table
        self._native = _native.Dataset(table)

    def __reduce__(self) -> tuple[type["Dataset"], tuple[str]]:
        return Dataset, (self._table,)

    def __len__(self) -> int:
        return len(self._native)

    def __repr__(self) -> str:
        return f"<factorflow.Dataset {self._native.name()}: {len(self)} rows of {self.shape}>"

    def __getitem__(self, index: slice | ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
        """A row's image and factors. A slice, a list of rows or a mask gives those of several."""
        rows = np.asarray(self._rows[index if isinstance(index, slice) else np.asarray(index)])
        images = array(self._native.items(rows.ravel().tolist()))
        return images.reshape(*rows.shape, *self.shape), np.array(self.factors[rows])

    @cached_property
    def _rows(self) -> NDArray[np.int_]:
        return np.arange(len(self))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row: `(height, width, channels)` for images, which are `uint8`, or `(vertices, 3)` for meshes."""
        return tuple(self._native.shape())

    @property
    def factor_names(self) -> list[str]:
        """Empty if the data has no labels."""
        return self._native.factor_names()

    @cached_property
    def factors(self) -> NDArray[Any]:
        """`[rows, factors]`: `int64` if all are whole numbers, as classes are. A gap in the labels is NaN."""
        values = array(self._native.factors())
        are_whole = np.array_equal(values, values.round()) and bool((abs(values) < 2**53).all())
        values = values.astype(np.int64) if are_whole else values
        values.flags.writeable = False
        return values


def dataset(source: Path, size: int = 64, set: Mapping[str, object] | None = None) -> Dataset:
    """Open a built-in dataset, a benchmark, a folder or an array file. It is first fetched or imported if need be.

    Args:
        source: A name from `factorflow data list`, or a path.
        size: Images become `size` by `size` pixels.
        set: Other keys of `[data]`, such as `{"data.labels_from": r"(?<person>\\w+)/"}`.
    """
    return Dataset(_native.Dataset.resolve(overrides({"data.source": source, "data.size": size, **(set or {})})))
