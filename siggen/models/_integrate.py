"""Integration over one interval, and the choice of a method and a step that are good enough.

`advance` is plain JAX, so sensitivities are its derivatives: design, simulation and fitting share it.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from siggen.core.errors import ModelError
from siggen.models import _rosenbrock
from siggen.models._ode import Equations

T = TypeVar("T")

MOST_SUBSTEPS = 2**12
_STIFF = 32  # explicit steps a sample; a model that blows up with twice as many may be stiff
_IMPLICIT_COST = 8  # explicit steps that take as long as an implicit one


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scheme:
    """How an interval is integrated: `substeps` even steps of Runge-Kutta, or of RODAS if `implicit`.

    Passed as an argument of compiled code, every `substeps` shares one compilation but only forward
    derivatives work. Closed over, reverse derivatives work too.
    """

    substeps: Any = 1
    implicit: bool = field(default=False, metadata={"static": True})

    @property
    def cost(self) -> int:
        """The work of one interval, in explicit steps."""
        return self.substeps * (_IMPLICIT_COST if self.implicit else 1)

    def coarser(self) -> "Scheme":
        """Where `refine` should start for a task like the one that gave this scheme."""
        return replace(self, substeps=max(1, self.substeps // 4))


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
    h, method = 1 / scheme.substeps, _rosenbrock.step if scheme.implicit else _runge_kutta

    def slope(s: Any, x: Any) -> Any:
        return dt * _traced(equations)(x, drive(s, x), theta, t + s * dt)

    if isinstance(scheme.substeps, int) and scheme.substeps == 1:
        end = method(slope, 0.0, h, x)
    else:
        end = jax.lax.fori_loop(0, scheme.substeps, lambda i, x: method(slope, i * h, h, x), x)
    if scheme.implicit:
        return end * jnp.where(_rosenbrock.misses_ringing(slope, h, x), jnp.nan, 1.0)
    return end


@functools.lru_cache(maxsize=64)
def _traced(equations: Equations) -> Callable[..., Any]:
    """dx/dt, which is then traced and differentiated once for all the stages of a step."""
    return jax.jit(equations.derivative)


def _runge_kutta(slope: Callable[[Any, Any], Any], s: Any, h: Any, x: Any) -> Any:
    k1 = slope(s, x)
    k2 = slope(s + h / 2, x + h / 2 * k1)
    k3 = slope(s + h / 2, x + h / 2 * k2)
    k4 = slope(s + h, x + h * k3)
    return x + h / 6 * (k1 + 2 * (k2 + k3) + k4)


@dataclass
class _Ladder(Generic[T]):
    """One method's results at ever finer steps, with the errors between neighbours."""

    scheme: Scheme
    result: T | None = None
    errors: list[float] = field(default_factory=lambda: [math.nan])

    def meets(self, tolerance: float, substeps: int) -> bool:
        before, error = self.errors[-2:]
        if substeps >= 256 and not before <= 100 * max(error, tolerance):
            return False  # far too long steps damp a fast oscillation alike, and so agree by chance
        if before < 6 * error:
            # The error falls slowly, so the model has a jump or a kink, where no step gives many digits.
            tolerance = max(tolerance, min(math.sqrt(tolerance), tolerance * (substeps / 16) ** 3))
        return error <= tolerance


def refine(
    evaluate: Callable[[Scheme], T],
    error: Callable[[T, T], float],
    tolerance: float,
    start: Scheme | None = None,
    most: int = MOST_SUBSTEPS,
) -> tuple[Scheme, T]:
    """The cheapest scheme from `start` on whose result is within `tolerance` of that of twice its steps.

    Returns it with the finer result. `error` compares a coarse and a fine result, and is NaN or infinite
    where either has diverged. The implicit method is tried only where the explicit one blows up. A model
    that is not smooth gets up to the square root of `tolerance`. No scheme costs more than `most`.
    """
    ladders: list[_Ladder[T]] = [_Ladder(start or Scheme())]
    tried_both = False
    while ladders:
        ladder = min(ladders, key=lambda ladder: ladder.scheme.cost)
        scheme = ladder.scheme
        coarse = evaluate(scheme) if ladder.result is None else ladder.result
        ladder.scheme = replace(scheme, substeps=2 * scheme.substeps)
        ladder.result = evaluate(ladder.scheme)
        with np.errstate(all="ignore"):
            ladder.errors.append(error(coarse, ladder.result))
        if ladder.meets(tolerance, scheme.substeps):
            return scheme, ladder.result
        blown = not math.isfinite(ladder.errors[-1])
        if blown and scheme.cost >= _STIFF and not tried_both:
            ladders.append(_Ladder(Scheme(scheme.cost) if scheme.implicit else Scheme(1, implicit=True)))
            tried_both = True
        if ladder.scheme.cost >= (most // 8 if blown else most):
            ladders = [other for other in ladders if other is not ladder]
    raise ModelError(
        "The model diverges, or is too fast to follow between samples; "
        "check its equations and ranges, or raise the sample rate."
    )
