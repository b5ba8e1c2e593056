"""The colour of residuals, and what it does to a covariance.

With residuals of covariance Σ, least squares has the covariance (JᵀJ)⁻¹ JᵀΣJ (JᵀJ)⁻¹. Σ comes from an
autoregression of each output's residuals, and from the correlation between the outputs' innovations.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import chain

import numpy as np

from siggen.core.checks import Array
from siggen.identify._rows import Rows, stretches, weighted
from siggen.models._burg import burg
from siggen.models._recursion import convolve, recur

MOST_LAGS = 30
MOST_SAMPLES = 200_000  # enough to know a colour


def autocovariance(z: Array, lags: int) -> Array:
    """Σ z(t) z(t − k) / N for k from 0 to `lags`."""
    return np.correlate(np.concatenate([z, np.zeros(lags)]), z, "valid") / len(z)


def autoregression(z: Array, most: int = MOST_LAGS) -> Array:
    """The stable, monic A(q) that whitens `z`, by Burg's method, its order chosen by Akaike's criterion.

    Missing samples (NaN) are left out of the sums.
    """
    present = np.isfinite(z[:MOST_SAMPLES])
    z, count = z[present.argmax() : len(present) - present[::-1].argmax()], int(np.count_nonzero(present))
    best, score, lowest = [1.0], 0.0, 0.0
    for polynomial, pairs in burg(z, min(most, count // 10)):
        if abs(k := polynomial[-1]) > 1 - 1e-10:
            break
        score += pairs * math.log1p(-k * k) + 2
        if score < lowest:
            best, lowest = polynomial, score
        elif len(polynomial) > len(best) + 11 or score < -25 * count:
            break
    return np.array(best)


def whitened(signal: Array) -> Array:
    """What is new in each sample of a signal, beyond its own past."""
    centred = signal - signal.mean()
    whitener = autoregression(centred)
    fresh = convolve(whitener, centred)
    fresh[: len(whitener) - 1] = 0
    return fresh


def moment_covariance(jacobian: Rows, root: Array | None, z: Array, filters: Sequence[Array]) -> Array:
    """JᵀΣJ: the covariance of Jᵀz, with the rows of J multiplied by `root`.

    The residuals `z` (samples, outputs) are NaN where missing, and `filters` whiten them.
    """
    d = jacobian.shape[-1]
    white = np.column_stack([convolve(a, column) for a, column in zip(filters, z.T, strict=True)])
    white[: max(map(len, filters)) - 1] = np.nan
    seen = np.isfinite(white)
    white = np.where(seen, white, 0.0)
    scale = np.sqrt(np.maximum(seen.sum(axis=0), 1))
    power, axes = np.linalg.eigh(white.T @ white / np.outer(scale, scale))
    mixing = axes * np.sqrt(np.maximum(power, 0))

    # Σ = H Λ Hᵀ, and Hᵀ runs backwards in time. The rows of zeros stand for the noise's own past.
    before = [np.zeros((min(len(z), 2000), z.shape[1], d))] if max(map(len, filters)) > 1 else []
    blocks = (weighted(jacobian, root, rows) for rows in reversed(list(stretches(jacobian.shape))))
    carry = [np.zeros((len(a) - 1, d)) for a in filters]
    total = np.zeros((d, d))
    for block in chain(blocks, before):
        backwards = block.reshape(len(block), -1, d)[::-1]
        outputs = [_continue(a, backwards[:, i], carry[i]) for i, a in enumerate(filters)]
        for shares in mixing.T:
            mixed = reduce(np.add, map(np.multiply, shares, outputs))
            total += mixed.T @ mixed
    return total


def _continue(polynomial: Array, forcing: Array, past: Array) -> Array:
    """Filter by 1/A(q) from the outputs `past`, which are then replaced by the newest."""
    if not len(past):
        return forcing
    lags = np.subtract.outer(np.arange(len(past)), np.arange(len(past)))
    resume = np.where(lags >= 0, polynomial[lags], 0.0) @ past  # the forcing that gives `past` from rest
    result = recur(polynomial, np.vstack([resume, forcing]))
    past[:] = result[-len(past) :]
    return result[len(past) :]
