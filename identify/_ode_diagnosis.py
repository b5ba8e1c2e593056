"""The estimate at the end of an ODE search, what the data leave open, and the words for it."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.core.errors import FitError, ModelError
from siggen.identify._estimate import Estimate
from siggen.identify._ode_search import Search, clean
from siggen.identify._ode_shooting import Shooting

_HOLDS = {"zoh": "held", "linear": "linear", "bandlimited": "band-limited"}


def estimated(stage: Shooting) -> Estimate:
    """The optimum of `stage` to its last digits, in the units of the parameters and the outputs."""
    axes, samples = stage.problem.axes, int(stage.counts.sum())
    for _ in range(4):
        stage.balance()
        try:
            # An integration error of this size moves no estimate by more than a fifth of its standard error.
            refined = stage.tune(0.2 / np.sqrt(stage.worth))
        except ModelError as error:
            raise FitError(f"At the best parameters found: {error}") from None
        converged = stage.descend(1e-4 / stage.worth, 200)
        if not refined:
            break
    z, found = stage.best.z, stage.linearised()
    # The share of the cost that a further step would leave: all of it, unless a bound stands in the way.
    left = (found.cost * found.samples + stage.floor) / (stage.best.cost + stage.floor)
    # A crawl along a curved valley has arrived once the rest of the way is within a standard error.
    converged = converged or (1 - left) * stage.worth < 1
    states = 0 if stage.problem.at_rest else stage.best.nodes.size
    spare = (samples - found.dimension) / max(samples - found.dimension - states, 1) / left
    # In slow noise an initial state takes up `inflation` samples' worth of it, and not one.
    spare *= 1 + 2 * states * max(found.inflation - 1, 0) / samples
    slope = axes.slope(z)
    return replace(
        found,
        theta=axes.at(z),
        converged=converged,
        at_bound=(z <= axes.bounds[0] + 1e-9) | (z >= axes.bounds[1] - 1e-9),
        covariance=spare * found.covariance * np.outer(slope, slope),
        variance=stage.noise**2 * samples / max(samples - found.dimension - states, 1),
        dimension=found.dimension + states,
        blind=found.blind * slope,
    )


def combinations(stage: Shooting, estimate: Estimate) -> list[tuple[str, float, float]]:
    """The products or sums that the data determine, of parameters that they do not: formula, value, std.

    A product is unchanged along the blind directions of log θ, and a sum along those of θ.
    """
    names, theta = stage.problem.names, estimate.theta
    open_ = np.flatnonzero(np.isinf(estimate.covariance.diagonal()[: len(names)]))
    if not 0 < len(estimate.blind) < len(open_):
        return []
    for product in (True, False):
        if product and not theta[open_].all():
            continue
        rows, pivots = _echelon(estimate.blind[:, open_] / (theta[open_] if product else 1.0))
        simple = [[Fraction(weight).limit_denominator(4) for weight in row] for row in rows]
        if np.abs(rows - np.array(simple, dtype=float)).max() < 2e-3 and np.abs(rows).max() < 10:
            break
    else:
        return []
    # With the other parameters of a combination held, its first one carries all of its uncertainty.
    kept = np.setdiff1d(np.arange(len(theta)), np.delete(open_, pivots))
    held = stage.linearised(kept)
    std = np.zeros(len(theta))
    std[kept] = np.sqrt(held.covariance.diagonal()) * np.abs(stage.problem.axes.slope(stage.best.z)[kept])
    found = []
    for row, first in zip(simple, open_[pivots], strict=True):
        terms = [(names[i], theta[i], weight) for i, weight in zip(open_, row, strict=True) if weight]
        formula, value = _product(terms) if product else _sum(terms)
        found.append((formula, value, float(std[first] * (abs(value / theta[first]) if product else 1))))
    return found


def _echelon(blind: Array) -> tuple[Array, list[int]]:
    """The rows that are orthogonal to `blind`, in reduced echelon form, and the column that leads each."""
    rows = np.linalg.svd(blind / np.linalg.norm(blind, axis=1, keepdims=True))[2][len(blind) :]
    pivots: list[int] = []
    for column in range(rows.shape[1]):
        if len(pivots) < len(rows) and np.linalg.matrix_rank(rows[:, [*pivots, column]], 1e-4) > len(pivots):
            pivots.append(column)
    return np.linalg.solve(rows[:, pivots], rows), pivots


def _product(terms: list[tuple[str, float, Fraction]]) -> tuple[str, float]:
    text, value = "", 1.0
    for name, at, power in terms:
        size = abs(power)
        exponent = "" if size == 1 else f"^{size}" if size.denominator == 1 else f"^({size})"
        text += "·/"[power < 0] + name + exponent
        value *= at ** int(power) if power.denominator == 1 else abs(at) ** float(power)
    return text[1:], float(value)


def _sum(terms: list[tuple[str, float, Fraction]]) -> tuple[str, float]:
    text = "".join(f" {'+-'[w < 0]} {'' if abs(w) == 1 else f'{abs(w)}·'}{name}" for name, _, w in terms)
    return text[3:], float(sum(at * float(weight) for _, at, weight in terms))


def twin(stage: Shooting, search: Search, estimate: Estimate) -> dict[str, float]:
    """The parameters at another optimum that is about as good, if they lie far outside their intervals."""
    names = stage.problem.model.names
    here, std = estimate.theta[: len(names)], np.sqrt(estimate.covariance.diagonal()[: len(names)])
    for rival in search.rivals:
        if (far := np.abs(rival.theta - here) > 4 * std + 1e-3 * np.abs(here)).any():
            return {names[i]: float(rival.theta[i]) for i in np.flatnonzero(far)}
    return {}


def remarks(
    stage: Shooting,
    search: Search,
    estimate: Estimate,
    joined: list[tuple[str, float, float]],
    other: dict[str, float],
) -> tuple[str, ...]:
    """What the fit chose, and what it could not settle."""
    problem, track, records = stage.problem, stage.problem.track, search.problem.track.experiments
    said = []
    if any(data.hold is None for data in records) and problem.model.equations.rate is None:
        said.append(f"The input fits best as {_HOLDS[track.hold]} between samples (hold={track.hold!r}).")
    if missing := sum(int(np.isnan(data.y).sum()) for data in records):
        said.append(f"{missing} missing output values are left out.")
    if (spikes := _spikes(stage)).any():
        said.append(
            f"{spikes.sum()} spikes, the first at sample {spikes.argmax()}, make up most of the error; "
            "set them to NaN if they are faults."
        )
    if not problem.at_rest:
        said.append("The initial state is estimated, and not taken to be rest.")
    if problem.offset:
        said.append("A constant offset on the output is estimated.")
    if problem.gain is not None:
        reason = "" if search.predicting else ", since the model is unstable or chaotic in a free run"
        said.append(f"The fit minimises the error of a one-step prediction{reason}.")
    if search.hits < 2 <= search.starts and not clean(stage):
        said.append(
            f"Only one of {search.starts} starts reached this optimum; more `starts` may find a better one."
        )
    width = np.subtract(*problem.axes.limits[::-1])
    std = np.sqrt(estimate.covariance.diagonal())
    if vague := [name for name, s, w in zip(problem.names, std, width, strict=False) if w / 2 < s < np.inf]:
        said.append(f"The data say less than the ranges do about {', '.join(vague)}.")
    for formula, value, error in joined:
        kind = "sum" if " " in formula else "ratio" if "/" in formula else "product"
        said.append(f"Only the {kind} {formula} can be identified: {value:.6g} ± {error:.2g}.")
    if other:
        values = ", ".join(f"{name} = {value:.4g}" for name, value in other.items())
        said.append(f"A second optimum fits as well: {values}. Narrow the ranges to the one that you mean.")
    return tuple(said)


def _spikes(stage: Shooting) -> NDArray[np.bool_]:
    """The samples whose residuals are huge, if those are few and hold most of an output's sum of squares."""
    squares = np.nan_to_num(stage.residuals**2)
    usual = np.nanmedian(stage.residuals**2, axis=0) + (1e-4 * stage.problem.track.spread) ** 2
    huge = squares > 400 * usual
    matter = ((squares * huge).sum(axis=0) > squares.sum(axis=0) / 2) & (huge.mean(axis=0) < 0.02)
    return (huge & matter).any(axis=1)
