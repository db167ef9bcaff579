"""Scoring any model's codes."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from factorflow import _native
from factorflow._convert import flags, numbers


class Scores(dict[str, float]):
    """Each score by its key, such as `dci.disentanglement`."""

    protocol: dict[str, Any]
    """How they were computed, each factor's part in them, and what was left out."""

    @classmethod
    def from_json(cls, text: str) -> "Scores":
        """Read what `factorflow evaluate --json` prints, or a run's `scores.json`."""
        report = json.loads(text)
        scores = cls(report["scores"])
        scores.protocol = report["protocol"]
        return scores


def score(
    codes: ArrayLike, factors: ArrayLike, metrics: str | Iterable[str] | None = None, **settings: object
) -> Scores:
    """Score codes against the true factors of the same rows, as `factorflow evaluate --codes` does.

    Args:
        codes: `[n, d]`, or `[n, units, width]`.
        factors: `[n, factors]`, of numbers or words. The columns of a data frame keep their names.
        metrics: Such as `["dci", "mig"]`. The default is all that need only codes.
        settings: `seed`, `repeats`, `representation`, `split` and `continuous`, as the command's flags.
    """
    _require_one_order(codes, factors)
    cells = np.asarray(factors)
    if cells.ndim not in (1, 2) or cells.size == 0:
        raise ValueError(f"factors has the shape {cells.shape}, but [n] or [n, factors] is needed, with no empty axis")
    cells = cells.reshape(len(cells), -1)
    names = _names(factors) or [f"factor_{column}" for column in range(cells.shape[1])]
    values = [_text(cell) for cell in cells.flat] if cells.dtype.kind in "OSTU" else numbers("factors", cells, float)
    given = numbers("codes", codes, np.float32), _names(codes)
    return Scores.from_json(_native.score(given, (values, names), flags(metrics=metrics, **settings)))


def _names(table: object) -> list[str] | None:
    """Those of a data frame's columns, or that of a series."""
    name = getattr(table, "name", None)
    return [str(column) for column in getattr(table, "columns", [name] if name else [])] or None


def _text(cell: object) -> str:
    text = cell.decode() if isinstance(cell, bytes) else str(cell)
    return "" if cell is None or text == "<NA>" else text


def _require_one_order(codes: object, factors: object) -> None:
    """Rows go by position, which would be wrong for two data frames of the same rows in different orders."""
    ours, theirs = getattr(codes, "index", None), getattr(factors, "index", None)
    if ours is None or theirs is None or callable(ours) or callable(theirs):
        return
    if list(ours) != list(theirs) and set(ours) == set(theirs):
        raise ValueError(
            "codes and factors have the same index in different orders. Give factors.loc[codes.index] to go by the "
            "index, or factors.reset_index(drop=True) to go by position"
        )
