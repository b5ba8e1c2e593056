"""Fit records, and score the fit on data that it has not seen."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from siggen import identify, storage, workflow
from siggen.core import progress
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.core.files import Place
from siggen.core.shown import Printed
from siggen.workflow._model import resolve_model
from siggen.workflow._options import call


@dataclass(frozen=True)
class HeldBack:
    """The validations of one fit on the unseen `parts` of one record or several, scored together."""

    parts: tuple[Any, ...]

    @property
    def fit(self) -> list[float]:
        """The free-run fit in percent, for each output."""
        measured = np.vstack([part.data.y[part.start :] for part in self.parts])
        simulated = np.vstack([part.simulated[part.start :] for part in self.parts])
        return identify.fit_percent(measured, simulated).tolist()

    def to_dict(self) -> dict[str, Any]:
        each = [part.to_dict() for part in self.parts]
        if len(each) == 1:
            return each[0]
        return {
            "fit": self.fit,
            "samples": sum(len(part.data) - part.start for part in self.parts),
            "parts": each,
        }

    def __str__(self) -> str:
        if len(self.parts) == 1:
            return str(self.parts[0])
        return f"Free-run fit over {len(self.parts)} records: {', '.join(f'{fit:.1f}%' for fit in self.fit)}"


@dataclass(frozen=True)
class Analysis(Printed):
    """A `fit` to all the data, its `validation`, and the `options` of `fit_files` that repeat it."""

    fit: Any
    validation: HeldBack | None
    options: Mapping[str, Any]
    ranking: str = ""  # how `auto` chose, on the part that was not held back

    def to_dict(self) -> dict[str, Any]:
        fit, validation = self.fit, self.validation and self.validation.to_dict()
        found = {"model": fit.label, "family": fit.family, "orders": dict(fit.orders), "params": fit.params}
        return found | {
            "std": fit.std,
            "intervals_hold": fit.intervals_hold,
            "validation": validation,
            "notes": fit.notes,
        }

    def __str__(self) -> str:
        if self.validation is None:
            return f"{self.fit}\n\nNothing was held back, so this fit is not validated."
        share = self.options.get("validate")
        source = f"the last {share:.0%}, with a fit that never saw it" if share else "a fresh signal"
        return f"{self.ranking}\n\n{self.fit}\n\nValidation on {source}:\n{self.validation}".lstrip()

    def plot(self, path: Place | None = None) -> Any:
        """Measured against simulated output, on the validation record where there is one."""
        return (self.validation.parts[0] if self.validation else self.fit).plot(path=path)

    def save(self, folder: Place, **results: Any) -> None:
        """Store the fit with what `siggen replay` needs, further `results`, and its plot as fit.png."""
        options = dict(self.options)
        paths = [Path(os.path.relpath(path, folder)).as_posix() for path in options.pop("paths")]
        if paths != ["."]:
            options["paths"] = paths
        workflow.save_fit(
            self.fit,
            folder,
            options,
            {name: self.to_dict()[name] for name in ("validation", "intervals_hold")} | results,
        )
        self.plot(Path(folder, "fit.png"))


def fit_data(data: Sequence[Data], model: Any, settings: Mapping[str, Any]) -> Any:
    """Fit an `ODE`, or the family of that name, with the `settings` that its function takes."""
    progress.report("Fitting")
    if isinstance(model, str):
        return call(getattr(identify, model), {"data": list(data)}, settings)
    return call(identify.ode, {"data": list(data), "model": model}, settings)


def check_share(validate: float) -> None:
    if not 0 <= validate < 1:
        raise InputError(
            f"validate is {validate}; give the share to hold back, from 0 to below 1, such as 0.3."
        )


def fit_files(
    paths: Sequence[Place],
    model: Any = "auto",
    validate: float = 0.3,
    against: str | None = None,
    settings: Mapping[str, Any] | None = None,
    **reading: Any,
) -> Analysis:
    """One fit to runs or users' files, read with the options of `storage.load_experiments`.

    The last share `validate` of each record is held back from the choice of the model and from the fit that
    is scored; the parameters are then fitted again on everything. With `against`, a run's folder relative to
    the first path, that run is the validation instead. `settings` go to the family's function.
    """
    check_share(validate)
    settings = dict(settings or {})
    options = {"paths": list(map(str, paths)), "model": model if isinstance(model, str) else model.name}
    options |= {
        "settings": settings,
        **reading,
        **({"against": against} if against else {"validate": validate}),
    }
    records = [one for path in paths for one in storage.load_experiments(path, **reading)]
    model = resolve_model(model) if isinstance(model, str) else model
    if against or not validate:
        fit = fit_data(records, model, settings)
        unseen = HeldBack((fit.validate(storage.load_data(Path(paths[0], against))),)) if against else None
        return Analysis(fit, unseen, options)
    cuts = [round(len(one) * (1 - validate)) for one in records]
    if short := [one for one, cut in zip(records, cuts, strict=True) if not 2 <= cut <= len(one) - 2]:
        raise InputError(
            f"{short[0]} is too short to hold back {validate:.0%}; record more, or validate on 0."
        )
    first = fit_data([one[:cut] for one, cut in zip(records, cuts, strict=True)], model, settings)
    unseen = HeldBack(tuple(first.validate(one, cut) for one, cut in zip(records, cuts, strict=True)))
    return Analysis(first.refit(records), unseen, options, first.remarks[0] if model == "auto" else "")
