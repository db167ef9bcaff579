"""From Python's values to the arrays, flags and overrides that the native half takes, and back."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Path = str | os.PathLike[str]


def array(made: tuple[bytearray, str, list[int]]) -> NDArray[Any]:
    """An array over what the native half has made."""
    values, kind, shape = made
    return np.frombuffer(values, kind).reshape(shape)


def numbers(name: str, values: ArrayLike, kind: DTypeLike) -> NDArray[Any]:
    """Real numbers of any type, as this kind. One that does not fit becomes infinite, and is refused later."""
    given = np.asarray(values)
    if given.dtype.kind not in "biufO" or given.ndim == 0:
        raise ValueError(f"{name} must be an array of real numbers, and not {given.dtype} of shape {given.shape}")
    try:
        with np.errstate(over="ignore"):
            return np.require(given, kind, ["C", "A"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold only numbers: {error}") from None


def flags(**settings: object) -> list[str]:
    """`solver_steps=4` is `--solver-steps=4`. None is left out, and a list has commas between its items."""
    return [f"--{name.replace('_', '-')}={_word(value)}" for name, value in settings.items() if value is not None]


def overrides(keys: Mapping[str, object], prefix: str = "") -> list[tuple[str, str]]:
    """Dotted keys with their values in TOML. The keys may be nested too."""
    found = []
    for key, value in keys.items():
        if isinstance(value, Mapping):
            found += overrides(value, f"{prefix}{key}.")
        elif value is not None:
            found.append((prefix + key, _toml(value)))
    return found


def _word(value: object) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(str, value))
    return str(value)


def _toml(value: object) -> str:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
