"""Fit many runs, each on its own: one per unit at the end of a production line, say."""

import functools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from siggen import plots
from siggen.core import __version__
from siggen.core.checks import Array
from siggen.core.files import Place
from siggen.core.shown import Printed
from siggen.core.text import table as text_table
from siggen.workflow._batch_model import arrived, portable
from siggen.workflow._batch_paths import find_runs, stamp
from siggen.workflow._batch_pool import SMALL, Workers
from siggen.workflow._batch_rows import Row, Task, as_dicts, by_name, fields_of, tabulate
from siggen.workflow._fit import check_share, fit_files
from siggen.workflow._model import FAMILIES

LISTED = 10  # rows that a printed batch names for each kind of trouble


@dataclass(frozen=True, repr=False)
class Batch(Printed):
    """One of `rows` for each run, in the order given. `resumed` of them came from the journal."""

    rows: tuple[Row, ...]
    resumed: int

    @property
    def params(self) -> dict[str, Array]:
        """Each parameter's estimates along the rows; NaN where a run failed."""
        return by_name(self.rows, "params")

    @property
    def std(self) -> dict[str, Array]:
        """Their standard errors."""
        return by_name(self.rows, "std")

    @property
    def failed(self) -> tuple[Row, ...]:
        return tuple(row for row in self.rows if row.status == "failed")

    def to_dict(self) -> dict[str, Any]:
        return {"rows": as_dicts(self.rows), "failed": len(self.failed), "resumed": self.resumed}

    def plot(self, path: str | Path | None = None) -> Any:
        """Each parameter along the rows with its error bar, where a drift or an odd unit stands out."""
        return plots.saved(plots.estimates(self.params, self.std), path)

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [self._counts(), self._summary(), self._troubles()]))

    def _counts(self) -> str:
        counts = Counter(row.status for row in self.rows)
        earlier = f"; {self.resumed} were finished earlier" if self.resumed else ""
        tally = f"{counts['ok']} ok, {counts['check']} to check, {counts['failed']} failed"
        return f"{len(self.rows)} fits: {tally}{earlier}."

    def _summary(self) -> str:
        if len(labels := {row.model for row in self.rows if row.params}) > 1:
            return (
                f"The rows have {len(labels)} different models; give the orders to compare their parameters."
            )
        std, lines = self.std, []
        for name, values in self.params.items():
            figures = (np.nanmedian(values), np.nanmin(values), np.nanmax(values))
            spreads = (np.nanstd(values), np.nanmedian(std[name]))
            lines.append([name, *(f"{x:.6g}" for x in figures), *(f"{x:.2g}" for x in spreads)])
        heading = ["parameter", "median", "least", "greatest", "spread", "std error"]
        return text_table(heading, lines) if lines else ""

    def _troubles(self) -> str:
        lines = [f"Failed: {row.run}: {row.notes[0]}" for row in self.failed[:LISTED]]
        if len(self.failed) > LISTED:
            lines.append(f"... and {len(self.failed) - LISTED} more.")
        if doubtful := [row.run for row in self.rows if row.status == "check"]:
            more = f" and {len(doubtful) - LISTED} more" * (len(doubtful) > LISTED)
            lines.append(f"To check, for their intervals may not hold: {', '.join(doubtful[:LISTED])}{more}.")
        return "\n".join(lines)


def fit_each(
    paths: Place | Iterable[Place],
    model: Any = "auto",
    validate: float = 0.3,
    settings: Mapping[str, Any] | None = None,
    *,
    table: Place | None = None,
    out: Place | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    **reading: Any,
) -> Batch:
    """What `fit_files` finds for each run or file on its own. `paths` may hold patterns and folders of runs.

    `table` is a CSV file for the rows. Each finished fit goes at once into a journal beside it, so the same
    call again fits only what is missing, new or changed. `out` is a folder in which every fit is stored too.

    The fits run in `workers` local processes (by default one a core, or none for a few quick fits), on the
    cluster of a Dask `scheduler`, or on any `executor`. A run that cannot be read or fitted fails its own
    row and no other.
    """
    check_share(validate)
    runs = find_runs(paths)
    sent, identity = portable(model)
    if reading.get("input_file"):
        reading["input_file"] = str(Path(reading["input_file"]).absolute())
    options = {"validate": validate, "settings": dict(settings or {}), **reading}
    places = [Path(os.path.abspath(run)) for run in runs]  # noqa: PTH100
    homes: list[str | None] = [None] * len(runs)
    if out is not None:
        top = os.path.commonpath([place.parent for place in places])
        homes = [str(Path(out, place.relative_to(top)).absolute()) for place in places]
    tasks = [
        Task(run.as_posix(), (str(place), home), stamp(place))
        for run, place, home in zip(runs, places, homes, strict=True)
    ]
    shared = reading.get("input_file") and stamp(Path(reading["input_file"]))
    recipe = [__version__, identity, options, shared]
    job = functools.partial(_fitter, sent, options)
    title = f"Fitting {len(runs)} runs"
    sizes = (size for files in (shared, *(task.version for task in tasks)) for _, size, _ in files or ())
    harmless = sent in FAMILIES and max(sizes, default=0) < SMALL
    where: Workers = {"workers": workers, "scheduler": scheduler, "executor": executor}
    return Batch(*tabulate(title, job, recipe, tasks, table, harmless, **where))


def _fitter(model: Any, options: Mapping[str, Any]) -> Callable[[Any], dict[str, Any]]:
    return functools.partial(_fit_one, arrived(model, options["settings"]), options)


def _fit_one(model: Any, options: Mapping[str, Any], task: tuple[str, str | None]) -> dict[str, Any]:
    path, home = task
    analysis = fit_files([path], model, **options)
    if home:
        analysis.save(home)
    return fields_of(analysis.fit) | {"fit": analysis.validation.fit if analysis.validation else []}
