"""An oscilloscope: the steps that all families share."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from siggen.core.errors import InputError
from siggen.core.recording import Channel, Recording
from siggen.instruments._device import Fault, Recorder, Request, is_aligned
from siggen.instruments._instrument import Instrument
from siggen.instruments._link import Link
from siggen.instruments._scpi import Scaling

State = Literal["filling", "ready", "stopped"]

WANTED_FRAMES = 100  # a sample, so that averaging makes up for an 8-bit converter
LEAST_FRAMES = 5
SYNC_LEVEL = 1.0  # volts
_SLACK = 0.5  # seconds from a trigger that the host forces to the signal's start, at most


class Scope(Instrument, Recorder):
    """Captures one single-shot record, triggered by the source's sync output, and reads it afterwards.

    `trigger` is "ext" or the channel that sync is wired to, and `probe` the probes' attenuation.
    """

    streams = False
    blur = 1.5

    divisions: ClassVar[int] = 10
    least_before: ClassVar[float] = 0.3
    """The divisions that lie before the trigger. `before_trigger` is more for a short signal."""
    scales: ClassVar[Sequence[float]] = (1, 2, 5)
    """The scales that it offers within a decade."""
    rails: ClassVar[tuple[int, int]]
    force: ClassVar[str]

    def __init__(
        self, link: Link, identity: str, channels: list[int], trigger: int | str = "ext", probe: float = 1.0
    ) -> None:
        super().__init__(link, identity, channels)
        self.trigger, self.probe = trigger, probe
        self.shown = sorted({*channels, *([trigger] if isinstance(trigger, int) else [])})
        self._waiting = False

    @abstractmethod
    def set_channel(self, channel: int, scale: float, centre: float) -> None:
        """Show `channel`, DC-coupled, at `scale` volts a division about `centre`."""

    @abstractmethod
    def set_sweep(self, scale: float, points: float) -> None:
        """Set `scale` seconds a division, a depth of `points` if it can, and the trigger."""

    @abstractmethod
    def start(self) -> None:
        """Begin a single capture."""

    @abstractmethod
    def state(self) -> State:
        """Whether it still ignores triggers, waits for one or records after it, or has stopped."""

    @abstractmethod
    def fetch(self, channel: int) -> tuple[NDArray[Any], Scaling]:
        """The whole record of one channel."""

    def time_scales(self) -> Sequence[float]:
        return self.scales

    def depths(self) -> Sequence[int]:
        """The record lengths to choose from; none if the scope chooses for itself."""
        return ()

    def depth(self, points: float) -> int:
        return next((depth for depth in self.depths() if depth >= points), self.depths()[-1])

    def accept(self, request: Request) -> None:
        self._request, wave = request, request.wave
        wait = _SLACK if request.sync is None else request.sync
        seconds = wave.duration + wait + 3 / wave.rate
        self._scale = _round_up(self.time_scales(), seconds / (self.divisions - self.least_before))
        self.before_trigger = max(self.least_before, math.ceil(8 / wave.rate / self._scale) / 10)
        self._span = self._scale * self.divisions
        if self.depths() and self.depths()[-1] < LEAST_FRAMES * self._span * wave.rate:
            raise InputError(
                f"{self.model} records {self.depths()[-1]} points, and this signal needs "
                f"{LEAST_FRAMES * self._span * wave.rate:.0f}; play fewer samples at a time."
            )

    def arm(self) -> None:
        for channel, (low, high) in zip(self.channels, self._request.ranges, strict=True):
            scale = _round_up(self.scales, max((high - low) / 7.8, 0.005 * self.probe))
            self.set_channel(channel, scale, round((high + low) / 2 / scale, 1) * scale)
        if isinstance(self.trigger, int):
            self.set_channel(self.trigger, _round_up(self.scales, self.probe), 0.0)
        self.set_sweep(self._scale, WANTED_FRAMES * self._span * self._request.wave.rate)
        self.check("the set-up")
        self.start()
        # A "stopped" now may belong to the last capture, so only "ready" will do.
        filling = self._scale * self.before_trigger
        deadline = self.clock.now() + 2 * filling + self.link.timeout
        while (state := self.state()) != "ready":
            if self.clock.now() > deadline:
                raise Fault("timeout", f"{self.model} never got ready for a trigger; it is still {state}.")
            self.clock.sleep(max(filling / 20, 0.005))
        if self._request.sync is None:
            self.link.write(self.force)
            self._forced = self.clock.now()

    def begin(self, first: float, doubt: float) -> None:
        self._waiting, sync = True, self._request.sync
        self._first = first - self._forced if sync is None else sync
        self._aligned = sync is not None or is_aligned(doubt + self.doubt, self._request.wave)
        self._deadline = self.clock.now() + 1.1 * self._span + self.link.timeout

    @property
    def busy(self) -> bool:
        return self._waiting

    def poll(self) -> Recording | None:
        if self.state() == "stopped":
            self._waiting = False
            return self._record()
        if self.clock.now() > self._deadline:
            raise Fault(
                "missed_trigger",
                f"{self.model} was ready and saw no trigger; check the cable from the sync output to "
                f"{'its external trigger input' if self.trigger == 'ext' else f'channel {self.trigger}'}.",
            )
        self.clock.sleep(max(self._span / 100, 0.005))
        return None

    def _record(self) -> Recording:
        codes, scalings = zip(*map(self.fetch, self.channels), strict=True)
        self.check("the capture")
        wave, (start, step, _, _) = self._request.wave, scalings[0]
        frames = min(map(len, codes))
        start -= self._first
        if not frames or frames != max(map(len, codes)):
            raise Fault("empty_record", f"{self.model} delivered {[len(c) for c in codes]} points.")
        if start > 0 or start + (frames - 1) * step < wave.duration:
            raise Fault(
                "short_block",
                f"{self.model} recorded from {start:.4g} s to {start + frames * step:.4g} s, "
                f"and the signal runs from 0 to {wave.duration:.4g} s.",
            )
        if step * wave.rate * LEAST_FRAMES > 1.001:
            raise Fault(
                "short_block",
                f"{self.model} took {1 / (step * wave.rate):.3g} points a sample, and {LEAST_FRAMES} are "
                "needed; play fewer samples at a time.",
            )
        low, high = self.rails
        channels = tuple(
            Channel(str(channel), gain=scaling.gain, offset=scaling.offset, low=low, high=high)
            for channel, scaling in zip(self.channels, scalings, strict=True)
        )
        return Recording(np.column_stack(codes), 1 / step, channels, start, None, self._aligned, self.blur)


def _round_up(scales: Sequence[float], value: float) -> float:
    decade = 10.0 ** math.floor(math.log10(value))
    return float(f"{next(s for s in (*scales, 10) if s * decade >= value * (1 - 1e-9)) * decade:.3g}")
