"""Scores of an information matrix M. A score higher by s stands for exp(s) times less bench time."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from siggen.design._matrices import diagonal, inverse, product

CRITERIA = ("D", "A", "E", "trace", "relative")

# A largest value is smoothed into the norm of order 2**_SQUARINGS, so that it has a gradient at a tie.
_SQUARINGS = 6


class Criterion(NamedTuple):
    """`name` is one of `CRITERIA`; `chosen` are the indices of the parameters that count."""

    name: str
    chosen: tuple[int, ...]

    def score(self, information: Any, theta: Any) -> Any:
        """With C the chosen block of M⁻¹, minus the log of: D, its determinant's d-th root; A, its mean
        diagonal; E, its largest eigenvalue; relative, its largest C[i, i] / θ[i]². For trace, the log of
        the mean diagonal of C⁻¹.
        """
        count = len(self.chosen)
        covariance, log_det = inverse(information)
        if count < len(theta):
            covariance = jnp.array([[covariance[i, j] for j in self.chosen] for i in self.chosen])
            information, log_det = inverse(covariance)
            log_det = -log_det
        if self.name == "D":
            return log_det / count
        if self.name == "trace":
            return jnp.log(diagonal(information).mean())
        if self.name == "A":
            return -jnp.log(diagonal(covariance).mean())
        if self.name == "relative":
            logs = jnp.log(diagonal(covariance) / jnp.array([theta[i] for i in self.chosen]) ** 2)
            return -jax.nn.logsumexp(2**_SQUARINGS * logs) / 2**_SQUARINGS
        return -_log_largest_eigenvalue(covariance)


def _log_largest_eigenvalue(matrix: Any) -> Any:
    total = 0.0
    for i in range(_SQUARINGS + 1):
        trace = diagonal(matrix).sum()
        total += jnp.log(trace) / 2**i
        matrix = product(matrix / trace, matrix / trace)
    return total
