"""Watch a recorded channel for a plant that passes its limit, and for a sensor that has failed."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siggen.bench._setup import Output
from siggen.core.checks import Array
from siggen.core.limits import Limits
from siggen.core.recording import Channel
from siggen.core.signal import Signal
from siggen.instruments import Fault

TRIPS = ("output_limit", "railed_sensor", "frozen_sensor", "missing_sensor")

_EVIDENCE = 16  # frames that show whether a sensor's noise spans several codes
_SURPRISE = 55  # -ln of the chance at which a live sensor's readings would repeat so often in a row


class Guard:
    """Takes one channel's frames block by block, and raises `Fault` to trip.

    A sensor counts as frozen in two cases. Its noise at rest spanned several codes, and now it repeats one
    too often for chance. Or it has stood still for `wire.frozen` seconds while the input moved.
    A recorder that `streams` trips at its rails. Otherwise the run is over already, and clipping is flagged.
    """

    def __init__(self, wire: Output, signal: Signal, limits: Limits, streams: bool) -> None:
        self._wire, self._signal, self._streams = wire, signal, streams
        swing = np.ptp(signal.values, axis=0)
        self._move = np.maximum(swing / 2, (limits.high - limits.low) / 20)
        samples = min(max(len(signal) / 2, 8), 50)
        self._patience = samples / signal.rate if isinstance(wire.frozen, bool) else wire.frozen
        self._last: Any = None
        self._frames = self._repeats = self._run = self._clipped = self._during = 0
        self._resting = self._resting_repeats = 0

    def inspect(self, channel: Channel, codes: NDArray[Any], times: Array, rate: float) -> None:
        wire, values = self._wire, channel.values(codes)
        railed, unit = channel.clipped(codes), f" {wire.unit}".rstrip()
        self._trip("missing_sensor", np.isnan(values), times, "gave no reading")
        for beyond, limit in ((values < wire.low, wire.low), (values > wire.high, wire.high)):
            found = f"read {values[beyond.argmax()]:.4g}{unit}, past its limit of {limit:g}{unit},"
            self._trip("output_limit", beyond, times, found)
        if self._streams:
            self._trip("railed_sensor", railed, times, "was at the end of the recorder's range")
        during = (times >= 0) & (times <= self._signal.duration)
        self._clipped += int((railed & during).sum())
        self._during += int(during.sum())
        if wire.frozen:
            self._watch_stillness(codes, railed, times, rate)

    def flags(self) -> list[str]:
        name = self._wire.name
        if self._clipped:
            share = 100 * self._clipped / self._during
            return [f"{name} was clipped for {share:.2g}% of the run; widen its `range` in the bench file."]
        if self._run and self._run == self._frames - 1 and np.ptp(self._signal.values):
            return [f"{name} never changed; check its sensor, or raise the amplitude."]
        if self._run and self._repeats == self._run and self._frames - self._run > _EVIDENCE:
            return [f"The last {self._run + 1} readings of {name} are the same; its sensor may have frozen."]
        return []

    def _watch_stillness(
        self, codes: NDArray[Any], railed: NDArray[np.bool_], times: Array, rate: float
    ) -> None:
        same = np.concatenate([[codes[0] == self._last], codes[1:] == codes[:-1]]) & ~railed
        index = np.arange(len(codes))
        runs = index - np.maximum.accumulate(np.where(same, -1 - self._run, index))
        self._resting += int((times < 0).sum())
        self._resting_repeats += int(same[times < 0].sum())
        if self._resting >= _EVIDENCE:
            chance = (self._resting_repeats + 1) / (self._resting + 2)
        else:  # without frames at rest, only a sensor that has never repeated itself is known to be noisy
            earlier = self._frames - self._run
            chance = 1 / earlier if earlier >= _EVIDENCE and self._repeats == self._run else 1
        if chance < 0.5:
            self._trip("frozen_sensor", runs > _SURPRISE / -math.log(chance), times, "lost its noise")
        ends = np.flatnonzero((runs >= self._patience * rate) & ~np.append(same[1:], False))
        for end in ends:
            since = max(times[end] - runs[end] / rate, times[0] - self._patience)
            if self._input_moved(since, times[end] - self._patience / 2):
                stood = f"had stood still for {runs[end] / rate:.3g} s while the input moved,"
                self._trip("frozen_sensor", index == end, times, stood)
        self._last, self._run = codes[-1], int(runs[-1])
        self._frames += len(codes)
        self._repeats += int(same.sum())

    def _input_moved(self, start: float, stop: float) -> bool:
        first, last = (max(int(time * self._signal.rate), 0) for time in (start, stop))
        values = self._signal.values[first : last + 1]
        return len(values) > 1 and bool((np.ptp(values, axis=0) >= self._move).any())

    def _trip(self, name: str, where: NDArray[np.bool_], times: Array, found: str) -> None:
        if where.any():
            remedy = {
                "output_limit": "play a smaller signal",
                "frozen_sensor": "check it; if it is only quiet, set `frozen` in the bench file",
            }.get(name, "check the sensor and its cable")
            raise Fault(name, f"{self._wire.name} {found} at {times[where.argmax()]:.4g} s; {remedy}.")
