"""The prediction error of one output of a polynomial model, and its minimum.

    e = D/C (A y − Σ B/F u − trends)

The data are centred, and the experiments lie end to end. The states of 1/F and 1/C at the start of each
experiment are estimated too, as pulses into those filters. Every column of the Jacobian is a delayed copy of
a few filtered signals.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.core.errors import FitError
from siggen.identify._descent import Quadratic
from siggen.identify._estimate import Criterion, Estimate, regress, solve
from siggen.identify._records import Records
from siggen.identify._rows import Lagged, compress
from siggen.models._polynomial import Orders, monic
from siggen.models._recursion import TINY, convolve, recur, stable

ITERATIONS = 300
HASTY = 30  # iterations for a model that is only being tried
UNSTABLE = "No stable starting model was found; try other orders, or armax for an unstable plant."


def ending(samples: int, iterations: int, rank: float = 1e-11) -> dict[str, Any]:
    """When to end a search: a hundredth of a standard error from the minimum, or when χ² has all but stopped.

    A model that is only being tried needs its χ² to no better than 1.
    """
    near, stall = (0.03, 1.0) if iterations == HASTY else (1e-4, 0.1)
    return {"tolerance": near / samples, "stall": stall / samples, "iterations": iterations, "rank": rank}


class Trends(NamedTuple):
    """The `names` of the reported trends, and whether each experiment has its own level."""

    names: tuple[str, ...]
    levels: bool = False


class Equation:
    """θ is the polynomials' coefficients, the trends, the levels, and then the initial states."""

    def __init__(self, records: Records, output: int, orders: Orders, trends: Trends) -> None:
        self.records, self.output, self.orders, self.trends = records, output, orders, trends
        n = orders
        self.y = list(records.y)
        self.fixed = [*map(records.trend, trends.names), *(records.levels() if trends.levels else [])]
        settled = max(*n.na, *(nk + nb - 1 for nk, nb in zip(n.nk, n.nb, strict=True)), 0)
        memory = [na + n.nd if na or i == output else -1 for i, na in enumerate(n.na)]
        self.rows = records.usable(settled + n.nd, memory)
        self.blank = np.where(self.rows, 0.0, np.nan)

        def pulses(first: int, count: int) -> list[int]:
            spans = records.spans if count else ()
            return [
                k
                for span in spans
                for k in range(span.start + first, min(span.start + first + count, span.stop))
            ]

        self.kicks = [pulses(settled, nf) for nf in n.nf] + [pulses(settled + n.nd, n.nc)]
        self.cuts = np.cumsum([n.size, len(self.fixed), *map(len, self.kicks)]).tolist()
        # The offset enters through the first F, so that it stays finite when that F integrates.
        self.carrier = next((j for j, nf in enumerate(n.nf) if nf), None) if trends.names else None

    def residuals(self, theta: Array) -> Array:
        a, b, c, d, f = self.orders.split(theta)
        amounts, *states = (theta[first:last] for first, last in pairwise(self.cuts))
        self.C, self.D, self.F = monic(c), monic(d), [monic(tail) for tail in f]
        if not (stable(self.C) and all(stable(F, 1 + 1 / len(self.blank)) for F in self.F)):
            return np.full(len(self.blank), np.inf)
        self.w = self.y[self.output].copy()
        for tail, y in zip(a, self.y, strict=True):
            if len(tail):
                self.w += convolve(tail, y, 1)
        for amount, signal in list(zip(amounts, self.fixed, strict=True))[self.carrier is not None :]:
            self.w -= amount * signal
        self.x = []
        for j, u in enumerate(self.records.u):
            push = convolve(b[j], u, self.orders.nk[j]) + (amounts[0] if j == self.carrier else TINY)
            push[self.kicks[j]] += states[j]
            self.x.append(recur(self.F[j], push))
            self.w -= self.x[j]
        push = convolve(self.D, self.w)
        push[self.kicks[-1]] -= states[-1]
        self.e = recur(self.C, push)
        return self.e + self.blank

    def jacobian(self, _: Array, linear: bool = False) -> Lagged:
        """At the θ that `residuals` saw last. With `linear`, the columns of A, C, D and F are left out."""
        n, samples = self.orders, len(self.blank)
        if linear:
            n = n._replace(na=(0,) * len(n.na), nc=0, nd=0, nf=(0,) * len(n.nf))

        def whiten(signal: Array) -> Array:
            return recur(self.C, convolve(self.D, signal) if self.orders.nd else signal)

        def lags(signal: Array, count: int, first: int = 1) -> list[tuple[Array, int]]:
            return [(signal, first + k) for k in range(count)]

        columns: list[tuple[Array, int]] = []
        for y, na in zip(self.y, n.na, strict=True):
            columns += lags(-whiten(y), na) if na else []
        for u, F, nb, nk in zip(self.records.u, self.F, n.nb, n.nk, strict=True):
            columns += lags(whiten(recur(F, u)), nb, nk)
        columns += lags(recur(self.C, self.e), n.nc) if n.nc else []
        columns += lags(-recur(self.C, self.w), n.nd) if n.nd else []
        for x, F, nf in zip(self.x, self.F, n.nf, strict=True):
            columns += lags(-whiten(recur(F, x)), nf) if nf else []
        for k, signal in enumerate(self.fixed):
            columns.append(
                (whiten(signal if k or self.carrier is None else recur(self.F[self.carrier], signal)), 0)
            )
        if any(self.kicks):
            pulse = np.full(samples, TINY)
            pulse[0] = 1
            for F, times in zip([*self.F, None], self.kicks, strict=True):
                response = (
                    (recur(self.C, pulse) if F is None else whiten(recur(F, pulse))) if times else pulse
                )
                columns += [(response, time) for time in times]
        return Lagged(columns, samples)

    def regress(self, criterion: Criterion, coloured: bool) -> Estimate:
        """The minimum where there is no C, D or F, and the error is linear in θ."""
        target = self.y[self.output] + self.blank
        return self.reported(regress(self.regressors(), target, self.confined(criterion), coloured=coloured))

    def regressors(self, signals: Array | None = None, whitener: Array | None = None) -> Lagged:
        """The columns of A, B and the trends where there is no C, D or F.

        `signals` (outputs and then inputs) may stand in for the records', and `whitener` may filter them.
        """
        n, p = self.orders, len(self.y)
        given = [*self.y, *self.records.u] if signals is None else list(signals)
        sources = [*map(np.negative, given[:p]), *given[p:], *self.fixed]
        if whitener is not None:
            sources = [convolve(whitener, signal) for signal in sources]
        lags = [range(1, na + 1) for na in n.na] + [
            range(nk, nk + nb) for nk, nb in zip(n.nk, n.nb, strict=True)
        ]
        lags += [range(1)] * len(self.fixed)
        return Lagged(
            [(signal, k) for signal, own in zip(sources, lags, strict=True) for k in own], len(self.blank)
        )

    def complete(self, coefficients: Array) -> tuple[float, Array]:
        """The least mean square error with these A, C, D and F, and the θ that has it."""
        theta = np.concatenate([coefficients, np.zeros(self.cuts[-1] - len(coefficients))])
        errors = np.where(self.rows, self.residuals(theta), 0.0)
        if not np.isfinite(errors.sum()):
            return np.inf, theta
        linear = [
            *np.concatenate(self.orders.split(np.arange(len(theta))).b),
            *range(self.cuts[0], len(theta)),
        ]
        if not linear:
            return float(errors @ errors), theta
        best = Quadratic(*compress(self.jacobian(theta, linear=True), errors, self.rows))
        theta[linear] += best.step()
        return float(errors @ errors - best.target @ best.target) / max(self.rows.sum(), 1), theta

    def minimise(
        self,
        theta: Array,
        criterion: Criterion,
        coloured: bool,
        iterations: int = ITERATIONS,
        goal: float = np.inf,
    ) -> Estimate:
        criterion = self.confined(criterion)
        for _ in range(3 if self.orders.nc and self.records.missing[self.output].any() else 0):
            self._refill(theta)
            theta = solve(self.residuals, self.jacobian, theta, criterion, iterations=5).theta
        search = partial(solve, self.residuals, self.jacobian, criterion=criterion, coloured=coloured)
        found = search(theta, goal=goal, **ending(len(self.blank), iterations))
        if iterations != HASTY and not found.delta and np.isfinite(found.covariance).all():
            for places in self.orders.split(np.arange(len(theta))).f:
                with suppress(FitError):
                    found = widened(found, places, lambda at: search(at, iterations=0))
        return self.reported(found)

    def reported(self, estimate: Estimate) -> Estimate:
        """The coefficients and the trends, with the offset for the data as they were given."""
        size, count = self.orders.size, self.orders.size + len(self.trends.names)
        theta, covariance = estimate.theta[:count].copy(), estimate.covariance[:count, :count]
        if self.trends.names:
            records, (a, b, _, _, f) = self.records, self.orders.split(theta)
            slope = np.zeros(count)
            by = self.orders.split(slope)
            offset, slope[size] = records.y_mean[self.output] + theta[size] * (self.carrier is None), 1.0
            for i, mean in enumerate(records.y_mean):
                offset += a[i].sum() * mean
                by.a[i][:] = mean
            for j, mean in enumerate(records.u_mean):
                total = (1 + f[j].sum()) or TINY
                share = (theta[size] * (j == self.carrier) - b[j].sum() * mean) / total
                offset += share
                by.b[j][:], by.f[j][:] = -mean / total, -share / total
                slope[size] /= total if j == self.carrier else 1.0
            theta[size], covariance = offset, substitute(covariance, size, slope)
        return replace(estimate, theta=theta, covariance=covariance, at_bound=estimate.at_bound[:count])

    def confined(self, criterion: Criterion) -> Criterion:
        """`criterion` with its penalty on the polynomials only."""
        if not criterion.regularize:
            return criterion
        penalty = np.eye(self.orders.size) if criterion.penalty is None else criterion.penalty
        return replace(criterion, penalty=np.pad(penalty, ((0, 0), (0, self.cuts[-1] - self.orders.size))))

    def _refill(self, theta: Array) -> None:
        """Replace the missing outputs, which 1/C would spread, by their predictions."""
        self.residuals(theta)
        missing, y = self.records.missing[self.output], self.records.y[self.output]
        direct = np.convolve(self.D, monic(self.orders.split(theta).a[self.output]))
        lags = max(len(direct), len(self.C))
        C, other = (np.pad(one, (0, lags - len(one))).reshape(-1, 1, 1) for one in (self.C, direct))
        solved = recur(C, convolve(self.C, self.e)[:, None], other, missing[:, None])[:, 0]
        filled = np.where(missing, np.nan_to_num(self.y[self.output] - solved), y)
        self.y[self.output] = filled.clip(y.min() - np.ptp(y), y.max() + np.ptp(y))


def widened(found: Estimate, places: NDArray[np.intp], assess: Callable[[Array], Estimate]) -> Estimate:
    """Allow for a loosely known slow pole of the F whose coefficients are at `places` in θ.

    An estimate that errs towards the unit circle also gets too small a standard error. If that changes by
    the share g over one standard error, a 95% interval must be about 1 + 6 g² times as wide to cover 95%.
    """
    towards = found.covariance[:, places].sum(axis=1)
    doubt, std = np.sqrt(np.abs(towards[places].sum())), np.sqrt(found.covariance.diagonal())
    if doubt <= 0.05 * abs(1 + found.theta[places].sum()) or not std.all():
        return found
    there = np.sqrt(assess(found.theta + towards / doubt).covariance.diagonal())
    factors = 1 + 6 * ((there / std - 1).clip(max=0.35) * towards / doubt / std) ** 2
    return replace(found, covariance=found.covariance * np.outer(factors, factors))


def substitute(covariance: Array, place: int, slope: Array) -> Array:
    """The covariance once parameter `place` is replaced by a function of θ with the gradient `slope`."""
    unknown = np.isinf(covariance)
    result = np.where(unknown, 0.0, covariance)
    result[place] = result[:, place] = row = result @ slope
    result[place, place] = np.inf if slope[unknown.diagonal()].any() else row @ slope
    return np.where(unknown, np.inf, result)
