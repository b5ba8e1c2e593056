"""Choosing among fits of one family by their free run on the data that they were fitted to."""

import math
from collections.abc import Sequence

import numpy as np

from siggen.core.checks import Array
from siggen.identify._estimate import Estimate
from siggen.identify._linear_fit import LinearFit
from siggen.identify._records import Records
from siggen.identify._residuals import EXACT

WORTH = 0.02  # a free run must improve by this share to be worth leaving the best predictor


def free_run_errors(fit: LinearFit, records: Records) -> Array:
    """The errors (samples, outputs) after a warm-up, each experiment's about its own mean; NaN where missing."""
    parts = []
    for one in records.parts:
        warmup = min(20, len(one) // 4)
        errors = (one.y - fit.simulate(one, warmup))[warmup:]
        errors = np.where(
            np.isnan(one.y[warmup:]), np.nan, np.nan_to_num(errors, nan=1e100).clip(-1e100, 1e100)
        )
        parts.append(errors - np.nanmean(errors, axis=0) * (len(records.parts) > 1))
    return np.vstack(parts)


def best_free_run(predictor: LinearFit, rivals: Sequence[LinearFit], records: Records) -> LinearFit:
    """`predictor`, unless rivals run clearly better: then the smallest of those that run best.

    A model that is tuned to predict one step can simulate badly when its noise model is wrong.
    """
    fits = [predictor, *rivals]
    errors = [free_run_errors(fit, records) for fit in fits]
    floor = EXACT * records.y.std(axis=1)
    losses = [float(np.log(np.sqrt(np.nanmean(error**2, axis=0)) + floor).mean()) for error in errors]
    # Slowly wandering errors hold few independent values, and then a difference may be chance.
    least = np.nan_to_num(errors[int(np.argmin(losses))])
    turns = np.sum(np.diff(least, axis=0) ** 2, axis=0) / (np.sum(least**2, axis=0) + 1e-300)
    independent = len(least) * float(np.clip(turns / (4 - turns.clip(max=2)), 10 / len(least), 1).mean())
    useless = predictor.white and min(losses) > np.log(0.95 * records.y.std(axis=1)).mean()
    if useless or losses[0] - min(losses) < max(WORTH, 3 / independent):
        return predictor
    good = [fit for fit, loss in zip(fits, losses, strict=True) if loss <= min(losses) + WORTH / 2]
    return min(good, key=lambda fit: fit.dimension)


def exact(found: Estimate, y: Array) -> bool:
    """Whether nothing but rounding error is left of the outputs `y`, so that no larger model can be better."""
    return bool((found.variance < EXACT**2 * np.var(y, axis=-1)).all())


def prefers(new: Estimate, old: Estimate, extra: float, y: Array) -> bool:
    """Whether `new`, with `extra` parameters more, has the lower Bayesian information criterion.

    Coloured residuals make each parameter dearer, by the factor that they add to its variance.
    """
    floor = EXACT**2 * np.var(y, axis=-1)
    gain = (
        float(np.log((old.variance + floor) / (new.variance + floor)).sum()) * new.samples / len(new.variance)
    )
    inflation = max((new if gain > 0 else old).inflation, 1.0)
    return gain > extra * inflation * (math.log(new.samples) - 1)
