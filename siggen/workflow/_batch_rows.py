"""A table with one fit a row, and the journal beside it from which an interrupted batch goes on."""

import csv
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from siggen.core import progress
from siggen.core.errors import InputError
from siggen.core.files import Place, replacing, writing
from siggen.storage import as_text
from siggen.workflow._batch_paths import journal_of
from siggen.workflow._batch_pool import Failure, Job, Workers, spread


@dataclass(frozen=True)
class Row:
    """The fit of one `run`.

    `status` is "ok"; "check" where the fit's intervals do not hold; "failed", with the reason in `notes`; or
    "waiting" in a batch that was interrupted. `fit` is the free-run fit in percent on the samples held back,
    for each output. `truth` is known in a study alone, and `reach` is the standard errors a side of a 95%
    interval.
    """

    run: str
    status: str
    model: str = ""
    samples: int | None = None
    params: dict[str, float] = field(default_factory=dict)
    std: dict[str, float] = field(default_factory=dict)
    reach: float | None = None
    fit: list[float] = field(default_factory=list)
    truth: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Task(NamedTuple):
    """What the job is given for the row `run`. A journal's row is used again while `version` is the same."""

    run: str
    argument: Any
    version: Any = None


def fields_of(fit: Any) -> dict[str, Any]:
    """The fields of a `Row` that follow from a fit."""
    sound = fit.intervals_hold and not fit.unidentified
    found = {"status": "ok" if sound else "check", "model": fit.label, "samples": int(fit.samples)}
    return found | {"params": fit.params, "std": fit.std, "reach": fit.reach(), "notes": list(fit.notes)}


def tabulate(
    title: str,
    job: Job,
    recipe: Any,
    tasks: Sequence[Task],
    table: Place | None,
    harmless: bool = False,
    **where: Unpack[Workers],
) -> tuple[tuple[Row, ...], int]:
    """The row that `job` gives for each task, and how many of them an earlier batch had finished.

    `recipe` is all that the job's results depend on, the tasks aside. `harmless` is as in `spread`.
    """
    prefix = _digest(recipe)
    keyed = {_digest([prefix, task.argument, task.version]): task for task in tasks}
    failures: dict[str, Failure] = {}
    count = 0

    def rows() -> tuple[Row, ...]:
        failed = {key: {"status": "failed", "notes": [one.message]} for key, one in failures.items()}
        found = finished | failed
        return tuple(Row(task.run, **found.get(key, {"status": "waiting"})) for key, task in keyed.items())

    def done(key: str, outcome: Any) -> None:
        nonlocal count
        if isinstance(outcome, Failure):
            failures[key] = outcome
        else:
            keep(key, outcome)
        count += 1
        progress.report(title, count / len(keyed))

    with _journal(table) as (finished, keep):
        todo = {key: task.argument for key, task in keyed.items() if key not in finished}
        count = resumed = len(keyed) - len(todo)
        progress.report(title, count / len(keyed))
        try:
            spread(job, todo, done, harmless, **where)
        except BaseException as error:
            if table is not None and count:
                write_table(rows(), table)
                error.add_note(f"{count} of {len(keyed)} rows are in {table}; start it again to do the rest.")
            raise
        if table is not None:
            write_table(rows(), table)
    return rows(), resumed


def write_table(rows: Sequence[Row], path: Place) -> None:
    """Write CSV for a spreadsheet: marked as UTF-8, and with no text that reads as a formula."""
    names = dict.fromkeys(name for row in rows for name in row.params)
    parts = [("params", "{}"), ("std", "{} std"), *[("truth", "{} truth")] * any(row.truth for row in rows)]
    columns = [(part, name, title.format(name)) for name in names for part, title in parts]
    outputs = max(len(row.fit) for row in rows)
    scores = ["fit %"] if outputs == 1 else [f"fit % {i + 1}" for i in range(outputs)]
    lines: list[list[Any]] = [
        ["run", "status", "model", "samples", *(c[2] for c in columns), *scores, "notes"]
    ]
    for row in rows:
        numbers = [getattr(row, part).get(name) for part, name, _ in columns]
        numbers += [*row.fit, *[None] * (outputs - len(row.fit))]
        lines.append([row.run, row.status, row.model, row.samples, *numbers, " ".join(row.notes)])
    with (
        replacing(Path(path)) as partial,
        partial.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        csv.writer(file).writerows([as_text(c) if isinstance(c, str) else c for c in line] for line in lines)


def by_name(rows: Sequence[Row], part: str) -> dict[str, Any]:
    """An array along `rows` for each name in their field `part`; NaN where a row lacks it."""
    each = [getattr(row, part) for row in rows]
    names = dict.fromkeys(name for values in each for name in values)
    return {name: np.array([values.get(name, np.nan) for values in each]) for name in names}


def as_dicts(rows: Sequence[Row]) -> list[dict[str, Any]]:
    return [{key: value for key, value in asdict(row).items() if value or key != "truth"} for row in rows]


@contextmanager
def _journal(table: Place | None) -> Iterator[tuple[dict[str, Any], Callable[[str, Any], None]]]:
    """The finished rows by key, and the function that adds one as a line of JSON, at once."""
    finished: dict[str, Any] = {}
    if table is None:
        yield finished, finished.__setitem__
        return
    path = journal_of(table)
    if Path(table).suffix.lower() != ".csv":
        raise InputError(f"The table {table} is written as CSV; give it a name that ends in .csv.")
    if Path(table).exists() and not path.exists():
        raise InputError(f"{table} exists, and has no journal of a batch beside it; name another table.")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+b", buffering=0)

    def keep(key: str, fields: Any) -> None:
        finished[key] = fields
        with writing(path):
            file.write(b"\n" + json.dumps([key, fields]).encode())

    try:
        for line in path.read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # a line that a crash cut short is fitted again
                key, fields = json.loads(line)
                finished[key] = Row("", **fields) and fields
        yield finished, keep
    finally:
        file.close()
        if not finished and not Path(table).exists():
            path.unlink()


def _digest(value: Any) -> str:
    def convert(item: Any) -> Any:
        return hashlib.sha256(item.tobytes()).hexdigest() if isinstance(item, np.ndarray) else repr(item)

    return hashlib.sha256(json.dumps(value, default=convert).encode()).hexdigest()[:32]
