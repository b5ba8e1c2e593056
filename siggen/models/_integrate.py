"""Integration over one interval, and the choice of a step that is fine enough.

`advance` is plain JAX, so sensitivities are its derivatives: design, simulation and fitting share it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np

from siggen.core.errors import ModelError
from siggen.models._ode import Equations

T = TypeVar("T")

MOST_SUBSTEPS = 2**14


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scheme:
    """How an interval is integrated: `substeps` even steps of the classical Runge-Kutta method.

    Passed as an argument of compiled code, every `substeps` shares one compilation but only forward
    derivatives work. Closed over, reverse derivatives work too.
    """

    substeps: Any = 1


def advance(
    equations: Equations,
    scheme: Scheme,
    x: Any,
    theta: Any,
    drive: Callable[[Any, Any], Any],
    t: Any,
    dt: Any,
) -> Any:
    """The state at t + dt. ``drive(s, x)`` is the input at the fraction s (0 to 1) of the interval."""
    if equations.rate is not None:
        return equations.derivative(x, drive(0.0, x), theta, t)
    h = 1 / scheme.substeps

    def slope(s: Any, x: Any) -> Any:
        return dt * h * equations.derivative(x, drive(s, x), theta, t + s * dt)

    def step(i: Any, x: Any) -> Any:
        s = i * h
        k1 = slope(s, x)
        k2 = slope(s + h / 2, x + k1 / 2)
        k3 = slope(s + h / 2, x + k2 / 2)
        k4 = slope(s + h, x + k3)
        return x + (k1 + 2 * (k2 + k3) + k4) / 6

    if isinstance(scheme.substeps, int) and scheme.substeps == 1:
        return step(0, x)
    return jax.lax.fori_loop(0, scheme.substeps, step, x)


def refine(
    evaluate: Callable[[Scheme], T],
    error: Callable[[T, T], float],
    tolerance: float,
    start: Scheme | None = None,
) -> tuple[Scheme, T]:
    """The coarsest scheme from `start` on whose result is within `tolerance` of that of twice its steps.

    Returns it with the finer result. `error` compares a coarse and a fine result, and is NaN or infinite
    where either has diverged.
    """
    scheme = start or Scheme()
    coarse = evaluate(scheme)
    while scheme.substeps < MOST_SUBSTEPS:
        finer = Scheme(2 * scheme.substeps)
        fine = evaluate(finer)
        with np.errstate(all="ignore"):
            if error(coarse, fine) <= tolerance:
                return scheme, fine
        scheme, coarse = finer, fine
    raise ModelError(
        f"The model diverges, or is too fast to follow with {MOST_SUBSTEPS} steps a sample; "
        "check its equations and ranges, or raise the sample rate."
    )
