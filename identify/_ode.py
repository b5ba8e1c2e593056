"""Fit the parameters of a user's equations, from ranges alone."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import choice, whole
from siggen.core.data import Data
from siggen.core.errors import FitError, InputError, ModelError
from siggen.core.waveform import Hold
from siggen.identify._dynamic import Experiments, experiments
from siggen.identify._feedback import feedback
from siggen.identify._fit import findings
from siggen.identify._ode_choices import among_rivals, chosen, from_rest, rests
from siggen.identify._ode_diagnosis import combinations, estimated, remarks, twin
from siggen.identify._ode_fit import OdeFit
from siggen.identify._ode_problem import Point, Problem
from siggen.identify._ode_search import Search
from siggen.identify._ode_shooting import Shooting
from siggen.identify._ode_track import Track
from siggen.models._ode import Model

MOST_STARTS = 48
CLOSE = 0.05  # of the output's spread


def ode(
    data: Experiments,
    model: Model,
    *,
    delay: float | tuple[float, float] | None = None,
    offset: bool | None = None,
    initial: str = "auto",
    criterion: str = "auto",
    start: Mapping[str, float] | ArrayLike | None = None,
    starts: int | None = None,
    seed: int | None = 0,
) -> OdeFit:
    """The parameters of `model`, within its ranges, that best explain one experiment or several.

    - `delay`: seconds by which the input arrives late; a range (low, high) estimates it. By default there
      is none, unless the data say that their instruments were not aligned.
    - `offset`: whether to estimate a constant on each output. By default, only if the data show one.
    - `initial`: "rest" starts each experiment at the model's x0, and "free" estimates its first state.
      "auto" takes rest unless the data contradict it.
    - `criterion`: "simulation" minimises the error of the free run, and "prediction" that of a one-step
      predictor. "auto" predicts under feedback, unless the equations miss something and yet run free within
      5%. A plant that cannot run free is always predicted.
    - `start`: parameters to try first. `starts`: how many starts to make; by default, until they agree.

    >>> from siggen import Data, models
    >>> lag, u = models.plant("lag").model, np.repeat([1.0, -1.0, 0.5], 20)
    >>> y = models.simulate(lag, {"K": 1.5, "tau": 0.8}, u, rate=10).y
    >>> ode(Data(u, y, 10, "zoh"), lag).theta.round(6)
    array([1.5, 0.8])
    """
    records = _checked(data, model)
    choice(initial, "initial", ("auto", "rest", "free"))
    choice(criterion, "criterion", ("auto", "simulation", "prediction"))
    if offset not in (None, True, False):
        raise InputError(f"offset is {offset!r}; give True or False, or leave it out.")
    seed = None if seed is None else whole(seed, "seed", 0)
    options: dict[str, Any] = {"delay": list(delay) if isinstance(delay, tuple) else delay, "offset": offset}
    options |= {"initial": initial, "criterion": criterion, "starts": starts, "seed": seed}
    stepping = np.mean([np.mean(np.diff(one.u, axis=0) == 0) for one in records]) > 0.3
    hold: Hold = "zoh" if stepping or model.equations.rate else "linear"
    delays = _delays(delay, records, model)
    track = Track(records, hold, rests(records, model) if any(delays) else [False] * len(records))
    problem = Problem(model, track, delays, bool(offset))
    first = None if start is None else _given(start, problem)
    loop = _under_feedback(records)
    with np.errstate(all="ignore"):
        search = Search(problem, criterion == "prediction" or (criterion == "auto" and loop), seed)
        stage = _optimum(search, first, options)
        fit = _result(stage, search, loop, options)
        if criterion != "auto" or not loop or not fit.rejected:
            return fit
        # Prediction is free of bias only for the right equations. A free run that is close has little either.
        search = Search(replace(stage.problem, gain=None, lags=0), False, seed)
        with contextlib.suppress(FitError):
            free = _optimum(search, stage.point, options | {"starts": 1})
            if free.problem.gain is None and (free.noise < CLOSE * track.spread).all():
                closer = _result(free, search, loop, options)
                why = "The fit minimises the free run's error, which is too small for feedback to bias much."
                return replace(closer, remarks=(*closer.remarks, why))
    return fit


def _given(start: Mapping[str, float] | ArrayLike, problem: Problem) -> Point:
    delay = float(np.mean(problem.delay))
    if problem.delayed and isinstance(start, Mapping):
        delay = dict(start).get(problem.names[len(problem.model.names)], delay)
    return Point(problem.model.vector(start), delay)


def _under_feedback(records: tuple[Data, ...]) -> bool:
    try:
        return feedback([one for one in records if one.rate == records[0].rate])
    except InputError:  # samples so uneven that no grid holds them
        return False


def _optimum(search: Search, first: Point | None, options: dict[str, Any]) -> Shooting:
    """A few starts settle what is open about the data; more follow until the optimum is beyond doubt."""
    if first is not None:
        search.follow(first, len(search.lengths) - 1)
    starts, offset_open = options["starts"], options["offset"] is None
    least, most = (1, MOST_STARTS) if starts is None else (whole(starts, "starts"),) * 2
    stage = _found(search.run(min(least, 2), min(most, 2)) or search.run(least, most))
    stage = chosen(stage, search, offset_open)
    search.resume(stage)
    best = _found(search.run(least, most))
    stage = chosen(best, search, offset_open) if best.score < stage.score - 1 else best
    return among_rivals(from_rest(stage, search, options["initial"]), search)


def _result(stage: Shooting, search: Search, loop: bool, options: dict[str, Any]) -> OdeFit:
    estimate = estimated(stage)
    problem, point, records = stage.problem, stage.point, search.problem.track.experiments
    if not estimate.converged:
        raise FitError(
            "The fit did not converge; narrow the ranges, or fix a parameter that the data hardly show."
        )
    if (stage.noise > 1.05 * problem.track.spread).all():
        raise FitError(
            f"At its best the model is further from the output (RMS {stage.noise[0]:.3g}) than a constant is "
            f"({problem.track.spread[0]:.3g}); check the equations, the ranges, the units and the channels."
        )
    joined = combinations(stage, estimate)
    other = twin(stage, search, estimate)
    found = findings(estimate, problem.names, remarks(stage, search, estimate, joined, other))
    states = stage.best.found.states
    return OdeFit(
        family="ode",
        model=problem.model,
        rate=records[0].rate,
        inputs=records[0].inputs,
        outputs=records[0].outputs,
        data=records,
        feedback=loop,
        orders={},
        options=options,
        equations=problem.model.name,
        hold=problem.track.hold if records[0].hold is None else records[0].hold,
        delay=point.delay,
        offset=np.broadcast_to(point.offset, problem.model.outputs).copy(),
        initial_states=stage.best.nodes,
        at_rest=problem.at_rest,
        at_bound=tuple(name for name, at in zip(problem.names, estimate.at_bound, strict=False) if at),
        combinations={formula: [value, std] for formula, value, std in joined},
        twin=other,
        gain=problem.gain,
        whitener=point.whitener,
        spread=problem.track.spread,
        typical=states[np.linspace(0, len(states) - 1, 5).astype(int)],
        problem=problem,
        errors=stage.residuals,
        **found,
    )


def _found(stage: Shooting | None) -> Shooting:
    if stage is None:
        raise FitError(
            "The model diverges, or cannot be integrated, from every start within its ranges; "
            "check its equations, its x0 and its ranges."
        )
    return stage


def _checked(data: Experiments, model: Model) -> tuple[Data, ...]:
    records = experiments(data)
    if not isinstance(model, Model):
        raise ModelError(f"The model is {model!r}; give a siggen.ODE, such as models.plant('lag').model.")
    if not model.names:
        raise ModelError("The model has no free parameter; give at least one a range (low, high).")
    channels = records[0].u.shape[1], records[0].y.shape[1]
    if channels != (model.inputs, model.outputs):
        raise ModelError(
            f"The data have {channels[0]} inputs and {channels[1]} outputs, and the model has {model.inputs} "
            f"and {model.outputs}; choose the channels, or give the model `inputs` and `output`."
        )
    for one in records:
        if (rate := model.equations.rate) and (one.times is not None or abs(one.rate / rate - 1) > 1e-6):
            raise ModelError(f"The model steps at {rate:g} Hz; give it even samples at that rate, not {one}.")
        if np.isnan(one.y).all() or len(one) < 2:
            raise InputError(f"{one} holds too few measured outputs to fit; leave it out.")
    seen = sum(np.count_nonzero(~np.isnan(one.y), axis=0) for one in records)
    needed = len(model.names) + len(records) * len(model.x0)
    if np.min(seen) == 0 or np.sum(seen) <= needed:
        raise InputError(
            f"{np.sum(seen)} measured values ({np.min(seen)} of the scarcest output) are too few for "
            f"{len(model.names)} parameters and the initial states; give more than {needed}."
        )
    y = np.vstack([one.y for one in records])
    if (np.nanmin(y, axis=0) == np.nanmax(y, axis=0)).all():
        raise FitError("The output never changes, so there is nothing to fit; check the channel.")
    return records


def _delays(delay: Any, records: tuple[Data, ...], model: Model) -> tuple[float, float]:
    duration = min(len(one) / one.rate for one in records)
    if delay is None:
        unknown = not all(one.aligned for one in records) and model.equations.rate is None
        return 0.0, duration / 4 * unknown
    try:
        low, high = map(float, np.broadcast_to(delay, 2))
    except (TypeError, ValueError):
        low = high = np.nan
    if not -duration < low <= high < duration:
        raise InputError(
            f"delay is {delay!r}; give seconds or a range (low, high), under the record's {duration:g} s."
        )
    if model.equations.rate and (low or high):
        raise ModelError(
            "A discrete model takes no delay in seconds; give it a state for each sample of delay."
        )
    return low, high
