"""Gather what a report is about, from a folder or from results in memory, and write the page."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from siggen import identify, storage, workflow
from siggen import report as pages
from siggen.core.checks import choice
from siggen.core.data import Data
from siggen.core.errors import FitError, InputError, ModelError, StorageError
from siggen.core.files import Place, replacing
from siggen.core.run import Run
from siggen.workflow._batch_paths import find_runs
from siggen.workflow._fit import Analysis, fit_files
from siggen.workflow._fits import stored_model
from siggen.workflow._ledger import HEADER as CAMPAIGN
from siggen.workflow._model import FAMILIES, resolve_model

_OF_THE_FIT = ("paths", "model", "settings", "validate", "against")  # the other options say how to read


def report(
    source: Any,
    out: Place | None = None,
    model: Any = None,
    units: Mapping[str, str] | None = None,
    **reading: Any,
) -> "pages.Report":
    """One self-contained HTML page about `source`, written to `out` if that is given.

    `source` is the folder of a run, a stored fit or a campaign; a data file, with its `reading` options; or
    a result in memory. A stored fit is shown as it is. Data without one are fitted first, by
    `model` or else the best black box. No code is ever run from a folder, so a stored fit of the user's own
    equations needs them as `model`. `units` names the units of parameters.
    """
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report {out} is a web page; give it a name that ends in .html.")
    subject = (_on_disk if isinstance(source, str | os.PathLike) else _in_memory)(source, model, reading)
    for name in units or {}:
        choice(name, "parameter", subject.fit.names if subject.fit else ())
    page = pages.write(replace(subject, units=units or {}))
    if out is None:
        return page
    path = Path(out)
    with replacing(path, parents=True) as partial:
        partial.write_text(page.html, encoding="utf-8", errors="replace")
    return replace(page, path=path)


def _in_memory(source: Any, model: Any, reading: Mapping[str, Any]) -> "pages.Subject":
    if isinstance(source, Analysis):
        return _analysed(source.fit.label, source, source.options.get("paths", ()))
    if isinstance(source, identify.DynamicFit):
        return pages.Subject(title=source.label, fit=source, records=source.data)
    if isinstance(source, Run):
        return _fitted(source.folder.name if source.folder else "A run", [source], model, reading)
    if isinstance(source, workflow.Outcome):
        return _analysed(str(source.run.folder and source.run.folder.name), source.analysis, [source.run])
    if not isinstance(source, workflow.Campaign):
        raise InputError(
            f"There is no report on a {type(source).__name__}; give a folder, a dynamic fit or a Run."
        )
    fit, title = source.fit, source.folder.absolute().name if source.folder else "A campaign"
    records = fit.data if fit else [run.data for run in source.runs]
    return pages.Subject(title=title, fit=fit, records=records, runs=source.runs, campaign=source.summary())


def _on_disk(source: Place, model: Any, reading: Mapping[str, Any]) -> "pages.Subject":
    path = Path(os.path.abspath(source))  # noqa: PTH100
    if storage.has_fit(path) and path.name != "run.json":
        if reading:
            raise InputError(
                f"{source} holds a fit, which says how its data are read; leave out {', '.join(reading)}."
            )
        return _stored(path, model)
    if not (path / CAMPAIGN).is_file():
        return _fitted(path.name, find_runs(source), model, reading)
    rounds = [run for run in _runs(find_runs(path)) if run.complete]
    if not rounds:
        raise InputError(f"{source} holds no finished round; run the campaign again.")
    subject = _fitted(
        path.name, [run for run in rounds if run.signal.rate == rounds[-1].signal.rate], model, reading
    )
    unfinished = "The campaign was cut off, or ended without a fit; its rounds were fitted for this report."
    return replace(subject, runs=rounds, remarks=[unfinished, *subject.remarks])


def _fitted(title: str, paths: Sequence[Any], model: Any, options: Mapping[str, Any]) -> "pages.Subject":
    """A run that cannot be fitted is still worth a page, which shows what was recorded."""
    model = resolve_model(model) if isinstance(model, str) else model or "auto"
    runs = _runs(paths)
    try:
        return _analysed(title, fit_files(paths, model, **options), paths)
    except (FitError, InputError, StorageError) as error:
        remarks = [str(error)]
    try:
        records = _records(paths, options)
    except StorageError:
        if all(run.complete for run in runs):
            raise
        records = []
    return pages.Subject(title=title, records=records, runs=runs, sources=_names(paths), remarks=remarks)


def _analysed(title: str, analysis: Analysis, paths: Sequence[Any]) -> "pages.Subject":
    validation = analysis.validation
    return pages.Subject(
        title=title,
        fit=analysis.fit,
        records=analysis.fit.data,
        scores={"fit": validation.fit} if validation else None,
        validation=validation and max(validation.parts, key=lambda part: len(part.data)),
        runs=_runs(paths),
        **_described(paths, analysis.options),
    )


def _stored(path: Path, model: Any) -> "pages.Subject":
    stored = storage.read_fit(path)
    folder = path.parent if path.is_file() else path
    title = folder.name if path.name == "fit.json" else path.stem if path.is_file() else path.name
    options, results = stored["options"], stored["results"]
    own = ["."] if (folder / "run.json").is_file() and (options or path.is_dir()) else []
    paths = [Path(os.path.normpath(folder / name)) for name in options.get("paths", own)]
    if model is not None and (stored["model"] is None or model in FAMILIES):
        if model not in (options.get("model"), stored["fit"]["family"]):
            if not paths:
                raise InputError(f"{path} holds a fit without its data, so no other model can be fitted.")
            kept = {name: value for name, value in options.items() if name not in _OF_THE_FIT[:3]}
            return _fitted(title, paths, model, kept)
        model = None
    fit = identify.from_record(stored["fit"], stored_model(stored, model, needed=True))
    if not isinstance(fit, identify.DynamicFit):
        raise InputError(f"{path} holds a fit of a curve; a report is about a dynamic model.")
    found: dict[str, Any] = {}
    try:
        found = {"records": _records(paths, options), "runs": _runs(paths)}
        fit = _with_data(fit, found["records"])
        fit.tests  # noqa: B018  (data that no longer suit the fit are refused here)
        if against := options.get("against"):
            found["validation"] = fit.validate(storage.load_data(Path(paths[0], against)))
    except ModelError:
        raise
    except InputError as error:
        found["remarks"] = [f"Not all of its data are at hand. {error}"]
    return pages.Subject(
        title=title,
        fit=fit,
        scores=results.get("validation"),
        held=results.get("intervals_hold"),
        campaign=results.get("campaign"),
        **found,
        **_described(paths, options),
    )


def _with_data(fit: Any, records: Sequence[Data]) -> Any:
    """A stored fit as it was when it was made, so that its residuals can be tested."""
    errors = {"errors": np.vstack([fit.residuals(one) for one in records])} if fit.family == "ode" else {}
    return replace(fit, data=tuple(records), **errors)


def _records(paths: Sequence[Any], options: Mapping[str, Any]) -> list[Data]:
    reading = {name: value for name, value in options.items() if name not in _OF_THE_FIT}
    return [one for path in paths for one in storage.load_experiments(path, **reading)]


def _runs(paths: Sequence[Any]) -> list[Run]:
    return [
        p if isinstance(p, Run) else storage.load(p) for p in paths if isinstance(p, Run) or storage.is_run(p)
    ]


def _names(paths: Sequence[Any]) -> list[str]:
    """Without their folders, which are no business of the colleague who gets the page."""
    places = (path.folder if isinstance(path, Run) else path for path in paths)
    return [Path(os.path.abspath(place)).name for place in places if place]  # noqa: PTH100


def _described(paths: Sequence[Any], options: Mapping[str, Any]) -> dict[str, Any]:
    share = options.get("validate")
    return {
        "sources": _names(paths),
        "validated_on": f"the last {share:.0%}, by a fit that never saw it" if share else "a fresh signal",
        "options": {name: value for name, value in options.items() if name != "paths"},
    }
