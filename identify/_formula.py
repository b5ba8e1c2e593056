"""The user's own curve, with exact derivatives if JAX can trace it, and by differences if not."""

import math
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import ModelError
from siggen.identify._bases import Family

Function: TypeAlias = Callable[[Any, Any], Any]
STEP = 2e-6  # the share of a parameter by which it is first moved
CLOSE = 1e-9  # a derivative with no larger a relative error needs no better step


@dataclass
class Formula(Family):
    """The user's `f(x, theta)`. It is given x as the user gave it: (points,) if `flat`.

    `traced` says whether JAX compiles it, and is None until its first call.
    """

    f: Function
    given: tuple[str, ...]
    flat: bool
    traced: bool | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.given

    def values(self, x: Array, theta: Array) -> Array:
        return self._call(0, x, theta)

    def slopes(self, x: Array, theta: Array) -> Array:
        return self._call(1, x, theta)

    @np.errstate(all="ignore")
    def _call(self, derivative: int, x: Array, theta: Array) -> Array:
        x = x[:, 0] if self.flat else x
        try:
            if self.traced is None and "jax" not in sys.modules:
                self.f(x, theta.copy())  # which may import it; nothing else here does
            with sys.modules["jax"].enable_x64(True) if "jax" in sys.modules else nullcontext():
                result = self._evaluate(derivative, x, theta)
        except (TypeError, IndexError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise ModelError(
                f"f(x, theta) failed; write it with numpy or jax.numpy, for all points at once. {reason}"
            ) from error
        if result.size != math.prod((len(x), *theta.shape[:derivative])):
            raise ModelError(
                f"f(x, theta) has shape {result.shape} for {len(x)} points; return one value a point."
            )
        return result.reshape(len(x), *theta.shape[:derivative])

    def _evaluate(self, derivative: int, x: Array, theta: Array) -> Array:
        if self.traced is None:
            self.traced = False
            with suppress(Exception):  # whatever stops a trace; a fault of f's own comes up again below
                self.traced = "jax" in sys.modules and bool(_compiled(self.f)[0].trace(x, theta))
        if self.traced:
            return np.asarray(_compiled(self.f)[derivative](x, theta), dtype=float)

        def plain(x: Array, theta: Array) -> Array:
            return np.array(self.f(x, theta.copy()), dtype=float)

        return differences(plain, x, theta) if derivative else plain(x, theta)


@lru_cache(maxsize=64)
def _compiled(f: Function) -> tuple[Any, Any]:
    import jax

    return jax.jit(f), jax.jit(jax.jacfwd(f, argnums=1))


def differences(f: Function, x: Array, theta: Array) -> Array:
    """∂f/∂θ by central differences, each over a step that balances the error of rounding against the bend's.

    >>> differences(lambda x, p: np.exp(-((x - p[0]) ** 2)), np.array([1e9 + 1]), np.array([1e9])).round(6)
    array([[0.735759]])
    """
    middle = f(x, theta).ravel()
    slopes, size = np.zeros((len(theta), len(middle))), math.sqrt(middle @ middle)
    for k, value in enumerate(theta.tolist()):
        step, least = STEP * (abs(value) or 1.0), math.inf
        for _ in range(6):
            above, below = theta.copy(), theta.copy()
            above[k], below[k] = value + step, value - step
            up, down = f(x, above).ravel() - middle, middle - f(x, below).ravel()
            rise, bend, width = up + down, up - down, above[k] - below[k]
            if not math.isfinite(change := math.sqrt(rise @ rise)):  # at the edge of f's domain
                rise = 2 * np.where(np.isfinite(up), up, down)
                error, factor = 1e300, 1e-2
            elif change:
                rounding, truncation = 2e-16 * (size / change + 1), bend @ bend / change**2
                error, factor = rounding + truncation, (rounding / (2 * truncation + rounding**2)) ** (1 / 3)
            else:  # the step is lost in rounding, or it leaps a peak
                error, factor = 1e300, 1e-3 if bend.any() else 1e3
            if error < least or least == 1e300:
                slopes[k], least = rise / width, error
            step = max(step * min(max(factor, 1e-4), 1e4), 4 * math.ulp(value))
            if error < CLOSE or 1 / 3 < factor < 3 or step > 0.1 * max(abs(value), 1):
                break
    return slopes.T
