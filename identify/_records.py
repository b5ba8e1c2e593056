"""Experiments made ready for a discrete-time fit: on an even grid, end to end, centred, with gaps marked."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.core.excitation import excitation_order
from siggen.identify._dynamic import Experiments, experiments

JITTER = 0.05  # of a sample: time stamps this close to the grid are on it
SPARSEST = 100  # grid points a sample, at most
EARLY = 30  # samples
PIECE = 2000  # samples that an experiment gives at least, if it is among those sampled


def even(data: Data) -> Data:
    """`data` on the even grid of its rate, with a note. Outputs are missing where no sample is near."""
    if data.times is None:
        return data
    at = (data.times - data.times[0]) * data.rate
    if (off := np.abs(at - np.arange(len(at))).max()) <= JITTER:
        note = f"The time stamps stray by at most {off:.0%} of a sample, and were taken as even."
        return data.replace(times=None, notes=(*data.notes, note))
    if at[-1] > SPARSEST * len(at):
        raise InputError(
            f"{len(at)} samples span {at[-1]:.3g} intervals at {data.rate:g} Hz; give the true rate, "
            "or cut the record at its pauses and pass a list of experiments."
        )
    grid = np.arange(math.ceil(at[-1] - JITTER) + 1.0)
    before = np.searchsorted(at, grid + JITTER, "right") - 1
    after = np.minimum(before + 1, len(at) - 1)
    on = np.abs(at[before] - grid) <= JITTER

    def between(values: Array) -> Array:
        return np.where(
            on[:, None], values[before], np.column_stack([np.interp(grid, at, v) for v in values.T])
        )

    def driving(values: Array) -> Array:
        if data.hold != "zoh":
            return between(values)
        area = np.vstack(
            [np.zeros(values.shape[1]), np.cumsum(values * np.diff(at, append=at[-1] + 2)[:, None], 0)]
        )
        edges = np.append(grid, len(grid)), np.append(at, at[-1] + 2)
        return np.column_stack(
            [np.diff(np.interp(*edges, total)) for total in area.T]
        )  # each interval's mean

    y = np.where((on | (at[after] - at[before] < 1.9))[:, None], between(data.y), np.nan)
    note = f"The samples are uneven, and were interpolated onto an even grid at {data.rate:g} Hz."
    reference = None if data.reference is None else driving(data.reference)
    return data.replace(
        u=driving(data.u), y=y, reference=reference, times=None, period=None, notes=(*data.notes, note)
    )


def _liveliest(data: Data, size: int, scale: Array) -> tuple[Data, Array]:
    """The first stretch of `size` samples in which the inputs move about most, and how much each does."""
    firsts = range(0, max(len(data) - size, 0) + 1, size // 2)
    moves = np.array(
        [
            data.u[k : k + size : 4].std(axis=0) / scale * np.isfinite(data.y[k : k + size : 4]).mean()
            for k in firsts
        ]
    )
    best = int(np.argmax(moves.sum(axis=1) >= 0.9 * moves.sum(axis=1).max()))
    return data[firsts[best] : firsts[best] + size], moves[best]


class Records:
    """`u` (inputs, samples) and `y` (outputs, samples) of all experiments, less their means if `offset`.

    Missing outputs are interpolated in `y` and true in `missing`. Experiment k spans `spans[k]`.
    """

    def __init__(self, data: Experiments, offset: bool = True, lead_in: bool = False) -> None:
        self.data = tuple(map(even, experiments(data)))
        self.offset, self.rate, self.notes = bool(offset), self.data[0].rate, list[str]()
        parts = [self._lead_in(one) if lead_in else one for one in self.data]
        for one in parts:
            if not math.isclose(one.rate, self.rate, rel_tol=1e-3):
                raise InputError(
                    f"One experiment is at {self.rate:g} Hz and one at {one.rate:g} Hz; use one rate."
                )
        self.parts = tuple(parts)
        self.spans = [slice(*ends) for ends in pairwise(accumulate(map(len, parts), initial=0))]
        self.u = np.ascontiguousarray(np.concatenate([one.u.T for one in parts], axis=1))
        self.y = np.ascontiguousarray(np.concatenate([one.y.T for one in parts], axis=1))
        self.missing = np.isnan(self.y)
        self.gaps = bool(self.missing.any())
        if self.gaps:
            self._bridge()
        self.u_mean, self.y_mean = self.u.mean(axis=1), self.y.mean(axis=1)
        # The input at rest: zero, unless the records lie to one side of it.
        self.operating = self.u_mean * ((self.u.min(axis=1) > 0) | (self.u.max(axis=1) < 0))
        if offset:
            self.u -= self.u_mean[:, None]
            self.y -= self.y_mean[:, None]

    def __len__(self) -> int:
        return self.u.shape[1]

    @cached_property
    def time(self) -> Array:
        """Seconds since the start of each sample's own experiment."""
        return np.concatenate([one.t for one in self.parts])

    @property
    def described(self) -> dict[str, Any]:
        """The fields of a fit that say what it was fitted to."""
        first = self.data[0]
        return {"rate": self.rate, "inputs": first.inputs, "outputs": first.outputs, "data": self.data}

    def trend(self, name: str) -> Array:
        """The regressor of the "offset" or of the "drift"."""
        return np.broadcast_to(1.0, len(self)) if name == "offset" else self.time

    def levels(self) -> list[Array]:
        """For each experiment but the first, a regressor that is 1 within it."""
        owner = np.repeat(np.arange(len(self.parts)), [len(one) for one in self.parts])
        return [(owner == k).astype(float) for k in range(1, len(self.parts))]

    def usable(self, first: int, memory: Sequence[int]) -> NDArray[np.bool_]:
        """The rows from `first` of each experiment in which output i is present from lag 0 to `memory[i]`.

        A memory of −1 ignores that output.
        """
        rows = np.ones(len(self), bool)
        for span in self.spans:
            rows[span][:first] = False
        for missing, lags in zip(self.missing, memory, strict=True) if self.gaps else ():
            places = np.flatnonzero(missing)
            for lag in range(lags + 1):
                rows[places[places + lag < len(self)] + lag] = False
        return rows

    def sample(self, most: int, count: float = math.inf) -> "Records":
        """At most about `most` samples in `count` pieces, from where the inputs move most."""
        if len(self) <= 1.5 * most and len(self.parts) <= count:
            return self
        size = min(max(most // len(self.parts), PIECE), most)
        scale = np.where(spread := np.ptp(self.u, axis=1), spread, 1.0)
        pieces, moves = zip(*(_liveliest(one, size, scale) for one in self.parts), strict=True)
        # Each input in turn picks the piece in which it moves most and longest, until there is no room.
        kept: set[int] = set()
        for k in (
            np.argsort(-np.array(moves).T * [len(one) for one in pieces], kind="stable").T.ravel().tolist()
        ):
            full = len(kept) >= count or sum(len(pieces[i]) for i in kept | {k}) > most
            if full and len(kept) >= len(self.u):
                break
            kept.add(k)
        return Records([pieces[k] for k in sorted(kept)], self.offset)

    def require_change(self, inputs: bool = False) -> None:
        """Refuse an output that stands still, and with `inputs`, an input too."""
        first = self.data[0]
        channels = [*zip(first.inputs, self.u, strict=True)] * inputs + [
            *zip(first.outputs, self.y, strict=True)
        ]
        for name, signal in channels:
            if signal[0] == signal[-1] and not np.ptp(signal):
                raise InputError(f"{name} never changes, so there is nothing to fit; check the channel.")

    def require_excitation(self, orders: Sequence[int]) -> None:
        """Refuse inputs that are too poor to determine `orders` coefficients each."""
        for name, u, order in zip(self.data[0].inputs, self.u, orders, strict=True):
            # A short stretch usually settles it. A slow input shows its richness only when thinned.
            tries = (u[: 8 * order + 100], u, u[::4], u[::16], u[::128])
            found = 0
            for stretch in tries:
                if (
                    found := max(
                        found, excitation_order(stretch[:, None], order) if order and len(stretch) > 1 else 0
                    )
                ) >= order:
                    break
            else:
                if len(u) < 2 * order:
                    raise InputError(
                        f"{len(u)} samples are too few for {order} coefficients; give more data."
                    )
                remedy = (
                    "lower the orders, or use a richer input, such as a PRBS"
                    if found
                    else "it never changes; for a step test, include samples from before the step"
                )
                raise InputError(
                    f"The input {name} excites order {found} only, and this model needs order {order}: "
                    f"{remedy}."
                )

    def _lead_in(self, data: Data) -> Data:
        """A step in the first few samples would be taken for an initial state. Give it a past at rest."""
        early = min(EARLY, len(data) // 4)
        if (data.u[early : early + 64] != data.u[-1]).any() or np.ptp(data.u[early:], axis=0).any():
            return data
        if not np.ptp(data.u, axis=0).any():
            return data
        self.notes.append("The input changes only at the start, so the plant is taken to be at rest before.")
        rows = np.arange(-EARLY, len(data)).clip(0)
        reference = None if data.reference is None else data.reference[rows]
        return data.replace(u=data.u[rows], y=data.y[rows], reference=reference)

    def _bridge(self) -> None:
        for name, y, missing in zip(self.data[0].outputs, self.y, self.missing, strict=True):
            if missing.all():
                raise InputError(f"Every sample of {name} is missing; give an output with numbers in it.")
            if count := int(missing.sum()):
                places = np.flatnonzero(missing)
                y[missing] = np.interp(places, np.flatnonzero(~missing), y[~missing])
                gaps = 1 + int((np.diff(places) > 1).sum())
                self.notes.append(
                    f"{name} has {count} missing sample{'s' * (count > 1)} in {gaps} gap{'s' * (gaps > 1)}, "
                    f"the first at sample {places[0]}; the fit leaves {'them' if count > 1 else 'it'} out."
                )
