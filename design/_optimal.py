"""The optimal school: the one input that is best on average over the prior."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from scipy.special import logsumexp, softmax

from siggen.core.checks import Array, choice, positive, whole
from siggen.core.errors import InputError
from siggen.core.signal import Signal
from siggen.design._bases import Held
from siggen.design._classical import generator
from siggen.design._criteria import CRITERIA
from siggen.design._experiment import Experiment
from siggen.design._problem import Aims, Problem
from siggen.design._search import Score


def optimal(
    model: Any,
    samples: int,
    rate: float,
    limits: Any,
    *,
    seed: int = 0,
    criterion: str = "D",
    parameters: Sequence[str] | None = None,
    measurements: int = 4,
    effort: float = 1.0,
    **aims: Unpack[Aims],
) -> Signal:
    """The signal within `limits` whose covariance C of the estimates is least, in logs over the prior.

    `criterion` is ``"D"`` (the determinant of C), ``"A"`` (its trace), ``"E"`` (its largest eigenvalue),
    ``"trace"`` (the greatest trace of C⁻¹) or ``"relative"`` (the largest relative error), for all parameters
    or for the chosen `parameters`, with the others unknown but of no interest. ``"joint"`` is the paper's
    heuristic: the joint density, with `measurements` a sample, integrated over θ. `effort` scales the search.
    """
    choice(criterion, "criterion", (*CRITERIA, "joint"))
    rng, effort = generator(seed), positive(effort, "effort")
    problem = Problem(model, samples, rate, limits, **aims)
    problem.require_identifiable()
    if criterion != "joint":
        score = problem.score(problem.criterion(criterion, parameters))
    elif parameters or problem.frame.point is not None or aims.get("state") is not None:
        raise InputError(
            "The joint criterion is for all parameters, from rest; leave out parameters and operating_point."
        )
    else:
        score, effort = _joint_density(problem, whole(measurements, "measurements")), effort / 4
    period = problem.space.final(problem.best(score, rng, effort))
    recipe = {"model": problem.model.name, "seed": seed, "criterion": criterion, "parameters": parameters}
    return problem.frame.signal(period, kind="optimal", **recipe)


def _joint_density(problem: Problem, measurements: int) -> Score:
    """Equation 25 integrated over the prior, as a log, for the samples held."""
    frame, theta = problem.frame, problem.model.prior.points(8)
    times = np.arange(1, frame.length * measurements + 1) / (frame.rate * measurements)
    experiment = Experiment(problem.model, Held(frame.length, frame.rate, frame.limits), times, problem.noise)
    slopes, size = experiment.slopes("joint", experiment.scheme("joint")), theta.shape[1]

    def score(values: Array, chunks: int | None) -> tuple[float, Array]:
        logs, gradients = slopes(np.hstack([theta, np.tile(values.ravel(), (len(theta), 1))]))
        gradient = (softmax(logs) @ gradients[:, size:]).reshape(values.shape)
        return 2 * logsumexp(logs) / size, 2 * gradient / size

    return score
