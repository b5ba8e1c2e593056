"""Points and a criterion: fitting a family of curves to them, and choosing its size and δ."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array, choice, whole
from siggen.core.errors import FitError, InputError, SiggenError
from siggen.identify._bases import Family, Sized
from siggen.identify._criterion import FOLDS, Strength, checked
from siggen.identify._curve_fit import CurveFit, points
from siggen.identify._descent import Quadratic
from siggen.identify._estimate import Criterion, Estimate, regress, solve
from siggen.identify._fit import findings
from siggen.identify._formula import Formula
from siggen.identify._losses import LossName, Minimax, resolve
from siggen.identify._rows import compress

MOST_NUMBERS = 2 * 10**8  # points times parameters
MOST_TRIED = 400  # parameters of a size that is tried
THINNED = 2000  # points on which the fit of the user's function to ten times as many is started
SMOOTH = 12  # steps: a search that took no more went straight to its minimum, and needs no second opinion
BEYOND = (
    "The standard errors are those of least squares: too wide for bounded noise, too narrow for any other."
)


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


class Points:
    """`start` and `bounds` are those of a user's function; a built-in family finds its own start."""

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
        self.seen, self.strength = np.isfinite(self.y), checked(options.get("regularize", 0.0))
        loss = options.get("loss", "squares")
        self.criterion, self.loss = (
            Criterion(options.get("weights"), options.get("relevance"), loss),
            resolve(loss),
        )
        self.root = self.seen * self.criterion.root(self.y.shape)
        held = options.get("validation")
        self.held = None if held is None else points(*held)
        if self.held and self.held[0].shape[1] != self.x.shape[1]:
            raise InputError(f"The validation points need {self.x.shape[1]} regressors, as the data have.")

    @cached_property
    def folds(self) -> list[Any]:
        """Each fold's rows: every fifth point along the first regressor, or a stretch of time."""
        if self.options.get("coloured"):
            return np.array_split(np.arange(len(self.y)), FOLDS)
        order = np.argsort(self.x[:, 0], kind="stable")
        return [np.sort(order[k::FOLDS]) for k in range(min(FOLDS, len(order)))]

    def sized(
        self,
        family: str,
        name: str,
        size: int | None,
        sizes: Sequence[int],
        build: Callable[[int], Sized],
        patience: int = 6,
    ) -> CurveFit:
        """The fit of `size`, or else the smallest whose validation error is within chance of the least.

        `patience` sizes are tried beyond the best so far.
        """
        errors: dict[int, Array] = {}
        scores: dict[int, float] = {}
        most = MOST_TRIED if self.strength else min(0.7 * self.seen.sum(), MOST_TRIED)
        for n in sizes if size is None else ():
            if scores and (
                len(scores) - np.argmin([*scores.values()]) > patience or len(build(n).names) > most
            ):
                break
            errors[n] = self._tuned(build(n))[1]
            scores[n] = float(errors[n].mean())
        if size is None:
            if math.isinf(min(scores.values())):
                raise InputError(f"{len(self.y)} points are too few to choose the {name}; give it.")
            least, floor = min(errors.values(), key=np.mean), 1e-20 * np.nanmean(self.y**2)
            gaps = ((n, one - least) for n, one in errors.items() if math.isfinite(scores[n]))
            doubt = 1 if build(sizes[0]).linear else 2  # a tunable part can seek out the noise
            size = next(n for n, gap in gaps if gap.mean() <= doubt * gap.std() / math.sqrt(len(gap)) + floor)
        fit = self.result(family, build(whole(size, name, sizes[0], 1000)), {name: size})
        return replace(fit, scores=scores)

    def result(self, name: str, family: Family, orders: Mapping[str, int]) -> CurveFit:
        if len(family.names) * len(self.y) > MOST_NUMBERS:
            raise InputError(
                f"{len(family.names)} parameters at {len(self.y)} points exceed {MOST_NUMBERS:.0e} numbers; "
                "fit a smaller curve."
            )
        delta = self._tuned(family)[0] if self.strength == "auto" else self.strength
        found = self._estimate(family, self.y, delta, final=True)
        remarks = [BEYOND] * isinstance(self.loss, Minimax)
        if missing := int(np.count_nonzero(~self.seen)):
            remarks.append(f"{missing} of the points have no y, and were left out.")
        if isinstance(family, Sized) and family.origin.any():
            origin = ", ".join(f"{value:.15g}" for value in family.origin)
            remarks.append(f"x lies far from zero, so the coefficients are for x counted from {origin}.")
        if delta:
            remarks.append(
                f"Regularised with δ = {delta:.3g}, to an effective dimension of {found.dimension:.1f}. "
                "The standard errors leave out the bias that this brings."
            )
        shared = findings(found, family.names, tuple(remarks))
        return CurveFit(
            family=name, model=family, x=self.x, y=self.y, spread=found.spread, orders=orders, **shared
        )

    def _estimate(
        self, family: Family, y: Array, delta: float, near: Array | None = None, final: bool = False
    ) -> Estimate:
        x, criterion, seen = self.x, replace(self.criterion, regularize=delta), np.isfinite(y)
        how: dict[str, Any] = {"coloured": final and self.options.get("coloured", False)}
        if family.linear:
            return regress(_slopes(family, x), y, criterion, exact=final, **how)

        def residuals(theta: Array) -> Array:
            errors = y - family.values(x, theta)
            return np.where(np.isnan(errors) & seen, np.inf, errors)

        def search(start: Array, scale: Array | None = None) -> Estimate:
            return solve(residuals, lambda at: family.slopes(x, at), start, criterion, scale=scale, **how)

        tries: list[tuple[Array, Array | None]]
        if near is not None:
            tries = [(near, None)]
        elif self.start is not None:  # two measures of a step's length: either can stray from a poor start
            tries = [(self.start, None), (self.start, np.where(self.start != 0, np.abs(self.start), 1.0))]
        else:
            tries = [(start, None) for start in family.starts(x[seen], y[seen])]
        how |= {"bounds": self.bounds, "tolerance": 1e-14, "stall": 1e-2 / len(y) * (not final)}
        by_differences = isinstance(family, Formula) and not family.traced
        if by_differences:
            how["rank"] = 1e-8  # above their error, so that a spare parameter shows as one
        if final and self.start is not None:
            how |= {"tolerance": 1e-20, "iterations": 3000}
            if len(y) > 10 * THINNED:  # a hundredth of a standard error is then many digits
                how["tolerance"] = 1e-4 / len(y)
                if by_differences and (hasty := self._from_some(family, search)):  # JAX would compile twice
                    return hasty
        found, failure = [], FitError()
        for start, scale in tries:
            try:
                found.append(search(start, scale))
            except FitError as error:
                failure = error
            else:
                if self.start is not None and found[0].iterations <= SMOOTH and found[0].weakest > 1e-3:
                    break
        if not found:
            raise failure
        least = min(one.cost for one in found)
        return next(one for one in found if one.cost <= least + 1e-9 * abs(least) + 1e-28 * np.nanmean(y**2))

    def _from_some(self, family: Family, search: Callable[[Array], Estimate]) -> Estimate | None:
        """The minimum, started from that on a few of the points; None unless the two clearly agree."""
        # No period in x lines up with the golden ratio.
        rows = np.sort((np.arange(THINNED) * (5**0.5 - 1) / 2 % 1 * len(self.y)).astype(int))
        with suppress(SiggenError):
            some = Points(self.x[rows], self.y[rows], {}, self.start, self.bounds)
            rough = some._estimate(family, some.y, 0.0)
            if rough.converged and rough.weakest > 1e-3:
                found = search(rough.theta)
                if ((found.theta - rough.theta) ** 2 < 25 * rough.covariance.diagonal()).all():
                    return found
        return None

    def _tuned(self, family: Family) -> tuple[float, Array]:
        """δ as given or as chosen, and the squared errors on the validation points."""
        if self.strength != "auto":
            return self.strength, self._errors(family, self.strength)
        near = np.zeros(len(family.names)) if family.linear else self._estimate(family, self.y, 1e-9).theta
        power = np.mean(np.nan_to_num(family.slopes(self.x, near)) ** 2, axis=0)
        decades = np.log10(power[power > 0])
        tried: dict[float, Array] = {}
        for steps in (np.arange(decades.min() - 10, decades.max() + 2), np.array([-2, -1, 1, 2]) / 3):
            around = min(tried, key=lambda delta: tried[delta].mean(), default=1.0)
            tried |= {delta: self._errors(family, delta) for delta in (around * 10**steps).tolist()}
        return min(tried.items(), key=lambda pair: pair[1].mean())

    def _errors(self, family: Family, delta: float) -> Array:
        """The squared error at each validation point that has a y; infinite if the fit fails."""
        y, root = (self.held[1], np.isfinite(self.held[1])) if self.held else (self.y, self.root)
        errors, fitted = (
            np.full(len(y), np.inf),
            np.count_nonzero(self.root) * (1 if self.held else 1 - 1 / FOLDS),
        )
        if fitted >= len(family.names) * (not delta) + 1:
            with suppress(FitError), np.errstate(all="ignore"):
                unseen = self._unseen(family, delta)
                errors = y - np.where(np.isnan(unseen), self.y[self.seen].mean(), unseen)
        errors = np.abs(errors[root > 0] * root[root > 0])
        # Under a robust loss, outliers must not choose the size.
        with np.errstate(over="ignore"):
            return errors * (errors if not self.loss or isinstance(self.loss, Minimax) else np.median(errors))

    def _unseen(self, family: Family, delta: float) -> Array:
        """The curve at each validation point, as fitted without that point."""
        if family.linear and not (self.held or self.loss):
            return self._unseen_by_sums(family, delta)
        near = self._estimate(family, self.y, delta).theta
        if self.held:
            return family.values(self.held[0], near)
        modelled = np.empty(len(self.y))
        for rows in self.folds:
            rest = self.y.copy()
            rest[rows] = np.nan
            modelled[rows] = family.values(self.x[rows], self._estimate(family, rest, delta, near).theta)
        return modelled

    def _unseen_by_sums(self, family: Family, delta: float) -> Array:
        """The same for linear least squares, in a basis in which each fold's sums lose no digits."""
        order, x, y, root, parts = self._by_fold
        slopes = _slopes(family, x)
        d, strength = slopes.shape[1], delta * np.count_nonzero(root) * (1 - 1 / FOLDS)
        R = np.vstack([compress(slopes, y, root)[0], math.sqrt(strength) * np.eye(d)])
        basis = Quadratic(R, np.zeros(2 * d)).root()
        even = basis.T @ slopes.T
        weighed = even * root
        squares = np.array([weighed[:, rows] @ weighed[:, rows].T for rows in parts])
        moments = np.array([weighed[:, rows] @ y[rows] for rows in parts])
        total = squares.sum(axis=0) + strength * basis.T @ basis + 1e-12 * np.eye(basis.shape[1])
        each = np.linalg.solve(total - squares, (moments.sum(axis=0) - moments)[..., None])[..., 0]
        modelled = np.empty(len(y))
        modelled[order] = np.concatenate([one @ even[:, rows] for one, rows in zip(each, parts, strict=True)])
        return modelled

    @cached_property
    def _by_fold(self) -> tuple[Any, Array, Array, Array, list[slice]]:
        """An order that keeps each fold together; x, weighted y and the root in it; and the folds."""
        order, ends = np.concatenate(self.folds), accumulate(map(len, self.folds), initial=0)
        y = np.where(self.seen, self.y, 0.0) * self.root
        return order, self.x[order], y[order], self.root[order], [slice(*pair) for pair in pairwise(ends)]


def _slopes(family: Family, x: Array) -> Array:
    """The regressors of a linear family."""
    slopes = family.slopes(x, np.zeros(0))
    return slopes if np.isfinite(slopes.sum()) else np.nan_to_num(slopes)
