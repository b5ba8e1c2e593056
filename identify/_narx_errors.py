"""The one-step and free-run errors of a NARX model on a set of records, and their minima."""

import copy
from collections.abc import Sequence

import numpy as np

from siggen.core.checks import Array
from siggen.identify._estimate import Estimate, regress, solve
from siggen.identify._records import Records
from siggen.identify._setting import join
from siggen.models._narx import Narx, Term, products

LOST = 100.0  # spreads of the output: a free run that strays further has diverged


class Signals:
    """The experiments of `records` less their `centres`, each of shape (outputs + inputs, samples)."""

    def __init__(self, records: Records, centres: Array) -> None:
        self.records, self.outputs, self.inputs = records, len(records.y), len(records.u)
        joined = np.vstack([records.y, records.u]) - centres[:, None]
        self.parts = [joined[:, span] for span in records.spans]
        self.measured = np.where(records.missing, np.nan, joined[: self.outputs]).T
        self.spread = records.y.std(axis=1)

    def simulated(self, runs: Sequence[Array]) -> "Signals":
        """These signals with free `runs` in place of the measurements."""
        other = copy.copy(self)
        other.parts, other.measured = list(runs), np.hstack(runs)[: self.outputs].T
        return other

    def regressors(self, terms: Sequence[Term], first: int) -> tuple[Array, Array]:
        """The terms (terms, rows) and the outputs (outputs, rows) in the rows whose past is all measured."""
        memory = max((lag for term in terms for channel, lag in term if channel < self.outputs), default=0)
        usable = self.records.usable(first, [memory] * self.outputs)
        if 4 * usable.sum() < len(usable):  # scattered gaps leave too few, so interpolated lags must do
            usable = self.records.usable(first, [0] * self.outputs)
        parts = [
            (one, usable[span][first:]) for one, span in zip(self.parts, self.records.spans, strict=True)
        ]
        values = [products(terms, one, first)[:, slice(None) if rows.all() else rows] for one, rows in parts]
        return values[0] if len(values) == 1 else np.hstack(values), self.measured[usable].T

    def one_step(self, model: Narx) -> Estimate:
        """The coefficients that predict best."""
        values, target = self.regressors([term for _, term in model.terms], model.reach)
        owners = np.array([i for i, _ in model.terms])
        return join([regress(values[owners == i].T, y) for i, y in enumerate(target)], 0)


class FreeRun:
    """The free run of `model`. Its unknowns are θ, and then the outputs that start each experiment."""

    def __init__(self, signals: Signals, model: Narx) -> None:
        self.signals, self.model, self.size = signals, model, len(model.terms)
        self.start = slice(model.reach - model.memory, model.reach)
        self.measured = signals.measured.copy()
        for span in signals.records.spans:
            self.measured[span][: self.start.start] = np.nan
        self.runs = signals.parts

    def completed(self, theta: Array) -> Array:
        """θ with the measured outputs as the start of each experiment."""
        return np.concatenate(
            [theta, *(one[: self.model.outputs, self.start].T.ravel() for one in self.signals.parts)]
        )

    def residuals(self, unknowns: Array) -> Array:
        """Shape (samples, outputs); infinite if the run diverges."""
        p, self.theta = self.model.outputs, unknowns[: self.size]
        self.runs = []
        for one, start in zip(
            self.signals.parts, np.split(unknowns[self.size :], len(self.signals.parts)), strict=True
        ):
            begun = one.copy()
            begun[:p, self.start] = start.reshape(-1, p).T
            self.runs.append(self.model.run(self.theta, begun))
        modelled = np.hstack(self.runs)[:p].T
        if not np.isfinite(modelled).all():
            return np.full(modelled.shape, np.inf)
        errors = self.measured - modelled
        return (
            np.full(errors.shape, np.inf) if (np.abs(errors) > LOST * self.signals.spread).any() else errors
        )

    def sensitivities(self, terms: Sequence[Term], places: Sequence[tuple[int, int]]) -> Array:
        """The last run's derivatives (unknowns, samples, outputs) by coefficients, then by the starts.

        Each of `places` is the output that a coefficient feeds, and the index of its term in `terms`.
        """
        model, starts = self.model, self.model.memory * self.model.outputs
        first = max([model.reach, *(lag for term in terms for _, lag in term)])
        owners, which = np.array(places).T
        found = np.zeros((len(places) + starts * len(self.runs), *self.measured.shape))
        for e, (run, span) in enumerate(zip(self.runs, self.signals.records.spans, strict=True)):
            # A candidate may reach further back than the model; it then sees the first sample repeated.
            padded = np.pad(run, ((0, 0), (first - model.reach, 0)), "edge")
            forcing = np.zeros((len(places) + starts, run.shape[1], model.outputs))
            forcing[np.arange(len(places)), model.reach :, owners] = products(terms, padded, first)[which]
            forcing[len(places) :, self.start] = np.eye(starts).reshape(starts, model.memory, model.outputs)
            moved = model.respond(self.theta, run, model.reach, forcing)
            if len(self.runs) == 1:
                return moved
            found[: len(places), span] = moved[: len(places)]
            found[len(places) + e * starts :][:starts, span] = moved[len(places) :]
        return found

    def minimised(
        self, unknowns: Array, tolerance: float, iterations: int, coloured: bool = False
    ) -> Estimate:
        terms = [term for _, term in self.model.terms]
        places = [(i, j) for j, (i, _) in enumerate(self.model.terms)]
        return solve(
            self.residuals,
            lambda _: np.moveaxis(self.sensitivities(terms, places), 0, 2),
            unknowns,
            coloured=coloured,
            tolerance=tolerance,
            iterations=iterations,
        )
