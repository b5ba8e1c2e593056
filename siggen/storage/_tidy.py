"""From columns on one grid to experiments: leave out what is unfit, and say what was done."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.storage._align import Aligner, Stretch
from siggen.storage._conditions import Condition
from siggen.storage._filled import filled, runs, straight
from siggen.storage._sheet import Column, counted
from siggen.storage._timing import EVEN

SHORTEST = 20  # beside a longer one, a stretch of fewer samples is left out


@dataclass
class Tidier:
    """`drop_filled` says whether stretches that look filled in are left out, or only reported."""

    outputs: Sequence[Column]
    inputs: Sequence[Column]
    references: Sequence[Column]
    conditions: Sequence[Condition]
    windows: Sequence[tuple[float, float]]
    hold: str | None
    drop_filled: bool
    notes: list[str]
    _tally: Counter[str] = field(default_factory=Counter)

    def experiments(self, rate: float | None, max_gap: float | None, keep_times: bool) -> list[Data]:
        driving = [*self.inputs, *self.references]
        columns = [*self.outputs, *driving, *(condition.column for condition in self.conditions)]
        roles = (
            ["output"] * len(self.outputs) + ["input"] * len(driving) + ["condition"] * len(self.conditions)
        )
        aligner = Aligner(columns, roles, rate, self.hold, max_gap, keep_times, self.notes)
        parts = [
            part
            for stretch in aligner.stretches()
            for part in self._usable(stretch, driving, aligner.longest_gap(stretch.rate))
        ]
        self.notes += [f"{counted(count, 'sample')} {what}." for what, count in self._tally.items() if count]
        if not parts:
            raise InputError(f"no samples are left to use. {' '.join(dict.fromkeys(self.notes))}")
        least = SHORTEST if max(len(part.times) for part in parts) >= 5 * SHORTEST else 1
        if short := sum(len(part.times) for part in parts if len(part.times) < least):
            self.notes.append(f"{counted(short, 'sample')} in stretches of under {SHORTEST}: left out.")
        return [self._data(part) for part in parts if len(part.times) >= least]

    def _usable(self, stretch: Stretch, driving: Sequence[Column], longest_gap: int) -> Iterator[Stretch]:
        times, values, rate = stretch
        y, u, modes = np.split(values, np.cumsum([len(self.outputs), len(driving)]), axis=1)
        keep = self._wanted(times, modes, rate)
        for column, samples in zip((*self.outputs, *driving), (*y.T, *u.T), strict=True):
            over = np.isinf(samples)
            self._tally[f"of {column.title} over range: taken as missing"] += int((over & keep).sum())
            samples[over] = np.nan
        for column, samples in zip(self.outputs, y.T, strict=True):
            self._unfill(column, samples, u, keep)
            self._tally[f"of {column.title} missing"] += int((np.isnan(samples) & keep).sum())
        for column, samples in zip(driving, u.T, strict=True):
            self._bridge(column, samples, keep, longest_gap)
        for start, end in runs(keep):
            if not np.isnan(y[start:end]).all():
                yield Stretch(times[start:end], values[start:end], rate)

    def _wanted(self, times: Array, modes: Array, rate: float) -> NDArray[np.bool_]:
        keep = np.full(len(times), not self.windows)
        for start, end in self.windows:
            keep |= (times >= start - EVEN / rate) & (times <= end + EVEN / rate)
        self._tally["outside the window: left out"] += int((~keep).sum())
        for condition, values in zip(self.conditions, modes.T, strict=True):
            met = condition.met(values[_last_known(values)])
            self._tally[f"where {condition.text} does not hold: left out"] += int((keep & ~met).sum())
            keep &= met
        return keep

    def _unfill(self, column: Column, samples: Array, u: Array, keep: NDArray[np.bool_]) -> None:
        suspect = filled(samples) & keep
        action = "taken as missing (--filled keep)" if self.drop_filled else "kept (--filled drop)"
        self._tally[f"of {column.title} held or on a straight line, as if filled in: {action}"] += int(
            suspect.sum()
        )
        if self.drop_filled and suspect.any():
            samples[suspect] = np.nan
            for inputs in u.T:  # an input that is as straight there was probably filled in too
                flat = straight(inputs, np.arange(len(inputs)))
                for start, end in runs(suspect):
                    if flat[start : end - 1].all():
                        inputs[start:end] = np.nan

    def _bridge(self, column: Column, samples: Array, keep: NDArray[np.bool_], longest: int) -> None:
        """Fill an input's short gaps, and clear `keep` in the others."""
        unknown = np.isnan(samples)
        if not unknown.any():
            return
        for start, end in runs(unknown):
            if end - start > longest or start == 0 or end == len(samples):
                self._tally[f"where {column.title} is unknown: left out"] += int(keep[start:end].sum())
                keep[start:end] = False
        if (unknown & keep).any():
            known = samples[~unknown]
            held = self.hold == "zoh" or (self.hold is None and np.mean(np.diff(known) == 0) > 0.3)
            line = np.interp(np.arange(len(samples)), np.flatnonzero(~unknown), known)
            samples[:] = samples[_last_known(samples)] if held else line
            how = "holding the last value" if held else "interpolation"
            self._tally[f"of {column.title} missing: filled by {how}"] += int((unknown & keep).sum())

    def _data(self, stretch: Stretch) -> Data:
        times, values, rate = stretch
        y, u, reference, _ = np.split(
            values, np.cumsum([len(self.outputs), len(self.inputs), len(self.references)]), axis=1
        )
        times, notes = times - times[0], list(self.notes)
        even = np.linspace(0, times[-1], len(times))
        jitter = (
            float(np.abs(times - even).max() * rate)
            if abs(times[-1] * rate - len(times) + 1) < 0.5 + len(times) / 50
            else np.inf
        )
        if jitter > EVEN:
            steps = np.diff(times)
            notes.append(
                f"The time steps vary from {steps.min():.4g} to {steps.max():.4g} s. ODE fits use the true "
                f"times; discrete-time models take the samples as even, at {rate:g} Hz."
            )
        return Data(
            u,
            y,
            rate,
            self.hold,
            reference=reference if self.references else None,
            times=times if jitter > EVEN else None,
            inputs=[column.title for column in self.inputs],
            outputs=[column.title for column in self.outputs],
            units={column.title: column.unit for column in (*self.inputs, *self.outputs) if column.unit},
            notes=list(dict.fromkeys(notes)),
        )


def _last_known(values: Array) -> NDArray[np.intp]:
    return np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))
