"""Polynomial models: A(q) y(t) = B(q)/F(q) u(t − nk) + offset + C(q)/D(q) e(t)."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.models._linear import Linear, Realization
from siggen.models._system import System


class Orders(NamedTuple):
    """The orders of one output's equation: `na` for each output, and `nb`, `nk`, `nf` for each input."""

    na: tuple[int, ...]
    nb: tuple[int, ...]
    nk: tuple[int, ...]
    nf: tuple[int, ...]
    nc: int = 0
    nd: int = 0

    @property
    def size(self) -> int:
        return sum(self.na) + sum(self.nb) + self.nc + self.nd + sum(self.nf)

    def split(self, theta: Any) -> "Parts":
        """The first `size` entries of θ, by polynomial. Leading ones are not among them."""
        edges = accumulate((*self.na, *self.nb, self.nc, self.nd, *self.nf), initial=0)
        parts = [theta[first:last] for first, last in pairwise(edges)]
        p, m = len(self.na), len(self.nb)
        return Parts(parts[:p], parts[p : p + m], parts[p + m], parts[p + m + 1], parts[p + m + 2 :])


class Parts(NamedTuple):
    a: list[Any]
    b: list[Any]
    c: Any
    d: Any
    f: list[Any]

    def joined(self) -> Array:
        return np.concatenate([*self.a, *self.b, self.c, self.d, *self.f])


def monic(tail: Any, xp: Any = np, lead: float = 1.0) -> Any:
    """The polynomial `lead` + tail[0] q⁻¹ + …"""
    return xp.concatenate([xp.array([lead]), tail])


@dataclass(frozen=True, kw_only=True)
class Polynomial(Linear):
    """One equation an output, each with its `Orders`. ARX, ARMAX, OE, BJ and FIR are special cases.

    A = 1 + a1 q⁻¹ + …, and likewise C, D and F; B = b1 + b2 q⁻¹ + …. With several inputs ``b2_u3`` is b2 of
    input 3; with several outputs ``y1_a2_y3`` is a2 of output 3 in the equation of output 1.

    >>> Polynomial(rate=10, equations=(Orders(na=(2,), nb=(1,), nk=(1,), nf=(0,)),)).names
    ('a1', 'a2', 'b1')
    """

    equations: tuple[Orders, ...]

    def __post_init__(self) -> None:
        frozen = (Orders._make(n if isinstance(n, int) else tuple(n) for n in one) for one in self.equations)
        vars(self).update(
            equations=tuple(frozen), outputs=len(self.equations), inputs=len(self.equations[0][1])
        )

    @cached_property
    def coefficients(self) -> tuple[str, ...]:
        def each(letter: str, orders: tuple[int, ...], channel: str = "") -> list[str]:
            tags = [f"_{channel}{j + 1}" for j in range(len(orders))] if len(orders) > 1 else [""]
            return [f"{letter}{k + 1}{tag}" for n, tag in zip(orders, tags, strict=True) for k in range(n)]

        return tuple(
            self._prefix(i) + name
            for i, n in enumerate(self.equations)
            for name in each("a", n.na, "y")
            + each("b", n.nb, "u")
            + each("c", (n.nc,))
            + each("d", (n.nd,))
            + each("f", n.nf, "u")
        )

    def parts(self, theta: Any) -> list[Parts]:
        """The polynomials of each output's equation."""
        firsts = accumulate((orders.size for orders in self.equations), initial=0)
        return [orders.split(theta[first:]) for orders, first in zip(self.equations, firsts, strict=False)]

    def system(self, theta: Array) -> System:
        # The inner signals are B/F u for each F, and (C/D − 1) e for each D.
        inner = sum(sum(map(bool, (*n.nf, n.nd))) for n in self.equations)
        size, lags = inner + self.outputs, 1 + max(max(*n.na, *n.nf, n.nc, n.nd) for n in self.equations)
        P, E = np.zeros((lags, size, size)), np.zeros((lags, size, self.outputs))
        P[0], E[0, inner:] = np.eye(size), np.eye(self.outputs)
        nk, nb = np.array([n.nk for n in self.equations]), np.array([n.nb for n in self.equations])
        delays = nk.min(axis=0)
        U = [np.zeros((length, size)) for length in (nk + nb - delays).max(axis=0)]
        constant, drift = np.zeros((2, size))
        drift[inner:] = self.trend(theta, "drift") / self.rate
        rows = iter(range(inner))
        for i, (a, b, c, d, f) in enumerate(self.parts(theta)):
            own, offset = inner + i, self.trend(theta, "offset")[i]
            for other, tail in enumerate(a):
                P[1 : len(tail) + 1, own, inner + other] = tail
            for j in range(self.inputs):
                row = next(rows) if len(f[j]) else own
                U[j][nk[i, j] - delays[j] :][: nb[i, j], row] = b[j]
                if row != own:
                    P[1 : len(f[j]) + 1, row, row], P[0, own, row] = f[j], -1
                    constant[row], offset = offset * (1 + f[j].sum()), 0.0  # finite also for an integrator
            constant[own] = offset
            row = next(rows) if len(d) else own
            E[1 : len(c) + 1, row, i] = c
            if row != own:
                P[1 : len(d) + 1, row, row], P[0, own, row] = d, -1
                E[1 : len(d) + 1, row, i] -= d
        return System(P, E, list(zip(delays.tolist(), U, strict=True)), constant, drift)

    def realize(self, theta: Any, xp: Any = np) -> Realization:
        # Each equation is multiplied through by D and by every F, and put in observer form.
        def times(*factors: Any) -> Any:
            return reduce(xp.convolve, factors)

        blocks = []
        for i, (orders, (a, b, c, d, f)) in enumerate(zip(self.equations, self.parts(theta), strict=True)):
            D, F = monic(d, xp), [monic(tail, xp) for tail in f]
            row = [times(monic(tail, xp, float(other == i)), D, *F) for other, tail in enumerate(a)]
            for j, delay in enumerate(orders.nk):
                B = xp.concatenate([xp.zeros(delay), b[j]]) if len(b[j]) else xp.zeros(1)
                row.append(times(B, D, *F[:j], *F[j + 1 :]))
            row += [times(monic(c, xp), *F) * float(other == i) for other in range(self.outputs)]
            length = max(2, *map(len, row))
            blocks.append(xp.stack([xp.pad(one, (0, length - len(one))) for one in row], axis=1))
        cuts = [self.outputs, self.outputs + self.inputs]
        a, b, c = xp.split(xp.concatenate([block[1:] for block in blocks]), cuts, axis=1)
        direct = xp.stack([block[0, cuts[0] : cuts[1]] for block in blocks])
        firsts = np.cumsum([0] + [len(block) - 1 for block in blocks])
        C, shift = np.eye(firsts[-1])[firsts[:-1]], np.eye(firsts[-1], k=1)
        shift[:, firsts[:-1]] = 0
        return shift - a @ C, b - a @ direct, xp.asarray(C), direct, c - a

    def plant(self) -> tuple["Polynomial", NDArray[np.intp]]:
        """This structure without C, D and trends, and the places of its parameters in θ."""
        places = [part._replace(c=[], d=[]).joined() for part in self.parts(np.arange(len(self.names)))]
        bare = Polynomial(rate=self.rate, equations=tuple(n._replace(nc=0, nd=0) for n in self.equations))
        return bare, np.concatenate(places).astype(int)

    def poles(self, theta: Array) -> Array:
        parts, p = self.parts(theta), self.outputs
        lags = max(max(n.na) for n in self.equations)
        companion = np.eye(lags * p, k=-p)
        for i, part in enumerate(parts):
            for other, tail in enumerate(part.a if lags else ()):
                companion[i, other : len(tail) * p : p] = -tail
        shared = np.linalg.eigvals(companion)
        own = [np.roots(monic(tail)) for part in parts for tail in part.f if len(tail)]
        return np.concatenate([shared[shared != 0], *own])

    def transfer(self, theta: Array, output: int, source: int) -> tuple[Array, Array]:
        orders, part = self.equations[output], self.parts(theta)[output]
        if sum(orders.na) > orders.na[output]:
            bare, places = self.plant()
            return Linear.transfer(bare, theta[places], output, source)
        numerator = np.concatenate(
            [np.zeros(orders.nk[source]), part.b[source] if orders.nb[source] else [0.0]]
        )
        return numerator, np.convolve(monic(part.a[output]), monic(part.f[source]))
