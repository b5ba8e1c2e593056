"""The error of one output of a continuous-time model, and its minimum.

    e = D (y − Σ G u − trends)

D is 1, or under feedback an autoregression that is fitted alongside. The state of each G at the start of each
experiment is estimated too. The offset enters through the first G's denominator, so that it becomes a ramp
where that integrates: a bias of the input.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import FitError
from siggen.identify._colour import autoregression
from siggen.identify._descent import Quadratic
from siggen.identify._equation import UNSTABLE, ending, substitute
from siggen.identify._estimate import Estimate, solve
from siggen.identify._rows import Lagged, compress
from siggen.identify._setting import Setting
from siggen.models._continuous import Continuous, interpolation
from siggen.models._polynomial import monic
from siggen.models._recursion import TINY, convolve, recur

NOISE_ORDER = 10
LEAK = 1e-7  # the least share that an integrator loses over the record
STEP = 1e-7  # of the finite differences, relative


class _Run(NamedTuple):
    """One input's `total` effect, its `parts` for each b at 1, Φ, and the push of a constant through 1/A."""

    total: Array
    parts: Array
    phi: Array
    steady: Array


class Transfer:
    """θ is each input's `channel`, the trends, the levels, the initial states, and then D."""

    def __init__(self, setting: Setting, output: int, channel: Continuous, nk: tuple[int, ...]) -> None:
        records, trends, lag = setting.records, setting.trends, max(nk)
        # The least dead time would move a held input's direct path on by a whole sample.
        self.prompt = np.equal(nk, 0) & (channel.hold == "zoh" and channel.zeros == channel.order)
        self.setting, self.output, self.channel = setting, output, channel
        self.y, self.nd = records.y[output], NOISE_ORDER * setting.by_prediction
        self.u, self.carried = records.u, int(records.offset)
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
        if not (radius := max(map(self.channel.radius, own))) <= 1 + 1 / len(self.y):
            return np.full(len(self.y), np.inf)
        # The samples after which nothing is left of any initial state, even of a repeated pole's.
        self.horizon = int(min(self.kicks[-1] + 100 + 80 / max(1 - radius, 1e-12), len(self.y)))
        self.constants = np.eye(len(own))[0] * amounts[: self.carried].sum()
        self.runs = list(map(self._run, own, self.u, states, self.constants))
        trends = map(np.multiply, amounts[self.carried :], self.fixed[self.carried :])
        self.w = self.y - sum(run.total for run in self.runs) - sum(trends)
        return convolve(monic(d), self.w) + self.blank

    def jacobian(self, theta: Array, linear: bool = False) -> Lagged:
        """At the θ that `residuals` saw last. With `linear`, the columns of poles and dead times are zero."""
        (own, _, states, d), n, samples = self._split(theta), self.channel.order, len(self.y)
        signals: list[Array] = []
        pulses: list[tuple[Array, int]] = []
        fixed = list(self.fixed)

        def whiten(signal: Array) -> Array:
            return convolve(monic(d), signal) if self.nd else signal

        for values, run, *given in zip(own, self.runs, self.u, states, self.constants, strict=True):
            moves = self._moves(values)
            slopes = np.zeros((len(moves), samples))
            for slope, move in zip(slopes, moves, strict=True) if not linear else ():
                slope[:] = (self._run(values + move, *given).total - run.total) / move.sum()
            signals += [*slopes[:n], *run.parts, *slopes[n:]]
            push, responses = np.full((self.horizon, n), TINY), np.zeros((n, samples)).T
            push[0, -1] = 1
            responses[: self.horizon] = recur(np.array([np.eye(n), -run.phi.T]), push)
            if self.carried and run is self.runs[0]:
                fixed[0] = np.cumsum(responses @ run.steady)
            whitened = list(map(whiten, responses.T))
            pulses += [(response, k) for k in self.kicks for response in whitened]
        columns = [(whiten(signal), 0) for signal in (*signals, *fixed)]
        return Lagged([*columns, *pulses, *[(-self.w, k + 1) for k in range(self.nd)]], samples)

    def minimise(self, guesses: list[Array], iterations: int) -> Estimate:
        """The minimum from the most promising of the `guesses` at the poles and dead times."""
        size, setting = self.channel.size, self.setting
        low, high = np.outer([-np.inf, np.inf], np.ones(self.cuts[-1] + self.nd))
        if self.channel.estimated:
            delays = slice(size - 1, self.cuts[0], size)
            low[delays], high[delays] = 0.0, np.where(self.prompt, 0.0, np.inf)
            guesses = [np.minimum(guess[: self.cuts[0]], high[: self.cuts[0]]) for guess in guesses]
        criterion = replace(setting.criterion_of(self.output), penalty=np.eye(self.cuts[0], len(low)))
        cost, theta = min(map(self._complete, guesses), key=lambda pair: pair[0])
        if not math.isfinite(cost):
            raise FitError(UNSTABLE)
        finish = ending(len(self.y), iterations, rank=1e-9)
        return self._reported(
            solve(
                self.residuals,
                self.jacobian,
                theta,
                criterion,
                bounds=(low, high),
                coloured=not self.nd,
                **finish,
            )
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
        best = Quadratic(*compress(Lagged(columns, len(errors)), errors, self.rows))
        theta[: self.cuts[-1]] += best.step()
        return float(errors @ errors - best.target @ best.target), theta

    def _reported(self, found: Estimate) -> Estimate:
        channel, records, d = self.channel, self.setting.records, self.cuts[0]
        count = d + len(self.setting.trends.names)
        theta, covariance = found.theta[:count].copy(), found.covariance[:count, :count]
        if records.offset:
            n, slope = channel.order, np.zeros(count)
            a = n - 1 + channel.size * np.arange(len(self.u))  # the last a and b of each input
            b = a + channel.zeros + 1
            # An exact integrator would make the offset infinite. It gets a leak that no record can show.
            least = LEAK * records.rate / len(self.y) * (np.abs(theta[a - 1]) if n > 1 else 1.0)
            theta[a] = np.where(np.abs(theta[a]) <= least, least + TINY, theta[a])
            shares = (np.eye(len(a))[0] * theta[d] - theta[b] * records.u_mean) / theta[a]
            slope[a], slope[b], slope[d] = -shares / theta[a], -records.u_mean / theta[a], 1 / theta[n - 1]
            theta[d], covariance = (
                records.y_mean[self.output] + shares.sum(),
                substitute(covariance, d, slope),
            )
        # A dead time of zero lies on its bound, which only makes the intervals a little wide.
        return replace(found, theta=theta, covariance=covariance, at_bound=np.zeros(count, bool))

    def _moves(self, values: Array) -> Array:
        """The finite differences of one input's a's and dead time, a row each."""
        n, rate, powers = self.channel.order, self.channel.rate, np.arange(1.0, self.channel.order + 1)
        pace = max((np.abs(values[:n]) ** (1 / powers)).max(), rate / len(self.y))
        sizes = np.zeros(len(values))
        sizes[:n] = np.maximum(np.abs(values[:n]), 1e-2 * pace**powers)
        sizes[-1] = 10 / rate * self.channel.estimated
        return np.diag(STEP * sizes)[sizes > 0]

    def _split(self, theta: Array) -> tuple[Array, Array, Array, Array]:
        own, amounts, states, d = np.split(theta, self.cuts)
        return own.reshape(len(self.u), -1), amounts, states.reshape(len(self.u), len(self.kicks), -1), d

    def _run(self, values: Array, u: Array, states: Array, constant: float) -> _Run:
        """G u, plus what `states` and `constant` add: that is seen in the last state, and needs no b."""
        b, a, delay = self.channel.channel(values, 0, 0)
        phi, gamma, c, direct, first = self.channel.sampled(a, delay, math.floor(delay * self.channel.rate))
        n, ahead = len(phi), max(-first, 0)
        signal = np.append(u, np.zeros(ahead))
        push, step = np.full((len(u), n), TINY), np.array([np.eye(n), -phi])
        for k, taps in enumerate(gamma.T):
            push[:, k] += convolve(taps, signal, first + ahead + 1)[ahead:]
        parts = c @ recur(step, push).T
        if direct.any():
            parts[0] += convolve(direct[0], signal, first + ahead)[ahead:]
        total, steady = b @ parts, gamma.sum(axis=0) * c[-1, -1]
        if constant or states.any():
            push = np.full((self.horizon, n), TINY + constant * steady)
            push[self.kicks] += states
            free = recur(step, push)[:, -1]
            total[: self.horizon] += free
            total[self.horizon :] += free[-1]
        return _Run(total, parts, phi, steady)
