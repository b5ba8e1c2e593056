"""What may serve as a design model: an `ODE` or `Discrete`, an ARX structure with ranges, or a fit."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from siggen.core.checks import whole
from siggen.core.errors import InputError, ModelError
from siggen.models._linear import Linear
from siggen.models._ode import Discrete, Function, Model
from siggen.models._polynomial import Orders, Polynomial
from siggen.models._priors import Gaussian


def arx_model(a: Sequence[Any], b: Sequence[Any], rate: float, nk: int = 1) -> Discrete:
    """(1 + a1 q⁻¹ + …) y(t) = (b1 + b2 q⁻¹ + …) u(t − nk) + e(t), with a range or a number for each.

    >>> arx_model(a=[(-0.9, -0.7)], b=[(0.1, 0.3), 0.05], rate=10).names
    ('a1', 'b1')
    """
    orders = Orders((len(a),), (whole(len(b), "The number of b coefficients"),), (whole(nk, "nk", 0),), (0,))
    structure = Polynomial(rate=rate, equations=(orders,))
    return _predictor(structure, dict(zip(structure.names, [*a, *b], strict=True)), direct=nk == 0)


def design_model(given: Any, rate: float | None = None) -> Model:
    """The equations and prior that `given` stands for. A fit's prior is its estimate and covariance."""
    model = given if isinstance(given, Model) else _of_fit(given)
    own = model.equations.rate
    if own is not None and rate is not None and not math.isclose(own, rate, rel_tol=1e-6):
        raise InputError(
            f"The model steps at {own:g} Hz and the signal at {rate:g} Hz; design at the model's rate."
        )
    return model


def _of_fit(fit: Any) -> Model:
    structure = getattr(fit, "model", None)
    if isinstance(structure, Model):
        return structure.with_prior(fit.prior)
    if not isinstance(structure, Linear):
        raise ModelError(f"{fit!r} cannot guide a design; give an ODE, or a fit of an ODE or a linear model.")
    # The input tells nothing about parameters of the noise model or the trends alone, so they stay fixed.
    prior, probes = fit.prior, structure.rate * np.array([0.013, 0.11, 0.37])
    response = structure.response(prior.mean, probes)
    moved = [structure.response(prior.mean + step, probes) for step in np.diag(prior.std)]
    free = np.flatnonzero([not np.allclose(other, response, rtol=1e-11, atol=0) for other in moved])
    params = {name: (0, 1) if i in free else prior.mean[i] for i, name in enumerate(structure.names)}
    model = _predictor(structure, params, direct=bool(np.any(structure.realize(prior.mean)[3])))
    return model.with_prior(Gaussian(prior.mean[free], prior.covariance[np.ix_(free, free)]))


def _predictor(structure: Linear, params: Mapping[str, Any], direct: bool) -> Discrete:
    states = len(structure.realize(np.full(len(params), 0.1))[0])
    step, output = _equations(structure, states, direct)
    return Discrete(
        step, np.zeros(2 * states + structure.outputs), params, structure.rate, output, structure.inputs
    )


@functools.lru_cache(maxsize=32)
def _equations(structure: Linear, states: int, direct: bool) -> tuple[Function, Function]:
    """The plant beside its one-step predictor, whose sensitivity is what a prediction-error fit feels.

    The plant's θ is held still, so only the predictor's output moves with θ. With a `direct` term, that
    output belongs to the sample that has just acted.
    """

    def linear(x: Any, u: Any, p: Any, t: Any) -> Any:
        theta = jnp.array([p[name] for name in structure.names])
        plant, predicted = x[:states], x[states : 2 * states]
        A0, B0, C0, D0, _ = structure.realize(jax.lax.stop_gradient(theta), jnp)
        A, B, C, D, K = structure.realize(theta, jnp)
        expected = C @ predicted + D @ u
        predicted = A @ predicted + B @ u + K @ (C0 @ plant + D0 @ u - expected)
        return jnp.concatenate([A0 @ plant + B0 @ u, predicted, expected if direct else C @ predicted])

    return linear, lambda x, u, p, t: x[2 * states :]
