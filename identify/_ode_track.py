"""Experiments laid end to end as the intervals that the integrator takes, and cut into segments."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.core.waveform import Hold
from siggen.models._pieces import TERMS, recorded_pieces
from siggen.models._sweep import Intervals

Index = NDArray[np.intp]

_SLIVER = 1e-9  # of a sample: instants closer than this are one


class Segments(NamedTuple):
    """The chosen `samples` of a track, and the position among them at which each segment `starts`."""

    samples: Index
    starts: Index

    @property
    def lengths(self) -> Index:
        return np.diff(self.starts, append=len(self.samples))

    @classmethod
    def of(cls, firsts: Index, lengths: Index) -> "Segments":
        starts = np.cumsum(lengths) - lengths
        return cls(np.repeat(firsts - starts, lengths) + np.arange(lengths.sum()), starts)


class Track:
    """The samples of all `experiments` in a row. `hold` serves those that do not know theirs.

    Behind a delay the plant first sees the input from before the record. That is taken as zero where
    `resting` is true, and as the first sample otherwise. `spread` is the size of each output.
    """

    def __init__(
        self, experiments: Sequence[Data], hold: Hold, resting: Sequence[bool], spread: Array | None = None
    ) -> None:
        self.experiments, self.hold, self.resting = tuple(experiments), hold, tuple(resting)
        self.bounds = np.cumsum([0, *map(len, experiments)])
        self.y = np.concatenate([data.y for data in experiments])
        spread = np.nanstd(self.y, axis=0) if spread is None else spread
        self.spread = np.where(spread > 0, spread, 1.0)
        self.measured = int((~np.isnan(self.y)).any(axis=1).sum())
        self.t = np.concatenate([data.t for data in experiments])
        self.dt = np.concatenate([_steps(data) for data in experiments])
        # While the hold is open every choice has the same shape, so that one compilation serves them all.
        terms = max(TERMS[data.hold or "bandlimited"] for data in experiments)
        self.drive = np.zeros((len(self.y), terms, experiments[0].u.shape[1]))
        for data, first in zip(experiments, self.bounds, strict=False):
            drive = recorded_pieces(data.u, data.hold or hold, data.period)
            self.drive[first : first + len(data), terms - drive.shape[1] :] = drive

    def __len__(self) -> int:
        return len(self.y)

    def whole(self) -> Segments:
        """Each experiment as one segment."""
        return Segments(np.arange(len(self)), self.bounds[:-1])

    def cut(self, length: int, most: int) -> Segments:
        """Segments of about `length` samples, spread over the track: at least four, else `most` samples."""
        pairs = zip(self.bounds, self.bounds[1:], strict=False)
        firsts = np.concatenate([np.arange(a, max(b - length // 2, a + 1), length) for a, b in pairs])
        lengths = np.diff(firsts, append=len(self))
        stride = max(1, len(firsts) // max(4, most // length))
        return Segments.of(firsts[::stride], lengths[::stride])

    def intervals(self, samples: Index, delay: float) -> tuple[Intervals, Index | slice]:
        """The intervals that follow ascending `samples`, and which of them starts at each sample.

        A `delay` in seconds moves the knots of the input between the samples, which splits their intervals.
        `measured` and `restart` are left for the caller to fill.
        """
        unset = np.empty((0, 0))
        if not delay:
            ends = np.broadcast_to([0.0, 1.0], (len(samples), 2))
            clock = np.column_stack([self.t[samples], self.dt[samples], ends])
            return Intervals(self.drive[samples], clock, unset, unset), slice(None)
        groups = np.split(samples, np.searchsorted(samples, self.bounds[1:-1]))
        parts = [self._delayed(e, group, delay) for e, group in enumerate(groups) if len(group)]
        drive, clock, counts = map(np.concatenate, zip(*parts, strict=True))
        return Intervals(drive, clock, unset, unset), np.cumsum(counts) - counts

    def _delayed(self, e: int, samples: Index, delay: float) -> tuple[Array, Array, Index]:
        first, last, data = self.bounds[e], self.bounds[e + 1], self.experiments[e]
        times, far = self.t[first:last] - self.t[first], 2 * abs(delay) + 1 / data.rate
        end = times[-1] + self.dt[last - 1]
        knots = np.r_[-far, times, end, end + far] + delay
        begins, sliver = times[samples - first], _SLIVER / data.rate
        ends = begins + self.dt[samples]
        piece = np.searchsorted(knots, begins + sliver) - 1
        counts = np.maximum(np.searchsorted(knots, ends - sliver) - piece, 1)
        pieces = Segments.of(piece, counts).samples
        left, right = knots[pieces], knots[pieces + 1]
        a, b = np.maximum(left, np.repeat(begins, counts)), np.minimum(right, np.repeat(ends, counts))
        clock = np.column_stack([self.t[first] + a, b - a, *((np.array([a, b]) - left) / (right - left))])
        drive = self.drive[first + np.clip(pieces - 1, 0, len(data) - 1)]
        for outside, level in (
            (pieces == 0, data.u[0] * (not self.resting[e])),
            (pieces > len(data), data.u[-1]),
        ):
            drive[outside] = 0
            drive[outside, -1] = level
        return drive, clock, counts


def _steps(data: Data) -> Array:
    if data.times is None:
        return np.full(len(data), 1 / data.rate)
    return np.diff(data.times, append=data.times[-1] + 1 / data.rate)
