"""The rounds of a campaign: played once, stored at once, and taken up again after a kill."""

import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from siggen import storage
from siggen.core import progress
from siggen.core.errors import InputError
from siggen.core.run import Run
from siggen.core.signal import Signal

FORMAT, VERSION, HEADER = "siggen-campaign", 1, "campaign.json"


class Spent(Exception):
    """The next round would pass the budget."""


class Ledger:
    """`runs` are the rounds so far. `stored` are finished ones from an earlier start, not yet taken up.

    A folder belongs to the campaign with its `identity`; without a folder the rounds stay in memory.
    """

    def __init__(self, bench: Any, folder: Path | None, identity: Mapping[str, Any], budget: float) -> None:
        self.bench, self.folder, self.identity, self.budget = bench, folder, dict(identity), budget
        self.runs: list[Run] = []
        self.stored: list[Run] = []
        self.ended: float | None = None  # the bench's time at the end of the last play
        if folder is None:
            return
        if not (folder / HEADER).exists():
            storage.require_free(folder)
            return
        before = storage.read_document(folder / HEADER, FORMAT, VERSION)["identity"]
        if changed := [name for name, value in identity.items() if before.get(name) != value]:
            raise InputError(
                f"{folder} holds a campaign with {changed[0]} {before.get(changed[0])!r}, not "
                f"{identity[changed[0]]!r}; resume it as it was begun, or name a new folder."
            )
        while (place := self._place(len(self.stored))).exists() and (run := storage.load(place)).complete:
            self.stored.append(run)

    @property
    def seconds(self) -> float:
        return sum(run.signal.duration for run in self.runs)

    def play(self, signal: Callable[[], Signal]) -> Run:
        """The next round: the stored one, or else a play of what `signal` then designs."""
        self.runs.append(self.stored.pop(0) if self.stored else self._played(signal()))
        return self.runs[-1]

    def _played(self, signal: Signal) -> Run:
        if self.seconds + signal.duration > self.budget * (1 + 1e-9):
            raise Spent
        place = None
        if self.folder is not None:
            self.folder.mkdir(parents=True, exist_ok=True)
            storage.write_document(self.folder / HEADER, FORMAT, VERSION, {"identity": self.identity})
            if (place := self._place(len(self.runs))).exists():  # what was recorded of it is kept
                names = (place.with_name(f"interrupted-{place.name}-{i}") for i in itertools.count(1))
                place.rename(next(name for name in names if not name.exists()))
        progress.report(f"Round {len(self.runs) + 1}: playing {signal.duration:.3g} s")
        run = self.bench.play(signal, out=place)
        self.ended = self.bench.clock.now()
        return run

    def _place(self, index: int) -> Path:
        assert self.folder is not None
        return self.folder / f"round-{index + 1:02}"
