"""The error of one output of a continuous-time model, and its minimum.

    e = D (y − Σ G u − trends)

D is 1, or under feedback an autoregression that is fitted alongside. The state of each G at the start of each
experiment is estimated too.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import FitError
from siggen.identify._colour import autoregression
from siggen.identify._descent import Quadratic
from siggen.identify._equation import TINY, ending, substitute
from siggen.identify._estimate import Estimate, solve
from siggen.identify._rows import Lagged, compress
from siggen.identify._setting import Setting
from siggen.models._continuous import Continuous, interpolation
from siggen.models._polynomial import monic
from siggen.models._recursion import convolve, recur

NOISE_ORDER = 10
STEP = 1e-7  # of the finite differences, relative


class _Run(NamedTuple):
    """One input's `total` effect, its `parts` for each b at 1, and the transition matrix."""

    total: Array
    parts: Array
    phi: Array


class Transfer:
    """θ is each input's `channel`, the trends, the levels, the initial states, and then D."""

    def __init__(self, setting: Setting, output: int, channel: Continuous, lag: int) -> None:
        records, trends = setting.records, setting.trends
        self.setting, self.output, self.channel = setting, output, channel
        self.y, self.nd = records.y[output], NOISE_ORDER * setting.loop
        # Inputs are taken about their resting value, which an integrator must not see as a push.
        self.u = records.u + records.offset * (records.u_mean - records.operating)[:, None]
        self.fixed = [*map(records.trend, trends.names), *(records.levels() if trends.levels else [])]
        ahead = interpolation(channel.hold)[0]
        memory = [self.nd if i == output else -1 for i in range(setting.outputs)]
        self.rows = records.usable(lag + 1 + ahead + self.nd, memory)
        for span in records.spans:
            self.rows[max(span.stop - ahead, span.start) : span.stop] = False
        self.blank = np.where(self.rows, 0.0, np.nan)
        self.kicks = [min(span.start + lag + 1 + ahead, span.stop - 1) for span in records.spans]
        m = setting.inputs
        self.cuts = np.cumsum(
            [m * channel.size, len(self.fixed), m * channel.order * len(self.kicks)]
        ).tolist()

    def residuals(self, theta: Array) -> Array:
        own, amounts, states, d = self._split(theta)
        if max(map(self.channel.radius, own)) > 1 + 1 / len(self.y):
            return np.full(len(self.y), np.inf)
        self.runs = list(map(self._run, own, self.u, states))
        self.w = self.y - sum(run.total for run in self.runs) - sum(map(np.multiply, amounts, self.fixed))
        return convolve(monic(d), self.w) + self.blank

    def jacobian(self, theta: Array, linear: bool = False) -> Lagged:
        """At the θ that `residuals` saw last. With `linear`, the columns of poles and dead times are zero."""
        (own, _, states, d), n, rate = self._split(theta), self.channel.order, self.channel.rate
        signals: list[Array] = []
        pulses: list[tuple[Array, int]] = []
        for values, u, state, run in zip(own, self.u, states, self.runs, strict=True):
            pace = max((np.abs(values[:n]) ** (1 / np.arange(1, n + 1))).max(), rate / len(u))
            steps = dict(enumerate(STEP * np.maximum(np.abs(values[:n]), 1e-2 * pace ** np.arange(1.0, n + 1))))
            steps |= {len(values) - 1: STEP * 10 / rate} if self.channel.estimated else {}
            slopes = np.zeros((len(steps), len(u)))
            for slope, (k, step) in zip(slopes, steps.items(), strict=True) if not linear else ():
                slope[:] = (self._run(values + step * np.eye(len(values))[k], u, state).total - run.total) / step
            signals += [*slopes[:n], *run.parts, *slopes[n:]]
            push = np.full((len(u), n), TINY)
            push[0, -1] = 1
            responses = [convolve(monic(d), one) for one in recur(np.array([np.eye(n), -run.phi.T]), push).T]
            pulses += [(response, k) for k in self.kicks for response in responses]
        columns = [(convolve(monic(d), signal) if self.nd else signal, 0) for signal in (*signals, *self.fixed)]
        return Lagged([*columns, *pulses, *[(-self.w, k + 1) for k in range(self.nd)]], len(self.y))

    def minimise(self, guesses: list[Array], iterations: int) -> Estimate:
        """The minimum from the most promising of the `guesses` at the poles and dead times."""
        size, setting = self.channel.size, self.setting
        low = np.full(self.cuts[-1] + self.nd, -np.inf)
        if self.channel.estimated:
            low[size - 1 : self.cuts[0] : size] = 0.0
        criterion = replace(setting.criterion_of(self.output), penalty=np.eye(self.cuts[0], len(low)))
        cost, theta = min(map(self._complete, guesses), key=lambda pair: pair[0])
        if not math.isfinite(cost):
            raise FitError("No stable starting model was found; try other orders, or armax for an unstable plant.")
        finish = ending(len(self.y), iterations) | {"rank": 1e-9}
        return self._reported(
            solve(self.residuals, self.jacobian, theta, criterion, bounds=(low, np.inf), coloured=not self.nd, **finish)
        )

    def _complete(self, guess: Array) -> tuple[float, Array]:
        """The least squared error with these poles and dead times, and the θ that has it."""
        theta = np.concatenate([guess[: self.cuts[0]], np.zeros(self.cuts[-1] - self.cuts[0] + self.nd)])
        if self.nd:
            whitener = autoregression(self.y, self.nd)
            theta[self.cuts[-1] :][: len(whitener) - 1] = whitener[1:]
        errors = np.where(self.rows, self.residuals(theta), 0.0)
        if not np.isfinite(errors.sum()):
            return math.inf, theta
        columns = self.jacobian(theta, linear=True).columns[: self.cuts[-1]]
        best = Quadratic(*compress(Lagged(columns, len(errors)), errors, self.rows.astype(float)))
        theta[: self.cuts[-1]] += best.step()
        return float(errors @ errors - best.target @ best.target), theta

    def _reported(self, found: Estimate) -> Estimate:
        channel, records, d = self.channel, self.setting.records, self.cuts[0]
        count = d + len(self.setting.trends.names)
        theta, covariance = found.theta[:count].copy(), found.covariance[:count, :count]
        if records.offset:
            slope = np.eye(count)[d]
            theta[d] += records.y_mean[self.output]
            for j in np.flatnonzero(records.operating):
                a, b = j * channel.size + channel.order - 1, j * channel.size + channel.order + channel.zeros
                slope[b] = -records.operating[j] / theta[a]
                slope[a] = -slope[b] * theta[b] / theta[a]
                theta[d] += slope[b] * theta[b]
            covariance = substitute(covariance, d, slope)
        return replace(found, theta=theta, covariance=covariance, at_bound=found.at_bound[:count])

    def _split(self, theta: Array) -> tuple[Array, Array, Array, Array]:
        own, amounts, states, d = np.split(theta, self.cuts)
        return own.reshape(len(self.u), -1), amounts, states.reshape(len(self.u), len(self.kicks), -1), d

    def _run(self, values: Array, u: Array, states: Array) -> _Run:
        """G u plus the transients from `states`, which are seen through the last state and so need no b."""
        b, a, delay = self.channel.channel(values, 0, 0)
        phi, gamma, c, direct, first = self.channel.sampled(a, delay, math.floor(delay * self.channel.rate))
        n, ahead = len(phi), max(-first, 0)
        signal = np.append(u, np.zeros(ahead))
        push = np.full((2 if states.any() else 1, len(u), n), TINY)
        for k, taps in enumerate(gamma.T):
            push[0, :, k] += convolve(taps, signal, first + ahead + 1)[ahead:]
        push[1:, self.kicks] = states
        x = recur(np.array([np.eye(n), -phi]), push.transpose(1, 2, 0))
        parts = c @ x[:, :, 0].T
        if direct.any():
            parts[0] += convolve(direct[0], signal, first + ahead)[ahead:]
        return _Run(b @ parts + x[:, -1, 1:].sum(axis=1), parts, phi)
