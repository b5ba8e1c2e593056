"""A sound card: one callback stream that stays open, and rests between runs."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.core.errors import InputError, LimitError
from siggen.core.recording import Channel, Recording
from siggen.instruments import _portaudio
from siggen.instruments._device import Fault, Host, Plan, Recorder, Request, Source, require_within
from siggen.instruments._reference import PERIOD, Reference
from siggen.instruments._waveform import Waveform

_XRUNS = ("input_overflow", "input_underflow", "output_underflow", "output_overflow")
_EDGE = 1.2  # frames: a Gaussian edge this wide has nothing left at the Nyquist frequency
_LEAST_RATIO = 16  # frames a sample, below which edges would blur a held signal
_FADE, _OVERHANG = 4.0, 16  # frames: the edge of a signal that would ring past a limit, and its place
_MARGIN = 256  # frames at rest before and after the signal
_BACKLOG = 10.0  # seconds of input that may wait to be stored
_LONGEST_DELAY = 2.0  # seconds
_OUT_OF_BAND = 1e-4  # the share of a signal's power that may lie below the band
_RAIL = 0.999


class Jacks(NamedTuple):
    """One side of a card: its name, the `channels` that are wired (from 1), and the `volts` of full scale."""

    device: str | int
    channels: list[int]
    volts: float


@dataclass
class _Take:
    """What the callback and the main thread share during one run. Frames count from its start."""

    reference: Reference | None
    frames: int = 0
    collected: int = 0
    cue: Callable[[int, int], Array] | None = None
    first: int | None = None
    blocks: deque[NDArray[Any]] = field(default_factory=deque)
    error: Exception | None = None

    @property
    def polarity(self) -> float:
        return math.copysign(1, self.reference.gain if self.reference else 1)


class Card(Source, Recorder):
    """Plays on `out` and records on `into`, either of which may be None.

    `loopback` is the (output, input) pair that a cable joins. `lowest` is the lowest frequency that the card
    passes, 0 if it is DC-coupled. `library` stands in for the sounddevice module.
    """

    doubt = 0.25
    blur = 4.0

    def __init__(
        self,
        host: Host,
        out: Jacks | None,
        into: Jacks | None,
        loopback: tuple[int, int] | None = None,
        rate: float | None = None,
        lowest: float = 10.0,
        timeout: float = 5.0,
        library: Any = None,
    ) -> None:
        self._library, self._host, self._timeout = library or _portaudio.load(), host, timeout
        self._out, self._into, self._loopback = out, into, loopback
        spare_out, spare_in = ([loopback[0]], [loopback[1]]) if loopback else ([], [])
        self._heard = np.array([*into.channels, *spare_in] if into else [], dtype=int) - 1
        self._sides, devices = {}, []
        for direction, jacks, spare in (("input", into, spare_in), ("output", out, spare_out)):
            if jacks:
                devices.append(
                    _portaudio.find(self._library, jacks.device, direction, max(jacks.channels + spare))
                )
                self._sides[direction] = (devices[-1]["index"], max(jacks.channels + spare))
        if len({device["hostapi"] for device in devices}) > 1:
            raise InputError(
                "The card's input and output are on different host APIs; add the API to `device`."
            )
        self.identity = ", ".join(dict.fromkeys(device["name"] for device in devices))
        self.rate = rate or devices[0]["default_samplerate"]
        self.band = (lowest, 0.45 * self.rate)
        self._level = np.zeros(len(out.channels) if out else 0)
        self._limits = np.empty((2, 0))
        self._take: _Take | None = None
        self._stream: Any = None
        self._calls = 0
        self._end = 0.0

    def rest(self, volts: Array, off: bool) -> None:
        assert self._out
        require_within(volts, (-self._out.volts, self._out.volts), self.identity)
        if self.band[0] and volts.any():
            raise InputError(
                'An AC-coupled card can rest only at 0 V; if yours passes DC, set coupling = "dc".'
            )
        self._take, self._level = None, volts / self._out.volts
        if self._calls and self._stream is None and not volts.any():
            return
        try:
            self._open()
            calls = self._calls
            self._wait(lambda: self._calls > calls + 1)
        except Fault:
            if volts.any():  # a card that has stopped is silent
                raise

    def watch(self, limits: list[tuple[float, float]], floors: list[bool]) -> None:
        assert self._into
        self._limits = np.transpose(limits) / self._into.volts

    def plan(self, wave: Waveform) -> Plan:
        assert self._out
        require_within(wave.extremes, (-self._out.volts, self._out.volts), self.identity)
        ratio = self._admit(wave)
        if wave.hold != "bandlimited" and ratio < _LEAST_RATIO:
            raise InputError(
                f"A card at {self.rate:g} Hz draws a {wave.hold} signal only up to "
                f"{self.rate / _LEAST_RATIO:g} Hz, and this one is at {wave.rate:g} Hz; lower its rate, or "
                "give it the hold 'bandlimited'."
            )
        self._smooth = wave.smooth(ratio, _EDGE if ratio >= _LEAST_RATIO else 0)
        self._faded = ratio < _LEAST_RATIO and wave.rings(self._smooth, ratio)
        if self._faded:
            self._smooth = wave.smooth(ratio, _FADE, _OVERHANG)
            if wave.rings(self._smooth, ratio):
                raise LimitError("The card's filter would ring past a limit; reduce the signal's amplitude.")
        return Plan(tuple(Channel(str(channel)) for channel in self._out.channels), None, _MARGIN / self.rate)

    def accept(self, request: Request) -> None:
        if not self._out:
            self._admit(request.wave)

    def load(self) -> None:
        self._open()
        self._take, self._end = _Take(Reference() if self._loopback else None), math.inf
        self._started = self._host.clock.now()

    def arm(self) -> None:
        if not self._out:
            self.load()
        take = self._running()
        while take.reference and take.reference.delay is None:
            self._collect()
            if take.collected > _LONGEST_DELAY * self.rate + 8 * PERIOD and self._loopback:
                raise Fault(
                    "no_reference",
                    f"output {self._loopback[0]} of {self.identity} is not heard on input "
                    f"{self._loopback[1]}; check the loopback cable.",
                )
        if take.polarity < 0:
            self._host.flag("The sound card inverts; its recording was inverted back.")

    def fire(self) -> float:
        take = self._running()
        if self._faded:
            self._host.flag(
                "The card's filter would have rung past a limit, so the period was continued for about "
                f"{1e3 * _OVERHANG / self.rate:.2g} ms before and after the signal, and faded."
            )
        take.cue = self._smooth
        self._wait(lambda: take.first is not None or take.error is not None)
        self._running()
        assert take.first is not None
        if take.reference and take.reference.delay is not None:
            self._await_response(take.first + take.reference.delay, True)
        else:  # reported latencies run high, and a response that came before its cause could not be fitted
            self._await_response(take.first + np.sum(self._stream.latency) * self.rate / 2, False)
        return self._host.clock.now() + (take.first - take.frames) / self.rate

    def begin(self, first: float, doubt: float) -> None:
        if not self._out:
            self._await_response(max((first - self._started) * self.rate, 0), False)
        if not self._aligned and self._out:
            self._host.flag(
                "There is no loopback reference, so the card's delay is unknown; fits estimate it."
            )

    @property
    def busy(self) -> bool:
        return self._take is not None

    def poll(self) -> Recording | None:
        """A fault is raised once the frames that came before it have been handed over."""
        take = self._take
        assert take
        first, block = take.collected, self._collect()
        if take.collected >= self._end and not take.error:
            self._take = None
        block = block[max(self._begin - first, 0) : max(math.ceil(self._end) - first, 0)]
        if not self._into or not len(block):
            return None
        gain = self._into.volts * take.polarity
        channels = [Channel(str(c), gain=gain, low=-_RAIL, high=_RAIL) for c in self._into.channels]
        channels += [Channel("loopback", "", "loopback")] if take.reference else []
        return Recording(block, self.rate, tuple(channels), self._start, None, self._aligned, self.blur)

    def close(self) -> None:
        stream, self._stream, self._take = self._stream, None, None
        if stream is not None:
            _portaudio.close_stream(self._library, stream)

    def retune(self, rate: float) -> None:
        """Run at `rate` from the next signal on."""
        if rate != self.rate:
            self.close()
            self.rate, self.band = rate, (self.band[0], 0.45 * rate)

    def _admit(self, wave: Waveform) -> float:
        if wave.rate > self.rate:
            raise InputError(
                f"The signal's rate is {wave.rate:g} Hz, above the card's {self.rate:g} Hz; lower it."
            )
        if self.band[0]:
            volts = wave.volts(wave.period.values)
            power = np.abs(np.fft.rfft(volts, axis=0)) ** 2
            power[1:] *= 2
            below = power[np.fft.rfftfreq(len(volts), 1 / wave.rate) < self.band[0] * (1 - 1e-9)].sum(axis=0)
            share = (below / np.maximum(power.sum(axis=0), 1e-300)).max()
            if share > _OUT_OF_BAND:
                raise InputError(
                    f"{100 * share:.3g}% of the signal's power lies below {self.band[0]:g} Hz, which an "
                    f"AC-coupled sound card does not pass; design it with band=({self.band[0]:g}, ...)."
                )
        self._wave = wave
        return float(self.rate / wave.rate)

    def _await_response(self, frame: float, aligned: bool) -> None:
        """The response to the first sample arrives at `frame`. Record on until the last has surely come."""
        self._begin = max(self._running().collected, math.floor(frame) - _MARGIN)
        self._start, self._aligned = (self._begin - frame) / self.rate, aligned
        tail = _MARGIN + (0 if aligned else max(2 * self.doubt * self.rate, 4 * PERIOD))
        self._end = frame + self._wave.duration * self.rate + tail

    def _open(self) -> None:
        if self._stream is None:
            self._stream = _portaudio.open_stream(self._library, self._sides, self.rate, self._callback)
            self._host.log(f"{self.identity} opened at {self.rate:g} Hz, latency {self._stream.latency} s")
            calls = self._calls
            self._wait(lambda: self._calls > calls + 2)  # a stream's first blocks are often flagged

    def _callback(
        self, heard: NDArray[Any] | None, out: NDArray[Any] | None, frames: int, status: Any
    ) -> None:
        """Never blocks and never raises. After an error, it plays 0 V."""
        take, level = self._take, self._level
        try:
            if take and not take.error:
                level = self._advance(take, heard, frames, status)
        except Exception as error:
            if take:
                take.error = error
        if out is not None and self._out:
            out.fill(0)
            if not (take and take.error):
                out[:, np.array(self._out.channels) - 1] = level
            if take and take.reference and self._loopback:
                out[:, self._loopback[0] - 1] = take.reference.frames(take.frames - frames, frames)
        self._calls += 1

    def _advance(self, take: _Take, heard: NDArray[Any] | None, frames: int, status: Any) -> Array:
        if xruns := [name.replace("_", " ") for name in _XRUNS if getattr(status, name)]:
            raise Fault("xrun", f"{self.identity} reports {' and '.join(xruns)}; close other programs.")
        if self._into and take.frames - take.collected > max(_BACKLOG * self.rate, 16 * frames):
            raise Fault("xrun", f"storing fell {_BACKLOG:g} s behind {self.identity}; use a faster disk.")
        block = np.empty((frames, 0), "f4") if heard is None else heard[:, self._heard]
        take.blocks.append(block)
        at, take.frames = take.frames, take.frames + frames
        if take.cue is None or self._out is None:
            return self._level
        self._inspect(block[:, : self._limits.shape[1]] * take.polarity)
        if take.first is None:
            take.first = at + _MARGIN
        return take.cue(at - take.first, frames) / self._out.volts

    def _inspect(self, block: NDArray[Any]) -> None:
        """The bench trips too, but only once it gets to these frames, and a slow disk may hold it up."""
        beyond = (block < self._limits[0]) | (block > self._limits[1])
        for name, found in (("output_limit", beyond), ("railed_sensor", np.abs(block) >= _RAIL)):
            if found.any():
                channel = self._heard[np.argwhere(found)[0, 1]] + 1
                raise Fault(name, f"input {channel} of {self.identity} left its range; the card fell silent.")

    def _running(self) -> _Take:
        assert self._take
        if self._take.error:
            raise self._take.error
        return self._take

    def _collect(self) -> NDArray[Any]:
        take = self._take
        assert take
        self._wait(lambda: bool(take.blocks or take.error))
        if not take.blocks:
            self._running()
        block = np.concatenate([take.blocks.popleft() for _ in range(len(take.blocks))])
        take.collected += len(block)
        if take.reference:
            take.reference.hear(block[:, -1])
        return block

    def _wait(self, done: Callable[[], bool]) -> None:
        deadline = self._host.clock.now() + self._timeout
        while not done():
            if self._host.clock.now() > deadline:
                self.close()
                raise Fault(
                    "disconnect", f"{self.identity} has stopped: no frames came for {self._timeout:g} s."
                )
            calls = self._calls
            self._library.sleep(10)
            if self._calls > calls:
                deadline = self._host.clock.now() + self._timeout
