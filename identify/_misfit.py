"""A test that tells wrong equations from coloured noise."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.identify._colour import autoregression
from siggen.identify._residuals import chi_square_tail
from siggen.identify._rows import Lagged, gram
from siggen.identify._wander import independent
from siggen.models._recursion import convolve

_OWN_LAGS = 12
_LAGS = (1, 6, 12)
_PASSES = 5


def misfit(errors: Array, signals: Array, slopes: Sequence[Array] = ()) -> float:
    """The p-value of "`errors` (samples,) are noise that owes nothing to `signals` (samples, channels)".

    Noise of any colour is predicted by its own past as well as by anything. So this is an F test of whether
    the past of the signals, of their squares and of their cubes adds to an autoregression of the errors.
    The errors' `slopes` by the parameters do not count: along them lies the estimate's own scatter.
    """
    seen = np.isfinite(errors)
    rows = np.convolve(seen, np.ones(_OWN_LAGS + 1))[: len(seen)] > _OWN_LAGS
    if 4 * rows.sum() < seen.sum():  # scattered gaps: close them up
        errors, signals, rows = errors[seen], signals[seen], np.arange(seen.sum()) >= _OWN_LAGS
        slopes = [slope[seen] for slope in slopes]
    errors = np.where(np.isfinite(errors), errors, 0.0)
    if slopes and rows.sum() > _OWN_LAGS:
        errors, slopes = _refitted(errors, np.array(slopes), rows)
    signals = np.nan_to_num(signals - np.nanmean(signals, axis=0))
    own = [(np.ones(len(errors)), 0), *((errors, lag) for lag in range(1, _OWN_LAGS + 1))]
    own += [(slope, 0) for slope in slopes]
    other = [
        (power, lag) for signal in signals.T for power in (signal, signal**2, signal**3) for lag in _LAGS
    ]
    target = errors * rows
    square, moment = gram(Lagged(own + other, len(errors)), target, rows)
    size = np.sqrt(np.where(square.diagonal() > 0, square.diagonal(), 1.0))

    def left(count: int) -> tuple[float, int]:
        power, axes = np.linalg.eigh((square / np.outer(size, size))[:count, :count])
        kept = power > 1e-11 * power[-1]
        along = (moment / size)[:count] @ axes[:, kept]
        whole = float(target @ target)
        return max(whole - float(along**2 @ (1 / power[kept])), 1e-12 * whole), int(kept.sum())

    (alone, few), (helped, many) = left(len(own)), left(len(own + other))
    if (spare := rows.sum() - many) < 10 or many <= few or not helped:
        return 1.0
    # Slow signals bias the autoregression of slow errors, and so seem to explain more than they do.
    extra = many - few
    ratio = 1 + max(alone / helped - 1, 0) / (1 + extra / independent(errors[rows, None]))
    return chi_square_tail((spare + extra / 2 - 1) * np.log(ratio), extra)  # Bartlett's form of the F test


def _refitted(errors: Array, slopes: Array, rows: NDArray[np.bool_]) -> tuple[Array, list[Array]]:
    """The errors of a fit that allows for their colour, and the whitened slopes (Cochrane and Orcutt)."""
    for _ in range(_PASSES):
        whitener = autoregression(np.where(rows, errors - errors[rows].mean(), np.nan), _OWN_LAGS)
        white = [convolve(whitener, one) for one in (errors, *slopes)]
        columns = np.array([*white[1:], np.ones(len(errors))])[:, rows]
        errors = errors - np.linalg.lstsq(columns.T, white[0][rows], rcond=None)[0][:-1] @ slopes
    return errors, white[1:]
