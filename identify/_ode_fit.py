"""The result of an ODE fit: how it judges its equations, and is stored."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from siggen import identify, models
from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.core.errors import FitError, InputError, ModelError
from siggen.core.waveform import Hold
from siggen.identify import _ode_uncertainty
from siggen.identify._dynamic import DynamicFit, Experiments
from siggen.identify._misfit import misfit
from siggen.identify._ode_fitted import Fitted
from siggen.identify._ode_problem import Point, Problem
from siggen.identify._ode_shooting import Shooting
from siggen.identify._residuals import LEVEL, ResidualTests, examine
from siggen.identify._validation import EXAMINED, Validation

REJECTED = 1e-3  # the share of right models that `rejected` turns down
_MISFIT = "The model does not fit: its residuals depend on the input, so its equations miss something."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OdeFit(DynamicFit):
    """The parameters of the `equations`, followed by ``delay`` and ``offset`` where those were estimated.

    `hold` is the input between samples where the data do not say. `initial_states` has a row for each
    experiment. `at_bound` names the parameters that ended on a bound. `combinations` maps a formula such as
    ``"a·b"`` to its value and standard error, where the data determine it and not its parts. `twin` holds the
    parameters that differ at a second optimum, if one is as good. `gain` and `whitener` are the predictor of
    a fit by prediction error. `typical` holds five states that the plant went through.
    """

    equations: str
    hold: Hold
    delay: float
    offset: Array
    initial_states: Array
    at_rest: bool
    at_bound: tuple[str, ...]
    combinations: Mapping[str, list[float]]
    twin: Mapping[str, float] = field(default_factory=dict)
    gain: Array | None
    whitener: Array
    spread: Array
    typical: Array
    problem: Problem | None = None
    errors: Array | None = None  # those that were minimised, of all experiments in turn

    unstored: ClassVar[tuple[str, ...]] = (*DynamicFit.unstored, "problem", "errors")

    @property
    def label(self) -> str:
        return f"ode({self.equations})"

    @property
    def prior(self) -> models.Gaussian:
        """What is now known about the model's own parameters, within their ranges."""
        model, d = self._model(), len(self._model().names)
        if unknown := [name for name in self.unidentified if name in model.names]:
            raise FitError(f"The data do not determine {', '.join(unknown)}; fix one with model.fix.")
        return models.Gaussian(self.theta[:d], self.covariance[:d, :d], model.prior.low, model.prior.high)

    @cached_property
    def tests(self) -> ResidualTests | None:
        if self.errors is None:
            return None
        names, order = (self.inputs, self.outputs), self._noise_order()
        return examine(*self._signals(), *names, order, self.under_feedback, lambda: self._slopes)

    @cached_property
    def misfit(self) -> float:
        """The p-value of "the equations are right"; NaN for a stored fit.

        It tests whether the residuals depend on the inputs or on the modelled outputs, linearly or not.
        Noise of any colour passes.
        """
        if not self.tests or self.tests.exact:
            return 1.0 if self.tests else math.nan
        errors, u, y = self._signals()
        signals = np.hstack([u, y - errors])
        ends = np.cumsum([min(len(one), EXAMINED) for one in self.data])
        errors[ends - 1] = np.nan  # no lag reaches into another experiment
        values = self.tests.independence.ravel().tolist()
        for i, column in enumerate(errors.T):
            value = misfit(column, signals)
            if value < LEVEL and not self.tests.white:
                value = misfit(column, signals, [slope[:, i] for slope in self._slopes])
            values.append(value)
        return min(1.0, len(values) * float(np.fmin.reduce(values)))

    @property
    def rejected(self) -> bool:
        """Whether the residuals say that the equations are wrong, which they do of 1 in 1000 right ones."""
        return self.misfit < REJECTED

    @property
    def intervals_hold(self) -> bool:
        return super().intervals_hold and not (
            self.rejected or self.at_bound or self.twin or self.unidentified
        )

    @cached_property
    def notes(self) -> tuple[str, ...]:
        notes = super().notes
        if not self.intervals_hold:
            notes = tuple(note.replace(": the intervals hold", "") for note in notes)
        if not self.rejected:
            return notes
        return (*(note for note in notes if "uncorrelated with the input" not in note), _MISFIT)

    def profile(self, name: str, level: float = 0.95) -> _ode_uncertainty.Profile:
        """The likelihood along one parameter with all others refitted, and the interval that it gives."""
        return _ode_uncertainty.profile(self._optimum(), self, name, level)

    def posterior(self, draws: int = 1000, seed: int | None = 0) -> dict[str, Array]:
        """Equally likely draws of each parameter, given the data and the model's prior."""
        return _ode_uncertainty.posterior(self._optimum(), self, draws, seed)

    def refit(self, data: Experiments) -> Self:
        """The same model and options on other data, with these estimates as the first start."""
        return identify.ode(data, self._model(), start=self.params, **self.options)  # type: ignore[return-value]

    def validate(
        self, data: Data, start: int = 0, *, warmup: int | None = None, steps: int = 1
    ) -> Validation:
        return super().validate(
            data, start, warmup=start if warmup is None and start else warmup, steps=steps
        )

    def residuals(self, data: Data, warmup: int | None = None) -> Array:
        """The errors that the fit minimised. By default the whole record finds the initial state."""
        if warmup is not None:
            return super().residuals(data, warmup)
        errors = data.y - self.predict(data, 1, len(data))
        unknown = 0 if self.at_rest else math.ceil(max(self.delay, 0) * data.rate)
        errors[: self._noise_order() + unknown] = np.nan
        return errors

    @classmethod
    def _restore(cls, values: dict[str, Any], model: Any) -> Self:
        return cls(**values, model=model)

    def _examined(self, rows: Array) -> Array:
        """Of `rows` for all experiments in turn, those that the tests look at."""
        parts = np.split(rows, np.cumsum([len(one) for one in self.data]))
        return np.concatenate([part[:EXAMINED] for part in parts])

    def _signals(self) -> tuple[Array, Array, Array]:
        """The errors, inputs and outputs that are examined."""
        assert self.errors is not None
        u, y = np.vstack([one.u for one in self.data]), np.vstack([one.y for one in self.data])
        return self._examined(self.errors), self._examined(u), self._examined(y)

    @cached_property
    def _slopes(self) -> list[Array]:
        """How those errors change with each parameter."""
        jacobian = self._examined(self._optimum().jacobian(damped=False)[..., : len(self.names)])
        return [slope for slope in np.moveaxis(jacobian, 2, 0) if slope.any()]

    def _noise_order(self) -> int:
        return len(self.whitener.T)

    def _model(self) -> models.Model:
        if self.model is None:
            raise ModelError(
                f"A stored fit holds no code; load it with model= set to your model {self.equations}."
            )
        return self.model

    def _point(self) -> Point:
        return Point(self.theta[: len(self._model().names)], self.delay, self.offset, self.whitener)

    def _optimum(self) -> Shooting:
        if self.problem is None:
            raise InputError("A stored fit holds no data; call its refit on the data first.")
        whole = self.problem.track.whole()
        stage = Shooting(
            self.problem, whole, replace(self._point(), known=whole.starts, states=self.initial_states)
        )
        stage.balance()
        stage.tune(0.2 / np.sqrt(stage.worth))
        return stage

    def _simulate(self, data: Data, warmup: int) -> Array:
        return self._fitted().simulate(data, warmup)

    def _predict(self, data: Data, steps: int, warmup: int) -> Array:
        return self._fitted().predict(data, steps, warmup)

    def _fitted(self) -> Fitted:
        settings = {name: getattr(self, name) for name in Fitted._fields[2:]}
        return Fitted(self._model(), self._point(), **settings)
