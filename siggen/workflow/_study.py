"""Monte Carlo study of a design: simulate and fit it many times, and check the error bars."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from siggen import models, plots
from siggen.core import __version__
from siggen.core.checks import Array, choice, columns, whole
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.core.files import Place
from siggen.core.signal import Signal
from siggen.core.text import table as text_table
from siggen.workflow._batch import Batch
from siggen.workflow._batch_model import arrived, portable
from siggen.workflow._batch_pool import SMALL, Workers
from siggen.workflow._batch_rows import Task, by_name, fields_of, tabulate
from siggen.workflow._fit import fit_data

MOST_TRIALS = 1_000_000


class Scatter(NamedTuple):
    """One parameter's errors over the trials.

    `bias` is their mean, known to within `bias_std`, and `spread` their standard deviation. `std` is the root
    mean square of the standard errors that the fits gave, and `coverage` the share of their 95% intervals
    that held the truth.
    """

    bias: float
    bias_std: float
    spread: float
    std: float
    coverage: float


@dataclass(frozen=True, repr=False)
class Study(Batch):
    """One of `rows` for each trial. Trials whose fit failed are counted, and left out of the `scatter`."""

    @property
    def errors(self) -> dict[str, Array]:
        """Each parameter's estimate less its truth, along the rows."""
        params = self.params
        return {name: params[name] - truth for name, truth in by_name(self.rows, "truth").items()}

    @property
    def scatter(self) -> dict[str, Scatter]:
        found, std = {}, self.std
        fitted = np.array([bool(row.params) for row in self.rows])
        reach = np.array([row.reach for row in self.rows if row.params])
        for name, errors in self.errors.items():
            errors, claimed = errors[fitted], std[name][fitted]
            spread = errors.std(ddof=1) if len(errors) > 1 else np.nan
            coverage = np.mean(np.abs(errors) <= reach * claimed)
            figures = errors.mean(), spread / len(errors) ** 0.5, spread, np.mean(claimed**2) ** 0.5, coverage
            found[name] = Scatter(*map(float, figures))
        return found

    def to_dict(self) -> dict[str, Any]:
        return {"scatter": {name: one._asdict() for name, one in self.scatter.items()}} | super().to_dict()

    def plot(self, path: str | Path | None = None) -> Any:
        """The errors in units of their own standard errors, over the curve that honest ones follow."""
        std = self.std
        scores = {
            f"error of {name} / its std error": errors / std[name] for name, errors in self.errors.items()
        }
        return plots.saved(plots.histograms(scores), path)

    def _summary(self) -> str:
        if not (scatter := self.scatter):
            return ""
        lines = [
            [
                name,
                f"{one.bias:.2g} ± {one.bias_std:.1g}",
                f"{one.spread:.3g}",
                f"{one.std:.3g}",
                f"{one.coverage:.1%}",
            ]
            for name, one in scatter.items()
        ]
        trials = len(self.rows) - len(self.failed)
        chance = 1.96 * np.sqrt(0.95 * 0.05 / trials)
        low, high = max(0.95 - chance, 0), min(0.95 + chance, 1)
        body = text_table(["parameter", "bias", "spread", "std error", "coverage"], lines)
        return f"{body}\nOver {trials} trials, honest 95% intervals cover {low:.0%} to {high:.0%}."


def study(
    signal: Signal,
    model: Any,
    noise: ArrayLike,
    truth: Mapping[str, float] | None = None,
    *,
    trials: int = 200,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    table: Place | None = None,
    **where: Unpack[Workers],
) -> Study:
    """Play `signal` on `model` from rest, add white noise of standard deviation `noise`, and fit.

    Parameters that `truth` does not give are drawn from the prior anew for each trial. Trial k depends on
    `seed` and k alone, so any workers give the same rows. `settings` go to `identify.ode`. `table`,
    `workers`, `scheduler` and `executor` are as in `fit_each`.
    """
    if not isinstance(signal, Signal):
        raise InputError(f"A study cannot play this {type(signal).__name__}; give a Signal.")
    levels = columns(np.atleast_1d(noise), "noise").ravel()
    if (levels <= 0).any():
        raise InputError(f"noise is {noise!r}; give a standard deviation above 0, in the output's unit.")
    trials, seed = whole(trials, "trials", 2, MOST_TRIALS), whole(seed, "seed", 0)
    sent, identity = portable(model)
    given = (levels, dict(truth or {}), dict(settings or {}), seed)
    recipe = [__version__, identity, signal.values, signal.rate, signal.hold, given]
    tasks = [Task(f"trial {k + 1}", k) for k in range(trials)]
    job = functools.partial(_trials, signal, sent, *given)
    harmless = signal.values.nbytes < SMALL
    return Study(*tabulate(f"Running {trials} trials", job, recipe, tasks, table, harmless, **where))


def _trials(
    signal: Signal, model: Any, noise: Array, known: dict[str, float], settings: dict[str, Any], seed: int
) -> Callable[[int], dict[str, Any]]:
    model = arrived(model, settings)
    if isinstance(model, str):
        raise InputError(f"A study needs equations, not {model}; give a built-in plant or FILE.py:NAME.")
    if signal.channels != model.inputs:
        raise InputError(f"The signal has {signal.channels} channels, and the model takes {model.inputs}.")
    if len(noise) not in (1, model.outputs):
        raise InputError(f"noise has {len(noise)} values for {model.outputs} outputs; give one, or one each.")
    for name, value in known.items():
        i = model.names.index(choice(name, "parameter", model.names))
        low, high = model.prior.low[i], model.prior.high[i]
        if not (isinstance(value, int | float) and low <= value <= high):
            raise InputError(
                f"The true {name} is {value!r}; give a number in its range, {low:g} to {high:g}."
            )
    periodic = signal.hold == "bandlimited"
    u = signal.values if periodic else np.vstack([signal.values, signal.values[-1]])

    def trial(k: int) -> dict[str, Any]:
        random = np.random.default_rng([seed, k])
        drawn = model.prior.at(random.random((1, len(model.names))))[0]
        truth = dict(zip(model.names, drawn.tolist(), strict=True)) | known
        clean = models.simulate(model, truth, u, signal.rate, signal.hold).y
        y = clean + noise * random.standard_normal(clean.shape)
        data = Data(u, y, signal.rate, signal.hold, period=len(u) if periodic else None)
        return fields_of(fit_data([data], model, settings)) | {"truth": truth}

    return trial
