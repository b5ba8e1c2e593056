"""The terms of a NARX model: first those that predict best, then those that run best."""

import math
from collections.abc import Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from siggen.core.checks import Array
from siggen.identify._colour import autoregression
from siggen.identify._narx_errors import LOST, FreeRun, Signals
from siggen.identify._narx_terms import Selection
from siggen.identify._wander import independent
from siggen.models._narx import Narx, Term
from siggen.models._recursion import convolve

WORTH = 0.04  # share of the mean square by which a free run clearly differs
_LEAST_GAIN = 2e-3  # share of the mean square that a term must remove, however long the record
_STRESS = 1.2  # times the input's swing at which a model that is tuned for its free run must still be stable
_ROUNDS = 10
_LOOKED_AT = 20  # lags, for a dead time
_SHARP = 100.0  # χ²


class Run(NamedTuple):
    """A model with its `unknowns` in a free run, and the `errors` of that run."""

    model: Narx
    unknowns: Array
    errors: Array

    def loss(self, signals: Signals) -> float:
        """The log of the mean square error, averaged over the outputs."""
        return float(np.log(np.nanmean(self.errors**2, axis=0) + (1e-7 * signals.spread) ** 2).mean())


def dead_times(signals: Signals, earliest: Sequence[int]) -> list[int]:
    """For each input, the lag just before it clearly sets in, or the `earliest` where that is not sharp.

    Products reach only a few lags, so they have to begin at the right one.
    """
    p, count = signals.outputs, len(signals.records) // (10 * (signals.outputs + 2 * signals.inputs))
    lags = min(_LOOKED_AT, count, min(one.shape[1] for one in signals.parts) // 2 - max(earliest))
    if lags < 4:
        return list(earliest)
    past: list[Term] = [(), *(((i, lag),) for i in range(p) for lag in range(1, min(lags, 6)))]
    driving = [
        ((p + j, first + lag),) * power
        for j, first in enumerate(earliest)
        for lag in reversed(range(lags))
        for power in (1, 2)
    ]
    values = np.vstack(signals.regressors(past + driving, max(earliest) + lags))
    square = values @ values.T
    size = np.sqrt(square.diagonal()) + np.finfo(float).tiny
    square = square / np.outer(size, size) + 1e-11 * np.eye(len(size))
    found, places = [], np.arange(len(size) - p)
    for j, first in enumerate(earliest):
        own = places[len(past) + 2 * lags * j :][: 2 * lags]
        order = np.r_[np.delete(places, own), own, len(places) : len(size)]
        shares = np.linalg.cholesky(square[np.ix_(order, order)])[-p:] ** 2
        gains = values.shape[1] * shares[:, -p - 2 * lags : -p] / shares[:, -p:].sum(axis=1, keepdims=True)
        lost = np.cumsum(gains.max(axis=0)[::-1])[1::2]  # the χ² of leaving out the lags up to each
        onset = int(np.argmax(lost > 4 * p * np.arange(1, lags + 1) + 20))
        sharp = lost[min(onset + 1, lags - 1)] - lost[max(onset - 1, 0)] > _SHARP
        found.append(first + max(onset - 1, 0) * bool(sharp))
    return found


def predictors(signals: Signals, terms: Sequence[Term], most: int) -> list[Narx]:
    """The best one-step predictor by the Bayesian information criterion, and then its rivals."""
    values, targets = signals.regressors(terms, max(lag for term in terms for _, lag in term))
    square, prices = values @ values.T, _prices(terms, values.shape[1])
    curved = np.array([len(term) > 1 for term in terms])
    straight, sizes = np.flatnonzero(~curved).tolist(), [n for n in (3, 5, 8, 12, 20) if n < most]
    by_output = []
    for i, y in enumerate(targets):
        shared = values @ y
        whole, found = np.block([[square, shared[:, None]], [shared, y @ y]]), []
        # Growing from nothing finds sparse models; pruning finds those whose terms only help together.
        for start, stages in (
            ([], [(prices + 1e3 * curved, size) for size in (*sizes, most)]),
            (straight[:most], [(prices + 1e3 * curved, most), (prices, most)]),
            ([], [(prices, size) for size in (*sizes, most)]),
        ):
            selection = Selection(whole, start)
            for price, size in stages:
                selection.search(price, size)
                chosen = [(i, terms[j]) for j in np.flatnonzero(selection.chosen).tolist() or [0]]
                found.append((math.log(selection.left) + prices @ selection.chosen, chosen))
        by_output.append([chosen for _, chosen in sorted(found, key=lambda pair: pair[0])])
    joined = (tuple(chain(*parts)) for parts in zip(*by_output, strict=True))
    return [Narx(signals.outputs, signals.inputs, chosen) for chosen in dict.fromkeys(joined)]


def started(signals: Signals, model: Narx, theta: Array | None = None) -> Run:
    """The free run from the measured outputs, by default with the coefficients that predict best."""
    run = FreeRun(signals, model)
    unknowns = run.completed(signals.one_step(model).theta if theta is None else theta)
    return Run(model, unknowns, run.residuals(unknowns))


def runner(signals: Signals, terms: Sequence[Term], most: int, models: Sequence[Narx]) -> Run | None:
    """A model whose free run is clearly better than that of the predictor ``models[0]``, if there is one."""
    first = started(signals, models[0])
    if np.isfinite(first.loss(signals)) and _settled(signals, first):
        return None  # the predictor is then also the best estimate
    # A slow input hardly helps a prediction, so the predictors may all have left it out.
    p, linear = signals.outputs, [term for term in terms if len(term) == 1]
    nearest = [term for _, group in groupby(linear, lambda term: term[0][0]) for term in list(group)[:2]]
    plain = (nearest, [term for term in nearest if term[0][0] >= p])
    spare = [
        Narx(p, signals.inputs, tuple((i, term) for i in range(p) for term in [(), *own][:most]))
        for own in plain
    ]
    driven = [model for model in models if any(c >= p for _, term in model.terms for c, _ in term)]
    runs = (started(signals, model) for model in (*driven, *spare))
    if not (stable := [run for run in runs if _sturdy(signals, run)]):
        return None
    least = min(stable, key=lambda run: run.loss(signals))
    small = min(stable, key=lambda run: run.loss(signals) + 0.3 * len(run.model.terms) / signals.outputs)
    found = [_grown(signals, terms, most, run) for run in ([least] if least is small else [small, least])]
    prices = dict(zip(terms, _prices(terms, min(map(_worth, found))), strict=True))
    best = min(found, key=lambda run: _criterion(signals, run, prices))
    leaner = _criterion(signals, first, prices) - _criterion(signals, best, prices)
    return best if max(first.loss(signals) - best.loss(signals), leaner) > WORTH / 4 else None


def _grown(signals: Signals, terms: Sequence[Term], most: int, run: Run) -> Run:
    """Choose terms on the linearised free run, fit them, and repeat while that helps."""
    p = signals.outputs
    places = [(i, j) for i in range(p) for j in range(len(terms))]
    index = {(i, terms[j]): k for k, (i, j) in enumerate(places)}
    run = _polished(signals, run) or run
    for _ in range(_ROUNDS):
        free, held = FreeRun(signals, run.model), [index[term] for term in run.model.terms]
        square, prices = _linearised(free, run, terms, places, held), _prices(terms, _worth(run))
        by_term = dict(zip(terms, prices, strict=True))
        # The linearisation may promise too much: then fewer terms are let in, and at last they only leave.
        for extra, markup in ((6 * p, 1), (2 * p, 3), (1, 1), (0, 1e6)) if np.isfinite(square).all() else ():
            selection = Selection(square, held)
            asked = np.tile(prices, p) / p * np.where(selection.chosen, 1, markup)
            selection.search(asked, min(len(held) + extra, most * p))
            chosen = np.flatnonzero(selection.chosen)
            if chosen.tolist() == sorted(held) or len({places[k][0] for k in chosen}) < p:
                continue
            model = Narx(p, signals.inputs, tuple((places[k][0], terms[places[k][1]]) for k in chosen))
            trials = started(signals, model, selection.coefficients[chosen]), _mimic(signals, free, model)
            trial = _polished(signals, min(trials, key=lambda one: one.loss(signals)))
            if trial and _criterion(signals, trial, by_term) < _criterion(signals, run, by_term):
                run = trial
                break
        else:
            break
    return run


def _linearised(
    free: FreeRun, run: Run, terms: Sequence[Term], places: Sequence[tuple[int, int]], held: Sequence[int]
) -> Array:
    """The sums of products that make the free run, near `run`, a linear regression on all candidates."""
    errors = free.residuals(run.unknowns)
    weights = ~np.isnan(errors) / np.sqrt(np.nanmean(errors**2, axis=0) + (1e-7 * free.signals.spread) ** 2)
    rows = free.sensitivities(terms, places)
    rows *= weights
    rows = rows.reshape(len(rows), -1)
    rows, starts = rows[: len(places)], rows[len(places) :]
    target = (np.nan_to_num(errors) * weights).ravel() + run.unknowns[: len(held)] @ rows[held]
    basis = np.linalg.qr(starts.T)[0]  # the starts are estimated whatever the terms
    target -= basis @ (target @ basis)
    shared, taken = rows @ target, rows @ basis
    return np.block([[rows @ rows.T - taken @ taken.T, shared[:, None]], [shared, target @ target]])


def _worth(run: Run) -> float:
    """The number of samples by which terms are priced.

    Wandering errors hold few independent values if they are noise, and all of them if they are the model's
    own fault. This lies between.
    """
    return independent(run.errors) ** 0.75 * len(run.errors) ** 0.25


def _mimic(signals: Signals, free: FreeRun, model: Narx) -> Run:
    """`model` with the coefficients that predict the last run of `free`, which holds no noise."""
    return started(signals, model, signals.simulated(free.runs).one_step(model).theta)


def _polished(signals: Signals, run: Run) -> Run | None:
    if not np.isfinite(run.loss(signals)):
        return None
    found = FreeRun(signals, run.model).minimised(run.unknowns, 1e-3, 8)
    run = Run(run.model, found.theta, found.residuals)
    return run if _sturdy(signals, run) else None


def _sturdy(signals: Signals, run: Run) -> bool:
    """Whether the run is stable, also on a larger input and on the input played backwards."""
    p, theta = signals.outputs, run.unknowns[: len(run.model.terms)]
    for one in signals.parts if np.isfinite(run.loss(signals)) else ():
        level = one.mean(axis=1, keepdims=True)
        harder = level + _STRESS * np.hstack([one - level, (one - level)[:, ::-1]])
        if not (LOST * signals.spread > np.abs(run.model.run(theta, harder) - level)[:p].T).all():
            return False
    return bool(np.isfinite(run.loss(signals)))


def _settled(signals: Signals, run: Run) -> bool:
    """Whether the run is exact, or its noise enters the equation: white in a step, building up in a run."""
    theta, model = run.unknowns[: len(run.model.terms)], run.model
    if run.loss(signals) < np.log(1e-12 * signals.spread**2).mean():
        return True
    one = max(signals.parts, key=lambda part: part.shape[1])
    steps = one[: model.outputs, model.reach :] - model.step(theta, one, model.reach)
    white = all(np.var(convolve(autoregression(e), e)) > (0.995 - 10 / len(e)) * np.var(e) for e in steps)
    return white and model.memory <= 4 and run.loss(signals) > np.log(steps.var(axis=1)).mean() + WORTH


def _prices(terms: Sequence[Term], samples: float) -> Array:
    """The fall of the log of the squared error that earns each term its place.

    Among many candidates one fits by chance, so products pay for their number; that also settles a draw for
    the lower degree.
    """
    degrees = np.array([len(term) for term in terms])
    return _LEAST_GAIN + (math.log(samples) + 2 * np.log(np.bincount(degrees)[degrees])) / samples


def _criterion(signals: Signals, run: Run, prices: dict[Term, float]) -> float:
    return run.loss(signals) + sum(prices[term] for _, term in run.model.terms) / signals.outputs
