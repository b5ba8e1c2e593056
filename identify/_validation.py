"""How well a fit explains a record, and which of several fits explains it best."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from siggen import plots
from siggen.core.checks import Array, whole
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.core.shown import Printed
from siggen.core.text import table
from siggen.identify._residuals import ResidualTests, examine

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from siggen.identify._dynamic import DynamicFit

EXAMINED = 200_000  # samples of a record whose residuals are tested


def rms_error(y: Array, modelled: Array) -> Array:
    """The root mean square of y − ŷ for each output, missing samples aside; infinite if ŷ diverged."""
    seen = ~np.isnan(y)
    with np.errstate(all="ignore"):
        squares = np.where(seen, y - modelled, 0.0) ** 2
        return np.sqrt(np.where(np.isnan(squares), np.inf, squares).sum(axis=0) / seen.sum(axis=0))


def fit_percent(y: Array, modelled: Array) -> Array:
    """100 (1 − ‖y − ŷ‖ / ‖y − mean y‖) for each output: 100 is perfect, and 0 is no better than the mean.

    >>> fit_percent(np.array([[0.0], [2.0]]), np.array([[0.5], [1.5]]))
    array([50.])
    """
    with np.errstate(all="ignore"):
        mean = np.nansum(y, axis=0) / np.sum(~np.isnan(y), axis=0)
        return 100 * (1 - rms_error(y, modelled) / rms_error(y, mean))


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Printed):
    """A free run `simulated` of `model` on `data`, scored from sample `start`.

    `fit` is always the free-run fit. The prediction's score is `prediction_fit`, and is made on request.
    """

    model: DynamicFit
    data: Data
    simulated: Array
    start: int
    warmup: int
    steps: int

    @cached_property
    def fit(self) -> list[float]:
        """The free-run fit in percent, for each output."""
        return fit_percent(self.data.y[self.start :], self.simulated[self.start :]).tolist()

    @cached_property
    def rmse(self) -> list[float]:
        """The free run's root mean square error, in the unit of each output."""
        return rms_error(self.data.y[self.start :], self.simulated[self.start :]).tolist()

    @cached_property
    def predicted(self) -> Array:
        """The output as predicted `steps` samples ahead."""
        return self.model.predict(self.data, self.steps, self.warmup)

    @cached_property
    def prediction_fit(self) -> list[float]:
        """The fit of the prediction `steps` ahead in percent, for each output."""
        return fit_percent(self.data.y[self.start :], self.predicted[self.start :]).tolist()

    @cached_property
    def tests(self) -> ResidualTests:
        """The tests of the one-step prediction errors on the scored stretch."""
        data, fit, rows = self.data, self.model, slice(self.start, self.start + EXAMINED)
        errors = data.y - self.predicted if self.steps == 1 else fit.residuals(data, self.warmup)
        return examine(
            errors[rows], data.u[rows], data.y[rows], fit.inputs, fit.outputs, 0, fit.under_feedback
        )

    def to_dict(self) -> dict[str, Any]:
        """The scores in JSON types."""
        return {
            "fit": self.fit,
            "rmse": self.rmse,
            "samples": len(self.data) - self.start,
            "prediction": {"steps": self.steps, "fit": self.prediction_fit},
            "white": self.tests.white,
            "uncorrelated": self.tests.uncorrelated,
        }

    def __repr__(self) -> str:
        return f"<free-run fit of {self.model.label}: {_percent(self.fit)}>"

    def __str__(self) -> str:
        scores = zip(self.model.outputs, self.fit, self.rmse, self.prediction_fit, strict=True)
        rows = [
            [name, _percent([free]), f"{rms:.3g}", _percent([ahead])] for name, free, rms, ahead in scores
        ]
        heading = ["output", "free-run fit", "free-run RMS error", f"{self.steps}-step prediction"]
        colour = "white" if self.tests.white else "not white"
        link = "uncorrelated" if self.tests.uncorrelated else "correlated"
        verdict = f"On these {len(self.data) - self.start} samples the residuals are {colour}, and {link}"
        return f"{table(heading, rows)}\n{verdict} with the input."

    def plot(self, path: str | Path | None = None) -> Figure:
        """Measured against simulated output, with the error and the input below. `path` saves it."""
        return plots.saved(_overlay(self.data, [self]), path)

    def plot_residuals(self, path: str | Path | None = None) -> Figure:
        """The residuals' autocorrelation and their correlation with each input, with 99% bands."""
        t = self.tests
        return plots.saved(
            plots.correlations(t.autocorrelation, t.crosscorrelation, t.band, t.inputs, t.outputs), path
        )


def validate(fit: DynamicFit, data: Data, start: int, warmup: int | None, steps: int) -> Validation:
    start = whole(start, "start", 0, len(data) - 1)
    if warmup is None:
        warmup = min(start, 5 * fit.warmup(len(data))) if start else fit.warmup(len(data))
    simulated = fit.simulate(data, whole(warmup, "warmup", 0, len(data) - 1))
    return Validation(fit, data, simulated, max(start, warmup), warmup, whole(steps, "steps"))


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printed):
    """The validations of several fits on one record, best first, ranked `by` "free run" or "prediction"."""

    ranking: tuple[Validation, ...]
    by: str

    @property
    def best(self) -> DynamicFit:
        return self.ranking[0].model

    def __repr__(self) -> str:
        rows = [
            [one.model.label, str(len(one.model.names)), _percent(one.fit), _percent(one.prediction_fit)]
            for one in self.ranking
        ]
        heading = ["model", "parameters", "free-run fit", f"{self.ranking[0].steps}-step prediction"]
        reason = "Ranked by prediction error: under feedback, a free run rewards a biased model."
        return f"{table(heading, rows)}\n{reason if self.by == 'prediction' else 'Ranked by free run.'}"

    def plot(self, path: str | Path | None = None) -> Figure:
        """The free runs over the measured output."""
        return plots.saved(_overlay(self.ranking[0].data, self.ranking), path)


def compare(
    fits: Iterable[DynamicFit], data: Data, start: int = 0, *, warmup: int | None = None, steps: int = 1
) -> Comparison:
    """Rank `fits` on `data` from sample `start`: by free run, or under feedback by prediction error."""
    from siggen.identify._feedback import feedback

    fits = list(fits)
    if not fits:
        raise InputError("There is nothing to compare; give at least one fit.")
    if warmup is None and not start:
        warmup = max(fit.warmup(len(data)) for fit in fits)  # so that all are scored on the same samples
    scored = [fit.validate(data, start, warmup=warmup, steps=steps) for fit in fits]
    loop = feedback((data,)) or any(fit.under_feedback for fit in fits)
    scored.sort(key=lambda one: -np.nan_to_num(np.mean(one.prediction_fit if loop else one.fit), nan=-np.inf))
    return Comparison(tuple(scored), "prediction" if loop else "free run")


def _percent(scores: Iterable[float]) -> str:
    return ", ".join("diverges" if score < -1e4 else f"{score:.1f}%" for score in scores)


def _overlay(data: Data, scored: Iterable[Validation]) -> Figure:
    scored = list(scored)

    def titles(names: tuple[str, ...]) -> list[str]:
        return [f"{name} ({data.units[name]})" if data.units.get(name) else name for name in names]

    runs = [plots.FreeRun(one.model.label, one.simulated, one.fit) for one in scored]
    return plots.outputs(
        data.t, data.u, data.y, runs, titles(data.inputs), titles(data.outputs), scored[0].start
    )
