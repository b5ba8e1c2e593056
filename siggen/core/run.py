"""One experiment: what was played, what came back, and how."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from siggen.core.data import Data
from siggen.core.recording import Recording
from siggen.core.shown import Drawn
from siggen.core.signal import Signal


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Run(Drawn):
    """A played signal and its response.

    `complete` is false where the run was cut off; it then holds all that had been recorded. `flags` says
    in sentences what went wrong or needs care. `provenance` has the instruments, their settings and the
    times, in JSON's types. `folder` is None for a run that was not stored.

    `signal`, `data`, `recording`, `played` and `transcript` may each be given as a function that is called
    on first use, which is how a long run opens at once.

    >>> Run(Signal([1, 1], rate=10), Data([1, 1, 0], [0, 0.5, 0.75], rate=10))
    Run(complete, not stored)
    """

    complete: bool
    folder: Path | None
    flags: tuple[str, ...]
    provenance: Mapping[str, Any]
    _parts: dict[str, Any]

    def __init__(
        self,
        signal: Signal | Callable[[], Signal],
        data: Data | Callable[[], Data],
        *,
        recording: Recording | Callable[[], Recording | None] | None = None,
        played: Signal | Callable[[], Signal | None] | None = None,
        transcript: Sequence[str] | Callable[[], Sequence[str]] = (),
        complete: bool = True,
        folder: Path | None = None,
        flags: Sequence[str] = (),
        provenance: Mapping[str, Any] | None = None,
    ) -> None:
        vars(self).update(
            complete=complete,
            folder=folder,
            flags=tuple(flags),
            provenance=dict(provenance or {}),
            _parts={
                "signal": signal,
                "data": data,
                "recording": recording,
                "played": played,
                "transcript": transcript,
            },
        )

    def __repr__(self) -> str:
        flags = f", {len(self.flags)} flag{'s' * (len(self.flags) > 1)}" if self.flags else ""
        return f"Run({'complete' if self.complete else 'incomplete'}, {self.folder or 'not stored'}{flags})"

    def _part(self, name: str) -> Any:
        if callable(self._parts[name]):
            self._parts[name] = self._parts[name]()
        return self._parts[name]

    @property
    def simulated_plant(self) -> str | None:
        """The name of the plant, if the bench was a simulated one."""
        address = str(self.provenance.get("bench")).partition("?")[0]
        return address.removeprefix("sim:") if address.startswith("sim:") else None

    @property
    def signal(self) -> Signal:
        """The signal as designed, with its recipe."""
        return self._part("signal")

    @property
    def played(self) -> Signal:
        """The samples that the source was sent; `signal` itself where they are the same."""
        return self._part("played") or self.signal

    @property
    def data(self) -> Data:
        """Input and output on the signal's grid: one row more than the signal if the run is complete."""
        return self._part("data")

    @property
    def recording(self) -> Recording | None:
        """The recorder's own codes, or None if the run ended before any arrived."""
        return self._part("recording")

    @property
    def transcript(self) -> tuple[str, ...]:
        """The commands and replies that were exchanged with the instruments."""
        return tuple(self._part("transcript"))
