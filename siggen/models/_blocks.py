"""Block structures: a static curve between linear filters, for one input and one output."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from siggen.core.checks import Array
from siggen.models._recursion import TINY, convolve, recur


class Filter(NamedTuple):
    """(b1 + b2 q⁻¹ + …) / (1 + f1 q⁻¹ + …)"""

    b: Array
    f: Array

    @property
    def denominator(self) -> Array:
        return np.concatenate([[1.0], self.f])

    @property
    def gain(self) -> float:
        return float(self.b.sum() / (self.denominator.sum() or TINY))

    def __call__(self, x: Array, kicks: Array | None = None, first: int = 0, delay: int = 0) -> Array:
        """The response from rest. `kicks`, an initial state, enter behind the numerator at `first`."""
        if self is THROUGH and not delay:
            return x
        push = convolve(self.b, x, delay)
        push += TINY
        if kicks is not None:
            push[first : first + len(kicks)] += kicks[: max(len(x) - first, 0)]
        return recur(self.denominator, push)


THROUGH = Filter(np.ones(1), np.zeros(0))


@functools.cache
def _spline(nodes: int) -> Array:
    """Takes values at 0, 1, 2, … to the powers of their not-a-knot spline: shape (4, nodes − 1, nodes).

    SciPy's spline takes longer to import, and to set up for each new curve, than the whole fit of a block.
    """
    eye = np.eye(nodes)
    ends = np.diff(eye, min(2, nodes - 2), axis=0)[[0, -1]]
    second = np.diff(eye, 2, axis=0)
    bend = np.linalg.solve(np.vstack([second + 6 * eye[1:-1], ends]), np.vstack([6 * second, 0 * ends]))
    rise = np.diff(eye, axis=0) - (2 * bend[:-1] + bend[1:]) / 6
    return np.array([eye[:-1], rise, bend[:-1] / 2, np.diff(bend, axis=0) / 6])


@dataclass(frozen=True, eq=False)
class Blocks:
    """y = `after`(g(`before`(u(t − nk) − `centre`))) + `offset`. A filter that is absent is None.

    g is the cubic spline through the values `g` at even steps across `span`, and runs straight on beyond:
    three values give a parabola, and four a cubic.

    >>> square = Blocks(None, np.array([1.0, 0, 1]), Filter(np.ones(1), np.array([-0.5])), (-1, 1))
    >>> square.run(np.array([0.5, 0, 0])).round(9)
    array([0.25  , 0.125 , 0.0625])
    """

    before: Filter | None
    g: Array
    after: Filter | None
    span: tuple[float, float]
    nk: int = 0
    centre: float = 0.0
    offset: float = 0.0

    @property
    def filters(self) -> tuple[Filter, Filter]:
        return self.before or THROUGH, self.after or THROUGH

    @property
    def labels(self) -> list[str]:
        """The names of `values`."""
        first, last = ("in_", "out_") if self.before and self.after else ("", "")
        groups = [(first + "b", self.before.b), (first + "f", self.before.f)] if self.before else []
        groups += [
            ("g", self.g),
            *([(last + "b", self.after.b), (last + "f", self.after.f)] if self.after else []),
        ]
        numbered = [f"{letter}{i + 1}" for letter, part in groups for i in range(len(part))]
        return [*numbered, "offset"] if self.after else numbered

    @property
    def values(self) -> Array:
        return np.concatenate(
            [*(self.before or ()), self.g, *((*self.after, [self.offset]) if self.after else ())]
        )

    def with_values(self, values: Array) -> Self:
        sizes = [*map(len, self.before or ((), ())), len(self.g), *map(len, self.after or ((), ()))]
        b, f, g, c, d, offset = np.split(values, np.cumsum(sizes))
        before, after = self.before and Filter(b, f), self.after and Filter(c, d)
        return replace(self, before=before, g=g, after=after, offset=float(offset.sum()))

    @property
    def states(self) -> int:
        return sum(len(one.f) for one in self.filters)

    @property
    def settled(self) -> tuple[int, int]:
        """For each filter, the first sample whose numerator reads nothing from before the record."""
        first = self.nk + len(self.filters[0].b) - 1
        return first, first + len(self.filters[1].b) - 1

    def curve(self, v: Array) -> Array:
        """g(v)."""
        return self._splines(v, self.g[None])[0]

    def _splines(self, v: Array, values: Array, slope: bool = False) -> list[Array]:
        """The splines through each row of `values` at `v`, and with `slope`, lastly the slope of g."""
        pieces, step = len(self.g) - 1, (self.span[1] - self.span[0]) / (len(self.g) - 1)
        at = (v - self.span[0]) / step
        inside = np.fmin(np.fmax(at, 0), pieces)
        piece = np.minimum(inside.astype(np.intp), pieces - 1)
        s, out = inside - piece, np.nonzero(at != inside)

        def horner(powers: Array, rows: Any = ...) -> Array:
            total = powers[-1][piece[rows]]
            for power in powers[-2::-1]:
                total *= s[rows]
                total += power[piece[rows]]
            return total

        spline, orders, results = _spline(len(self.g)), np.array([[1], [2], [3]]), []
        for cubics in np.moveaxis(spline @ values.T, 2, 0):
            results.append(horner(cubics))
            if len(out[0]):
                results[-1][out] += (at[out] - inside[out]) * horner(orders * cubics[1:], out)
        return results + ([horner(orders / step * (spline[1:] @ self.g))] if slope else [])

    def inner(self, u: Array, state: Array | None = None) -> Array:
        """What enters the curve."""
        kicks = None if state is None else state[: len(self.filters[0].f)]
        return self.filters[0](u - self.centre, kicks, self.settled[0], self.nk)

    def run(self, u: Array, state: Array | None = None) -> Array:
        """The output, with both filters starting empty but for the `states` values of `state`."""
        kicks = None if state is None else state[len(self.filters[0].f) :]
        return self.filters[1](self.curve(self.inner(u, state)), kicks, self.settled[1]) + self.offset

    def slopes(self, u: Array, state: Array) -> list[Array]:
        """The derivatives of `run` by each of `values`, and then by each of `state`."""
        (first, last), v = self.filters, self.inner(u, state)
        *shapes, bend = self._splines(v, np.eye(len(self.g)), slope=True)
        pulse = np.eye(1, len(u))[0]

        def lags(block: Filter, x: Array, count: int, start: int) -> list[Array]:
            if not count:
                return []
            padded = np.concatenate([np.zeros(start + count), recur(block.denominator, x + TINY)])
            return [padded[count - k :][: len(x)] for k in range(count)]

        rows = []
        if self.before:
            moves = lags(first, u - self.centre, len(first.b), self.nk) + lags(first, -v, len(first.f), 1)
            rows += [last(bend * move) for move in moves]
        rows += [last(shape) for shape in shapes]
        if self.after:
            w = self.g @ shapes
            z = last(w, state[len(first.f) :], self.settled[1])
            rows += [*lags(last, w, len(last.b), 0), *lags(last, -z, len(last.f), 1), np.ones(len(u))]
        rows += [last(bend * move) for move in lags(first, pulse, len(first.f), self.settled[0])]
        return rows + lags(last, pulse, len(last.f), self.settled[1])
