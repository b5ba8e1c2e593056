"""The prediction error of a state-space model with several outputs, and its minimum.

The model is one matrix W, with (x⁺, ŷ) = W (x, u, e, trends, pulses). A pulse sets the state at the start of
an experiment. The signals are centred and scaled to unit variance.
"""

from dataclasses import replace

import numpy as np

from siggen.core.checks import Array
from siggen.identify._equation import ending, substitute
from siggen.identify._estimate import Estimate, solve
from siggen.identify._setting import Setting
from siggen.models._linear import Realization
from siggen.models._recursion import TINY, convolve, recur
from siggen.models._statespace import StateSpace


class Innovations:
    """The problem around `guess`, for inputs that act after `nk` samples. Without `noise`, K stays zero."""

    def __init__(self, setting: Setting, guess: Realization, nk: tuple[int, ...], noise: bool) -> None:
        from scipy.linalg import qr

        records, trends = setting.records, setting.trends
        self.setting, self.noise, self.delays = setting, noise, tuple(max(k - 1, 0) for k in nk)
        n, m, p = self.sizes = len(guess[0]), setting.inputs, setting.outputs
        self.u_size, self.y_size = records.u.std(axis=1), records.y.std(axis=1)
        self.y = records.y.T / self.y_size
        self.u = (
            np.column_stack([convolve(np.ones(1), u, k) for u, k in zip(records.u, self.delays, strict=True)])
            / self.u_size
        )
        fixed = [*map(records.trend, trends.names), *(records.levels() if trends.levels else [])]
        pulses = [np.arange(len(records)) == span.start + max(self.delays) for span in records.spans]
        self.extra = np.column_stack([*fixed, *pulses]).astype(float)
        self.blank = np.where(
            records.usable(max(self.delays) + 1, [-1] * p) & ~records.missing, 0.0, np.nan
        ).T

        A, B, C, D, K = guess
        self.W = np.zeros((n + p, n + m + p + self.extra.shape[1]))
        self.W[:, : n + m + p] = np.block([[A, B, K * noise], [C, D * np.equal(nk, 0), np.zeros((p, p))]])
        # What each entry of W is multiplied by to return to the units of the data.
        columns = np.concatenate([np.ones(n), self.u_size, self.y_size, np.ones(self.extra.shape[1])])
        self.units = np.outer(np.concatenate([np.ones(n), self.y_size]), 1 / columns).ravel()
        places = np.arange(self.W.size).reshape(self.W.shape)
        self.entries = np.concatenate([part.ravel() for part in self._matrices(places)])
        allowed = np.ones(self.W.shape, bool)
        allowed[n:, n : n + m], allowed[:n, n + m : n + m + p] = np.equal(nk, 0), noise
        # A change of basis moves W along these directions. The n² entries that best block them stay fixed.
        moves = np.zeros((n, n, *self.W.shape))
        for i in range(n):
            moves[i, :, i] += self.W[:n]
            moves[:, i, :, i] -= self.W[:, :n].T
        allowed.flat[qr(moves.reshape(n * n, -1), mode="r", pivoting=True)[1][: n * n]] = False
        self.free = np.flatnonzero(allowed.flat[self.entries])
        first = n + m + p + len(fixed)
        self.places = np.concatenate(
            [self.entries[self.free], places[n:, n + m + p : first].T.ravel(), places[:n, first:].ravel()]
        )

    def residuals(self, theta: Array) -> Array:
        n, m, p = self.sizes
        self.W.flat[self.places] = theta
        A, _, C, _, K = self._matrices(self.W)
        self.closed = A - K @ C
        if np.abs(np.linalg.eigvals(self.closed)).max() > 1 + (0 if self.noise else 1 / len(self.y)):
            return np.full(self.y.shape, np.inf)
        known = self.u @ self.W[:, n : n + m].T + self.extra @ self.W[:, n + m + p :].T
        push = np.vstack([np.zeros(n), (known[:, :n] + (self.y - known[:, n:]) @ K.T)[:-1]])
        self.x = recur(np.array([np.eye(n), -self.closed]), push + TINY)
        self.e = self.y - known[:, n:] - self.x @ C.T
        return self.e + self.blank

    def jacobian(self, theta: Array) -> Array:
        """At the θ that `residuals` saw last. One transposed filter a signal gives a whole column of W."""
        n, _, p = self.sizes
        C, K = self._matrices(self.W)[2::2]
        rows, columns = np.unravel_index(self.places, self.W.shape)
        result = np.empty((len(rows), len(self.y), p))
        for j, signal in enumerate(np.hstack([self.x, self.u, self.e, self.extra]).T):
            if len(own := np.flatnonzero(columns == j)):
                push = np.append(0.0, signal[:-1])[None, :, None] * C[:, None, :] + TINY
                by_state = recur(np.array([np.eye(n), -self.closed.T]), push.transpose(1, 2, 0)).transpose(
                    1, 0, 2
                )
                for k, i in zip(own, rows[own], strict=True):
                    result[k] = (
                        by_state[i]
                        if i < n
                        else np.outer(signal, np.eye(p)[i - n]) - np.tensordot(K[:, i - n], by_state, 1)
                    )
        return result.transpose(1, 2, 0)

    def minimise(self, iterations: int) -> tuple[StateSpace, Estimate]:
        setting, theta = self.setting, self.W.flat[self.places]
        criterion = replace(setting.criterion, penalty=np.eye(len(self.free), len(theta)))
        missing = setting.records.missing.T
        for _ in range(3 if self.noise and missing.any() else 0):
            theta = solve(self.residuals, self.jacobian, theta, criterion, iterations=2).theta
            self.y = self.y - np.where(missing, self.e, 0.0)  # each missing output becomes its prediction
        found = solve(
            self.residuals,
            self.jacobian,
            theta,
            criterion,
            coloured=not self.noise,
            **ending(self.y.size, iterations),
        )
        return self._reported(found)

    def _reported(self, found: Estimate) -> tuple[StateSpace, Estimate]:
        (n, m, p), setting = self.sizes, self.setting
        records, d = setting.records, len(self.free)
        count = d + p * len(setting.trends.names)
        units = self.units[self.places[:count]]
        theta, covariance = (
            found.theta[:count] * units,
            found.covariance[:count, :count] * np.outer(units, units),
        )
        W = self.W * self.units.reshape(self.W.shape)
        if records.offset:
            A, B, C, D, _ = self._matrices(W)
            settle = np.linalg.pinv(np.eye(n) - A)
            means = np.zeros(W.shape[1])
            means[:n], means[n : n + m] = settle @ B @ records.u_mean, records.u_mean
            for i, through in enumerate(np.hstack([C @ settle, np.eye(p)])):
                slope = np.eye(count)[d + i] - np.outer(through, means).flat[self.places[:count]]
                theta[d + i] += records.y_mean[i] - C[i] @ means[:n] - D[i] @ records.u_mean
                covariance = substitute(covariance, d + i, slope)
        model = StateSpace(
            rate=records.rate,
            inputs=m,
            outputs=p,
            trends=setting.trends.names,
            order=n,
            entries=tuple(W.flat[self.entries].tolist()),
            free=tuple(self.free.tolist()),
            delays=self.delays,
        )
        return model, replace(
            found, theta=theta, covariance=covariance, variance=found.variance * self.y_size**2
        )

    def _matrices(self, W: np.ndarray) -> Realization:
        n, m, p = self.sizes
        return W[:n, :n], W[:n, n : n + m], W[n:, :n], W[n:, n : n + m], W[:n, n + m : n + m + p]
