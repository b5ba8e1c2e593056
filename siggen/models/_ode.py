"""A plant's equations with its unknown parameters: the one object that design, simulation and fit share."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array, choice, positive, whole
from siggen.core.errors import ModelError, SiggenError
from siggen.models._jax import float64
from siggen.models._priors import Independent, Prior, Uniform

Function: TypeAlias = Callable[[Any, Any, Any, Any], Any]


class Parameters:
    """The `p` of a user's function: ``p.k`` and ``p["k"]`` are the parameter k."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        vars(self).update(values)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise ModelError(f"The model reads p.{name}, but its params are {', '.join(vars(self))}; add {name}.")


@dataclass(frozen=True)
class Equations:
    """A model without its prior. It is hashable, so compiled code is kept by it.

    `names` are the free parameters in the order of θ. `rate` is None in continuous time; otherwise `f` gives
    the next state.
    """

    f: Function
    output: Function | None
    names: tuple[str, ...]
    fixed: tuple[tuple[str, float], ...]
    x0: tuple[float, ...]
    inputs: int
    rate: float | None = None

    def call(self, function: Function, x: Any, u: Any, theta: Any, t: Any) -> jax.Array:
        """A user's function of (x, u, p, t), as a vector."""
        p = Parameters({**dict(self.fixed), **{name: theta[i] for i, name in enumerate(self.names)}})
        return jnp.atleast_1d(jnp.asarray(function(x, u, p, t), dtype=float))

    def derivative(self, x: Any, u: Any, theta: Any, t: Any) -> jax.Array:
        return self.call(self.f, x, u, theta, t)

    def measure(self, x: Any, u: Any, theta: Any, t: Any) -> jax.Array:
        return x[:1] if self.output is None else self.call(self.output, x, u, theta, t)

    @functools.cached_property
    def outputs(self) -> int:
        return 1 if self.output is None else self.width(self.output, "output")

    @float64
    def width(self, function: Function, role: str) -> int:
        """The length of the vector that `function` returns; one that cannot be traced is refused."""
        x, u, theta = np.array(self.x0), np.zeros(self.inputs), np.zeros(len(self.names))
        try:
            # NumPy refuses an index past the end, where JAX would read the last element in silence.
            with np.errstate(all="ignore"):
                jax.eval_shape(lambda theta: self.call(function, x, u, theta, 0.0), theta)
        except IndexError as error:
            raise ModelError(
                f"The model's {role} reads past the end of x (length {len(x)}, from x0) or of u "
                f"(length {len(u)}, from inputs): {error}."
            ) from None
        except Exception:  # the trace below reports what JAX cannot run
            pass
        try:
            shape = jax.eval_shape(functools.partial(self.call, function), x, u, theta, 0.0).shape
        except SiggenError:
            raise
        except Exception as error:
            raise ModelError(
                f"The model's {role}(x, u, p, t) fails with {type(error).__name__}: "
                f"{str(error).partition(chr(10))[0].rstrip('.')}. "
                "Write it with jax.numpy, with jnp.where in place of if, and with u[0] for a single input."
            ) from error
        if len(shape) != 1:
            raise ModelError(f"The model's {role} returns shape {shape}; return a vector.")
        return shape[0]


class Model:
    """What `ODE` and `Discrete` share: `equations`, and a `prior` over the free parameters."""

    def __init__(
        self,
        f: Function,
        x0: ArrayLike,
        params: Mapping[str, Any],
        output: Function | None,
        inputs: int,
        rate: float | None,
        units: Mapping[str, str] | None,
    ) -> None:
        if not isinstance(params, Mapping):
            raise ModelError(f"params is {params!r}; give a dict of ranges, such as {{'k': (1, 10)}}.")
        self.units = {choice(name, "parameter", params): str(unit) for name, unit in (units or {}).items()}
        try:
            start = np.array(x0, dtype=float, ndmin=1)
        except (TypeError, ValueError):
            start = np.empty(0)
        if start.ndim != 1 or not start.size or not np.isfinite(start).all():
            raise ModelError(f"x0 is {x0!r}; give one finite number a state.")
        self.params = {name: _belief(name, given) for name, given in params.items()}
        free = {name: belief for name, belief in self.params.items() if isinstance(belief, Prior)}
        fixed = tuple((name, value) for name, value in self.params.items() if isinstance(value, float))
        self.prior: Prior = Independent(list(free.values()))
        self.equations = Equations(f, output, tuple(free), fixed, tuple(start), whole(inputs, "inputs"), rate)
        if (returned := self.equations.width(f, "f")) != len(start):
            raise ModelError(f"The model's f returns {returned} values for the {len(start)} states of x0.")
        self.outputs = self.equations.outputs

    def __repr__(self) -> str:
        spans = zip(self.names, self.prior.low, self.prior.high, strict=True)
        parts = [f"{name} in ({low:.4g}, {high:.4g})" for name, low, high in spans]
        parts += [f"{name} = {value:g}" for name, value in self.equations.fixed]
        return f"{type(self).__name__}({self.name}: {', '.join(parts)})"

    @property
    def name(self) -> str:
        return getattr(self.equations.f, "__name__", "model")

    @property
    def names(self) -> tuple[str, ...]:
        """The free parameters, in the order of θ."""
        return self.equations.names

    @property
    def x0(self) -> Array:
        return np.array(self.equations.x0)

    @property
    def inputs(self) -> int:
        return self.equations.inputs

    def vector(self, params: Mapping[str, float] | ArrayLike) -> Array:
        """θ from values by name, or from values in order."""
        if isinstance(params, Mapping):
            if missing := [name for name in self.names if name not in params]:
                raise ModelError(f"No value is given for {', '.join(missing)}; give every free parameter.")
            params = [params[name] for name in self.names]
        theta = np.array(params, dtype=float, ndmin=1)
        if theta.shape != (len(self.names),) or not np.isfinite(theta).all():
            raise ModelError(f"θ is {params}; give a finite number for each of {', '.join(self.names)}.")
        return theta

    def fix(self, **values: Any) -> Self:
        """The model with parameters fixed at numbers, or given new ranges. A joint prior is dropped."""
        for name in values:
            choice(name, "parameter", self.params)
        changed, old = copy.copy(self), self.equations
        Model.__init__(
            changed, old.f, old.x0, {**self.params, **values}, old.output, old.inputs, old.rate, self.units
        )
        return changed

    def with_prior(self, prior: Prior) -> Self:
        """The model with a joint prior over its free parameters, such as a fit's `prior` or `Draws`."""
        if len(prior) != len(self.names):
            raise ModelError(f"The prior has {len(prior)} parameters; give it {', '.join(self.names)}.")
        changed = copy.copy(self)
        changed.prior = prior
        return changed


class ODE(Model):
    """dx/dt = f(x, u, p, t), measured as output(x, u, p, t), by default ``x[:1]``.

    Write both functions with ``jax.numpy``; `x` and `u` are vectors and ``p.k`` is the parameter k. `x0` is
    the state at rest. A parameter is a range (low, high), which is its uniform prior and its bounds; a
    `LogUniform`, `Normal` or `Draws`; or a number, which fixes it. `units` names theirs, for reports.

    >>> ODE(lambda x, u, p, t: (p.K * u - x) / p.tau, x0=[0], params={"K": 2, "tau": (0.5, 2)}).names
    ('tau',)
    """

    def __init__(
        self,
        f: Function,
        x0: ArrayLike,
        params: Mapping[str, Any],
        output: Function | None = None,
        inputs: int = 1,
        units: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(f, x0, params, output, inputs, None, units)


class Discrete(Model):
    """x[k + 1] = f(x[k], u[k], p, t) at `rate` samples a second; otherwise like `ODE`."""

    def __init__(
        self,
        f: Function,
        x0: ArrayLike,
        params: Mapping[str, Any],
        rate: float,
        output: Function | None = None,
        inputs: int = 1,
        units: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(f, x0, params, output, inputs, positive(rate, "The rate", "Hz"), units)


def _belief(name: str, given: Any) -> Prior | float:
    if isinstance(given, Prior) and len(given) == 1:
        return given
    if isinstance(given, Real) and math.isfinite(given):
        return float(given)
    try:
        low, high = given
        return Uniform(float(low), float(high))
    except (TypeError, ValueError):
        raise ModelError(
            f"Parameter {name} is {given!r}; give a range (low, high) with low below high, or one number."
        ) from None
