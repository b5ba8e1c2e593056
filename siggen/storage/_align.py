"""Put columns on one time grid: the first output's, or an even one at a rate that the user gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.storage._options import check_size
from siggen.storage._sheet import Column, counted
from siggen.storage._timing import EVEN, in_order, pace, pace_between_gaps, same_rate

BRIDGED = 5  # the longest gap, in samples, that does not end a stretch by default


class Stretch(NamedTuple):
    """`values` has a row for each of `times` and a column for each column given. NaN is unknown."""

    times: Array
    values: Array
    rate: float


@dataclass
class Aligner:
    """`roles` has "output", "input" or "condition" for each column, and the first column sets the grid."""

    columns: Sequence[Column]
    roles: Sequence[str]
    rate: float | None
    hold: str | None
    max_gap: float | None
    keep_times: bool
    notes: list[str]

    def stretches(self) -> Iterator[Stretch]:
        (members, parts), *others = self._tracks()
        for _, other_parts in others:
            if len(other_parts) > 1 or len(parts) > 1:
                raise InputError(
                    "a clock jumps back, so channels with their own time stamps cannot be matched; read the "
                    "--lines on one side of the jump."
                )
        own = pace_between_gaps(max((times for times, _ in parts), key=len))
        rate = self._rate(own, parts[0][0], alone=not others)
        regular = self.keep_times or (own is not None and same_rate(own, rate))
        for part in parts:
            for times, values in self._between_gaps(*part, rate, regular):
                if regular:
                    grid, values = (
                        (times, values) if self.keep_times else self._with_gaps(times, values, rate)
                    )
                else:
                    check_size(int((times[-1] - times[0]) * rate) * len(self.columns), f"at {rate:g} Hz it")
                    grid = times[0] + np.arange(int((times[-1] - times[0]) * rate + EVEN) + 1) / rate
                    values = self._resampled(members, times, values, grid, rate, leading=True)
                table = np.empty((len(grid), len(self.columns)))
                table[:, members] = values
                for other, (other_part,) in others:
                    table[:, other] = self._resampled(other, *other_part, grid, rate, leading=False)
                yield Stretch(grid, table, rate)

    def longest_gap(self, rate: float) -> int:
        """In samples."""
        return BRIDGED if self.max_gap is None else int(self.max_gap * rate + EVEN)

    def _tracks(self) -> Iterator[tuple[list[int], list[tuple[Array, Array]]]]:
        """The columns that share their time stamps, and their rows in order."""
        groups: dict[object, tuple[list[int], Array, list[Array]]] = {}
        for i, column in enumerate(self.columns):
            assert column.times is not None
            times, values, key = column.times, column.values, (id(column.times), b"")
            known = ~np.isnan(values)
            if not known.any():
                raise InputError(f"column {column.title!r} holds no samples.")
            # A column that was written less often than the others has mostly lone values.
            if known.mean() < 0.75 and np.mean(known[1:] & known[:-1]) < known.mean() / 4:
                times, values, key = times[known], values[known], (id(column.times), known.tobytes())
            members, _, vectors = groups.setdefault(key, ([], times, []))
            members.append(i)
            vectors.append(values)
        for members, times, vectors in groups.values():
            if np.isnan(times).all():
                raise InputError("its time column is empty; give --time none and --rate.")
            yield members, in_order(times, np.column_stack(vectors), self.notes)

    def _rate(self, own: float | None, times: Array, alone: bool) -> float:
        if own and self.rate and alone and not same_rate(own, self.rate):
            raise InputError(
                f"it is at {own:g} Hz and the rate given is {self.rate:g} Hz; leave the rate out, "
                "correct the --time-unit, or give --time none to ignore the stamps."
            )
        steps = np.diff(times)
        if not len(steps):
            raise InputError(
                f"{self.columns[0].title!r} has one time stamp only; give --time none and --rate."
            )
        spread = f"steps of {steps.min():.3g} to {steps.max():.3g} s (median {np.median(steps):.3g} s)"
        if self.keep_times:
            return self.rate or own or 1 / float(np.median(steps))
        if own is None and self.rate is None:
            raise InputError(
                f"its samples are uneven, with {spread}; give --rate to resample them, or --keep-times for a "
                "model that takes uneven samples."
            )
        rate = self.rate or own or 0.0
        if own is None or not same_rate(own, rate):
            self.notes.append(f"Samples at {spread} were resampled at {rate:g} Hz.")
        return rate

    def _between_gaps(
        self, times: Array, values: Array, rate: float, regular: bool
    ) -> Iterator[tuple[Array, Array]]:
        steps = np.diff(times)
        longest = (self.longest_gap(rate) + 1.5) / rate
        if (not regular or self.keep_times) and self.max_gap is None and len(steps):
            longest = max(longest, 10 * np.quantile(steps, 0.9))
        gaps = np.flatnonzero(steps > longest) + 1
        if len(gaps):
            self.notes.append(
                f"{counted(len(gaps), 'gap')} of up to {steps.max():g} s in the time stamps: each ends a "
                "stretch (--max-gap)."
            )
        return zip(np.split(times, gaps), np.split(values, gaps), strict=True)

    def _with_gaps(self, times: Array, values: Array, rate: float) -> tuple[Array, Array]:
        """The rows at their places on the grid, with rows of NaN where some are lacking."""
        if len(times) < 2 or ((steady := pace(times)) and abs(steady.rate / rate - 1) < 0.1):
            return times, values
        places = np.r_[0, np.cumsum(np.maximum(np.rint(np.diff(times) * rate), 1))]
        # A stamp that came late makes a long step and then a short one, and no row is lacking.
        late = np.flatnonzero((np.diff(times)[1:] * rate < 0.5) & (np.diff(places)[:-1] > 1)) + 1
        places = (places - np.cumsum(np.isin(np.arange(len(times)), late))).astype(int)
        check_size(int(places[-1]) * len(self.columns), "with its gaps it")
        rows = np.full((places[-1] + 1, values.shape[1]), np.nan)
        rows[places] = values
        if len(rows) > len(times):
            self.notes.append("Rows that the time stamps skip were put in as missing samples.")
        return np.interp(np.arange(len(rows)), places, times), rows

    def _resampled(
        self, members: list[int], times: Array, values: Array, grid: Array, rate: float, leading: bool
    ) -> Array:
        own = None if leading else pace_between_gaps(times)
        times = _snapped(times, grid, EVEN / rate)
        columns = []
        for i, samples in zip(members, values.T, strict=True):
            stepped = not leading or np.mean(np.diff(samples) == 0) > 0.5 if len(samples) > 1 else True
            held = self.roles[i] == "input" and (self.hold == "zoh" or (self.hold is None and stepped))
            if self.roles[i] == "condition":
                columns.append(np.r_[np.nan, samples][np.searchsorted(times, grid, side="right")])
                continue
            if held:
                columns.append(_held(times, samples, grid, rate, 1.5 / own if own else np.inf))
            else:
                reach = 1.5 / (own if self.roles[i] == "input" else max(own, rate)) if own else np.inf
                columns.append(_interpolated(times, samples, grid, reach))
            how = "held from each reading, and averaged over each sample" if held else "interpolated linearly"
            self.notes.append(f"{self.columns[i].title} was put on the time grid: {how}.")
        return np.column_stack(columns)


def _snapped(times: Array, grid: Array, reach: float) -> Array:
    """`times`, with those that only rounding keeps off the grid put on it."""
    nearest = grid[np.minimum(np.searchsorted(grid, times - reach), len(grid) - 1)]
    close = np.abs(nearest - times) <= min(reach, np.diff(times).min(initial=np.inf) / 3)
    return np.where(close, nearest, times)


def _interpolated(times: Array, samples: Array, grid: Array, reach: float) -> Array:
    """NaN outside `times`, and between samples that are more than `reach` apart."""
    after = np.minimum(np.searchsorted(times, grid), len(times) - 1)
    exact = times[after] == grid
    between = np.interp(grid, times, samples, np.nan, np.nan)
    return np.where(exact, samples[after], np.where(times[after] - times[after - 1] > reach, np.nan, between))


def _held(times: Array, samples: Array, grid: Array, rate: float, lasts: float) -> Array:
    """The mean over each interval of the grid. A sample is held until the next, or for `lasts` seconds."""
    ends = np.flatnonzero(np.r_[np.diff(times) > lasts, np.isfinite(lasts)])
    times, samples = (
        np.insert(times, ends + 1, times[ends] + lasts / 1.5),
        np.insert(samples, ends + 1, np.nan),
    )
    edges = np.r_[grid, grid[-1] + 1 / rate]
    times, samples = np.r_[min(edges[0], times[0]) - 1 / rate, times], np.r_[np.nan, samples]
    times = _snapped(times, edges, EVEN / rate)
    first, last = np.searchsorted(times, edges[:-1], side="right") - 1, np.searchsorted(times, edges[1:]) - 1
    knots = np.r_[times, max(edges[-1], times[-1]) + 1 / rate]
    area, unknown = (
        np.diff(np.interp(edges, knots, np.r_[0, np.cumsum(level * np.diff(knots))])) / np.diff(edges)
        for level in (np.nan_to_num(samples), np.isnan(samples))
    )
    mean = np.where(unknown < 0.5, area / np.maximum(1 - unknown, 0.5), np.nan)
    return np.where(first == last, samples[first], mean)
