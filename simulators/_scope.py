"""The acquisition that simulated scopes share: fill, wait for a trigger, record, and quantise."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from siggen.core.checks import Array
from siggen.simulators._scpi import ScpiDevice, ScpiError, block, number

SYNC_CHANNEL = 4
_ARMING = 0.02  # seconds, besides the time before the trigger


class Capture(NamedTuple):
    """`volts` at each terminal, every `step` seconds from `start` seconds after the trigger."""

    volts: Array
    start: float
    step: float


class SimulatedScope(ScpiDevice):
    """Channels 1 to 3 see the plant's terminals. Sync goes to channel 4 and to the external trigger.

    `slowest` is the longest time a division. The quirk "empty_record" has a capture yield no points.
    """

    channels = 4
    divisions: ClassVar[int] = 10
    slowest = 50.0

    def declare(self) -> None:
        super().declare()
        self.defaults(shown=False, scale=1.0, probe=1.0, coupling="DC", time_scale=1e-3, sweep="AUTO")
        self._trigger: float | None = None
        self.reset()

    def reset(self) -> None:
        super().reset()
        self["shown"] = True
        self.capture: Capture | None = None
        self.running, self._ready_at, self._trigger = True, math.inf, None

    def points(self) -> int:
        raise NotImplementedError

    def delay(self) -> float:
        """The time from the trigger to the middle of the screen."""
        raise NotImplementedError

    def stepped(self, text: str, low: float, high: float, steps: tuple[float, ...] = (1, 2, 5)) -> float:
        """The nearest of a knob's positions."""
        value = self.clamp(number(text), low, high)
        decade = 10.0 ** math.floor(math.log10(value))
        return min((step * decade for step in (*steps, 10)), key=lambda position: abs(position - value))

    def single(self) -> None:
        self.running, self._trigger = False, None
        self._ready_at = self.clock.now() + _ARMING + max(-self._left_edge(), 0)

    def stop(self) -> None:
        self.running, self._ready_at = False, math.inf

    def run(self) -> None:
        self.running, self._ready_at = True, math.inf

    def force(self) -> None:
        if self.state() == "ready":
            self._trigger = self.clock.now()

    def state(self) -> str:
        """One of running, filling, ready, triggered and stopped. Edges are ignored while filling."""
        now = self.clock.now()
        if self._ready_at == math.inf:
            return "running" if self.running else "stopped"
        if now < self._ready_at:
            return "filling"
        if self._trigger is None:
            edges = [edge for edge in self.plant.edges if edge >= self._ready_at and self._sees_sync()]
            if edges and self.faults.strikes("missed_trigger"):
                self.plant.edges.clear()
            elif edges:
                self._trigger = edges[0]
            elif self["sweep"] == "AUTO" and now > self._ready_at + 0.1:
                self._trigger = now
        if self._trigger is None:
            return "ready"
        span = self.divisions * self["time_scale"]
        if now < self._trigger + self._left_edge() + span:
            return "triggered"
        rate, first = self.points() / span, self._trigger + self._left_edge()
        volts = self.plant.sense(self.plant.observe(first, rate, self.points()), first, rate)
        empty = "empty_record" in self.quirks
        self.capture = Capture(volts[:0], 0, 0) if empty else Capture(volts, self._left_edge(), 1 / rate)
        self.stop()
        return "stopped"

    def captured(self) -> Capture:
        if self.state() != "stopped" or self.capture is None:
            raise ScpiError(-221)
        return self.capture

    def trace(self, channel: int) -> Array:
        """The volts that a channel displays."""
        volts = self.captured().volts
        if not self["shown", channel]:
            raise ScpiError(-221)
        trace = volts[:, channel - 1] if channel <= min(volts.shape[1], 3) else np.zeros(len(volts))
        return (
            np.nan_to_num(trace - (self["coupling", channel] == "AC") * trace.sum() / max(len(trace), 1))
            * self["probe", channel]
        )

    def record(self, payload: bytes, digits: int = 9) -> bytes:
        """The block, with the faults that a block can have."""
        whole, size = block(payload, digits), len(payload)
        if self.faults.strikes("short_block"):
            kept = int(size * min(self.faults.at, 0.9))
            return block(payload[:kept], digits) if self.faults.coin % 2 else whole[: digits + 2 + kept]
        if self.faults.strikes("corrupt_block"):
            damaged = [
                b"?" + whole[1:],
                whole[:3] + b"x" + whole[4:],
                block(payload[:-7], digits) + payload[-7:],
            ]
            return damaged[self.faults.coin % 3]
        return whole

    def _sees_sync(self) -> bool:
        source = self["trigger_source"]
        wired = source in ("EXT", "EX", "AUX") or source.endswith(str(SYNC_CHANNEL))
        return wired and self["slope"] in ("POS", "RIS") and 0 < self["trigger_level"] < 3.3

    def _left_edge(self) -> float:
        return float(self.delay() - self.divisions / 2 * self["time_scale"])
