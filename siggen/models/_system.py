"""A linear model with numbers in it, in the one form that serves every linear structure:

    P(q) z(t) = U(q) u(t) + constant + drift·t + E(q) e(t)

z holds any inner signals and then the outputs y; e is the error of the one-step prediction of y.
"""

from dataclasses import dataclass

import numpy as np

from siggen.core.checks import Array
from siggen.models._recursion import convolve, recur


@dataclass(frozen=True, eq=False)
class System:
    """`P` (lags, n, n) and `E` (lags, n, outputs), with P[0] unit lower triangular and E[0] its last columns.

    `U` has a delay in samples and coefficients (lags, n) for each input. A negative delay looks ahead, as
    a band-limited input needs. `constant` and `drift` (a sample) have shape (n,).
    """

    P: Array
    E: Array
    U: list[tuple[int, Array]]
    constant: Array
    drift: Array

    @property
    def outputs(self) -> int:
        return self.E.shape[2]

    @property
    def ahead(self) -> int:
        """The samples by which the outputs depend on later inputs."""
        return max(0, *(-delay for delay, _ in self.U))

    def steady(self, u: Array, y: Array | None = None) -> Array:
        """z at rest under the constant input `u`. A plant that integrates may rest anywhere: give its `y`."""
        total, push = self.P.sum(axis=0), self._push(u)
        if y is None:
            return np.linalg.solve(total, push)
        inner, outer = total[:, : -self.outputs], total[:, -self.outputs :]
        return np.concatenate([np.linalg.lstsq(inner, push - outer @ y)[0], y])

    def forcing(self, u: Array, rest_u: Array, rest_z: Array) -> Array:
        """The right-hand side without e, for z − `rest_z`, after a past at `rest_u` and `rest_z`.

        `u` goes on for `ahead` samples more than the result.
        """
        samples = len(u) - self.ahead
        total = np.empty((len(self.constant), samples))
        total[:] = (self._push(rest_u) - self.P.sum(axis=0) @ rest_z)[:, None]
        if self.drift.any():
            total += np.outer(self.drift, np.arange(samples))
        for signal, (delay, coefficients) in zip((u - rest_u).T, self.U, strict=True):
            for row in np.flatnonzero(coefficients.any(axis=0)):
                total[row] += convolve(coefficients[:, row], signal, delay + self.ahead)[self.ahead :]
        return total.T

    def run(self, forcing: Array) -> Array:
        """The outputs with no noise. `forcing` may have one more axis, of separate runs."""
        return recur(self.P, forcing)[:, -self.outputs :]

    def innovations(self, forcing: Array, y: Array) -> tuple[Array, Array]:
        """e, and y with each missing sample replaced by its prediction, where e is zero."""
        missing, p = np.isnan(y), self.outputs
        known = forcing - _apply(self.P[:, :, -p:], np.where(missing, 0.0, y))
        swapped = (
            np.hstack([np.zeros((len(y), len(self.constant) - p), bool), missing]) if missing.any() else None
        )
        solved = recur(np.concatenate([self.P[:, :, :-p], self.E], axis=2), known, self.P, swapped)[:, -p:]
        return np.where(missing, 0.0, -solved), np.where(missing, solved, y)

    def predict(self, forcing: Array, y: Array, steps: int) -> Array:
        """y(t) less the part that the last `steps` innovations add to it."""
        errors, filled = self.innovations(forcing, y)
        pulse = np.zeros((min(steps, len(y)), *self.E.shape[1:]))
        pulse[: len(self.E)] = self.E[: len(pulse)]
        return filled - _apply(self.run(pulse), errors)

    def transients(self, count: int) -> Array:
        """Forcings (samples, n, kinds) within the first `count` samples that any unknown past amounts to."""
        reach = [np.abs(self.P).sum(axis=2)]
        reach += [np.pad(np.abs(part), ((max(k, 0), 0), (0, 0)))[max(-k, 0) :] for k, part in self.U]
        memory = np.max(
            [(np.arange(len(part))[:, None] * (part > 0)).max(axis=0, initial=0) for part in reach], axis=0
        )
        times, rows = np.nonzero(np.arange(count)[:, None] < memory)
        kicks = np.zeros((times.max(initial=0) + 1, len(memory), len(times)))
        kicks[times, rows, np.arange(len(times))] = 1
        return kicks

    def response(self, cycles: Array) -> Array:
        """The frequency response (frequencies, outputs, inputs) at `cycles` a sample."""

        def at(polynomial: Array, delay: int = 0) -> Array:
            turns = np.exp(-2j * np.pi * np.outer(cycles, delay + np.arange(len(polynomial))))
            return np.tensordot(turns, polynomial, 1)

        right = np.stack([at(coefficients, delay) for delay, coefficients in self.U], axis=2)
        return np.asarray(np.linalg.solve(at(self.P), right)[:, -self.outputs :])

    def _push(self, u: Array) -> Array:
        return self.constant + u @ np.array([coefficients.sum(axis=0) for _, coefficients in self.U])


def _apply(polynomial: Array, signals: Array) -> Array:
    """M(q) x for a matrix polynomial (lags, rows, columns) and signals (samples, columns)."""
    result = np.zeros((polynomial.shape[1], len(signals)))
    for row, column in np.argwhere(polynomial.any(axis=0)):
        result[row] += convolve(polynomial[:, row, column], signals[:, column])
    return result.T
