"""Put a recording on its signal's time grid."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siggen.core import stencils
from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.core.errors import StorageError
from siggen.core.recording import Recording
from siggen.core.signal import Signal
from siggen.core.stencils import Stencil

_PIECE = 2**20  # frames that are handled at once
_COARSE = 1e-4  # a source whose step is above this share of the signal's swing changes the input noticeably
_EVEN = 0.01  # times that stay within this share of a sample of the grid count as even


def on_grid(signal: Signal, recording: Recording) -> Data:
    """The input and the response at each sample instant, and as the last hold ends.

    A recording that was cut off gives the rows that it covers. A clipped sample is NaN.

    >>> from siggen.core.recording import Channel
    >>> ramp = Recording(np.arange(9)[:, None], rate=4.0, channels=(Channel("y", gain=0.25),))
    >>> on_grid(Signal([1, 1], rate=1), ramp).y.ravel()
    array([0., 1., 2.])
    """
    parts = list(pieces(signal, recording))
    if not parts:
        raise StorageError("The recording ends before the signal's first sample, so it holds no data.")
    arrays = ("u", "y") if parts[0].times is None else ("u", "y", "times")
    return parts[0].replace(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in arrays})


def pieces(signal: Signal, recording: Recording) -> Iterator[Data]:
    """The rows of `on_grid` in consecutive stretches, each of which touches only the frames it needs."""
    grid = _Grid(signal, recording)
    step = max(1, int(_PIECE / max(grid.ratio, grid.output.count)))
    for first in range(0, grid.rows, step):
        yield grid.data(np.arange(first, min(first + step, grid.rows)))


class _Grid:
    def __init__(self, signal: Signal, recording: Recording) -> None:
        self.signal = signal
        self.measured, self.outputs = (_columns(recording, role) for role in ("input", "output"))
        if self.measured and not recording.aligned and recording.times is None:
            recording = _aligned_by_input(signal, recording, self.measured[0])
        self.recording = recording
        self.ratio, self.blur = recording.rate / signal.rate, recording.blur
        self.output = stencils.for_output(signal.hold, self.ratio, self.blur)
        reach = self.ratio - self.blur if self.measured and signal.hold == "zoh" else self.output.reach
        self.rows = self._covered(0.0)
        if self.rows <= len(signal):
            self.rows = self._covered(reach)
        self.jumping = [c for c in self.outputs if signal.hold == "zoh" and self._jumps(c)]
        self.times = self._uneven_times()
        self.coarse = [
            (i, source)
            for i, source in enumerate(recording.sources)
            if signal.hold == "zoh"
            and source.high is not None
            and abs(source.gain) > _COARSE * np.abs(signal.values[:, i]).max() * 2
        ]

    def data(self, rows: NDArray[np.int64]) -> Data:
        signal, channels = self.signal, self.recording.channels
        sources = [channels[c] for c in self.measured] or self.recording.sources
        outputs = [channels[c] for c in self.outputs]
        periods = signal.recipe.get("periods", 1)
        periodic = (periods > 1 or signal.hold == "bandlimited") and len(signal) % periods == 0
        notes = [
            f"{channels[c].name} follows the input at once, so it was taken just after each step."
            for c in self.jumping
        ]
        if not self.recording.aligned:
            notes.append("The delay of the instruments is unknown, and is part of the response.")
        y = np.column_stack([self._response(c, rows) for c in self.outputs])
        if np.isnan(y).any():
            notes.append("Samples that the recorder clipped are marked as missing.")
        return Data(
            self._measured_input(rows) if self.measured else self._played_input(rows),
            y,
            signal.rate,
            signal.hold,
            times=None if self.times is None else self.times[rows],
            period=len(signal) // periods if periodic and not self.measured else None,
            aligned=self.recording.aligned,
            inputs=[channel.name for channel in sources] or None,
            outputs=[channel.name for channel in outputs],
            units={channel.name: channel.unit for channel in (*sources, *outputs) if channel.unit},
            notes=notes,
        )

    def _covered(self, reach: float) -> int:
        last = (len(self.recording.codes) - 1 - reach - self._positions(np.zeros(1))[0]) / self.ratio
        return max(0, min(math.floor(last + 1e-6), len(self.signal)) + 1)

    def _positions(self, rows: NDArray[Any]) -> Array:
        return rows * self.ratio - self.recording.start * self.recording.rate

    def _estimate(
        self, column: int, stencil: Stencil, rows: NDArray[Any], keep_clipped: bool = False
    ) -> Array:
        channel, positions = self.recording.channels[column], self._positions(rows)
        windows = stencil.windows(self.recording.codes[:, column], positions)
        even = np.ptp(positions - stencil.first(positions)) < 1e-6 if len(rows) else False
        values = channel.values((windows * stencil.weights(positions[:1] if even else positions)).sum(axis=1))
        return values if keep_clipped else np.where(channel.clipped(windows).any(axis=1), np.nan, values)

    def _response(self, column: int, rows: NDArray[np.int64], keep_clipped: bool = False) -> Array:
        values = self._estimate(column, self.output, rows, keep_clipped)
        last = rows == len(self.signal)
        sides = []
        if column in self.jumping:
            sides = [(stencils.after(self.ratio, self.blur), ~last)]
        elif self.signal.hold == "bandlimited" and self.output.degree:
            # The input steps from rest and back to it, so the filter must not reach past the ends.
            blur = min(self.blur, self.ratio / 16) or 1
            sides = [
                (stencils.after(self.ratio, blur, 1), rows == 0),
                (stencils.before(self.ratio, blur, 1), last),
            ]
        for stencil, chosen in sides:
            values[chosen] = self._estimate(column, stencil, rows[chosen], keep_clipped)
        return values

    def _measured_input(self, rows: NDArray[np.int64]) -> Array:
        if self.signal.hold != "zoh":
            return np.column_stack([self._response(c, rows, keep_clipped=True) for c in self.measured])
        stencil, held = stencils.level(self.ratio, self.blur), np.minimum(rows, len(self.signal) - 1)
        return np.column_stack([self._estimate(c, stencil, held, keep_clipped=True) for c in self.measured])

    def _played_input(self, rows: NDArray[np.int64]) -> Array:
        signal = self.signal
        u = signal.values[np.where(rows < len(signal), rows, 0 if signal.hold == "bandlimited" else -1)]
        for i, source in self.coarse:
            u[:, i] = source.values(source.codes(u[:, i]))
        return u

    def _jumps(self, column: int) -> bool:
        """Whether the output steps with the input, as a cable's or an accelerometer's does.

        A fast lag also looks like a step from afar. It differs in the first frames, which lead back to zero.
        """
        rows = np.arange(1, min(self.rows - 1, int(_PIECE / self.ratio), 20_000))
        gap = self.blur + 1
        if len(rows) < 8 or self.ratio < 2 * gap + self.blur:
            return False
        left = self._estimate(column, self.output, rows)
        near, far = (self._estimate(column, Stencil(n * gap, 1, 0), rows) for n in (1, 2))
        right = self._estimate(column, stencils.after(self.ratio, self.blur), rows)
        jumps = np.column_stack([right - left, 2 * near - far - left])
        known = np.isfinite(jumps).all(axis=1)
        steps, jumps = (self.signal.values[rows] - self.signal.values[rows - 1])[known], jumps[known]
        if len(steps) < 8:
            return False
        explained = steps @ np.linalg.lstsq(steps, jumps)[0]
        size, scatter = np.linalg.norm(explained, axis=0), (jumps - explained).std(axis=0)
        floor = np.maximum(5 * scatter, 0.01 * np.linalg.norm(np.diff(left[known])))
        return bool((size > floor).all() and np.linalg.norm(explained @ [1, -1]) < size.max() / 2)

    def _uneven_times(self) -> Array | None:
        """The instants at which a host really set the input, where they stray from the grid."""
        clock = _columns(self.recording, "clock")
        times = self.recording.codes[:, clock[0]] if clock else self.recording.times
        if times is None or self.ratio != 1 or not self.rows:
            return None
        if not clock and len(times) > 1:  # the first reading is of a plant at rest, whenever it was taken
            times = np.append(times[1] - 1 / self.signal.rate, times[1:])
        times = times[: self.rows] - times[0]
        return times if np.abs(times * self.signal.rate - np.arange(self.rows)).max() > _EVEN else None


def correlation(heard: Array, sent: Array) -> Array:
    """Entry k is how well `heard` matches `sent` delayed by k frames; k may be negative."""
    size = 2 ** math.ceil(math.log2(len(heard) + len(sent)))
    return np.fft.irfft(np.fft.rfft(heard, size) * np.fft.rfft(sent, size).conj())


def _columns(recording: Recording, role: str) -> list[int]:
    return [i for i, channel in enumerate(recording.channels) if channel.role == role]


def _aligned_by_input(signal: Signal, recording: Recording, column: int) -> Recording:
    """Move `start`, by at most a second, to where the measured input best matches the signal."""
    measured = recording.channels[column].values(recording.codes[: 2 * _PIECE, column])
    ratio = recording.rate / signal.rate
    at = np.arange(min(int(len(signal) * ratio), _PIECE)) / ratio
    head = signal.values[: int(at[-1]) + 2, 0]
    meant = head[at.astype(int)] if signal.hold == "zoh" else np.interp(at, np.arange(len(head)), head)
    if np.ptp(meant) == 0:
        return recording
    match = correlation(measured - measured[0], meant - measured[0])
    guess = -recording.start * recording.rate
    lags = np.arange(max(0, int(guess - recording.rate)), min(len(measured), int(guess + recording.rate) + 1))
    lag = lags[match[lags].argmax()] - 0.5 * (signal.hold == "zoh")
    return replace(recording, start=-lag / recording.rate, aligned=True, blur=recording.blur + 1)
