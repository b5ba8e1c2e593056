"""The global search for the most informative signal.

The score has many local peaks, so tuned classical signals race up it, and the leaders are then cut, flipped
and spliced to reach peaks that no gradient leads to. Work is counted in evaluations and never in seconds, so
one seed gives one result.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import Bounds, minimize
from threadpoolctl import threadpool_limits

from siggen.core import progress
from siggen.core.checks import Array
from siggen.core.errors import DesignError
from siggen.design._space import Space
from siggen.design._threads import each

# The score of played samples and its gradient, on so many chunks of the prior's points.
Score: TypeAlias = Callable[[Array, int | None], tuple[float, Array]]
GLANCE, ROUGH, WHOLE = 1, 2, None

_STIFFNESS = 30.0  # of the walls: the score's own pull passes them by about its inverse
_TURNS, _GROWTH = 16, 700  # in which they are made so many times stiffer at the end
_FIELD, _BROOD, _GENERATIONS = 16, 8, 8


class _Peak(NamedTuple):
    height: float
    z: Array


def search(
    space: Space, score: Score, starts: Sequence[Array], effort: float, rng: np.random.Generator
) -> Array:
    """The best vector found from `starts`, the most promising first. `effort` 1 is 3,000 gradients."""
    generations, pace = round(_GENERATIONS * effort), float(np.clip(3 * effort, 0.3, 1))
    with threadpool_limits(1):  # BLAS's own threads only slow the optimiser's small products

        def race(field: Sequence[Array], steps: int, chunks: int | None) -> list[_Peak]:
            peaks = each(lambda z: _climb(space, score, z, round(pace * steps), chunks), field)
            return sorted(peaks, key=lambda peak: -peak.height)

        space.watch(starts[0])
        leaders = race(starts[: max(4, round(_FIELD * min(effort, 1)))], 25, GLANCE)[:4]
        space.watch(leaders[0].z)
        leaders = race([peak.z for peak in leaders], 50, ROUGH)
        for generation in range(generations):
            progress.report("Designing the signal", (generation + 2) / (generations + 4))
            brood = [
                _mutant(leaders[i % 2].z, leaders[rng.integers(len(leaders))].z, rng) for i in range(_BROOD)
            ]
            grown = race([peak.z for peak in race(brood, 20, GLANCE)[:2]], 30, ROUGH)
            leaders = sorted([*leaders, *grown], key=lambda peak: -peak.height)[:4]
        best = race([peak.z for peak in leaders[:2]], 80, WHOLE)[0]
    if not np.isfinite(best.height):
        raise DesignError("No signal within the limits tells the parameters apart; use more samples.")
    return _respect(space, score, best.z, round(pace * 20)) if space.walls else best.z


def _climb(
    space: Space, score: Score, z: Array, steps: int, chunks: int | None, stiffness: float = _STIFFNESS
) -> _Peak:
    """L-BFGS-B on the score less the walls' penalty, scaled so that each sample's slope is about 1."""
    length = space.frame.length

    def loss(flat: Array) -> tuple[float, Array]:
        values = space.values(flat.reshape(z.shape))
        height, slope = score(values, chunks)
        penalty, push, _ = space.penalty(values)
        value = stiffness * penalty - length * height
        gradient = space.pull_back(stiffness * push - length * slope)
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return 1e3 * length, np.zeros(z.size)
        return value, gradient.ravel()

    bounds = Bounds(-space.bound, space.bound) if np.isfinite(space.bound) else None
    settings = {"maxfun": steps, "maxiter": steps, "ftol": 1e-9}
    found = minimize(loss, z.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options=settings)
    return _Peak(-found.fun / length if found.fun < 1e3 * length else -np.inf, found.x.reshape(z.shape))


def _respect(space: Space, score: Score, z: Array, steps: int) -> Array:
    """Stiffen the walls by turns until they hold, so that little is left for scaling down to mend.

    Multipliers would not do: the signal shifts in time, or to another resonance, and so escapes them.
    """
    for turn in range(1, _TURNS + 1):
        space.watch(z)
        z = _climb(space, score, z, steps, WHOLE, _STIFFNESS * _GROWTH ** (turn / _TURNS)).z
    return z


def _mutant(z: Array, other: Array, rng: np.random.Generator) -> Array:
    """`z` with one stretch levelled, weakened, cut out or taken from elsewhere, or with its tail mirrored."""
    z, count = z.copy(), len(z)
    width = max(1, round(count * np.exp(rng.uniform(np.log(0.04), np.log(0.4)))))
    first, source = rng.integers(count - width + 1, size=2)
    stretch = slice(first, first + width)
    match rng.integers(5):
        case 0:
            z[stretch] = np.clip(rng.uniform(-1.5, 1.5, z.shape[1]), -1, 1)
        case 1:
            z[stretch] *= rng.uniform(0.2, 0.6)
        case 2:
            z[first:] = np.roll(z[first:], rng.choice([-1, 1]) * width, axis=0)
        case 3:
            z[stretch] = rng.choice([-1, 1]) * other[source : source + width]
        case _:
            z[first:, rng.integers(z.shape[1])] *= -1
    return z
