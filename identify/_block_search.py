"""Fitting a block model to its free run, and growing its filters and its curve while that pays."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from siggen.core.checks import Array
from siggen.identify._descent import Descent
from siggen.identify._estimate import Estimate, solve
from siggen.identify._records import Records
from siggen.identify._rows import compress
from siggen.identify._wander import independent
from siggen.models._blocks import Blocks, Filter
from siggen.models._recursion import stable

NODES = (3, 4, 6, 9, 13, 19, 27)
_HIGHEST = 10  # order to which a filter may grow
_LEAST_GAIN = 5e-3  # share of the mean square that a parameter must remove, however long the record


class Found(NamedTuple):
    """A model, the initial `states` of each experiment, and the `errors` of its free run."""

    model: Blocks
    states: Array
    errors: Array

    def loss(self, records: Records) -> float:
        return math.log(np.nanmean(self.errors**2) + (1e-7 * records.y.std()) ** 2)


class FreeRun:
    """The free run of models like `model`. The unknowns are its `free` values, then the initial states.

    The gain of each filter, and the level of a curve that a filter follows, can be traded against the curve
    or the offset. One value of each is therefore held.
    """

    def __init__(self, records: Records, model: Blocks) -> None:
        self.records, self.model, labels = records, model, model.labels
        self.inputs = [records.u[0, span] for span in records.spans]
        self.measured = np.where(records.usable(model.settled[1], [0]), records.y[0], np.nan)
        held = [labels.index("g1") + int(np.abs(model.g).argmin())] if model.after else []
        for block, first in ((model.before, 0), (model.after, labels.index("g1") + len(model.g))):
            held += [first + int(np.abs(block.b).argmax())] if block else []
        self.free = np.delete(np.arange(len(labels)), held)

    def split(self, unknowns: Array) -> tuple[Blocks, Array]:
        values = self.model.values
        values[self.free] = unknowns[: len(self.free)]
        return self.model.with_values(values), unknowns[len(self.free) :].reshape(len(self.inputs), -1)

    def residuals(self, unknowns: Array) -> Array:
        model, states = self.split(unknowns)
        if not all(stable(one.denominator, 1 + 1 / len(self.measured)) for one in model.filters):
            return np.full(len(self.measured), np.inf)
        return self.measured - np.concatenate(list(map(model.run, self.inputs, states)))

    def jacobian(self, unknowns: Array) -> Array:
        model, states = self.split(unknowns)
        rows, size = np.zeros((len(unknowns), len(self.measured))), len(self.free)
        for e, (u, state, span) in enumerate(zip(self.inputs, states, self.records.spans, strict=True)):
            slopes = model.slopes(u, state)
            for row, k in zip(rows, self.free, strict=False):
                row[span] = slopes[k]
            for row, slope in zip(rows[size + e * model.states :], slopes[len(model.labels) :], strict=False):
                row[span] = slope
        return rows.T

    def start(self, states: Array | None = None) -> Array:
        states = np.zeros(len(self.inputs) * self.model.states) if states is None else states.ravel()
        return np.r_[self.model.values[self.free], states]

    def improved(self, iterations: int, states: Array | None = None) -> Found:
        """The model after so many steps of Levenberg-Marquardt."""
        seen = ~np.isnan(self.measured)

        def evaluate(unknowns: Array) -> tuple[float, Array]:
            errors = np.where(seen, self.residuals(unknowns), 0.0)
            return float(errors @ errors), errors

        def reduce(unknowns: Array, errors: Array) -> tuple[Array, Array]:
            return compress(self.jacobian(unknowns), errors, seen)

        search = Descent(evaluate, reduce, self.start(states), np.array(-np.inf), np.array(np.inf))
        errors = search.run(1e-3, iterations)
        return Found(*self.split(search.theta), np.where(seen, errors, np.nan))

    def estimate(self, states: Array) -> Estimate:
        tolerance = max(1e-2 / len(self.measured), 1e-6)
        return solve(
            self.residuals, self.jacobian, self.start(states), coloured=True, tolerance=tolerance, rank=1e-11
        )


def shaped(records: Records, model: Blocks, nodes: int) -> Found:
    """`model` with the curve of so many `nodes`, the offset and the last filter's state that fit best."""
    v = np.concatenate([model.inner(records.u[0, span])[model.settled[0] :] for span in records.spans])
    model = replace(model, g=np.zeros(nodes), offset=0.0, span=(float(v.min()), float(v.max())))
    run = FreeRun(records, model)
    unknowns, seen = run.start(), ~np.isnan(run.measured)
    jacobian = run.jacobian(unknowns)[seen]  # of a flat curve, so the filters' own columns are zero
    size = np.linalg.norm(jacobian, axis=0)
    size[size < 1e-50] = np.inf
    if np.isfinite(jacobian).all():
        unknowns += np.linalg.lstsq(jacobian / size, run.measured[seen], rcond=1e-10)[0] / size
    return Found(*run.split(unknowns), run.residuals(unknowns))


def regridded(records: Records, found: Found, nodes: int) -> Blocks:
    """The same model with `nodes` across what enters its curve, and filters of gain 1 where they pass DC."""
    model, parts = found.model, [records.u[0, span] for span in records.spans]
    v = np.concatenate(
        [model.inner(u, state)[model.settled[0] :] for u, state in zip(parts, found.states, strict=True)]
    )
    g, span = model.curve(np.linspace(v.min(), v.max(), nodes)), np.array([v.min(), v.max()])
    before, after, offset = model.before, model.after, model.offset
    if before:
        gain = _size(before)
        before, span, g = before._replace(b=before.b / gain), np.sort(span / gain), g[:: int(np.sign(gain))]
    if after:
        gain, level = _size(after), model.curve(np.clip([0.0], v.min(), v.max()))[0]
        if abs(after.gain) < 1e3 * abs(gain):
            g, offset = g - level, offset + level * after.gain
        after, g = after._replace(b=after.b / gain), g * gain
    return replace(
        model, before=before, g=g, after=after, span=(float(span[0]), float(span[1])), offset=offset
    )


def _size(block: Filter) -> float:
    """The gain at DC, or the peak gain of a filter that blocks DC or integrates."""
    turns = np.exp(-1j * np.linspace(1e-3, np.pi, 200))
    peak = float(np.abs(np.polyval(block.b[::-1], turns) / np.polyval(block.denominator[::-1], turns)).max())
    return block.gain if 0.02 * peak < abs(block.gain) < 100 * peak else peak or 1.0


def grown(records: Records, found: Found, nodes: tuple[int, ...], orders: tuple[bool, bool, bool]) -> Found:
    """Take the best neighbour while it pays. `orders` says whether nb, nf and nk may change."""
    for _ in range(16):
        worth = independent(found.errors[:, None])
        price = _LEAST_GAIN + math.log(worth) / worth

        def criterion(one: Found, price: float = price) -> float:
            return one.loss(records) + price * len(one.model.labels)

        base = regridded(records, found, len(found.model.g))
        rivals = [regridded(records, found, n) for n in nodes if n > len(base.g)][:2]
        best = min(
            (FreeRun(records, one).improved(10) for one in [*rivals, *_neighbours(base, *orders)]),
            key=criterion,
            default=found,
        )
        if not criterion(best) < criterion(found):
            break
        found = FreeRun(records, best.model).improved(30, best.states)
    return found


def _neighbours(model: Blocks, nb: bool, nf: bool, nk: bool) -> Iterator[Blocks]:
    """The model with one filter a little longer or shorter."""
    for name in ("before", "after"):
        if (block := getattr(model, name)) is None:
            continue
        (b, f), room = block, max(map(len, block)) < _HIGHEST
        others = [Filter(np.r_[b, 0], f)] * (nb and room) + [Filter(b, np.r_[f, 0])] * (nf and room)
        others += [Filter(b[:-1], f)] * (nb and len(b) > 1) + [Filter(b, f[:-1])] * (nf and len(f) > 0)
        if nb and nf and room:  # a pole and a zero that cancel; at the origin, neither would move
            others.append(Filter(np.convolve(b, [1, -0.7]), np.convolve(block.denominator, [1, -0.7])[1:]))
        if nb and nf and len(b) > 1 and len(f) and b[0]:
            zeros, poles = np.roots(b), np.roots(block.denominator)
            i, j = np.unravel_index(np.abs(zeros[:, None] - poles).argmin(), (len(zeros), len(poles)))
            top, bottom = (np.atleast_1d(np.poly(np.delete(*pair)).real) for pair in ((zeros, i), (poles, j)))
            others.append(Filter(b[0] * top, bottom[1:]))
        changes: list[dict[str, Any]] = [{name: one} for one in others]
        if nb and nk and model.nk and room:
            changes.append({"nk": model.nk - 1, name: Filter(np.r_[0, b], f)})
        if nb and nk and len(b) > 1:
            changes.append({"nk": model.nk + 1, name: Filter(b[1:], f)})
        yield from (replace(model, **change) for change in changes)
