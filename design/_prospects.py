"""The part of a scorecard that needs a model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siggen.core import progress
from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.core.limits import Limits
from siggen.core.signal import Signal
from siggen.core.waveform import Hold
from siggen.design._confounding import BLIND, confounded, describe
from siggen.design._information import Information, log_information
from siggen.design._problem import Problem
from siggen.design._threads import each
from siggen.design._tunings import tunings

_POINTS = 64


def prospects(
    signal: Signal,
    model: Any,
    noise: ArrayLike | None,
    precision: float,
    limits: Any,
    point: Any,
    compare: bool,
) -> dict[str, Any]:
    """The fields of a `Scorecard` that depend on the model."""
    recipe, values = signal.recipe, signal.values
    if limits is None:
        low, high = values.min(axis=0), values.max(axis=0)
        own = np.where(low < high, [low, high], np.outer([-1, 1], np.where(high, np.abs(high), 1)))
        limits = Limits(**recipe["limits"]) if "limits" in recipe else Limits(*own)
    point = recipe.get("operating_point") if point is None else point
    rival = Problem(
        model, len(signal), signal.rate, limits, noise=noise, operating_point=point, band=recipe.get("band")
    )
    model, names = rival.model, rival.model.names
    if signal.channels != model.inputs:
        raise InputError(f"The signal has {signal.channels} channels, and the model takes {model.inputs}.")

    def judge(hold: Hold, samples: Array) -> Information:
        information = Information(model, len(signal), signal.rate, hold, rival.noise, rival.start, _POINTS)
        information.calibrate(samples)
        return information

    roots = judge(signal.hold, values).roots(values)
    groups = confounded(roots, names)
    lengths = np.linalg.norm(roots, axis=1) + np.finfo(float).tiny
    std = np.linalg.norm(np.linalg.pinv(roots / lengths[:, None], BLIND), axis=2)
    std = np.where([any(name in group for group in groups) for name in names], np.inf, std / lengths)
    relative = std / np.abs(model.prior.points(_POINTS))
    found: dict[str, Any] = {
        "std": dict(zip(names, _typical(std).tolist(), strict=True)),
        "relative": dict(zip(names, _typical(relative).tolist(), strict=True)),
        "seconds": float(signal.duration * (_typical(relative.max(axis=1)) / precision) ** 2),
        "score": -np.inf if groups else float(log_information(roots)),
        "confounded": groups,
    }
    if groups:
        always = confounded(rival.information.roots(rival.probe()), names)
        only = [group for group in groups if group not in always]
        sentences = [describe(always), describe(only, "This signal, unlike others, cannot")]
        found["remarks"] = tuple(text for text, some in zip(sentences, (always, only), strict=True) if some)
    if compare and not (groups and always):
        progress.report("Trying classical signals")
        tried = list(tunings(rival.frame, np.random.default_rng(0)))
        rough = each(lambda entry: rival.information.stacked_roots(entry[1][None], chunks=1)[0], tried)
        finalists = [tried[i] for i in np.argsort(-log_information(np.array(rough)), kind="stable")[:4]]
        final = judge(rival.frame.hold, finalists[0][1])
        best, label = max(each(lambda entry: (log_information(final.roots(entry[1])), entry[0]), finalists))
        found |= {"classical": label, "advantage": float(np.exp(found["score"] - best))}
    return found


def _typical(values: Array) -> Array:
    return np.exp(np.log(values).mean(axis=0))
