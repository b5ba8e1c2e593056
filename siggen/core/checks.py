"""Argument checks for the public boundary. Each returns the value in its working type."""

import difflib
import math
from collections.abc import Iterable
from numbers import Real
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from siggen.core.errors import InputError

Array: TypeAlias = NDArray[np.float64]
Name = TypeVar("Name", bound=str)


def positive(value: Any, name: str, unit: str = "") -> float:
    """A finite number above zero."""
    if not isinstance(value, Real) or not math.isfinite(value) or float(value) <= 0:
        raise InputError(f"{name} is {value!r}; give a finite number above 0{' ' + unit if unit else ''}.")
    return float(value)


def whole(value: Any, name: str, least: int = 1, most: int | None = None) -> int:
    """A whole number from `least` to `most`."""
    top = math.inf if most is None else most
    if not isinstance(value, Real) or not float(value).is_integer() or not least <= float(value) <= top:
        span = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} is {value!r}; give a whole number {span}.")
    return int(float(value)) if not isinstance(value, int | np.integer) else int(value)


def choice(value: Any, name: str, options: Iterable[Name]) -> Name:
    """One of `options`; the error suggests the nearest."""
    known = list(options)
    if isinstance(value, str) and value in known:
        return known[known.index(value)]
    near = difflib.get_close_matches(str(value), known, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    raise InputError(f"Unknown {name} {value!r}; choose from {', '.join(known)}.{hint}")


def columns(values: ArrayLike, name: str, missing: bool = False) -> Array:
    """A read-only float64 array of shape (samples, channels). NaN passes only if `missing` is true.

    The caller's array is copied unless it is read-only already, so a mapped file stays on disk.
    """
    try:
        given = np.asarray(values)
        if given.dtype.kind == "c":
            raise TypeError("they are complex")
        array = given.astype(np.float64, copy=given.flags.writeable)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers: {error}.") from None
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2:
        raise InputError(f"{name} has shape {array.shape}; give (samples,) or (samples, channels).")
    if array.size == 0:
        raise InputError(f"{name} is empty; give at least one sample.")
    if not np.isfinite(array.sum()):
        bad = np.argwhere(np.isinf(array) if missing else ~np.isfinite(array))
        if len(bad):
            row, channel = bad[0]
            raise InputError(
                f"{name} holds {array[row, channel]} at sample {row} (counted from 0) of channel "
                f"{channel + 1}; replace it with a finite number{' or NaN' if missing else ''}."
            )
    array.flags.writeable = False
    return array
