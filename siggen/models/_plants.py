"""Built-in plants. Each is one `ODE` with ranges, and has true values for simulated benches."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp

from siggen.core.checks import choice
from siggen.models._ode import ODE, Function


class Plant(NamedTuple):
    """A built-in model, the `truth` that simulators use unless told otherwise, and its input `limits`."""

    model: ODE
    truth: dict[str, float]
    limits: tuple[float, float]


def lag(x: Any, u: Any, p: Any, t: Any) -> Any:
    return (p.K * u - x) / p.tau


def resonator(x: Any, u: Any, p: Any, t: Any) -> Any:
    return jnp.array([x[1], p.w**2 * (p.K * u[0] - x[0]) - 2 * p.zeta * p.w * x[1]])


def duffing(x: Any, u: Any, p: Any, t: Any) -> Any:
    return jnp.array([x[1], p.b * u[0] - p.c * x[1] - p.k * x[0] - p.k3 * x[0] ** 3])


def dead_zone(x: Any, u: Any, p: Any, t: Any) -> Any:
    return (p.K * (u - p.d * jnp.tanh(u / p.d)) - x) / p.tau


def saturating(x: Any, u: Any, p: Any, t: Any) -> Any:
    return (p.K * p.s * jnp.tanh(u / p.s) - x) / p.tau


# Each entry: the equations, the number of states, and (low, truth, high) of every parameter.
_LIBRARY: dict[str, tuple[Function, int, dict[str, tuple[float, float, float]]]] = {
    "lag": (lag, 1, {"K": (0.5, 1.3, 2), "tau": (0.5, 0.9, 2)}),
    "resonator": (resonator, 2, {"K": (0.5, 1.1, 2), "w": (5, 6.2, 7), "zeta": (0.03, 0.06, 0.1)}),
    "duffing": (duffing, 2, {"k": (3, 4, 5), "c": (0.8, 1.1, 1.5), "k3": (0.5, 1.2, 2), "b": (1.5, 2, 2.5)}),
    "dead_zone": (dead_zone, 1, {"K": (0.5, 1.3, 2), "tau": (0.5, 0.9, 2), "d": (0.1, 0.22, 0.4)}),
    "saturating": (saturating, 1, {"K": (0.5, 1.3, 2), "tau": (0.5, 0.9, 2), "s": (0.3, 0.45, 0.7)}),
}
PLANTS = tuple(_LIBRARY)


@functools.cache
def plant(name: str) -> Plant:
    """The built-in plant of that name, one of `PLANTS`."""
    f, states, params = _LIBRARY[choice(name, "plant", PLANTS)]
    model = ODE(f, [0.0] * states, {key: (low, high) for key, (low, _, high) in params.items()})
    return Plant(model, {key: float(value) for key, (_, value, _) in params.items()}, (-1.0, 1.0))
