"""Whether two responses to one signal differ by more than noise, without a model of the plant.

If the plant is the same, the difference d of the responses is noise, which is independent of the input and of
their mean s. A change of gain, dynamics, nonlinearity or offset makes d a filtered function of those. So d is
regressed on such functions, and what they explain is held against the spectrum of what they leave.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.core.sampling import correlation
from siggen.core.shown import Printed
from siggen.core.text import table
from siggen.models._recursion import recur

FALSE_ALARM = 1e-3
FEWEST = 16  # samples
MOST_ROWS = 30_000  # of a longer record, so many evenly spread rows are regressed
MOST_TONES = 8
ORDER = 8  # of the plant's rough model
STAGES = (1, 3, 5, 10, None)  # how many shapes are tried: the fewer, the better slow noise is known


@dataclass(frozen=True)
class Change(Printed):
    """For each of the `outputs`, as RMS values: the `response`, its `change`, and one run's `noise`.

    `chance` is the probability that noise alone gives so clear a change.
    """

    outputs: tuple[str, ...]
    response: tuple[float, ...]
    change: tuple[float, ...]
    noise: tuple[float, ...]
    chance: tuple[float, ...]
    records: tuple[Data, Data] = field(repr=False)

    @property
    def changed(self) -> bool:
        return min(self.chance) < FALSE_ALARM / len(self.outputs)

    def to_dict(self) -> dict[str, Any]:
        figures = {name: value for name, value in vars(self).items() if name != "records"}
        return {"changed": self.changed, **figures}

    def plot(self, path: str | None = None) -> Any:
        """Each output of the first run, and what the second adds to it."""
        from siggen import plots

        count = min(map(len, self.records))
        first, second = (record.y[:count].T for record in self.records)
        traces = [
            trace
            for name, a, b in zip(self.outputs, first, second, strict=True)
            for trace in ((name, None, a), (f"{name}: second run − first", None, b - a))
        ]
        return plots.saved(plots.channels(traces, self.records[0].rate), path)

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
    response, change, noise, chance = zip(*figures, strict=True)
    return Change(before.outputs, response, change, noise, chance, (before, after))


def _test(u: Array, first: Array, second: Array, aligned: bool) -> tuple[float, float, float, float]:
    from siggen.workflow._change_chance import chance_of_noise

    if not aligned:
        second = _shifted_onto(second, first)
    known = np.flatnonzero(np.isfinite(second - first))
    if len(known) < FEWEST:
        raise InputError(
            f"The runs share {len(known)} samples; at least {FEWEST} are needed to compare them."
        )
    mean = np.interp(np.arange(len(u)), known, (first + second)[known] / 2)
    step = np.gcd.reduce(np.diff(known)) * (1 + len(known) // MOST_ROWS)
    rows = known[known % step == np.bincount(known % step).argmax()]  # on one grid, so that a tone stays one
    # Where the instruments' delay is unknown, a shift by part of a sample is no change of the plant.
    allowed = [] if aligned else [np.gradient(mean)[rows], np.gradient(np.gradient(mean))[rows]]
    shift = _basis(np.reshape(allowed, (-1, len(rows))).T)
    shapes = np.column_stack([x[rows] for x in islice(_changes(u, mean), len(rows) // 4)])
    d = (second - first)[rows]
    unshifted = d - shift @ (shift.T @ d)
    if np.abs(unshifted).max() <= 1e-9 * np.abs(mean).max():
        return float(mean.std()), 0.0, 0.0, 1.0
    harmless = _with_tones(
        shift, shapes, u[rows], np.array([first[rows], second[rows]]), (rows - rows[0]) // step
    )
    bases = [np.hstack([harmless, _basis(shapes[:, :count], harmless)]) for count in STAGES]
    chance = min(1, len(STAGES) * min(chance_of_noise(d, basis, harmless.shape[1]) for basis in bases))
    left, toneless = (d - basis @ (basis.T @ d) for basis in (bases[-1], harmless))
    variance = left @ left / (len(d) - bases[-1].shape[1])
    change = np.sqrt(max(np.mean(toneless**2) - variance, 0))
    noise = np.sqrt((variance + np.mean((unshifted - toneless) ** 2)) / 2)
    return float(mean.std()), float(change), float(noise), float(chance)


def _with_tones(known: Array, shapes: Array, u: Array, runs: Array, ticks: Array) -> Array:
    """The orthonormal `known` columns, and those of the steady tones in the difference of two `runs`."""
    from siggen.workflow._change_tones import Tones

    tones, d = Tones(ticks, u, runs), runs[1] - runs[0]
    for _ in range(min(MOST_TONES, len(d) // 32)):
        tone = tones.strongest(d, known, np.hstack([known, _basis(shapes, known)]))
        if tone is None:
            break
        known = np.hstack([known, _basis(tone, known)])
    return known


def _basis(shapes: Array, known: Array | None = None) -> Array:
    """Orthonormal columns that span what `shapes` add to the orthonormal `known` ones."""
    shapes = shapes / np.maximum(np.linalg.norm(shapes, axis=0), 1e-300)
    added = shapes if known is None else shapes - known @ (known.T @ shapes)
    directions, sizes, _ = np.linalg.svd(added, full_matrices=False)
    return directions[:, sizes > 1e-6]


def _changes(u: Array, mean: Array) -> Iterator[Array]:
    """The shapes that a change of the plant gives to the difference, the likeliest first."""
    s, inputs = mean - mean.mean(), list((u - u.mean(axis=0)).T)
    yield from (np.ones(len(s)), s, recur(np.array([1, -0.9]), s), s**2, s**3)
    order = min(ORDER, len(s) // 10)
    lagged = [_delayed(x[:MOST_ROWS], lag) for x in (s, *inputs) for lag in range(1, order + 1)]
    weights = np.linalg.lstsq(np.transpose([*lagged, np.ones(len(lagged[0]))]), s[:MOST_ROWS])[0]
    poles = np.roots(np.r_[1, -weights[:order]])
    plant = np.real(np.atleast_1d(np.poly(poles / np.maximum(np.abs(poles), 1))))
    # A force on the plant, or a change of its coefficients, acts through the plant's own poles.
    forces = [s, _delayed(s, 1), *(_delayed(x, lag) for x in inputs for lag in (1, 2)), np.ones(len(s))]
    forces += [x**power for x in (s, *inputs) for power in (2, 3)]
    yield from (recur(plant, force) for force in forces)
    yield from inputs
    for samples in (3, 12, 50):
        yield from (recur(np.array([1, -np.exp(-1 / samples)]), x) for x in (s, *inputs))


def _delayed(x: Array, lag: int) -> Array:
    return np.r_[np.zeros(lag), x[:-lag]]


def _shifted_onto(moved: Array, fixed: Array) -> Array:
    """`moved`, shifted by the whole samples at which it best matches `fixed`."""
    a, b = (np.nan_to_num(x - np.nanmean(x)) for x in (moved, fixed))
    match = correlation(a, b)
    lag = (int(match.argmax()) + len(b)) % len(match) - len(b)
    source = np.arange(len(moved)) + lag
    return np.where((source >= 0) & (source < len(moved)), np.take(moved, source, mode="clip"), np.nan)
