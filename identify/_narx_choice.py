"""The terms of a NARX model: first those that predict best, then those that run best."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from siggen.core.checks import Array
from siggen.identify._colour import autoregression
from siggen.identify._narx_errors import LOST, FreeRun, Signals
from siggen.identify._narx_terms import Selection
from siggen.models._narx import Narx, Term
from siggen.models._recursion import convolve

WORTH = 0.04  # share of the mean square by which a free run must beat that of the best predictor
_LEAST_GAIN = 2e-3  # share of the mean square that a term must remove, however long the record
_STRESS = 1.2  # times the input's swing at which a model that is tuned for its free run must still be stable
_ROUNDS = 10


class Run(NamedTuple):
    """A model with its `unknowns` in a free run, and the `errors` of that run."""

    model: Narx
    unknowns: Array
    errors: Array

    def loss(self, signals: Signals) -> float:
        """The log of the mean square error, averaged over the outputs."""
        return float(np.log(np.nanmean(self.errors**2, axis=0) + (1e-7 * signals.spread) ** 2).mean())


def predictors(signals: Signals, terms: Sequence[Term], most: int) -> list[Narx]:
    """The best one-step predictor by the Bayesian information criterion, then smaller and linear ones."""
    values, targets = signals.regressors(terms, max(lag for term in terms for _, lag in term))
    square, prices = values @ values.T, _prices(terms, values.shape[1])
    curved = np.array([len(term) > 1 for term in terms])
    sizes = [n for n in (3, 5, 8, 12, 20) if n < most]
    chosen: list[list[tuple[int, Term]]] = [[] for _ in range(2 * len(sizes) + 2)]
    for i, y in enumerate(targets):
        shared = values @ y
        whole = np.block([[square, shared[:, None]], [shared, y @ y]])
        models = iter(chosen)
        for price in (prices + 1e3 * curved, prices):
            selection = Selection(whole)
            for size in (*sizes, most):
                selection.search(price, size)
                next(models).extend((i, terms[j]) for j in np.flatnonzero(selection.chosen).tolist() or [0])
    return [Narx(signals.outputs, signals.inputs, found) for found in dict.fromkeys(map(tuple, chosen[::-1]))]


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
    stable = [
        run for run in (first, *(started(signals, model) for model in models[1:])) if _sturdy(signals, run)
    ]
    stable = stable or [
        started(
            signals, Narx(signals.outputs, signals.inputs, tuple((i, ()) for i in range(signals.outputs)))
        )
    ]
    least = min(stable, key=lambda run: run.loss(signals))
    small = min(stable, key=lambda run: run.loss(signals) + 0.3 * len(run.model.terms) / signals.outputs)
    found = [_grown(signals, terms, most, run) for run in ([least] if least is small else [small, least])]
    prices = dict(zip(terms, _prices(terms, min(map(_independent, found))), strict=True))
    best = min(found, key=lambda run: _criterion(signals, run, prices))
    gain = first.loss(signals) - best.loss(signals)
    return (
        best
        if gain > WORTH or _criterion(signals, best, prices) < _criterion(signals, first, prices) - WORTH
        else None
    )


def _grown(signals: Signals, terms: Sequence[Term], most: int, run: Run) -> Run:
    """Choose terms on the linearised free run, fit them, and repeat while that helps."""
    places = [(i, j) for i in range(signals.outputs) for j in range(len(terms))]
    index = {(i, terms[j]): k for k, (i, j) in enumerate(places)}
    run, stride = _polished(signals, run) or run, 6 * signals.outputs
    for _ in range(_ROUNDS):
        free, size = FreeRun(signals, run.model), len(run.model.terms)
        errors = free.residuals(run.unknowns)
        weights = ~np.isnan(errors) / np.sqrt(np.nanmean(errors**2, axis=0) + (1e-7 * signals.spread) ** 2)
        rows = free.sensitivities(terms, places)
        rows *= weights
        rows, target = rows.reshape(len(rows), -1), (np.nan_to_num(errors) * weights).ravel()
        held = [index[term] for term in run.model.terms]
        target = target + run.unknowns[:size] @ rows[held]
        basis = np.linalg.qr(rows[len(places) :].T)[0]  # the starts are estimated whatever the terms
        rows, target = rows[: len(places)], target - basis @ (target @ basis)
        shared, taken = rows @ target, rows @ basis
        square = np.block([[rows @ rows.T - taken @ taken.T, shared[:, None]], [shared, target @ target]])
        prices = _prices(terms, _independent(run))
        by_term = dict(zip(terms, prices, strict=True))
        if not np.isfinite(square).all():
            break
        # The linearisation may promise too much: then fewer terms are let in, and at last they only leave.
        for extra, markup in ((stride, 1), (1, 10), (0, 1)):
            selection = Selection(square, held)
            barred = 1e3 * (extra == 0) * ~selection.chosen
            selection.search(
                np.tile(prices, signals.outputs) / signals.outputs * np.where(selection.chosen, 1, markup)
                + barred,
                min(size + extra, most * signals.outputs),
            )
            chosen = np.flatnonzero(selection.chosen)
            if chosen.tolist() == sorted(held) or len({places[k][0] for k in chosen}) < signals.outputs:
                continue
            model = Narx(
                signals.outputs, signals.inputs, tuple((places[k][0], terms[places[k][1]]) for k in chosen)
            )
            trials = started(signals, model, selection.coefficients[chosen]), _mimic(signals, free, model)
            trial = _polished(signals, min(trials, key=lambda one: one.loss(signals)))
            if trial and _criterion(signals, trial, by_term) < _criterion(signals, run, by_term):
                run = trial
                break
        else:
            break
    return run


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
    """Whether the run is exact, or its noise enters the equation: white in one step, and building up in a run."""
    theta, model = run.unknowns[: len(run.model.terms)], run.model
    if run.loss(signals) < np.log(1e-12 * signals.spread**2).mean():
        return True
    one = max(signals.parts, key=lambda part: part.shape[1])
    steps = one[: model.outputs, model.reach :] - model.step(theta, one, model.reach)
    white = all(np.var(convolve(autoregression(e), e)) > (0.995 - 10 / len(e)) * np.var(e) for e in steps)
    return white and model.memory <= 4 and run.loss(signals) > np.log(steps.var(axis=1)).mean() + WORTH


def _independent(run: Run) -> float:
    """How many independent values the errors of an output are worth: few, if they wander slowly."""
    errors = np.nan_to_num(run.errors)
    turns = np.sum(np.diff(errors, axis=0) ** 2, axis=0) / (np.sum(errors**2, axis=0) + 1e-300)
    return max(len(errors) * float(np.min(turns.clip(max=2) / (4 - turns.clip(max=2)))), 30.0)


def _prices(terms: Sequence[Term], samples: float) -> Array:
    """The fall of the log of the squared error that earns each term its place.

    Among many candidates one fits by chance, so products pay for their number; that also settles a draw for
    the lower degree.
    """
    degrees = np.array([len(term) for term in terms])
    return _LEAST_GAIN + (math.log(samples) + 2 * np.log(np.bincount(degrees)[degrees])) / samples


def _criterion(signals: Signals, run: Run, prices: dict[Term, float]) -> float:
    return run.loss(signals) + sum(prices[term] for _, term in run.model.terms) / signals.outputs
