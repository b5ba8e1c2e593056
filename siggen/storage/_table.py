"""A user's file as channels, and the way from there to `Data`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from siggen.core.checks import Array, choice, positive
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.core.shown import Printed
from siggen.core.text import table
from siggen.core.waveform import HOLDS
from siggen.storage import _dates as dates
from siggen.storage._conditions import conditions, windows
from siggen.storage._options import Key, listed
from siggen.storage._sheet import Column, Sheet, counted, find, listing
from siggen.storage._tidy import Tidier
from siggen.storage._timing import same_rate

Keys = Key | Sequence[Key] | None


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Put the name of the file before the message of a refusal."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


class Table(Printed):
    """What `siggen.read` found.

    - `channels`: each numeric column by name, as the file has it. NaN is missing, and ±inf over range.
    - `units`: their units, where known. Volts and amperes have lost any prefix.
    - `rate`: in Hz, if row k was taken at k/rate but for jitter. Otherwise None.
    - `times`: each row's time in seconds, or None if the file has none that all channels share.
      Dates count from 1970. `times_of` gives one channel's.
    - `notes`: sentences that say what was skipped or assumed.
    """

    def __init__(
        self, source: str, sheet: Sheet, clocks: Sequence[Column], rate: float | None, logged: bool
    ) -> None:
        self.source, self.rate, self.notes = source, rate, tuple(dict.fromkeys(sheet.notes))
        self.columns, self.clocks, self.own, self._logged = sheet.columns, clocks, sheet.own, logged
        numeric = [column for column in sheet.columns if column.kind == "number"]
        self.channels: Mapping[str, Array] = {column.title: column.values for column in numeric}
        self.units: Mapping[str, str] = {column.title: column.unit for column in numeric if column.unit}
        shared = all(column.times is numeric[0].times for column in numeric)
        self.times: Array | None = numeric[0].times if shared else None

    def __len__(self) -> int:
        return max(map(len, self.channels.values()))

    def __repr__(self) -> str:
        return f"Table({len(self)} samples, {self._timing()}: {', '.join(self.channels)})"

    def __str__(self) -> str:
        figures = ("first", "last", "mean", "min", "max")
        rows = [
            [
                str(c["number"]),
                c["name"],
                c["unit"] or "",
                *(f"{c[key]:.6g}" for key in figures),
                str(c["missing"]),
            ]
            for c in self.summary()
        ]
        words = [f"{c.title} ({', '.join(c.labels[:5])})" for c in self.columns if c.kind == "text"]
        return "\n".join(
            [
                f"{self.source}: {counted(len(self), 'sample')}, {self._timing()}\n",
                table(["no.", "channel", "unit", *figures, "missing"], rows, "><<"),
                *([""] if words or self.notes else []),
                *([f"Text: {'; '.join(words)}."] if words else []),
                *self.notes,
            ]
        )

    def summary(self) -> list[dict[str, Any]]:
        """Figures for each channel. The mean, the least and the greatest are those of its finite samples."""
        return [describe(c.title, c.values, c.unit, c.number) for c in self.columns if c.kind == "number"]

    def plot(self, path: str | None = None) -> Any:
        """A matplotlib figure of the channels against time. `path` saves it."""
        from siggen import plots

        start = np.fmin.reduce(self.clocks[0].values) if self.clocks and self.clocks[0].kind == "date" else 0
        traces = [
            (
                f"{c.title} ({c.unit})" if c.unit else c.title,
                None if c.times is None else c.times - start,
                c.values,
            )
            for c in self.columns
            if c.kind == "number"
        ]
        return plots.saved(plots.channels(traces, self.rate), path)

    def times_of(self, channel: Key) -> Array | None:
        """The time of each of one channel's samples, in seconds."""
        with naming(self.source):
            return self.pick(channel)[0].times

    def data(
        self, input: Keys = None, output: Keys = None, rate: float | None = None, **options: Any
    ) -> Data:
        """The longest of the `experiments`; a tidy file has only one."""
        return longest(self.experiments(input, output, rate, **options))

    def experiments(
        self,
        input: Keys = None,
        output: Keys = None,
        rate: float | None = None,
        *,
        reference: Keys = None,
        hold: str | None = None,
        window: Any = None,
        where: Mapping[Any, Any] | str | Sequence[str] | None = None,
        input_table: Table | None = None,
        max_gap: float | None = None,
        filled: str | None = None,
        keep_times: bool = False,
    ) -> list[Data]:
        """One `Data` for each unbroken stretch. Its `notes` say what was done.

        - `input`, `output`, `reference`: one column or several, by name or by number in the file.
        - `rate`: in Hz, for a file without time; uneven samples are resampled at it.
        - `hold`: the input between samples, if known.
        - `window`: (start, end) in the file's seconds or as dates, or a list of such pairs.
        - `where`: conditions such as ``{"mode": "auto"}`` or ``"flow>0.5"``.
        - `input_table`: another file that has the input, on the same clock.
        - `max_gap`: the longest gap in seconds that is bridged; five samples by default.
        - `filled`: "drop" or "keep" outputs that look filled in. Logs with dates or tags drop them.
        - `keep_times`: pass uneven samples on with their times, for ODE fits.
        """
        rate = None if rate is None else positive(rate, "The rate", "Hz")
        max_gap = positive(max_gap, "The longest gap", "s") if max_gap else max_gap
        hold = choice(hold, "hold", HOLDS) if hold else self.own.get("hold")
        dated = any(clock.kind == "date" for clock in self.clocks)
        drop = choice(filled, "filled", ("drop", "keep")) == "drop" if filled else dated or self._logged
        with naming(self.source):
            timed = self._timed(rate)
            other = timed if input_table is None else input_table._beside(timed, rate)
            inputs, outputs = timed._roles(input, output, other)
            start = float(np.fmin.reduce(outputs[0].times))  # type: ignore[arg-type]
            tidier = Tidier(
                outputs,
                inputs,
                timed.pick(reference),
                conditions(where, timed.columns + (other.columns if input_table else [])),
                windows(window, start, dated),
                hold,
                drop,
                [
                    note
                    for note in (*self.notes, *other.notes)
                    if rate is None or "rises throughout" not in note
                ],
            )
            return tidier.experiments(rate, max_gap, keep_times)

    def _timing(self) -> str:
        if self.rate:
            return f"{self.rate:.7g} Hz"
        if not self.clocks:
            return "no time base"
        if self.times is None:
            return "channels with their own time stamps"
        ends = (np.fmin.reduce(self.times), np.fmax.reduce(self.times))
        first, last = (dates.spell(t) if self.clocks[0].kind == "date" else f"{t:.7g} s" for t in ends)
        return f"unevenly spaced from {first} to {last}"

    def _timed(self, rate: float | None) -> Table:
        """This table with times for every column, from the rate where it has none."""
        if self.clocks:
            return self
        if not (self.rate or rate):
            raise InputError("it gives no sample rate; give --rate in Hz, or name its --time column.")
        close = rate and (self.rate is None or same_rate(rate, self.rate))
        return self._at(np.arange(len(self)) / ((rate if close else self.rate) or 1.0))

    def _beside(self, outputs: Table, rate: float | None) -> Table:
        """This table of inputs on the clock of `outputs`."""
        if not (self.clocks or self.rate):
            if len(self) != len(outputs) or outputs.times is None:
                raise InputError(
                    f"it has {len(outputs)} rows, and {self.source} has {len(self)} and no time base, so "
                    "they cannot be matched; give both a time column."
                )
            return self._at(outputs.times)
        timed = self._timed(self.rate)
        if timed.times is None or outputs.times is None or not np.array_equal(timed.times, outputs.times):
            return timed
        return self._at(outputs.times)

    def _at(self, times: Array) -> Table:
        columns = [replace(column, times=times) for column in self.columns]
        return Table(self.source, Sheet(columns, {}, list(self.notes), self.own), (), self.rate, self._logged)

    def _roles(self, input: Keys, output: Keys, source: Table) -> tuple[list[Column], list[Column]]:
        inputs = source.pick(source.own.get("inputs") if input is None else input)
        outputs = self.pick(self.own.get("outputs") if output is None else output)
        for chosen, holder in ((inputs, source), (outputs, self)):
            rest = [c for c in holder.columns if c.kind == "number" and c not in (*inputs, *outputs)]
            if not chosen and len(rest) == 1 and (inputs or outputs or source is not self):
                chosen += rest
        if not inputs or not outputs:
            numeric = [column for column in (self if inputs else source).columns if column.kind == "number"]
            lacking = " and ".join(
                f"--{n}" for n, given in (("input", inputs), ("output", outputs)) if not given
            )
            raise InputError(f"say which column is which with {lacking}; it has {listing(numeric)}.")
        if twice := [column for column in inputs if column in outputs]:
            raise InputError(f"column {twice[0].title!r} is both input and output; choose two columns.")
        return inputs, outputs

    def pick(self, keys: Keys) -> list[Column]:
        """The channels with these names or numbers."""
        known = self.columns + ([] if self._logged else list(self.clocks))
        columns = [find(known, key) for key in listed(keys)]
        for column in columns:
            if column.kind == "text" or column in self.clocks:
                held = "text" if column.kind == "text" else "the time"
                others = listing([c for c in self.columns if c.kind == "number"])
                raise InputError(f"column {column.title!r} holds {held}; choose from {others}.")
        return columns


def describe(name: str, values: Array, unit: str, number: int) -> dict[str, Any]:
    finite = np.isfinite(values)
    known = values if finite.all() else values[finite] if finite.any() else np.array([np.nan])
    return {
        "name": name,
        "number": number,
        "unit": unit or None,
        "first": float(values[0]),
        "last": float(values[-1]),
        "mean": float(known.mean()),
        "min": float(known.min()),
        "max": float(known.max()),
        "missing": int((~finite).sum()),
    }


def longest(experiments: Sequence[Data]) -> Data:
    best = max(experiments, key=len)
    if len(experiments) == 1:
        return best
    note = (
        f"This is the longest of {len(experiments)} stretches: {len(best)} of {sum(map(len, experiments))} "
        "samples. experiments() gives them all."
    )
    return best.replace(notes=(*best.notes, note))
