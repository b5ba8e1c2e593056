"""Linear difference equations, solved as banded triangular systems.

LAPACK does this as fast as ``scipy.signal.lfilter``, takes matrix coefficients, and loads far sooner.
"""

import importlib.util
import sys
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array

TINY = 1e-100  # keeps a decaying response out of the subnormal numbers, which are slow
BAND = 1 << 16  # numbers in the band that is solved at once
UNROLLED = 11  # taps up to which NumPy convolves five times as fast


def convolve(polynomial: Array, signal: Array, delay: int = 0) -> Array:
    """q^−delay P(q) x for one signal that is zero before it starts."""
    kept = len(signal) - delay
    if kept <= 0 or not len(polynomial):
        return np.zeros(len(signal))
    taps = UNROLLED if len(polynomial) <= 3 * UNROLLED else len(polynomial)
    result = np.convolve(signal[:kept], polynomial[:taps])[:kept]
    for k in range(taps, min(len(polynomial), kept), taps):
        result[k:] += np.convolve(signal[: kept - k], polynomial[k : k + taps])[: kept - k]
    return np.concatenate([np.zeros(delay), result]) if delay else result


def recur(
    polynomial: Array, forcing: Array, other: Array | None = None, swapped: NDArray[np.bool_] | None = None
) -> Array:
    """Solve P(q) z = forcing from rest, where P(q) = P[0] + P[1] q⁻¹ + … and P[0] is unit lower triangular.

    Either `polynomial` has shape (lags,) and `forcing` (samples,), or they have shapes (lags, n, n) and
    (samples, n). `forcing` may have one more axis, of separate problems. Where `swapped` (samples, n) is
    true, that unknown enters the equations through its column of `other` instead.

    >>> recur(np.array([1.0, -0.5]), np.array([1.0, 0.0, 0.0]))
    array([1.  , 0.5 , 0.25])
    """
    if polynomial.shape == (1,):
        return forcing
    if polynomial.ndim == 1 and len(polynomial) * len(forcing) <= BAND:
        return _solved(polynomial[None, ::-1].repeat(len(forcing), axis=0), forcing)
    n = 1 if polynomial.ndim == 1 else polynomial.shape[1]
    width, total = n * len(polynomial), n * len(forcing)
    step = min(max(BAND // (width * n), 4 * len(polynomial)) * n, total)
    solution = np.array(forcing.reshape(total, -1), order="F")
    # Each piece starts with `width` unknowns that are solved already, whose equations just repeat them.
    reach = min(step + width, total)
    if other is None or swapped is None:
        band = _rows(polynomial.reshape(-1, n, n))[None].repeat(reach // n, axis=0).reshape(reach, width)
    for first in range(0, total, step):
        rows = slice(max(first - width, 0), min(first + step, total))
        known, size = first - rows.start, rows.stop - rows.start
        if other is not None and swapped is not None:
            # The unknown that entry j of row i multiplies is number i − width + 1 + j.
            flags = np.concatenate([np.zeros(width - 1, bool), swapped.ravel()[rows]])
            pick = np.lib.stride_tricks.sliding_window_view(flags, width).reshape(-1, n, width)
            band = np.where(pick, _rows(other), _rows(polynomial)).reshape(size, width)
        band[:known] = 0
        solution[rows] = _solved(band[:size], solution[rows])
    return solution.reshape(forcing.shape)


def _solved(band: Array, right: Array) -> Array:
    """The unknowns of the equations whose rows, each ending in a 1 on the diagonal, are those of `band`."""
    return _lapack().dtbtrs(band.T, right, "U", "T", "U")[0]


@cache
def _lapack() -> Any:
    """SciPy's LAPACK. Its compiled module loads in a tenth of the time that all of ``scipy.linalg`` takes."""
    import scipy

    spec = PathFinder.find_spec("scipy.linalg._flapack", [f"{scipy.__path__[0]}/linalg"])
    if spec and spec.name not in sys.modules:
        with suppress(ImportError):
            module = importlib.util.module_from_spec(spec)
            sys.modules.pop(spec.name, None)  # so that SciPy's own import goes as it always does
            return module
    return importlib.import_module("scipy.linalg.lapack")


def _rows(polynomial: Array) -> Array:
    """The n kinds of row in the band, each ending on the diagonal."""
    lags, n, _ = polynomial.shape
    wide = polynomial[::-1].transpose(1, 0, 2).reshape(n, lags * n)
    if n == 1:
        return wide
    padded = np.hstack([np.zeros((n, n - 1)), wide])
    return np.array([padded[i, i : i + lags * n] for i in range(n)])


def stable(polynomial: Array, radius: float = 1.0) -> bool:
    """Whether all roots of a monic polynomial in q⁻¹ lie within `radius`, by the Schur-Cohn test."""
    rest = [c / radius**k for k, c in enumerate(polynomial.tolist())]
    while len(rest) > 1:
        k = rest[-1]
        if not abs(k) < 1:
            return False
        rest = [(a - k * b) / (1 - k * k) for a, b in zip(rest[:-1], rest[:0:-1], strict=True)]
    return True
