"""A bench that answers with stored runs, so that a script runs unchanged without the rig."""

import math
from pathlib import Path
from typing import Any, Self

import numpy as np

from siggen import storage
from siggen.core.checks import whole
from siggen.core.errors import BenchError, InputError
from siggen.core.files import Place
from siggen.core.limits import Limits
from siggen.core.run import Run
from siggen.core.signal import Signal
from siggen.instruments import Clock

SAME = 1e-9  # of a signal's peak: what another processor's rounding may do to the same design


class RecordedBench:
    """The runs in `folder` and in the folders below it, each of which answers its own signal only.

    Runs of one signal answer in the order in which they were recorded, and then the last one answers again.
    """

    tripped = None
    clock = Clock()
    pause = math.inf

    def __init__(self, folder: Place) -> None:
        self.name, self.closed = f"replay:{folder}", False
        runs = storage.runs_in(folder)
        self._waiting = sorted(runs, key=lambda run: run.provenance.get("started", ""))
        self._answered: list[Run] = []
        facts = self._waiting[0].provenance
        values = self._waiting[0].signal.values
        self.limits = Limits(**facts["limits"]) if "limits" in facts else None
        self.rest = np.array(facts.get("rest", np.zeros(values.shape[1])), float)
        self.truth, self._plant = facts.get("truth"), self._waiting[0].simulated_plant or ""
        self.operating_point = None if facts.get("operating_point") is None else self.rest
        low, high = facts.get("band") or (0.0, None)
        self.band = (low, math.inf if high is None else high)
        self.output_limits = None
        if ends := facts.get("output_limits"):  # JSON has null for no limit
            low, high = np.array(ends, float)
            self.output_limits = (
                np.where(np.isnan(low), -np.inf, low),
                np.where(np.isnan(high), np.inf, high),
            )

    @property
    def model(self) -> Any:
        """The built-in plant that was simulated, if it was one."""
        from siggen import models

        known = self.truth is not None and self._plant in models.PLANTS
        return models.plant(self._plant).model if known else None

    def __repr__(self) -> str:
        return f"Bench({self.name!r}, {'closed' if self.closed else 'open'})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.closed = True

    def reset(self) -> None:
        """A recording never stays tripped."""

    def play(self, signal: Signal, out: Place | None = None, periods: int = 1) -> Run:
        """The run that `signal` made, copied to `out`. A run that was cut off raises `BenchError` again."""
        if self.closed:
            raise InputError(f"The bench {self.name} is closed; connect again.")
        if not isinstance(signal, Signal):
            raise InputError(f"A bench plays a siggen.Signal, not {type(signal).__name__}.")
        signal = signal.repeated(periods) if whole(periods, "periods") > 1 else signal
        runs = [*self._waiting, *reversed(self._answered)]
        run = next((run for run in runs if not _difference(signal, run.signal)), None)
        if run is None:
            raise InputError(
                f"{self.name} has no recording of this signal: {_difference(signal, runs[0].signal)}. Design "
                "it with the same arguments and seed, or take it from siggen.load(RUN).signal."
            )
        # A script that names the folder it recorded to gets that run, untouched.
        copied = out is not None and Path(out).resolve() != Path(str(run.folder)).resolve()
        answer = storage.save_run(run, out) if out is not None and copied else run
        if run in self._waiting:
            self._waiting.remove(run)
            self._answered.append(run)
        if not run.complete:
            raise BenchError(f"The recording in {run.folder} is incomplete. {' '.join(run.flags)}")
        return answer


def _difference(given: Signal, recorded: Signal) -> str | None:
    if given.values.shape != recorded.values.shape or given.hold != recorded.hold:
        return f"it is {given}, and the recorded one {recorded}"
    if not math.isclose(given.rate, recorded.rate, rel_tol=SAME):
        return f"its rate is {given.rate:.10g} Hz, and the recorded one's {recorded.rate:.10g} Hz"
    apart = np.argwhere(np.abs(given.values - recorded.values) > SAME * np.abs(recorded.values).max())
    if len(apart):
        at = tuple(apart[0])
        return f"sample {at[0]} is {given.values[at]:.10g}, and the recorded one {recorded.values[at]:.10g}"
    return None
