"""Hamiltonian Monte Carlo, the paper's own sampler: many chains at once, reflected at the cube's walls."""

from collections.abc import Callable

import numpy as np

from siggen.core import progress
from siggen.core.checks import Array
from siggen.core.errors import DesignError
from siggen.design._sampler import Sample, worth_between

CHAINS = 64
_WARM_UP, _THINNING, _LEAPS, _ACCEPTANCE = 60, 3, 8, 0.7


def hamiltonian(
    evaluate: Callable[[Array], tuple[Array, Array]], start: Array, draws: int, rng: np.random.Generator
) -> Sample:
    """Chains from the rows of `start`. `evaluate` gives the log density and its gradient at each row.

    A chain seldom crosses a wall of zero density, so the starts must already weigh the modes rightly.
    """
    points, scale, step = start.copy(), start.std(axis=0), 0.2
    logs, slopes = map(np.array, evaluate(points))
    kept, rounds = [], _WARM_UP + _THINNING * max(8, -(-draws // len(start)))
    for turn in range(rounds):
        momentum = rng.normal(size=points.shape)
        threshold = logs - np.sum(momentum**2, axis=1) / 2 - rng.exponential(size=len(points))
        stride = step * scale * rng.uniform(0.5, 1.5, (len(points), 1))
        there, pull = points, slopes
        for _ in range(_LEAPS):
            momentum = momentum + stride * np.nan_to_num(pull, posinf=0, neginf=0) / 2
            unfolded = (there + stride * momentum) % 2
            there, momentum = 1 - np.abs(1 - unfolded), np.where(unfolded > 1, -momentum, momentum)
            level, pull = evaluate(there)
            momentum = momentum + stride * np.nan_to_num(pull, posinf=0, neginf=0) / 2
        accepted = level - np.sum(momentum**2, axis=1) / 2 > threshold
        points[accepted], logs[accepted], slopes[accepted] = there[accepted], level[accepted], pull[accepted]
        if turn < _WARM_UP:
            step = min(1.0, step * np.exp(accepted.mean() - _ACCEPTANCE))
        elif (turn - _WARM_UP) % _THINNING == _THINNING - 1:
            kept.append(points.copy())
        progress.report("Sampling", turn / rounds)
    worth = worth_between(np.stack(kept, axis=1))
    if worth < 1.2 * len(start):
        raise DesignError("The Hamiltonian chains stay where they started; use the default method.")
    return Sample(np.concatenate(kept)[:draws], min(worth, draws), "hmc", rounds * _LEAPS * len(start))
