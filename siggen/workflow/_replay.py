"""Redo a stored analysis offline, or play a run again to see whether the plant has changed."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from siggen import storage
from siggen.core.errors import InputError, StorageError
from siggen.core.files import Place
from siggen.core.shown import Printed
from siggen.core.signal import Signal
from siggen.workflow._change import Change, compare_responses
from siggen.workflow._fit import Analysis, fit_files
from siggen.workflow._fits import stored_model
from siggen.workflow._model import FAMILIES
from siggen.workflow._stage import opened

# Another processor or release may move an estimate by this share of its standard error, and no further.
ROUNDING = 1e-3


@dataclass(frozen=True)
class Replay(Printed):
    """An `analysis` made anew. `differences` from the stored one is None where the folder held none."""

    analysis: Analysis
    differences: tuple[str, ...] | None

    @property
    def same(self) -> bool | None:
        return None if self.differences is None else not self.differences

    def to_dict(self) -> dict[str, Any]:
        return self.analysis.to_dict() | {"same": self.same, "differences": self.differences or ()}

    def plot(self, path: Place | None = None) -> Any:
        return self.analysis.plot(path)

    def __str__(self) -> str:
        if self.differences is None:
            verdict = (
                "The run is intact. It holds no analysis to compare with; 'siggen fit --out RUN' stores one."
            )
        elif self.differences:
            verdict = "\n  ".join(["The numbers DIFFER from the stored analysis:", *self.differences])
        else:
            verdict = "The numbers are the same as in the stored analysis."
        return f"{self.analysis}\n\n{verdict}"


def replay(folder: Place, model: Any = None) -> Replay:
    """Redo the analysis stored in `folder` from its data, and compare. Nothing is played or written.

    An analysis of the user's own equations needs them again as `model`. A run that was only played is
    analysed as `fit_files` would, with `model` or the best black box.
    """
    if not storage.has_fit(folder):
        storage.load(folder)
        return Replay(fit_files([folder], model or "auto"), None)
    stored = storage.read_fit(folder)
    options = dict(stored["options"])
    if not options:
        raise InputError(f"{folder} holds a fit without the options that made it, so it cannot be redone.")
    if stored["model"] is not None:
        options["model"] = stored_model(stored, model, needed=True)
    elif options.get("model") not in FAMILIES:  # so that no stored name is ever run as a file
        raise StorageError(f"{folder} holds an analysis by the unknown model {options.get('model')!r}.")
    elif model not in (None, options["model"]):
        raise InputError(f"{folder} was analysed by {options['model']}; for another model, use 'siggen fit'.")
    paths = [os.path.normpath(Path(folder, path)) for path in options.pop("paths", ["."])]
    analysis = fit_files(paths, **options)
    return Replay(analysis, tuple(_differences(stored, analysis)))


def _differences(stored: Mapping[str, Any], analysis: Analysis) -> Iterator[str]:
    old, fit = stored["fit"], analysis.fit
    if list(old["names"]) != list(fit.names):
        yield f"the model was {old['family']} with {len(old['names'])} parameters, and is now {fit.label}"
        return
    for name, value, variance in zip(old["names"], old["theta"], old["covariance"].diagonal(), strict=True):
        std = np.sqrt(abs(variance))
        if abs(fit.params[name] - value) > ROUNDING * std + 1e-9 * abs(value):
            yield f"{name} was {value:.8g} and is now {fit.params[name]:.8g}"
        elif not np.isclose(fit.std[name], std, rtol=ROUNDING, atol=1e-9 * abs(value)):
            yield f"the standard error of {name} was {std:.5g} and is now {fit.std[name]:.5g}"
    before, now = stored["results"].get("validation"), analysis.validation
    if before and now and not np.allclose(np.array(before["fit"], float), now.fit, atol=0.01, equal_nan=True):
        yield f"the validation fit was {before['fit']} and is now {now.fit}"


def play_again(folder: Place, bench: Any, out: Place | None = None) -> Change:
    """Play the signal of the run in `folder` on `bench`, open or by name, and compare the responses."""
    run = storage.load(folder)
    before = run.data  # damage is found before anything is played
    signal, periods = _one_period(run.signal)
    with opened(bench) as live:
        after = live.play(signal, out, periods).data
    return compare_responses(before, after)


def _one_period(signal: Signal) -> tuple[Signal, int]:
    """A generator's memory may hold one period of a repeated signal, and not the whole."""
    periods = signal.recipe.get("periods", 1)
    first = signal.values[: len(signal) // periods]
    if len(signal) % periods or not (signal.values.reshape(periods, *first.shape) == first).all():
        return signal, 1
    return Signal(first, signal.rate, signal.hold, {**signal.recipe, "periods": 1}), periods
