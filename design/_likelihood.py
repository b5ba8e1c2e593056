"""Measurements that are not normal with a fixed spread, and the general form of the paper's equation 9."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from siggen.models._priors import Uniform

_GAUGE_DRAWS = 2048


@dataclass(frozen=True)
class Likelihood:
    """How one measurement z scatters about the model's output y. Measurements are independent.

    ``log_density(z, y)`` is written with ``jax.numpy``. ``outcomes(y)`` gives evenly spaced values of z that
    cover the distribution; expectations are sums over them.
    """

    log_density: Callable[[Any, Any], Any]
    outcomes: Callable[[Any], Any]

    @staticmethod
    def poisson() -> "Likelihood":
        """Counts whose mean is the output, which must stay above zero."""

        def outcomes(y: Any) -> Any:
            spread = jnp.sqrt(y)
            return jnp.floor(jnp.maximum(y - 8 * spread, 0)) + jnp.ceil(spread / 8) * jnp.arange(160)

        return Likelihood(lambda z, y: z * jnp.log(y) - y - jax.scipy.special.gammaln(z + 1), outcomes)

    @staticmethod
    def normal(std: Callable[[Any], Any]) -> "Likelihood":
        """Normal noise whose standard deviation ``std(y)`` depends on the output."""
        return Likelihood(
            lambda z, y: -(((z - y) / std(y)) ** 2) / 2 - jnp.log(std(y)),
            lambda y: y + std(y) * np.linspace(-8, 8, 257),
        )

    def weights(self, y: Any) -> Any:
        """The root of each measurement's Fisher information about its own y."""
        chance, _, score = jax.vmap(self._table)(y)
        return jnp.sqrt(jnp.sum(chance * score**2, axis=1))

    def gauged(self, gauge: Callable[[Any], Any], y: Any) -> Any:
        """R with RᵀR = E[ξ'(ℓ)² s sᵀ], where s = ∂ℓ/∂y, over a fixed Sobol set of whole outcomes.

        It depends on y alone, so the measure is exactly invariant however coarse the set.
        """
        cube = Uniform(np.zeros(len(y)), np.ones(len(y))).points(max(_GAUGE_DRAWS, 8 * len(y)))

        def draw(y: Any, share: Any) -> tuple[Any, Any]:
            chance, level, score = self._table(y)
            index = jnp.minimum(jnp.searchsorted(jnp.cumsum(chance), share), len(chance) - 1)
            return level[index], score[index]

        level, score = jax.vmap(draw, (0, 1), 1)(y, cube)
        return jax.vmap(jax.grad(gauge))(level.sum(axis=1))[:, None] * score / np.sqrt(len(cube))

    def _table(self, y: Any) -> tuple[Any, Any, Any]:
        """For each outcome: its probability, its log density, and the derivative of that by y."""
        z = jnp.asarray(self.outcomes(y), dtype=float)
        level, score = jax.vmap(jax.value_and_grad(self.log_density, 1), (0, None))(z, y)
        return jax.nn.softmax(level), level, score
