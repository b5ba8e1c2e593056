"""Polynomial NARX models: y[k] = Σ θ·(a product of past outputs and inputs), with the terms chosen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from siggen.core.checks import Array, whole
from siggen.core.data import Data
from siggen.core.errors import FitError, InputError
from siggen.identify._dynamic import Experiments
from siggen.identify._feedback import feedback
from siggen.identify._fit import findings
from siggen.identify._narx_choice import dead_times, predictors, runner, started
from siggen.identify._narx_errors import FreeRun, Signals
from siggen.identify._narx_terms import candidates
from siggen.identify._onsets import onsets
from siggen.identify._records import Records
from siggen.identify._sampled_fit import SampledFit, far_from_zero, prepared
from siggen.models._narx import Factor, Narx

CHOSEN_ON = 12_000  # samples
_WARMUP = 500  # samples of a warm-up that are used to find the state
_SETTLING = 2000  # samples in which a model comes to rest


def narx(
    data: Experiments,
    na: int | None = None,
    nb: int | None = None,
    nk: int | None = None,
    *,
    degree: int = 3,
    terms: int = 50,
) -> NarxFit:
    """Choose at most `terms` products an output, of up to `degree` factors, and fit their coefficients.

    The factors are the outputs at the lags 1 to `na`, and `nb` lags of the inputs from `nk` on. By default,
    the dead time is found, and from there linear terms reach 10 lags and products 4. Terms and coefficients
    are those that predict best, unless others give a clearly better free run; in open loop the free run on
    the data is always stable.

    >>> u, y = np.random.default_rng(0).uniform(-1, 1, 300), np.zeros(300)
    >>> for k in range(1, 300):
    ...     y[k] = 0.5 * y[k - 1] + 0.3 * u[k - 1] ** 2
    >>> {name: round(value, 6) for name, value in narx(Data(u, y, rate=1)).params.items()}
    {'y[k-1]': 0.5, 'u[k-1]^2': 0.3}
    """
    records = prepared(data)
    na, nb = na and whole(na, "na", 0, 200), None if nb is None else whole(nb, "nb", 1, 200)
    centres, loop = far_from_zero(np.vstack([records.y, records.u])), feedback(records.parts)
    signals, sample = (
        Signals(records, centres),
        Signals(records.sample(CHOSEN_ON // len(records.y) ** 2), centres),
    )
    if nk is None:
        delays = dead_times(sample, onsets(Records(records.parts)))
    else:
        delays = [whole(nk, "nk", 0)] * len(records.u)
    offered = candidates(len(records.y), delays, len(records), na, nb, whole(degree, "degree", 1, 7))
    shortest, needed = min(map(len, records.parts)), max(lag for term in offered for _, lag in term) + 10
    if shortest < needed:
        raise InputError(
            f"An experiment has {shortest} samples, and these lags need {needed}; give more data."
        )
    most = min(whole(terms, "terms", 1, 500), max(len(records) // 8, 2))
    with np.errstate(all="ignore"):
        models = predictors(sample, offered, most)
        best = None if loop else runner(sample, offered, most, models)
        choices = [(best.model, best.unknowns[: len(best.model.terms)])] if best else []
        for model, start in (*choices, *((model, None) for model in models)):
            if loop or np.isfinite(started(signals, model, start).loss(signals)):
                return _fitted(signals, model, start, centres, loop)
    raise FitError("Every choice of terms diverges on these data; lower the degree, or fit a linear model.")


def _fitted(signals: Signals, model: Narx, start: Array | None, centres: Array, loop: bool | None) -> NarxFit:
    """By the free run from the coefficients `start`; without them, by the one-step prediction."""
    records, first = signals.records, signals.records.data[0]
    if start is None:
        estimate = signals.one_step(model)
        how = "The coefficients minimise the error of a one-step prediction."
    else:
        run = FreeRun(signals, model)
        estimate = run.minimised(run.completed(start), max(0.1 / len(records), 1e-5), 100, coloured=True)
        how = "The coefficients minimise the error of the free run."
    pairs = zip((*first.outputs, *first.inputs), centres, strict=True)
    moved = [f"In the terms, {name} is counted from {centre:.6g}." for name, centre in pairs if centre]
    return NarxFit(
        family="narx",
        model=model,
        feedback=loop,
        white=start is None,
        orders={"terms": len(model.terms), "degree": max(len(term) for _, term in model.terms)},
        centres=centres,
        **records.described,
        **findings(estimate, model.names, (*records.notes, how, *moved)),
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NarxFit(SampledFit):
    """Each parameter is named after its term. The terms take the outputs and inputs less their `centres`.

    The standard errors take the chosen terms as given.
    """

    model: Narx
    centres: Array

    def refit(self, data: Experiments) -> Self:
        """The same terms, fitted to other data by the same criterion."""
        signals = Signals(prepared(data, like=self), self.centres)
        with np.errstate(all="ignore"):
            starts = (started(signals, self.model, theta) for theta in (self.theta, None))
            run = None if self.white else min(starts, key=lambda run: run.loss(signals))
            if run and not np.isfinite(run.loss(signals)):
                raise FitError("These terms diverge on the new data; choose them anew with identify.narx.")
            start = run.unknowns[: len(self.theta)] if run else None
            return _fitted(signals, self.model, start, self.centres, self.feedback)  # type: ignore[return-value]

    def warmup(self, samples: int) -> int:
        return min(max(20, 2 * self.model.reach), samples // 4)

    def to_record(self) -> dict[str, Any]:
        terms = [[i, [list(factor) for factor in term]] for i, term in self.model.terms]
        return super().to_record() | {"terms": terms}

    @classmethod
    def _restore(cls, values: dict[str, Any], model: Any) -> Self:
        terms = tuple(
            (int(i), tuple((int(c), int(lag)) for c, lag in term)) for i, term in values.pop("terms")
        )
        return cls(model=Narx(len(values["outputs"]), len(values["inputs"]), terms), **values)

    def _free_run(self, data: Data, warmup: int) -> Array:
        model, p = self.model, self.model.outputs
        signals = np.hstack([data.y, data.u]).T - self.centres[:, None]
        signals[:p, warmup:] = np.nan
        if self.white and warmup >= model.reach and np.isfinite(signals[:p, :warmup]).all():
            run = model.run(self.theta, signals, warmup)  # the last outputs are the state
        elif warmup > model.reach and not np.isnan(signals[:p, :_WARMUP]).all(axis=1).any():
            early = Signals(Records(data[: min(warmup, _WARMUP)], offset=False), self.centres)
            free = FreeRun(early, model)
            start = self._initial(
                lambda start: free.residuals(np.r_[self.theta, start]),
                lambda _: np.moveaxis(free.sensitivities([()], [(0, 0)])[1:], 0, 2),
                free.completed(self.theta)[len(self.theta) :],
            )
            signals[:p, : model.reach] = early.parts[0][:p, : model.reach]
            signals[:p, free.start] = start.reshape(-1, p).T
            run = model.run(self.theta, signals)
        else:  # the record begins at rest, and any outputs that it shows take the place of the model's
            rest = model.run(self.theta, np.zeros((len(signals), model.reach + _SETTLING)))[:, -1:]
            signals = np.hstack(
                [np.repeat(np.where(np.isfinite(rest), rest, 0.0), model.reach, axis=1), signals]
            )
            shown = warmup if np.isfinite(signals[:p, : model.reach + warmup]).all() else 0
            run = model.run(self.theta, signals, model.reach + shown)[:, model.reach :]
        return run[:p].T + self.centres[:p]

    def _ahead(self, data: Data, steps: int, warmup: int) -> Array:
        free = self._free_run(data, warmup)
        if not self.white:  # fitted to the free run, which takes the noise to lie on the output alone
            return free
        model, p = self.model, self.model.outputs
        known = np.hstack([np.where(np.isnan(data.y), free, data.y), data.u]).T - self.centres[:, None]
        if len(data) <= model.reach:
            return free
        # A prediction n steps ahead reads the output j samples back as it was predicted n − j steps ahead,
        # so each lag of the outputs gets channels of its own.
        depth = max(model.memory, 1)

        def moved(channel: int, lag: int) -> Factor:
            return channel + p * ((lag if channel < p else depth) - 1), lag

        layered = Narx(p, 0, tuple((i, tuple(moved(*factor) for factor in term)) for i, term in model.terms))
        layers = [known[:p]] * depth
        for _ in range(min(steps, len(data))):
            newest = free.T - self.centres[:p, None]
            newest[:, model.reach :] = layered.step(self.theta, np.vstack([*layers, known[p:]]), model.reach)
            layers = [newest, *layers[:-1]]
        return layers[0].T + self.centres[:p]
