"""A Metropolis chain for the focused measure of a long input.

Each step draws a blurred copy of the point, and then a new point from that blur times the density's
linearisation, cut off at the bounds (Titsias and Papaspiliopoulos, 2018). It is exact for a linear log
density, so samples that are pressed against their limits cost no acceptance.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from siggen.core import progress
from siggen.core.checks import Array
from siggen.core.errors import DesignError

_ACCEPTANCE = 0.5


def wander(
    evaluate: Callable[[Array], tuple[float, Array]],
    start: Array,
    bound: float,
    steps: int,
    rng: np.random.Generator,
) -> Array:
    """The chain's point after `steps`, within ±`bound`. The first half of the steps tune their own length.

    `evaluate` gives the exact log density, and a gradient that need only be close.
    """
    point, (level, slope) = start, evaluate(start)
    blur, moved = 0.02, 0
    for step in range(steps):
        centre = point + blur * rng.normal(size=point.shape)
        there = _Tilted(centre, blur, slope, bound).draw(rng)
        new_level, new_slope = evaluate(there)
        with np.errstate(invalid="ignore", over="ignore"):
            forth = _Tilted(centre, blur, slope, bound).log_tilt(there)
            back = _Tilted(centre, blur, new_slope, bound).log_tilt(point)
        accepted = bool(-rng.exponential() < new_level - level + back - forth)
        if accepted:
            point, level, slope, moved = there, new_level, new_slope, moved + 1
        if step < steps // 2:
            blur = min(4.0, blur * np.exp((accepted - _ACCEPTANCE) * max(0.15, 1.5 - step / 20)))
        progress.report("Drawing the signal", step / steps)
    if moved < steps // 10:
        raise DesignError(
            f"The sampler moved in only {moved} of {steps} steps, so this is no draw; "
            "lower focus, or use design.optimal."
        )
    return point


class _Tilted:
    """The normal distribution about `centre`, times exp(slope · z), within ±`bound`."""

    def __init__(self, centre: Array, blur: float, slope: Array, bound: float) -> None:
        self.centre, self.blur, self.slope, self.bound = centre, blur, slope, bound
        self.mean = centre + blur**2 * slope
        self.side = np.where(self.mean < 0, -1, 1)  # mirrored, so that a far tail is the accurate lower one
        self.low, self.high = (log_ndtr((end - self.side * self.mean) / blur) for end in (-bound, bound))

    def draw(self, rng: np.random.Generator) -> Array:
        share = rng.random(self.mean.shape)
        normal = ndtri_exp(self.high + np.log(share + (1 - share) * np.exp(self.low - self.high)))
        return np.clip(self.mean + self.side * self.blur * normal, -self.bound, self.bound)

    def log_tilt(self, z: Array) -> Any:
        """The log density at z, less that of the plain blur."""
        mass = self.high + np.log1p(-np.exp(self.low - self.high))
        return np.sum(self.slope * (z - self.centre) - (self.blur * self.slope) ** 2 / 2 - mass)
