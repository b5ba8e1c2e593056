"""The jobs of `scripts/benchmark`. Each module here has a list `JOBS`.

A module imports nothing but the standard library and NumPy at its top: every side pays for its own imports,
and the peers' environment has no siggen.
"""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Side = Callable[[int], Callable[[], Any]]


@dataclass(frozen=True)
class Job:
    """One task at several `sizes`. All its functions run in a folder into which `prepare(size)` has written.

    A side is called with the size, imports what it needs, loads the input, and returns the work: a function
    that gives an answer in JSON's or NumPy's types. If the answer is itself a function, it is called
    untimed. `command` is the words after ``siggen``, where ``{size}``, its ``{inverse}`` and ``{out}`` (a
    fresh name) are filled in, and `parse` makes an answer of its JSON. `right(answer, size)` judges every
    side alike. `peers` run in the peers' environment, and `baselines`, where there is no peer, in siggen's.
    """

    name: str
    sizes: tuple[int, ...]
    right: Callable[[Any, int], bool]
    python: Side | None = None
    command: str | None = None
    parse: Callable[[Any], Any] = lambda found: found
    prepare: Callable[[int], Any] = lambda size: None
    peers: Mapping[str, Side] = field(default_factory=dict)
    baselines: Mapping[str, Side] = field(default_factory=dict)
    patience: float = 20.0  # seconds for a peer's first answer, beyond which it counts as at least that slow


def modules() -> list[str]:
    return [found.name for found in pkgutil.iter_modules(__path__) if not found.name.startswith("_")]


def of(module: str) -> dict[str, Job]:
    return {job.name: job for job in importlib.import_module(f"jobs.{module}").JOBS}
