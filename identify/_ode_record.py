"""How a stored fit names its model, and knows it again, without holding code."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import ModelError
from siggen.models import PLANTS, Model, Prior, plant
from siggen.models._jax import float64


def describe(model: Model, theta: Array, states: Array) -> dict[str, Any]:
    """The model's name, its ranges and its fingerprint, in JSON types."""
    built_in = model.name in PLANTS and _same_code(model, plant(model.name).model)
    params = {
        name: [float(given.low[0]), float(given.high[0])] if isinstance(given, Prior) else given
        for name, given in model.params.items()
    }
    return {
        "name": model.name,
        "built_in": built_in,
        "params": params,
        "free": list(model.names),
        "fingerprint": _fingerprint(model, theta, states).tolist(),
    }


def recognise(
    description: Mapping[str, Any], model: Model | None, theta: Array, states: Array
) -> Model | None:
    """The model that was described: the user's if it is the same one, a built-in one, or else None."""
    if model is None:
        return (
            plant(description["name"]).model.fix(**description["params"]) if description["built_in"] else None
        )
    stored = np.array(description["fingerprint"])
    alike = list(model.names) == list(description["free"]) and len(model.x0) == states.shape[1]
    if (
        not alike
        or (now := _fingerprint(model, theta, states)).shape != stored.shape
        or not np.allclose(now, stored, rtol=1e-9, atol=1e-12 * np.abs(stored).max())
    ):
        raise ModelError(
            f"The model {model.name} is not the {description['name']} that this fit was made with: its "
            "equations, x0 or fixed parameters differ. Pass the original, or fit again."
        )
    return model


def _same_code(one: Model, other: Model) -> bool:
    a, b = one.equations, other.equations
    return (a.f, a.output, a.x0, a.inputs, a.rate) == (b.f, b.output, b.x0, b.inputs, b.rate)


@float64
def _fingerprint(model: Model, theta: Array, states: Array) -> Array:
    """The equations' values at a few points. Unlike a hash of their text, these survive reformatting."""
    equations, theta = model.equations, theta[: len(model.names)]
    values = [model.x0]
    for k, x in enumerate(states):
        u = np.sin(1.0 + k + 7 * np.arange(model.inputs))
        values += [np.asarray(f(x, u, theta, 0.3 * k)) for f in (equations.derivative, equations.measure)]
    return np.nan_to_num(np.concatenate(values), posinf=0, neginf=0)
