"""An ODE fit's response to small signals about its state of rest, as functions of the parameters."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigvals, expm

from siggen.core.checks import Array
from siggen.core.errors import ModelError
from siggen.models._jax import kernel

_NEWTON_STEPS = 100


class Linearised:
    """dx/dt = A x + B u, y = C x + D u about the state in which the constant input `rest` holds the plant.

    It has the methods of a linear structure that a report needs. `response` is that of the samples, taken at
    `rate` with the input's `hold`, so that it compares with a measured one up to half the rate.
    """

    def __init__(self, fit: Any, rest: ArrayLike, rate: float, hold: str) -> None:
        self.fit, self.rate, self.hold = fit, rate, hold
        self.rest = np.broadcast_to(np.asarray(rest, float), fit.model.inputs)
        self.continuous = fit.model.equations.rate is None
        self._slopes = _slopes(fit.model.equations)
        self._state = fit.model.x0
        self._state = self._equilibrium(fit.theta)[0]

    def matrices(self, theta: Array) -> tuple[Array, Array, Array, Array]:
        x, slopes = self._equilibrium(theta)
        n = len(x)
        return slopes[:n, :n], slopes[:n, n:], slopes[n:, :n], slopes[n:, n:]

    def poles(self, theta: Array) -> np.ndarray:
        return np.linalg.eigvals(self.matrices(theta)[0])

    def zeros(self, theta: Array) -> Array:
        """From the first input to the first output: where Rosenbrock's system matrix loses rank."""
        A, B, C, D = self.matrices(theta)
        roots = eigvals(np.block([[A, B[:, :1]], [C[:1], D[:1, :1]]]), np.diag([1.0] * len(A) + [0.0]))
        return roots[np.abs(roots) < 1e5 * max(np.abs(np.linalg.eigvals(A)).max(), self.rate)]

    def response(self, theta: Array, hertz: Array) -> Array:
        """Shape (frequencies, outputs, inputs), the fitted delay included."""
        A, B, C, D = self.matrices(theta)
        (n, m), s = B.shape, 2j * np.pi * hertz[:, None, None]
        z = np.exp(s / self.rate)
        at, drive = (s if self.continuous else z), B
        if self.continuous and self.hold != "bandlimited":
            # The state one sample on, from the state, the input, and the input's rise over the sample.
            joint = np.block([[A, B, 0 * B], [np.zeros((2 * m, n)), self.rate * np.eye(2 * m, k=m)]])
            A, level, rise = np.hsplit(expm(joint / self.rate)[:n], [n, n + m])
            at, drive = z, level + (self.hold == "linear") * rise * (z - 1)
        delay = theta[self.fit.names.index("delay")] if self._delay_estimated else self.fit.delay
        return (C @ np.linalg.solve(at * np.eye(n) - A, drive + 0 * at) + D) * np.exp(-s * delay)

    @property
    def _delay_estimated(self) -> bool:
        return "delay" in self.fit.names[len(self.fit.model.names) :]

    def _equilibrium(self, theta: Array) -> tuple[Array, Array]:
        """Newton's method. Least squares leave an integrator's state, which any value suits, where it is."""
        x, own = self._state, theta[: len(self.fit.model.names)]
        for _ in range(_NEWTON_STEPS):
            motion, slopes = self._slopes(x, self.rest, own)
            if not np.isfinite(slopes).all() or not np.isfinite(motion).all():
                raise ModelError("its equations have no finite slope at rest")
            A = slopes[: len(x), : len(x)]
            if not self.continuous:
                motion, A = motion - x, A - np.eye(len(x))
            step = np.linalg.lstsq(A, motion)[0]
            if np.abs(step).max() <= 1e-10 * np.abs(x).max():
                return x, slopes
            x = x - step
        raise ModelError("no state of rest was found")


@functools.lru_cache(maxsize=8)
def _slopes(equations: Any) -> Any:
    def both(xu: Any, theta: Any) -> Any:
        x, u = jnp.split(xu, [len(equations.x0)])
        return jnp.concatenate([equations.derivative(x, u, theta, 0.0), equations.measure(x, u, theta, 0.0)])

    def evaluate(x: Any, u: Any, theta: Any) -> Any:
        return equations.derivative(x, u, theta, 0.0), jax.jacfwd(both)(jnp.concatenate([x, u]), theta)

    return kernel(evaluate)
