"""Curve fitting: y = g(x, θ) + noise, for the user's g or a built-in family whose size the data choose."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import columns, whole
from siggen.core.errors import InputError
from siggen.identify._bases import Bumps, Fourier, Powers, Pulses, Rational
from siggen.identify._curve_fit import CurveFit
from siggen.identify._curve_points import CurveOptions, Points
from siggen.identify._formula import Formula


def curve(
    x: ArrayLike,
    y: ArrayLike,
    f: Callable[[Any, Any], Any],
    start: ArrayLike | Mapping[str, float],
    bounds: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf),
    **options: Unpack[CurveOptions],
) -> CurveFit:
    """Fit y = f(x, theta) + noise from `start`. `f` takes all points at once, in NumPy or jax.numpy.

    `x` has shape (points,) or (points, regressors). The parameters are named ``theta1``, ``theta2``, …, or by
    the keys of `start`; `theta` is a vector either way. `bounds` is (low, high), each a number or a vector.

    >>> t = np.arange(5.0)
    >>> fit = curve(t, 3 * np.exp(-t / 2), lambda t, p: p[0] * np.exp(-t / p[1]), {"size": 1, "tau": 1})
    >>> round(fit.params["tau"], 9)
    2.0
    """
    first = columns(
        np.atleast_1d(list(start.values()) if isinstance(start, Mapping) else start), "start"
    ).ravel()
    names = tuple(start) if isinstance(start, Mapping) else tuple(f"theta{k + 1}" for k in range(len(first)))
    low, high = (np.asarray(side, dtype=float) for side in bounds)
    if {low.size, high.size} - {1, len(first)} or not (low < high).all():
        raise InputError(
            f"bounds is {bounds!r}; give (low, high) with low below high, for {len(first)} parameters."
        )
    problem = Points(x, y, options, first, (low, high))
    formula = Formula(f, names, np.ndim(x) == 1)
    formula.values(problem.x, first.clip(low, high))  # which checks f, and finds out whether JAX traces it
    return problem.result("curve", formula, {})


def polynomial(
    x: ArrayLike, y: ArrayLike, degree: int | None = None, **options: Unpack[CurveOptions]
) -> CurveFit:
    """Fit a polynomial in the columns of `x`, of total `degree`, by default chosen on validation data.

    >>> {name: round(value, 9) for name, value in polynomial([0, 1, 2, 3], [1, 3, 5, 7], 1).params.items()}
    {'1': 1.0, 'x': 2.0}
    """
    problem = Points(x, y, options)
    return problem.sized("polynomial", "degree", degree, range(26), lambda n: Powers(n, *problem.box))


def rational(
    x: ArrayLike,
    y: ArrayLike,
    degree: int | None = None,
    below: int | None = None,
    **options: Unpack[CurveOptions],
) -> CurveFit:
    """Fit a polynomial of `degree` over one of degree `below` (the same by default) whose constant is 1."""
    problem = Points(x, y, options)
    fixed = None if below is None else whole(below, "below", 0, 100)
    return problem.sized(
        "rational",
        "degree",
        degree,
        range(9),
        lambda n: Rational(n, *problem.box, n if fixed is None else fixed),
        patience=4,
    )


def fourier(
    x: ArrayLike,
    y: ArrayLike,
    harmonics: int | None = None,
    period: ArrayLike | None = None,
    **options: Unpack[CurveOptions],
) -> CurveFit:
    """Fit a Fourier series of `period`: by default twice the data's span, so the ends need not meet."""
    problem = Points(x, y, options)
    span = 2 * np.subtract(*problem.box[::-1])
    periods = (
        np.where(span > 0, span, 1.0) if period is None else columns(np.atleast_1d(period), "period").ravel()
    )
    if periods.size not in (1, len(span)) or periods.min() <= 0:
        raise InputError(
            f"period is {period!r}; give a number above 0, or one for each of the {len(span)} regressors."
        )
    each = tuple(np.broadcast_to(periods, len(span)).tolist())
    return problem.sized(
        "fourier", "harmonics", harmonics, range(61), lambda n: Fourier(n, *problem.box, each)
    )


def pulses(x: ArrayLike, y: ArrayLike, cells: int | None = None, **options: Unpack[CurveOptions]) -> CurveFit:
    """Fit unit pulses: a constant in each of `cells` equal stretches of every regressor."""
    problem = Points(x, y, options)

    def build(n: int) -> Pulses:
        grid = Pulses(n, *problem.box, ())
        return replace(grid, cells=tuple(np.unique(grid.locate(problem.x[np.isfinite(problem.y)])).tolist()))

    return problem.sized(
        "pulses", "cells", cells, np.unique(np.geomspace(1, 400, 28).round().astype(int)).tolist(), build
    )


def bumps(x: ArrayLike, y: ArrayLike, count: int | None = None, **options: Unpack[CurveOptions]) -> CurveFit:
    """Fit a constant and `count` local bell curves, each with its own height, centre and width."""
    problem = Points(x, y, options)
    return problem.sized("bumps", "count", count, range(1, 16), lambda n: Bumps(n, *problem.box), patience=4)
