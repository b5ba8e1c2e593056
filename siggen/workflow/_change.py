"""Whether two responses to one signal differ by more than noise, without a model of the plant.

If the plant is the same, the difference d of the responses is noise, which is independent of the input and of
their mean s. A change of gain, dynamics, nonlinearity or offset makes d a filtered function of those. So d is
regressed on such functions and on its own past, which takes up the noise's colour, and an F test decides.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.core.text import table

FALSE_ALARM = 1e-3
FEWEST = 20  # samples
MOST_ROWS = 200_000  # of a longer record, so many evenly spread rows are regressed
ORDER = 8  # of the plant's rough model, and the most of the noise's


@dataclass(frozen=True)
class Change:
    """For each of the `outputs`, as RMS values in its unit: the `response`, its `change`, and one run's `noise`.

    `chance` is the probability that noise alone gives so clear a change.
    """

    outputs: tuple[str, ...]
    response: tuple[float, ...]
    change: tuple[float, ...]
    noise: tuple[float, ...]
    chance: tuple[float, ...]

    @property
    def changed(self) -> bool:
        return min(self.chance) < FALSE_ALARM / len(self.outputs)

    def to_dict(self) -> dict[str, Any]:
        return {"changed": self.changed, **vars(self)}

    def __str__(self) -> str:
        figures = zip(self.outputs, self.response, self.change, self.noise, self.chance, strict=True)
        rows = [[name, *(f"{x:.3g}" for x in sizes), f"{chance:.1g}"] for name, *sizes, chance in figures]
        verdict = "has CHANGED by more than its noise" if self.changed else "has not changed beyond its noise"
        return f"{table(['output', 'response', 'change', 'noise', 'chance'], rows)}\n\nThe plant {verdict}."


def compare_responses(before: Data, after: Data) -> Change:
    """Compare two responses to the same input, as far as both reach."""
    if before.y.shape[1] != after.y.shape[1]:
        raise InputError(f"The run has the outputs {before.outputs}, and this bench {after.outputs}.")
    count, aligned = min(len(before), len(after)), before.aligned and after.aligned
    pairs = zip(before.y[:count].T, after.y[:count].T, strict=True)
    figures = [_test(before.u[:count], first, second, aligned) for first, second in pairs]
    return Change(before.outputs, *zip(*figures, strict=True))


def _test(u: Array, first: Array, second: Array, aligned: bool) -> tuple[float, float, float, float]:
    from scipy.special import fdtrc

    if not aligned:
        second = _shifted_onto(second, first)
    known = np.isfinite(first + second)
    if known.sum() < FEWEST:
        raise InputError(
            f"The runs share {known.sum()} samples; at least {FEWEST} are needed to compare them."
        )
    mean = np.interp(np.arange(len(u)), np.flatnonzero(known), (first + second)[known] / 2)
    d = np.where(known, second - first, 0.0)
    response, rows = float(mean.std()), np.flatnonzero(known)[:: 1 + known.sum() // MOST_ROWS]
    if np.abs(d).max() <= 1e-9 * np.abs(mean).max():
        return response, 0.0, 0.0, 1.0
    # Where the instruments' delay is unknown, a shift by part of a sample is no change of the plant.
    slopes = [] if aligned else [np.gradient(mean), np.gradient(np.gradient(mean))]
    allowed = np.reshape([slope[rows] for slope in slopes], (-1, len(rows)))
    changes = np.array([x[rows] for x, _ in zip(_changes(u, mean), range(len(rows) // 4), strict=False)])
    past = np.array([_delayed(d, lag)[rows] for lag in range(1, min(ORDER, len(rows) // 10) + 1)])
    fits = [_residual(d[rows], allowed, changes, past[:order]) for order in range(len(past) + 1)]
    order = int(np.argmin([len(rows) * np.log(left) + rank * np.log(len(rows)) for left, rank in fits]))
    (left, rank), (left_without, rank_without) = fits[order], _residual(d[rows], allowed, past[:order])
    added, spare = max(rank - rank_without, 1), len(rows) - rank
    chance = fdtrc(added, spare, max(left_without - left, 0) / added / (left / spare))
    variance = fits[0][0] / (len(rows) - fits[0][1])
    change = np.sqrt(max(_residual(d[rows], allowed)[0] / len(rows) - variance, 0))
    return response, float(change), float(np.sqrt(variance / 2)), float(chance)


def _changes(u: Array, mean: Array) -> Iterator[Array]:
    """The shapes that a change of the plant gives to the difference, the likeliest first."""
    from scipy.signal import lfilter

    s, inputs = mean - mean.mean(), list((u - u.mean(axis=0)).T)
    yield from (np.ones(len(s)), s)
    order = min(ORDER, len(s) // 10)
    lagged = [_delayed(x[:MOST_ROWS], lag) for x in (s, *inputs) for lag in range(1, order + 1)]
    weights = np.linalg.lstsq(np.transpose([*lagged, np.ones(len(lagged[0]))]), s[:MOST_ROWS])[0]
    poles = np.roots(np.r_[1, -weights[:order]])
    plant = np.real(np.atleast_1d(np.poly(poles / np.maximum(np.abs(poles), 1))))
    # A force on the plant, or a change of its coefficients, acts through the plant's own poles.
    forces = [s, _delayed(s, 1), *(_delayed(x, lag) for x in inputs for lag in (1, 2)), np.ones(len(s))]
    forces += [x**power for x in (s, *inputs) for power in (2, 3)]
    yield from (lfilter([1], plant, force) for force in forces)
    yield from (s**2, s**3, *inputs)
    for samples in (3, 12, 50):
        yield from (lfilter([1], [1, -np.exp(-1 / samples)], x) for x in (s, *inputs))


def _delayed(x: Array, lag: int) -> Array:
    return np.r_[np.zeros(lag), x[:-lag]]


def _residual(target: Array, *blocks: Array) -> tuple[float, int]:
    """The sum of squares that the rows of `blocks` leave unexplained, and their rank."""
    columns = np.vstack(blocks).T
    columns = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    weights, _, rank, _ = np.linalg.lstsq(columns, target, rcond=1e-9)
    return max(float(np.sum((target - columns @ weights) ** 2)), 1e-300), int(rank)


def _shifted_onto(moved: Array, fixed: Array) -> Array:
    """`moved`, shifted by the whole samples at which it best matches `fixed`."""
    from scipy.signal import correlate

    a, b = (np.nan_to_num(x - np.nanmean(x)) for x in (moved, fixed))
    lag = int(correlate(a, b).argmax()) - len(b) + 1
    source = np.arange(len(moved)) + lag
    return np.where((source >= 0) & (source < len(moved)), np.take(moved, source, mode="clip"), np.nan)
