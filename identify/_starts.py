"""Starting values for the iterative families, by linear least squares."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from siggen.core.checks import Array
from siggen.identify._colour import autoregression
from siggen.identify._criterion import Criterion
from siggen.identify._equation import Equation
from siggen.identify._rows import Lagged, gram
from siggen.identify._survey import Survey
from siggen.models._polynomial import Orders, Parts, monic
from siggen.models._recursion import TINY, convolve, recur, stable

PASSES = 8  # of Steiglitz and McBride's iteration


def from_roots(roots: ArrayLike) -> Array:
    """The tail of the real, monic polynomial with these roots, or with a square matrix's eigenvalues."""
    return np.atleast_1d(np.poly(np.asarray(roots))).real[1:].astype(float)


def slowest(tail: Array, count: int) -> Array:
    """The tail of the monic polynomial that keeps the `count` slowest roots of this one."""
    return from_roots(sorted(np.roots(monic(tail)), key=abs, reverse=True)[:count])


def stabilised(tail: Array, radius: float = 1.0) -> Array:
    """The tail of a monic polynomial, its roots mirrored into the unit circle and kept within `radius`."""
    if stable(monic(tail), radius):
        return tail
    roots = np.roots(monic(np.nan_to_num(tail)))
    size = np.abs(roots) + TINY
    return from_roots(roots / size * np.minimum(np.minimum(size, 1 / size), radius - 1e-4))


def from_neighbour(orders: Orders, other: Orders, theta: Array) -> Array:
    """The polynomials θ of the `other` orders, each padded with zeros or rid of its fastest roots."""

    def resized(tail: Array, count: int) -> Array:
        return slowest(tail, count) if count < len(tail) else np.pad(tail, (0, count - len(tail)))

    a, _, c, d, f = other.split(theta)
    own = [
        resized(tail, n) if len(a) == 1 else np.pad(tail, (0, n))[:n]
        for tail, n in zip(a, orders.na, strict=True)
    ]
    f = list(map(resized, f, orders.nf))
    return Parts(own, [np.zeros(sum(orders.nb))], resized(c, orders.nc), resized(d, orders.nd), f).joined()


def from_survey(equation: Equation, survey: Survey) -> Array:
    """A guess at the polynomials of `equation` from the long model. B is left at zero where there is an F."""
    n, records, output = equation.orders, equation.records, equation.output
    long, errors = survey.long_model(output)
    if not any(n.nf) and any(n.na):
        return _extended(equation, errors)
    # Filtered by the long A, the output is a sum of parts B/F u and of white noise.
    whitener = monic(long.a[output])
    parts = [convolve(b, u, first) for b, u, first in zip(long.b, records.u, survey.first, strict=True)]
    rest = convolve(whitener, records.y[output]) - sum(parts)
    f = [
        _denominator(convolve(whitener, u), part + rest, nb, nk, nf, equation, len(whitener))
        for u, part, nb, nk, nf in zip(records.u, parts, n.nb, n.nk, n.nf, strict=True)
    ]
    # The disturbance is the long model's residuals, coloured by its noise filter.
    noise = recur(monic(stabilised(long.a[output])), errors) if n.nc or n.nd else errors
    c, d = _noise_model(n, noise, errors, survey.rows)
    return n.split(np.zeros(n.size))._replace(c=c, d=d, f=f).joined()


def from_free_run(equation: Equation) -> Array:
    """A guess from the unfiltered output. It sees slow poles, which the long model's memory misses."""
    n, records, output = equation.orders, equation.records, equation.output
    y, guess = records.y[output], n.split(np.zeros(n.size))
    if not any(n.nf):  # noise at the output is A y = B u + A e
        strongest = int(np.argmax(np.abs(records.u @ y) / (np.linalg.norm(records.u, axis=1) + TINY)))
        poles = _denominator(
            records.u[strongest], y, n.nb[strongest], n.nk[strongest], n.na[output], equation, 0
        )
        guess.a[output][:] = poles
        guess.c[: len(poles)] = stabilised(slowest(poles, n.nc), 0.999)
        return guess.joined()
    f = [
        _denominator(u, y, nb, nk, nf, equation, 0)
        for u, nb, nk, nf in zip(records.u, n.nb, n.nk, n.nf, strict=True)
    ]
    guess = guess._replace(f=f)
    if n.nc or n.nd:
        plain = Equation(records, output, n._replace(nc=0, nd=0), equation.trends)
        cost, theta = plain.complete(guess._replace(c=[], d=[]).joined())
        if np.isfinite(cost):
            found = plain.minimise(theta, Criterion(), coloured=False, iterations=10)
            noise = np.nan_to_num(found.residuals)
            c, d = _noise_model(n, noise, convolve(autoregression(found.residuals), noise), plain.rows)
            guess = guess._replace(c=c, d=d, f=plain.orders.split(found.theta).f)
    return guess.joined()


def _noise_model(n: Orders, noise: Array, errors: Array, rows: NDArray[np.bool_]) -> tuple[Array, Array]:
    """C and D of D·noise = C·errors, by least squares."""
    columns = [(errors, k + 1) for k in range(n.nc)] + [(-noise, k + 1) for k in range(n.nd)]
    found = _least_squares(columns, noise - errors, rows.astype(float)) if columns else np.zeros(0)
    return stabilised(found[: n.nc], 0.98), found[n.nc :]


def _extended(equation: Equation, errors: Array) -> Array:
    """Hannan and Rissanen: the long model's residuals stand in for e, and then A, B and C are linear."""
    n = equation.orders
    columns, count = equation.regressors().columns, sum(n.na) + sum(n.nb)
    columns = [*columns[:count], *[(errors, k + 1) for k in range(n.nc)], *columns[count:]]
    found = _least_squares(columns, equation.y[equation.output], equation.rows.astype(float))
    return np.concatenate([found[:count], stabilised(found[count : count + n.nc], 0.98), np.zeros(n.nd)])


def _denominator(u: Array, y: Array, nb: int, nk: int, nf: int, equation: Equation, skip: int) -> Array:
    """Steiglitz and McBride: F y = B u by least squares, on signals filtered by the last 1/F."""
    records = equation.records
    skip += max(nk + nb, nf)
    rows = (records.usable(skip, [-1] * len(records.y)) & ~records.missing[equation.output]).astype(float)
    pulse = np.full(len(y), TINY)
    pulse[0] = 1
    signals, tail = np.array([y, u, np.ones(len(y)), pulse]).T, np.zeros(0)
    kicks = [min(span.start + skip + k, len(y) - 1) for span in records.spans for k in range(nf)]
    for _ in range(PASSES if nf else 0):
        filtered_y, filtered_u, constant, response = recur(monic(tail), signals).T
        columns = [(-filtered_y, k + 1) for k in range(nf)] + [(filtered_u, nk + k) for k in range(nb)]
        columns += [(constant, 0)] * records.offset + [(response, k) for k in kicks if len(tail)]
        earlier, tail = tail, stabilised(_least_squares(columns, filtered_y, rows)[:nf])
        if len(earlier) and np.abs(tail - earlier).max() < 1e-2 * abs(1 + tail.sum()):
            break
    return tail


def _least_squares(columns: list[tuple[Array, int]], target: Array, rows: Array) -> Array:
    square, moment = gram(Lagged(columns, len(target)), target * rows, rows)
    size = np.sqrt(square.diagonal()) + TINY
    return np.linalg.solve(square / np.outer(size, size) + 1e-14 * np.eye(len(size)), moment / size) / size
