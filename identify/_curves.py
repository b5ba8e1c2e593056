"""Curve fitting: y = g(x, θ) + noise, for the user's g or for a built-in family whose size the data choose."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array, choice, columns, whole
from siggen.core.errors import FitError, InputError
from siggen.identify._bases import Bumps, Family, Formula, Fourier, Powers, Pulses, Rational, Sized
from siggen.identify._criterion import FOLDS, Strength
from siggen.identify._curve_fit import CurveFit, points
from siggen.identify._estimate import Criterion, Estimate, regress, solve
from siggen.identify._fit import findings
from siggen.identify._losses import LossName, Minimax, resolve

MOST_NUMBERS = 2 * 10**8  # points times parameters
PATIENCE = 4  # sizes that are tried beyond the best so far


class CurveOptions(TypedDict, total=False):
    """The keywords that every curve takes. The criterion is (1/N) Σ weight·relevance·loss + δ |θ|².

    - `weights`: the reliability of each point, one over its noise variance, up to a common factor.
    - `relevance`: how much the fit matters at each point.
    - `loss`: "squares", "huber", "cauchy", "l1", "minimax", `Insensitive(epsilon)` or `Likelihood(logpdf)`.
    - `regularize`: δ, or "auto" to choose it on validation data.
    - `validation`: points (x, y) on which the size and δ are chosen; by default fifths of the data in turn.
    - `coloured`: the points are a time series, whose noise may be correlated.
    """

    weights: ArrayLike | None
    relevance: ArrayLike | None
    loss: LossName
    regularize: Strength
    validation: tuple[ArrayLike, ArrayLike] | None
    coloured: bool


def curve(
    x: ArrayLike,
    y: ArrayLike,
    f: Callable[[Any, Any], Any],
    start: ArrayLike | Mapping[str, float],
    bounds: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf),
    **options: Unpack[CurveOptions],
) -> CurveFit:
    """Fit y = f(x, theta) + noise from `start`. `f` is written in jax.numpy, for all points at once.

    `x` has shape (points,) or (points, regressors). The parameters are named ``theta1``, ``theta2``, …, or by
    the keys of `start`; `theta` is a vector either way. `bounds` is (low, high), each a number or a vector.

    >>> import jax.numpy as jnp
    >>> t = np.arange(5.0)
    >>> fit = curve(t, 3 * np.exp(-t / 2), lambda t, p: p[0] * jnp.exp(-t / p[1]), {"size": 1, "tau": 1})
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
    problem = _Problem(x, y, options, first, (low, high))
    return problem.result("curve", Formula(f, names, np.ndim(x) == 1), {})


def polynomial(
    x: ArrayLike, y: ArrayLike, degree: int | None = None, **options: Unpack[CurveOptions]
) -> CurveFit:
    """Fit a polynomial in the columns of `x`, of total `degree`, by default chosen on validation data.

    >>> {name: round(value, 9) for name, value in polynomial([0, 1, 2, 3], [1, 3, 5, 7], 1).params.items()}
    {'1': 1.0, 'x': 2.0}
    """
    problem = _Problem(x, y, options)
    return problem.sized("polynomial", "degree", degree, range(26), lambda n: Powers(n, *problem.box))


def rational(
    x: ArrayLike,
    y: ArrayLike,
    degree: int | None = None,
    below: int | None = None,
    **options: Unpack[CurveOptions],
) -> CurveFit:
    """Fit a polynomial of `degree` over one of degree `below` (the same by default) whose constant is 1."""
    problem = _Problem(x, y, options)
    fixed = None if below is None else whole(below, "below", 0, 100)
    return problem.sized(
        "rational",
        "degree",
        degree,
        range(9),
        lambda n: Rational(n, *problem.box, n if fixed is None else fixed),
    )


def fourier(
    x: ArrayLike,
    y: ArrayLike,
    harmonics: int | None = None,
    period: ArrayLike | None = None,
    **options: Unpack[CurveOptions],
) -> CurveFit:
    """Fit a Fourier series of `period`. By default that is twice the data's span, so the ends need not meet."""
    problem = _Problem(x, y, options)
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
    problem = _Problem(x, y, options)

    def build(n: int) -> Pulses:
        grid = Pulses(n, *problem.box, ())
        return replace(grid, cells=tuple(np.unique(grid.locate(problem.x[np.isfinite(problem.y)])).tolist()))

    return problem.sized(
        "pulses", "cells", cells, np.unique(np.geomspace(1, 400, 28).round().astype(int)).tolist(), build
    )


def bumps(x: ArrayLike, y: ArrayLike, count: int | None = None, **options: Unpack[CurveOptions]) -> CurveFit:
    """Fit a constant and `count` local bell curves, each with its own height, centre and width."""
    problem = _Problem(x, y, options)
    return problem.sized("bumps", "count", count, range(1, 16), lambda n: Bumps(n, *problem.box))


class _Problem:
    """Points and a criterion, to which families are fitted."""

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        options: CurveOptions,
        start: Array | None = None,
        bounds: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf),
    ) -> None:
        for name in options:
            choice(name, "option", CurveOptions.__annotations__)
        (self.x, self.y), self.options, self.start, self.bounds = points(x, y), options, start, bounds
        self.box = tuple(self.x.min(axis=0).tolist()), tuple(self.x.max(axis=0).tolist())
        self.criterion = Criterion(
            options.get("weights"), options.get("relevance"), options.get("loss", "squares")
        )
        held = options.get("validation")
        self.held = None if held is None else points(*held)
        if self.held and self.held[0].shape[1] != self.x.shape[1]:
            raise InputError(f"The validation points need {self.x.shape[1]} regressors, as the data have.")
        # Every fifth point along the first regressor, so that each fold spans the whole curve.
        rank = np.argsort(np.argsort(self.x[:, 0], kind="stable"))
        self.folds = np.arange(len(rank)) * FOLDS // len(rank) if options.get("coloured") else rank % FOLDS

    def sized(
        self, family: str, name: str, size: int | None, sizes: Sequence[int], build: Callable[[int], Sized]
    ) -> CurveFit:
        """The fit of `size`, or else of the smallest size whose validation error is within chance of the least."""
        errors: dict[int, Array] = {}
        for n in sizes if size is None else ():
            scores = [np.nanmean(one) for one in errors.values()]
            if scores and (
                len(scores) - np.argmin(scores) > PATIENCE + 2 * (len(sizes) > 9 and family != "bumps")
                or not self._room(build(n))
            ):
                break
            errors[n] = self._tuned(build(n))[1]
        if size is None:
            least = min(errors.values(), key=np.nanmean)
            if not np.isfinite(np.nanmean(least)):
                raise InputError(f"{len(self.y)} points are too few to choose the {name}; give it.")
            floor = 1e-20 * np.nanmean(self.y**2)
            with np.errstate(invalid="ignore"):
                size = min(
                    n
                    for n, one in errors.items()
                    if np.nanmean(one - least) <= np.nanstd(one - least) / math.sqrt(len(one)) + floor
                )
        fit = self.result(family, build(whole(size, name, sizes[0], 1000)), {name: size})
        return replace(fit, scores={n: float(np.nanmean(one)) for n, one in errors.items()})

    def result(self, name: str, family: Family, orders: Mapping[str, int]) -> CurveFit:
        if len(family.names) * len(self.y) > MOST_NUMBERS:
            raise InputError(
                f"{len(family.names)} parameters at {len(self.y)} points exceed {MOST_NUMBERS:.0e} numbers; fit a smaller curve."
            )
        strength = self.options.get("regularize", 0.0)
        delta = self._tuned(family)[0] if strength == "auto" else strength
        found = self._estimate(family, self.y, delta, final=True)
        missing = int(np.isnan(self.y).sum())
        remarks = [f"{missing} of the points have no y, and were left out."] * bool(missing)
        if delta:
            remarks += [
                f"Regularised with δ = {delta:.3g}, to an effective dimension of {found.dimension:.1f}. The standard errors leave out the bias that this brings."
            ]
        if isinstance(resolve(self.criterion.loss), Minimax):
            remarks += [
                "The standard errors are those of least squares: too wide for bounded noise, too narrow for any other."
            ]
        shared = findings(found, family.names, tuple(remarks))
        return CurveFit(
            family=name, model=family, x=self.x, y=self.y, spread=found.spread, orders=orders, **shared
        )

    def _room(self, family: Family) -> bool:
        most = 400 if self.options.get("regularize") else min(0.7 * np.isfinite(self.y).sum(), 400)
        return len(family.names) <= most

    def _estimate(
        self, family: Family, y: Array, delta: float, near: Array | None = None, final: bool = False
    ) -> Estimate:
        x, criterion = self.x, replace(self.criterion, regularize=delta)
        coloured = final and self.options.get("coloured", False)
        if family.linear:
            return regress(
                np.nan_to_num(family.slopes(x, np.zeros(0))), y, criterion, coloured=coloured, exact=final
            )
        seen = np.isfinite(y)

        def residuals(theta: Array) -> Array:
            errors = y - family.values(x, theta)
            return np.where(np.isnan(errors) & seen, np.inf, errors)

        if near is None and isinstance(family, Sized):
            tries: list[tuple[Array, Array | None]] = [
                (start, None) for start in family.starts(x[seen], y[seen])
            ]
        else:  # two measures of a step's length, since either can lead astray from a poor start
            start = np.asarray(self.start if near is None else near)
            tries = [(start, None), (start, np.where(start != 0, np.abs(start), 1.0))][: 1 + (near is None)]
        finish: dict[str, Any] = (
            {"tolerance": 1e-28, "iterations": 3000, "exact": True}
            if final and self.start is not None
            else {"stall": 1e-2 / len(y) * (not final), "tolerance": 1e-14}
        )
        found, failure = [], None
        for start, scale in tries:
            try:
                found.append(
                    solve(
                        residuals,
                        lambda at: family.slopes(x, at),
                        start,
                        criterion,
                        bounds=self.bounds,
                        coloured=coloured,
                        scale=scale,
                        **finish,
                    )
                )
            except FitError as error:
                failure = error
        if failure and not found:
            raise failure
        least = min(one.cost for one in found)
        return next(one for one in found if one.cost <= least + 1e-9 * abs(least) + 1e-28 * np.nanmean(y**2))

    def _tuned(self, family: Family) -> tuple[float, Array]:
        """δ as given or as chosen, and the squared errors on the validation points."""
        strength = self.options.get("regularize", 0.0)
        if strength != "auto":
            return strength, self._errors(family, strength)
        near = np.zeros(len(family.names)) if family.linear else self._estimate(family, self.y, 1e-9).theta
        power = np.mean(np.nan_to_num(family.slopes(self.x, near)) ** 2, axis=0)
        decades = np.log10(power[power > 0])
        tried: dict[float, Array] = {}
        for deltas in (
            10 ** np.arange(decades.min() - 10, decades.max() + 2),
            10 ** np.array([-0.67, -0.33, 0.33, 0.67]),
        ):
            around = min(tried, key=lambda delta: np.nanmean(tried[delta]), default=1.0)
            tried |= {delta: self._errors(family, delta) for delta in (around * deltas).tolist()}
        return min(tried.items(), key=lambda pair: np.nanmean(pair[1]))

    def _errors(self, family: Family, delta: float) -> Array:
        """The squared error at each validation point, infinite if the family cannot be fitted."""
        with suppress(FitError, _TooFew), np.errstate(all="ignore"):
            if (
                np.isfinite(self.y).sum() * (1 if self.held else 1 - 1 / FOLDS)
                < len(family.names) * (not delta) + 1
            ):
                raise _TooFew
            near = self._estimate(family, self.y, delta).theta
            if self.held:
                (x, y), weights = self.held, 1.0
                modelled = family.values(x, near)
            else:
                y, modelled = self.y, np.empty(len(self.y))
                weights = math.prod(
                    np.ravel(one)
                    for one in (self.criterion.weights, self.criterion.relevance)
                    if one is not None
                )
                for own in (self.folds == k for k in np.unique(self.folds)):
                    theta = self._estimate(family, np.where(own, np.nan, y), delta, near).theta
                    modelled[own] = family.values(self.x[own], theta)
            errors = y - np.where(np.isnan(modelled), np.nanmean(self.y), modelled)
            if resolve(self.criterion.loss) and not isinstance(resolve(self.criterion.loss), Minimax):
                errors = np.sqrt(
                    np.abs(errors) * np.nanmedian(np.abs(errors))
                )  # outliers must not choose the size
            return weights * errors**2
        return np.full(len((self.held or (self.y,))[0]), np.inf)


class _TooFew(Exception):
    """A fold would have fewer points than parameters."""
