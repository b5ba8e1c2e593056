"""The next round of a campaign: the input that most shrinks what is still uncertain."""

from typing import Any, NamedTuple, Unpack

import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import LimitError
from siggen.core.signal import Signal
from siggen.design._classical import generator
from siggen.design._information import CHUNK
from siggen.design._problem import Aims, Problem

_SPARE = 0.98  # a last round aims this far below the precision, so that one more is seldom needed
_SHORTEST = 0.2  # of a whole round
_REMEMBERED = 8  # rounds


class Round(NamedTuple):
    """A `signal`, and how many `repeats` of it are expected to reach the precision."""

    signal: Signal
    repeats: float


def next_round(
    fit: Any, shares: Array, samples: int, rate: float, limits: Any, seed: int = 0, **aims: Unpack[Aims]
) -> Round:
    """The signal that, added to what `fit` knows, least exceeds the relative standard errors `shares`.

    Where less than `samples` will do, and the limits allow, the signal is cut short.
    """
    problem = Problem(fit, samples, rate, limits, CHUNK, **aims)  # a fit's prior is narrow
    information, frame, size = problem.information, problem.frame, len(shares)
    scale = np.sqrt(fit.covariance.diagonal()[:size])
    information.known = np.linalg.pinv(fit.correlation[:size, :size], hermitian=True) / np.outer(scale, scale)
    information.shares = shares
    # The search goes on from where the last rounds left it, and so needs less effort each time.
    earlier = [one.u[:samples] for one in fit.data if len(one) == samples + 1][-_REMEMBERED:]
    score = problem.score(problem.criterion("relative"))
    best = problem.best(score, generator(seed), 0.25 if earlier else 0.5, earlier)
    period = problem.space.final(best)
    signal = frame.signal(period, kind="campaign", model=problem.model.name, seed=seed)

    rows = information.sensitivities(signal.values[None])[0].reshape(
        -1, len(signal), problem.model.outputs, size
    )
    gains = np.cumsum(np.einsum("pnoi,pnoj->nij", rows, rows), axis=0) / len(rows)
    wanted = (_SPARE * shares * fit.theta[:size]) ** 2

    def enough(gained: Array) -> Any:
        return (np.diagonal(np.linalg.inv(information.known + gained), axis1=1, axis2=2) <= wanted).all(
            axis=1
        )

    if not (reached := enough(gains)).any():
        counts = np.geomspace(1, 1e9, 500)
        reached = enough(counts[:, None, None] * gains[-1])
        return Round(signal, float(counts[np.argmax(reached)]) if reached.any() else np.inf)
    if frame.band is not None or problem.space.forecast:
        return Round(signal, 1.0)
    count = max(int(np.argmax(reached)) + 1, round(_SHORTEST * samples))
    short = Signal(signal.values[:count], rate, signal.hold, {**signal.recipe, "samples": count})
    try:
        frame.limits.check(short, frame.rest)
    except LimitError:
        return Round(signal, 1.0)
    return Round(short, 1.0)
