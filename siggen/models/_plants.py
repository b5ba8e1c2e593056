"""Built-in plants. Each is one `ODE` with ranges, and has true values for simulated benches."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp

from siggen.core.checks import choice
from siggen.models._ode import ODE, Function


class Plant(NamedTuple):
    """A built-in model, the `truth` that simulators use unless told otherwise, and its input `limits`.

    `rate` is a sample rate in Hz at which 400 samples show its dynamics.
    """

    model: ODE
    truth: dict[str, float]
    limits: tuple[float, float]
    rate: float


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


def dc_motor(x: Any, u: Any, p: Any, t: Any) -> Any:
    """Volts to speed. The states are the speed (rad/s) and the current (A)."""
    return jnp.array([(p.K * x[1] - p.B * x[0]) / p.J, (u[0] - p.R * x[1] - p.K * x[0]) / p.L])


def loudspeaker(x: Any, u: Any, p: Any, t: Any) -> Any:
    """Volts to current. The states are the current (A), the cone's stroke (m) and its speed (m/s).

    The force factor Bl falls to half at the stroke `xh`.
    """
    factor = p.Bl / (1 + (x[1] / p.xh) ** 2)
    force = factor * x[0] - p.Rm * x[2] - p.k * x[1]
    return jnp.array([(u[0] - p.Re * x[0] - factor * x[2]) / p.Le, x[2], force / p.m])


def friction(x: Any, u: Any, p: Any, t: Any) -> Any:
    """Force to position, against viscous and Coulomb friction. The states are in m and m/s."""
    return jnp.array([x[1], (u[0] - p.Fv * x[1] - p.Fc * jnp.tanh(x[1] / p.v0)) / p.M])


def tanks(x: Any, u: Any, p: Any, t: Any) -> Any:
    """A pump's share of full flow to the lower of two levels. The states are the lower and the upper (m).

    The outflow goes with the root of the level, and in proportion to it below about `h0`.
    """
    root = x / jnp.sqrt(jnp.sqrt(x**2 + p.h0**2))
    return jnp.array([p.a1 * root[1] - p.a2 * root[0], p.b * u[0] - p.a1 * root[1]])


def heater(x: Any, u: Any, p: Any, t: Any) -> Any:
    """Watts to temperature. The states are the heater's and its block's rise over ambient (K)."""
    flow = p.G1 * (x[0] - x[1])
    return jnp.array([(u[0] - flow) / p.C1, (flow - p.G2 * x[1]) / p.C2])


class _Entry(NamedTuple):
    """A free parameter is (low, truth, high), and a known one a number."""

    f: Function
    states: int
    params: dict[str, Any]
    units: dict[str, str]
    rate: float = 20.0
    limits: tuple[float, float] = (-1.0, 1.0)


_LAG = {"K": (0.5, 1.3, 2), "tau": (0.5, 0.9, 2)}
_ENTRIES = (
    _Entry(lag, 1, _LAG, {"tau": "s"}),
    _Entry(resonator, 2, {"K": (0.5, 1.1, 2), "w": (5, 6.2, 7), "zeta": (0.03, 0.06, 0.1)}, {"w": "rad/s"}),
    _Entry(
        duffing,
        2,
        {"k": (3, 4, 5), "c": (0.8, 1.1, 1.5), "k3": (0.5, 1.2, 2), "b": (1.5, 2, 2.5)},
        {"k": "1/s²", "c": "1/s"},
    ),
    _Entry(dead_zone, 1, _LAG | {"d": (0.1, 0.22, 0.4)}, {"tau": "s"}),
    _Entry(saturating, 1, _LAG | {"s": (0.3, 0.45, 0.7)}, {"tau": "s"}),
    _Entry(
        dc_motor,
        2,
        {"K": (0.3, 0.5, 0.8), "J": (0.02, 0.04, 0.08), "L": (0.03, 0.06, 0.12), "R": 2, "B": 0.01},
        {"K": "N·m/A", "J": "kg·m²", "L": "H", "R": "Ω", "B": "N·m·s"},
        rate=100.0,
    ),
    _Entry(
        loudspeaker,
        3,
        {
            "Re": (3, 3.6, 5),
            "Le": (5e-4, 9e-4, 2e-3),
            "Bl": (3, 4.5, 6),
            "k": (800, 1300, 2000),
            "Rm": (0.5, 0.9, 2),
            "m": 0.01,
            "xh": 3e-3,
        },
        {"Re": "Ω", "Le": "H", "Bl": "N/A", "k": "N/m", "Rm": "N·s/m", "m": "kg", "xh": "m"},
        rate=2000.0,
    ),
    _Entry(
        friction,
        2,
        {"M": (0.5, 1.1, 2), "Fv": (0.5, 1.4, 2), "Fc": (0.05, 0.15, 0.3), "v0": 0.01},
        {"M": "kg", "Fv": "N·s/m", "Fc": "N", "v0": "m/s"},
    ),
    _Entry(
        tanks,
        2,
        {"a1": (0.05, 0.08, 0.15), "a2": (0.05, 0.1, 0.15), "b": (0.05, 0.11, 0.15), "h0": 0.01},
        {"a1": "√m/s", "a2": "√m/s", "b": "m/s", "h0": "m"},
        rate=1.0,
        limits=(0.0, 1.0),
    ),
    _Entry(
        heater,
        2,
        {"C1": (1, 2.2, 4), "C2": (10, 18, 40), "G1": (0.5, 0.9, 2), "G2": (0.2, 0.45, 0.8)},
        {"C1": "J/K", "C2": "J/K", "G1": "W/K", "G2": "W/K"},
        rate=2.0,
        limits=(0.0, 1.0),
    ),
)
PLANTS = tuple(entry.f.__name__ for entry in _ENTRIES)


@functools.cache
def plant(name: str) -> Plant:
    """The built-in plant of that name, one of `PLANTS`. Its output is its first state.

    >>> plant("lag").truth
    {'K': 1.3, 'tau': 0.9}
    """
    f, states, params, units, rate, limits = _ENTRIES[PLANTS.index(choice(name, "plant", PLANTS))]
    free = {key: given for key, given in params.items() if isinstance(given, tuple)}
    ranges = {key: (low, high) for key, (low, _, high) in free.items()}
    model = ODE(f, [0.0] * states, params | ranges, units=units)
    return Plant(model, {key: float(truth) for key, (_, truth, _) in free.items()}, limits, rate)
