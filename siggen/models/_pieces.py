"""A sampled input as one polynomial an interval, which is how the integrator reads it."""

import functools
from typing import Any

import numpy as np

from siggen.core.checks import Array
from siggen.core.waveform import Hold, between
from siggen.models._burg import burg, continued

TERMS: dict[Hold, int] = {"zoh": 1, "linear": 2, "bandlimited": 10}

_ORDER = 32  # of the linear predictor that continues a record past its ends
_MARGIN = 256


def pieces(u: Array, hold: Hold) -> Array:
    """The input over each interval as a polynomial in 2s - 1: shape (samples, terms, channels).

    A band-limited `u` is one period. Ten terms follow a sine at the Nyquist frequency to 1e-7.
    """
    nodes = np.polynomial.chebyshev.chebpts1(TERMS[hold])
    values = np.stack([between(u, hold, (node + 1) / 2) for node in nodes], axis=1)
    return np.linalg.inv(np.vander(nodes)) @ values


def piece_at(piece: Any, s: Any) -> Any:
    """One interval's polynomial at the fraction s."""
    return functools.reduce(lambda value, term: value * (2 * s - 1) + term, piece)


def recorded_pieces(u: Array, hold: Hold, period: int | None) -> Array:
    """`pieces` for any stretch of a record, whose end need not lead back to its start."""
    if hold != "bandlimited":
        return pieces(u, hold)
    if period is not None and period <= len(u):
        return pieces(u[:period], hold)[np.arange(len(u)) % period]
    return np.concatenate([pieces(_closed(column)[:, None], hold)[: len(u)] for column in u.T], axis=2)


def _closed(u: Array) -> Array:
    """`u` and a bridge from its end to its start, predicted from both sides."""
    from scipy.fft import next_fast_len

    level = u.mean()
    u = u - level
    predictor = np.array([[1.0], *(one for one, _ in burg(u[:8192], min(_ORDER, len(u) // 3)))][-1])
    order = len(predictor) - 1
    across = np.convolve(np.r_[u[len(u) - order :], u[: max(order, 1)]], predictor, "valid")
    if np.mean(across**2) <= 3 * np.mean(np.convolve(u[:8192], predictor, "valid") ** 2):
        return u + level  # the start follows from the end as well as any sample does from those before
    fade = np.cos(np.linspace(0, np.pi / 2, _MARGIN)) ** 2
    after, before = (fade * continued(side, predictor, _MARGIN) for side in (u, u[::-1]))
    rest = np.zeros(next_fast_len(len(u) + 2 * _MARGIN, real=True) - len(u) - 2 * _MARGIN)
    return np.r_[u, after, rest, before[::-1]] + level
