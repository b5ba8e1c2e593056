"""Choosing among fits of one family by their free run on the data that they were fitted to."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array
from siggen.identify._estimate import Estimate
from siggen.identify._linear_fit import LinearFit
from siggen.identify._records import Records
from siggen.identify._residuals import EXACT
from siggen.identify._wander import independent

WORTH = 0.02  # a free run must improve by this share to be worth leaving the best predictor


def free_run_errors(fit: LinearFit, records: Records) -> Array:
    """The errors (samples, outputs) after a warm-up, each experiment's about its own mean; NaN if missing."""
    parts = []
    for one in records.parts:
        warmup = fit.warmup(len(one))
        errors = np.nan_to_num(one.y - fit.simulate(one, warmup), nan=1e100).clip(-1e100, 1e100)
        errors = np.where(np.isnan(one.y), np.nan, errors)[min(20, len(one) // 4) :]
        parts.append(errors - np.nanmean(errors, axis=0) * (len(records.parts) > 1))
    return np.vstack(parts)


def best_free_run(fits: Sequence[LinearFit], records: Records) -> int:
    """0, unless other `fits` run clearly better than the first: then the place of the smallest of the best.

    A model that is tuned to predict one step can simulate badly when its noise model is wrong. One
    that is unstable, and yet leaves white residuals, is right: the plant was held by a controller.
    """
    first = fits[0]
    if first.white and first.radius > 1 + 3 / len(records) and first.intervals_hold:
        return 0
    errors, spread = [free_run_errors(fit, records) for fit in fits], records.y.std(axis=1)
    losses = np.array([np.log(np.sqrt(np.nanmean(e**2, axis=0)) + EXACT * spread).mean() for e in errors])
    # Slowly wandering errors hold few independent values, and then a difference may be chance.
    worth = np.mean([independent(one[:, None], fewest=10) for one in errors[losses.argmin()].T], dtype=float)
    useless = first.white and losses.min() > np.log(0.95 * spread).mean()
    margin, sizes = max(WORTH, 3 / worth), np.array([fit.dimension for fit in fits])
    if not useless and losses[0] - losses.min() >= margin and first.white and first.intervals_hold:
        losses += (sizes - sizes[0]).clip(0) / worth  # nothing speaks against it: Akaike's price
    if useless or losses[0] - losses.min() < margin:
        return 0
    return int(np.where(losses <= losses.min() + WORTH / 2, sizes, np.inf).argmin())


def settled(found: Sequence[Estimate]) -> bool:
    """Whether models with no noise model leave white residuals, so that no other can truly run better."""
    return all(one.inflation < 1.5 for one in found)


def exact(found: Estimate, y: Array) -> bool:
    """Whether nothing but rounding error is left of the outputs `y`, so that no model can be better."""
    return bool((found.variance < EXACT**2 * np.var(y, axis=-1)).all())


def price(samples: int) -> float:
    """The fall of χ² that a parameter must bring: a little below the Bayesian criterion's."""
    return math.log(samples) - 1


def notches(roots: ArrayLike, samples: int) -> float:
    """The fall of χ² that the `roots` of C may owe to chance: the exact likelihood's term for their states.

    With its initial state fitted, a root near the unit circle takes a sine out of any noise.
    """
    return -float(np.log(np.maximum(1 - np.abs(roots) ** 2, 1 / samples)).sum())


def prefers(new: Estimate, old: Estimate, extra: float, y: Array, luck: float = 0.0) -> bool:
    """Whether `new` is worth its `extra` parameters more than `old`, if it gains `luck` in χ² for nothing.

    Coloured residuals make each parameter dearer, by the factor that they add to its variance. The
    initial states of many experiments gain nothing on average, but may by chance.
    """
    floor = EXACT**2 * np.var(y, axis=-1)
    gain = float(np.log((old.variance + floor) / (new.variance + floor)).mean()) * new.samples
    inflation = max((new if gain > 0 else old).inflation, 1.0)
    states = new.dimension - old.dimension - 2 * extra  # beyond those of one experiment
    chance = math.copysign(math.sqrt(32 * abs(states)), states) * (states * extra > 0)
    return gain - luck > inflation * (extra * price(new.samples) + chance)
