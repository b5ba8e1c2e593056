"""Starting a fitted linear model on a record: at rest, or in the state that a warm-up shows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.identify._colour import autoregression
from siggen.models._burg import continued

if TYPE_CHECKING:
    from siggen.identify._linear_fit import LinearFit

MOST_KICKS = 200  # samples of a warm-up in which the unknown past may still act
MOST_WARMUP = 5000  # samples of a warm-up that are used to find the state


def started(fit: LinearFit, data: Data, warmup: int) -> tuple[Array, Array]:
    """The forcing of `data` and of the initial state, and the level at which the outputs rest."""
    system, p = fit.system, len(fit.outputs)
    rests = [np.zeros(len(fit.inputs)), fit.operating]
    if fit.radius < 1 - 3 / fit.samples:
        rest_u = min(
            rests,
            key=lambda u: np.abs((system.steady(u)[-p:] - fit.first) / (fit.noise + 1e-300)).sum(),
        )
        rest_z = system.steady(rest_u)
    else:
        rest_u, rest_z = fit.operating, system.steady(fit.operating, fit.first)
    forcing, level = system.forcing(_extended(data, system.ahead), rest_u, rest_z), rest_z[-p:]
    if warmup:
        forcing += _past(fit, forcing[:MOST_WARMUP], data.y[: min(warmup, MOST_WARMUP)] - level, len(data))
    return forcing, level


def _past(fit: LinearFit, forcing: Array, y: Array, samples: int) -> Array:
    """The forcing that stands for the unknown past, by least squares on the outputs `y` of a warm-up.

    A transient that hardly shows within the warm-up is shrunk, as far as the noise could have faked it.
    """
    system, count, seen = fit.system, len(y), np.isfinite(y)
    kicks = system.transients(min(count, MOST_KICKS))
    horizon = count + int(min(10 * count + 100, 3 / max(abs(1 - fit.radius), 1e-9)))
    kinds = np.zeros((horizon, *kicks.shape[1:]))
    kinds[: len(kicks)] = kicks
    shifts = np.eye(len(system.drift))[:, system.drift != 0]
    kinds = np.concatenate([kinds, np.broadcast_to(shifts, (horizon, *shifts.shape))], axis=2)
    unit = np.where(fit.noise > 0, fit.noise, 1.0)
    shapes = system.run(kinds) / unit[:, None] if kinds.size else np.full(1, np.nan)
    error = ((y - system.run(forcing[:count])) / unit)[seen]
    total = np.zeros((samples, len(system.drift)))
    if not (np.isfinite(shapes.sum() + error.sum()) and error.any()):
        return total
    size = np.linalg.norm(shapes, axis=(0, 1)) + 1e-300
    basis, strength, axes = np.linalg.svd((shapes / size).reshape(-1, len(size)), full_matrices=False)
    kept = strength > 1e-12 * strength[0]
    left, shown, right = np.linalg.svd(basis[: y.size][seen.ravel()][:, kept], full_matrices=False)
    along = error @ left
    unexplained = (error @ error - along @ along) / max(len(error) - len(along), 1)
    doubt = max(unexplained, float(fit.noise.any())) / (error @ error)
    amounts = (along * shown / (shown**2 + doubt + 1e-24)) @ right / strength[kept] @ axes[kept] / size
    total[: len(kicks)] = kicks @ amounts[: kicks.shape[2]]
    return total + shifts @ amounts[kicks.shape[2] :]


def _extended(data: Data, count: int) -> Array:
    """The input and `count` samples more, as its period or else its own past foretells them."""
    if not count:
        return data.u
    if data.period and data.period <= len(data):
        return np.vstack([data.u, data.u[np.arange(count) % data.period - data.period]])
    recent = data.u[-2000:].T
    centred = recent - (levels := recent.mean(axis=1))[:, None]
    return np.vstack(
        [data.u, np.column_stack([continued(u, autoregression(u), count) for u in centred]) + levels]
    )
