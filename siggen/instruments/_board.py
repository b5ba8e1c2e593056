"""A microcontroller with a DAC, an ADC and its own sample clock, on a serial port."""

import math
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.core.recording import Channel, Recording
from siggen.instruments._device import (
    Fault,
    Host,
    Plan,
    Recorder,
    Request,
    Source,
    is_aligned,
    require_within,
)
from siggen.instruments._frames import LONGEST_PAYLOAD, Info, Kind
from siggen.instruments._port import Port
from siggen.instruments._waveform import Waveform

_MARGIN = 32  # ticks at rest before and after the signal, which show a live sensor's noise
_BYTES = 3.3  # a value, with framing and at worst one escape


class Pins(NamedTuple):
    """The `channels` of a converter that are wired, from 1, and the `volts` that its codes span."""

    channels: list[int]
    volts: tuple[float, float]


class Board(Source, Recorder):
    """Streams to and from a board that speaks docs/serial-protocol.md.

    Either of `dac` and `adc` may be None. The board falls to `safe` volts by itself after `watchdog` seconds
    of silence, and when a reading passes its limit.
    """

    has_sync = True

    def __init__(
        self,
        port: str,
        host: Host,
        dac: Pins | None,
        adc: Pins | None,
        safe: Array,
        baud: int = 500_000,
        timeout: float = 5.0,
        watchdog: float = 1.0,
    ) -> None:
        self.port, self.clock = Port(port, baud, host, timeout, watchdog / 5), host.clock
        self._plays, self._records, self._watchdog = dac is not None, adc is not None, watchdog
        self._dac, self._adc = dac or Pins([], (0, 1)), adc or Pins([], (0, 1))
        self._outputs, self._inputs = (max(pins.channels, default=1) for pins in (self._dac, self._adc))
        self._needed = self._heard = 0
        self.blur = 0.0 if dac else 2.0
        self._ready = False
        self._fault: Fault | None = None
        try:
            self.info = info = Info.parse(self.port.insist(Kind.HELLO, Kind.INFO).payload)
            if self._outputs > info.outputs or self._inputs > info.inputs:
                raise InputError(
                    f"{info.name} has {info.outputs} outputs and {info.inputs} inputs; correct `channel`."
                )
            self.identity = f"{info.name} ({info.dac_bits}-bit out, {info.adc_bits}-bit in)"
            self._step, self._top = np.ptp(self._dac.volts) / 2**info.dac_bits, 2**info.dac_bits - 1
            self._safe = self._codes(safe) if dac else np.zeros(1, "<u2")
            self._trips = np.tile([0, 0xFFFF], (self._inputs, 1))
        except BaseException:
            self.close()
            raise

    def rest(self, volts: Array, off: bool) -> None:
        self._needed, self._fault, codes = 0, None, self._codes(volts)
        if not self._ready or (codes == self._safe).all():
            self._ready = False
            self._prepare()
        if (codes != self._safe).any():
            with self._healthy():
                self.port.command(Kind.LEVEL, codes.tobytes())

    def watch(self, limits: list[tuple[float, float]], floors: list[bool]) -> None:
        for channel, span, floor in zip(self._adc.channels, limits, floors, strict=True):
            scale = self._scale(channel)
            low, high = (np.array(span) - scale.offset) / scale.gain
            top = 2**self.info.adc_bits - 2
            self._trips[channel - 1] = np.clip([np.ceil(low), np.floor(high)], 0 if floor else 1, top)
        if self._ready:
            with self._healthy():
                self._configure()

    def plan(self, wave: Waveform) -> Plan:
        self._pace(wave)
        require_within(wave.extremes, self._dac.volts, self.info.name)
        zero = self._dac.volts[0]
        self._grids = [wave.grid(i, self._step, zero, (0, self._top)) for i in range(wave.channels)]
        self._staircase = wave.staircase(self._factor)
        return Plan(tuple(self._grids), self._factor, _MARGIN / self._rate)

    def accept(self, request: Request) -> None:
        if not self._plays:
            self._pace(request.wave)

    def load(self) -> None:
        self._prepare()
        self._sent = self._heard = 0
        self._partial, self._fault = b"", None
        with self._healthy():
            self._feed()

    def arm(self) -> None:
        if not self._plays:
            self._ready = False  # which stops the last stream
            self.load()
            self.fire()
            self.clock.sleep(_MARGIN / self._rate)

    def fire(self) -> float:
        self._started = self.clock.now()
        with self._healthy():
            self.port.command(Kind.GO, struct.pack("<I", round(1e9 / self._rate)))
        self._last_heard = time.monotonic()
        self._start, self._aligned = -_MARGIN / self._rate, True
        self._needed = self._wave.samples * self._factor + 2 * _MARGIN
        return self._started - self._start

    def begin(self, first: float, doubt: float) -> None:
        if not self._plays:
            self._start, self._aligned = self._started - first, is_aligned(doubt + self.doubt, self._wave)
            self._needed += math.ceil((doubt - self._start) * self._rate)

    @property
    def busy(self) -> bool:
        return self._heard < self._needed or self._fault is not None

    def poll(self) -> Recording | None:
        if self._fault:
            raise self._fault
        data = self._partial
        with self._deferring():
            for frame in self.port.receive():
                data += frame.payload * (frame.kind == Kind.READINGS)
        ticks = len(data) // (2 * self._inputs)
        self._partial, wanted = data[2 * self._inputs * ticks :], self._needed - self._heard
        self._heard += ticks
        if not self._fault:
            with self._deferring():
                self._go_on(ticks)
        if not ticks or wanted <= 0 or not self._records:
            return None
        codes = np.frombuffer(data, "<u2", ticks * self._inputs).reshape(ticks, -1)[:wanted]
        scales = tuple(map(self._scale, self._adc.channels))
        columns = np.array(self._adc.channels) - 1
        return Recording(codes[:, columns], self._rate, scales, self._start, None, self._aligned, self.blur)

    def close(self) -> None:
        self.port.close()

    @contextmanager
    def _deferring(self) -> Iterator[None]:
        """A fault is raised by the next `poll`, so that the readings which led up to it are kept."""
        try:
            yield
        except Fault as error:
            self._fault, self._ready = error, False

    def _go_on(self, arrived: int) -> None:
        if arrived:
            self._last_heard = time.monotonic()
        elif time.monotonic() - self._last_heard > self.port.timeout + 1 / self._rate:
            raise self.port.silence()
        if self.busy:
            self._feed()
        else:
            self.port.command(Kind.LEVEL, self._ticks(-1, 1).tobytes())

    def _prepare(self) -> None:
        """After a fault or at the start: stop, set the safe level and the limits, and clear the fault."""
        if not self._ready:
            self.port.insist(Kind.STOP, Kind.ACK)
            self._configure()
            self.port.command(Kind.CLEAR)
            self._ready = True

    def _configure(self) -> None:
        head = struct.pack("<BBH", self._outputs, self._inputs, round(1000 * self._watchdog))
        self.port.command(Kind.CONFIGURE, head + self._safe.tobytes() + self._trips.astype("<u2").tobytes())

    @contextmanager
    def _healthy(self) -> Iterator[None]:
        try:
            yield
        except Fault:
            self._ready = False
            raise

    def _pace(self, wave: Waveform) -> None:
        info = self.info
        wire = self.port.baud / 10 / _BYTES / max(self._inputs, self._outputs)
        room = min(1e9 / (info.shortest_period * self._inputs), wire) / wave.rate
        wanted = 64 if room >= 128 else min(max(int(room / 2), 1), 4 if wave.hold == "zoh" else 16)
        slowest = math.ceil(1e9 / info.longest_period / wave.rate)
        self._factor = max(wave.steps(room, wanted, f"{info.name} at {self.port.baud} baud"), slowest)
        self._wave, self._rate = wave, wave.rate * self._factor

    def _feed(self) -> None:
        """The board may be sent as many ticks as its buffer holds beyond those it has reported."""
        room = self.info.buffer // self._outputs
        count = room - (self._sent - self._heard)
        if count >= room // 8:
            data = self._ticks(self._sent - _MARGIN, count).tobytes()
            size = LONGEST_PAYLOAD - LONGEST_PAYLOAD % (2 * self._outputs)
            for at in range(0, len(data), size):
                self.port.send(Kind.DATA, data[at : at + size])
            self._sent += count

    def _ticks(self, first: int, count: int) -> NDArray[Any]:
        codes = np.zeros((count, self._outputs), "<u2")
        if self._plays:
            volts = self._staircase(first, count)
            for i, channel in enumerate(self._dac.channels):
                codes[:, channel - 1] = self._grids[i].codes(volts[:, i])
        return codes

    def _codes(self, volts: Array) -> NDArray[Any]:
        require_within(volts, self._dac.volts, self.info.name)
        codes = np.zeros(self._outputs, "<u2")
        scale = Channel("", gain=self._step, offset=self._dac.volts[0], low=0, high=self._top)
        codes[np.array(self._dac.channels) - 1] = scale.codes(volts)
        return codes

    def _scale(self, channel: int) -> Channel:
        count, (low, high) = 2**self.info.adc_bits, self._adc.volts
        return Channel(str(channel), "V", "output", (high - low) / count, low, 0, count - 1)
