"""Starting values for the iterative families, from the long ARX model and linear least squares only."""

import numpy as np

from siggen.core.checks import Array
from siggen.identify._colour import autoregression
from siggen.identify._equation import TINY, Equation
from siggen.identify._rows import Lagged, gram
from siggen.identify._survey import Survey
from siggen.models._polynomial import monic
from siggen.models._recursion import convolve, recur, stable

PASSES = 5  # of Steiglitz and McBride's iteration


def stabilised(tail: Array, radius: float = 1.0) -> Array:
    """The tail of a monic polynomial, with its roots mirrored into the unit circle and kept within `radius`."""
    if stable(monic(tail), radius):
        return tail
    roots = np.roots(monic(np.nan_to_num(tail)))
    size = np.abs(roots) + TINY
    return np.poly(roots / size * np.minimum(np.minimum(size, 1 / size), radius - 1e-4)).real[1:]


def starts(equation: Equation, survey: Survey) -> list[Array]:
    """One or two guesses at the polynomials of `equation`. B is left at zero where there is an F."""
    n, records, output = equation.orders, equation.records, equation.output
    long, errors = survey.long_model(output)
    if not any(n.nf) and any(n.na):
        return [_extended(equation, errors)]
    # Filtered by the long A, the output is a sum of parts B/F u and of white noise.
    whitener = monic(long.a[output])
    parts = [convolve(b, u, first) for b, u, first in zip(long.b, records.u, survey.first, strict=True)]
    rest = convolve(whitener, records.y[output]) - sum(parts)
    poles = [
        [
            _denominator(convolve(whitener, u), part + rest, *orders, equation, len(whitener))
            if orders[2]
            else np.zeros(0)
            for u, part, *orders in zip(records.u, parts, n.nb, n.nk, n.nf, strict=True)
        ]
    ]
    if len(records.u) == 1 and n.nf[0] and not (n.nc or n.nd):
        poles.append([_denominator(records.u[0], records.y[output], n.nb[0], n.nk[0], n.nf[0], equation, 0)])
    guesses = [np.concatenate([np.zeros(n.size - sum(n.nf)), *f]) for f in poles]
    if n.nc or n.nd:
        # The disturbance is the long model's residuals, coloured by its noise filter.
        noise = recur(monic(stabilised(long.a[output])), errors)
        columns = [(errors, k + 1) for k in range(n.nc)] + [(-noise, k + 1) for k in range(n.nd)]
        found = _least_squares(columns, noise, survey.rows.astype(float))
        guesses[0][n.size - sum(n.nf) - n.nc - n.nd :][: n.nc + n.nd] = [
            *stabilised(found[: n.nc], 0.98),
            *found[n.nc :],
        ]
    return guesses


def renoised(equation: Equation, theta: Array) -> Array:
    """The polynomials of θ, with C and D fitted anew to what the plant's model leaves of the output."""
    n = equation.orders
    equation.residuals(theta)
    noise = np.where(equation.rows, equation.w, 0.0)
    noise = (noise - noise.mean()) * equation.rows
    errors = convolve(autoregression(noise), noise)
    columns = [(errors, k + 1) for k in range(n.nc)] + [(-noise, k + 1) for k in range(n.nd)]
    found = _least_squares(columns, noise - errors, equation.rows.astype(float))
    return n.split(theta)._replace(c=stabilised(found[: n.nc], 0.98), d=found[n.nc :]).joined()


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
    for _ in range(PASSES):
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
