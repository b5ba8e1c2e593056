"""Judge time stamps: whether they are even, and how to put them in order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.storage._sheet import counted

EVEN = 0.01  # stamps within this share of a step of an even grid are even; the rest is rounding
BLOCK = 1 << 16  # stamps judged at a time, which spares a copy of a long column


class Pace(NamedTuple):
    """A steady `rate` in Hz. `jitter` is how far the stamps stray from it, in steps."""

    rate: float
    jitter: float


def pace(times: Array) -> Pace | None:
    """The rate at which `times` has one stamp a step, or None if it has gaps, repeats or uneven steps.

    >>> pace(np.array([0, 0.1, 0.2, 0.3])).rate, pace(np.array([0, 0.1, 0.3, 0.4]))
    (10.0, None)
    """
    count = len(times)
    span = times[-1] - times[0]
    if count < 2 or not span > 0:
        return None
    step = span / (count - 1)
    ramp = step * np.arange(min(count, BLOCK))
    blocks = ((at, times[at : at + BLOCK] - ramp[: count - at]) for at in range(0, count, BLOCK))
    jitter = float(np.ptp([np.array([part.min(), part.max()]) - at * step for at, part in blocks]) / step)
    if not jitter <= 2 * EVEN:
        stray = times - step * np.arange(count)
        steps = np.diff(times) / step
        if not steps.min() > 0:
            return None
        # Either a steady clock whose stamps are taken late, or a loop that waits for about one step.
        rows = np.arange(count) - (count - 1) / 2
        tilt = (stray - stray[0]) @ rows / (rows @ rows)
        if count >= 20 and np.ptp(stray - tilt * rows) < 0.8 * step:
            step += tilt
        elif np.abs(steps - 1).max() >= 0.5 or np.mean(np.abs(steps - 1) > 0.1) > 0.05:
            return None
    return Pace(plain_rate(step, min(jitter, 1) / count), jitter / 2)


def same_rate(one: float, other: float) -> bool:
    """Whether two rates differ by no more than a logger's clock and a rounded figure may."""
    return abs(one / other - 1) < 0.02


def plain_rate(step: float, doubt: float) -> float:
    """1/step, where the rate or the step has the fewest digits that its relative `doubt` allows."""
    for digits in range(15):
        for rate in (float(f"{1 / step:.{digits}e}"), 1 / float(f"{step:.{digits}e}")):
            # Instruments work out their time stamps in single precision.
            if abs(rate * step - 1) <= 2 * doubt + (1e-7 if digits < 5 else 1e-13):
                return float(f"{rate:.15g}")
    return 1 / step


def pace_between_gaps(times: Array) -> float | None:
    """The rate of ascending `times` that keep a steady pace but for gaps; None if they have none."""
    if steady := pace(times):
        return steady.rate
    steps = np.diff(times)
    if len(steps) < 2:
        return None
    typical = np.quantile(steps, 0.4, method="lower")
    single = np.abs(steps / typical - 1) < 0.5
    step = steps[single].mean()
    counts = steps / step
    on_grid = (np.abs(counts - np.rint(counts)) < 0.3) | (counts > 5)
    if (
        single.mean() < 0.5
        or on_grid.mean() < 0.9
        or np.mean(counts < 0.5) > 0.01
        or np.std(counts[single]) > 0.2
    ):
        return None
    return plain_rate(step, float(np.std(counts[single]) * np.sqrt((~single).sum() + 1) / single.sum()))


def in_order(times: Array, values: Array, notes: list[str]) -> list[tuple[Array, Array]]:
    """Stretches of (times, rows) in which time strictly ascends. A clock that is reset starts one."""
    stamped = ~np.isnan(times)
    if not stamped.all():
        if lost := int((~stamped & ~np.isnan(values).all(axis=1)).sum()):
            notes.append(f"{counted(lost, 'row')} without a time stamp: left out.")
        times, values = times[stamped], values[stamped]
    steps = np.diff(times)
    if (steps > 0).all():
        return [(times, values)]
    if (steps < 0).sum() > 9 * (steps > 0).sum():
        notes.append("The rows run from the newest to the oldest, and were reversed.")
        return in_order(times[::-1], values[::-1], notes)
    typical = np.median(steps[steps > 0]) if (steps > 0).any() else 0.0
    resets = np.flatnonzero(steps < -5 * typical) + 1
    if len(resets) > len(times) / 10:
        resets = resets[:0]
    if len(resets):
        notes.append(
            f"The clock jumps back {counted(len(resets), 'time')}, first by {-steps[resets[0] - 1]:g} s at "
            f"sample {resets[0] + 1}; each jump starts a new stretch."
        )
    if late := int((steps < 0).sum()) - len(resets):
        notes.append(f"{counted(late, 'row')} out of order: sorted by time.")
    parts = zip(np.split(times, resets), np.split(values, resets), strict=True)
    return [_distinct(*part, notes) for part in parts]


def _distinct(times: Array, values: Array, notes: list[str]) -> tuple[Array, Array]:
    order = np.argsort(times, kind="stable")
    times, values = times[order], values[order]
    repeats = np.diff(times) == 0
    if not repeats.any():
        return times, values
    copies = repeats & ((values[1:] == values[:-1]) | np.isnan(values[1:])).all(axis=1)
    firsts = np.flatnonzero(np.r_[True, ~repeats])
    if repeats.mean() > 0.1 and copies.sum() < 0.99 * repeats.sum() and len(firsts) > 3:
        notes.append("Several rows share each time stamp, which is too coarse; they were spread evenly.")
        return _spread(times, firsts[1:]), values
    # A stamp that was taken one step late equals the next, and leaves a place free before it.
    steps = np.diff(times)
    typical = np.median(steps[~repeats]) if not repeats.all() else np.nan
    before, after = np.r_[0, steps[:-1]], np.r_[steps[1:], 0]
    late, early = (repeats & ~copies & (np.abs(side / typical - 2) < 0.3) for side in (before, after))
    times[:-1][late] -= typical
    times[1:][early & ~late] += typical
    if moved := int((late | early).sum()):
        notes.append(f"{counted(moved, 'repeated time stamp')}: moved to the free place beside it.")
    keep = np.r_[np.diff(times) > 0, True]
    if not keep.all():
        notes.append(f"{counted(int((~keep).sum()), 'repeated time stamp')}: the last row of each was kept.")
    return times[keep], values[keep]


def _spread(times: Array, ticks: NDArray[np.intp]) -> Array:
    """Times for rows whose stamps only change at the rows `ticks`."""
    a_row = np.diff(times[ticks]) / np.diff(ticks)
    typical = np.median(a_row)
    jumps = np.flatnonzero(np.diff(times[ticks]) > 1.5 * np.median(np.diff(times[ticks])))
    step = np.delete(np.diff(times[ticks]), jumps).sum() / np.delete(np.diff(ticks), jumps).sum()
    steps = np.full(len(times), step)
    steps[ticks[jumps + 1]] += np.maximum((a_row[jumps] - typical) * np.diff(ticks)[jumps], 0)
    spread = np.cumsum(steps)
    return spread + times[ticks[0]] - spread[ticks[0]]
