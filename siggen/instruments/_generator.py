"""An arbitrary waveform generator: the steps that all families share."""

import math
from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.instruments._device import Fault, Plan, Source, require_within
from siggen.instruments._instrument import Instrument, Settings
from siggen.instruments._link import Link
from siggen.instruments._waveform import Waveform

_STEPS = 64  # points a sample for a signal that is not held
_PADDING = 4  # the resting level before and after, and two points that span a constant signal
_WALK = 0.01  # the share of the limits' span by which the output may stray while its levels change


class _Levels(NamedTuple):
    amplitude: float
    offset: float


class Generator(Instrument, Source):
    """Plays a waveform as one triggered burst, which idles at its first point: the resting level.

    A family gives its limits and headers as class attributes, and writes `upload`.
    `load` is the resistance in ohms that the output drives, and `memory` the points of an upgraded model.
    """

    has_sync = True

    codes: ClassVar[tuple[int, int]]
    """The codes of the lowest and the highest level."""
    least_points: ClassVar[int] = 8
    least_amplitude = 0.002
    together: ClassVar[bool] = False
    """Whether one trigger starts all channels."""
    amplitude_is_span: ClassVar[bool] = False
    """Whether the amplitude is that of the data, so that even a constant must reach the extreme codes."""
    most_points: int
    most_rate: float
    peak = 10.0
    """The highest voltage into an open circuit."""

    load_header: ClassVar[str]
    open_circuit: ClassVar[str] = "INF"
    output: ClassVar[str] = "OUTP{c}"
    amplitude: ClassVar[str] = "SOUR{c}:VOLT"
    offset: ClassVar[str] = "SOUR{c}:VOLT:OFFS"
    basics: ClassVar[Settings] = {"SOUR{c}:VOLT:UNIT": "VPP", "OUTP{c}:POL": "NORM"}
    """Undoes what the last user may have left. An inverted burst would idle at the far end of its span."""
    constant: ClassVar[Settings]
    """Leaves burst mode, and puts out the offset alone."""
    burst: ClassVar[Settings]
    """One cycle on a software trigger, with the sync output on."""
    trigger: ClassVar[str] = "*TRG"

    def __init__(
        self,
        link: Link,
        identity: str,
        channels: list[int],
        load: float = math.inf,
        memory: int | None = None,
    ) -> None:
        super().__init__(link, identity, channels)
        self.fit_to_model()
        self.most_points = memory or self.most_points
        self.ohms, self._span = load, (-self.peak / (1 + 50 / load), self.peak / (1 + 50 / load))
        self._live = False
        if len(channels) > 1 and not self.together:
            raise InputError(f"{self.model} cannot start two channels on one trigger; use one input.")

    def fit_to_model(self) -> None:
        """Adjust `most_points`, `most_rate` and `peak` to `model`."""

    @abstractmethod
    def upload(self, channel: int, codes: NDArray[Any], rate: float) -> None:
        """Send `codes` in binary, select them, and have each held for 1/`rate` seconds."""

    def padded(self, points: int, rate: float) -> int:
        """The length, at least `points`, to which a waveform is filled with its resting level."""
        return max(points, self.least_points)

    def rest(self, volts: Array, off: bool) -> None:
        self._live = not off
        if self._live:
            require_within(volts, self._span, self.model)
        for channel, level in zip(self.channels, volts, strict=True):
            if off:
                self.set(self.output, "OFF", channel)
                continue
            self._park(channel, level)
            self.set(self.output, "ON", channel)

    def plan(self, wave: Waveform) -> Plan:
        require_within(wave.extremes, self._span, self.model)
        room = min((self.most_points - _PADDING) / wave.samples, self.most_rate / wave.rate)
        factor = wave.steps(room, 1 if wave.hold == "zoh" else _STEPS, self.model)
        self._wave, self._rate, points = wave, wave.rate * factor, wave.samples * factor
        volts = wave.staircase(factor)(-1, self.padded(points + _PADDING, self._rate))
        self._levels = [self._spanning(column) for column in volts.T]
        low, high = self.codes
        grids, self._codes = [], []
        for i, (amplitude, offset) in enumerate(self._levels):
            step = amplitude / (high - low)
            grids.append(wave.grid(i, step, offset - step * (high + low) / 2, self.codes))
            self._codes.append(grids[i].codes(volts[:, i]).astype(np.int32))
            if self.amplitude_is_span and amplitude == self.least_amplitude:
                self._codes[i][-3:-1] = self.codes
        return Plan(tuple(grids), factor, 1 / self._rate)

    def load(self) -> None:
        for i, channel in enumerate(self.channels):
            self._park(channel, self._wave.rest[i])
            self.upload(channel, self._codes[i], self._rate)
            self.check("the upload")
            self.set_all(self.burst, channel)
            for levels in self._walk(i)[1:]:
                self._set_level(self.offset, levels.offset, channel)
                self._set_level(self.amplitude, levels.amplitude, channel)
        self.check("the set-up")
        for channel in self.channels:
            self.set(self.output, "ON", channel)

    def fire(self) -> float:
        self.link.write(self.trigger.format(c=self.channels[0]))
        first = self.clock.now() + 1 / self._rate
        self.check("the trigger")
        return first

    @property
    def busy(self) -> bool:
        return False

    def poll(self) -> None:
        """The burst runs by itself, and is over when the recorder has all of it."""

    def finish(self) -> None:
        self.check("the burst")
        for i, channel in enumerate(self.channels):
            if self.get(self.output.format(c=channel)) not in ("1", "ON"):
                raise Fault("instrument_error", f"{self.model} switched output {channel} off during the run.")
            for levels in self._walk(i)[-2::-1] if self._live else ():
                self._set_level(self.amplitude, levels.amplitude, channel)
                self._set_level(self.offset, levels.offset, channel)

    def _park(self, channel: int, volts: float) -> None:
        """The load comes first: it rescales the numbers that follow, and leaves the output as it is."""
        self.set(self.load_header, self.open_circuit if self.ohms == math.inf else self.ohms, channel)
        self.set_all(self.basics, channel)
        self._set_level(self.amplitude, self.least_amplitude, channel)
        self._set_level(self.offset, volts, channel)
        self.set_all(self.constant, channel)

    def _set_level(self, header: str, volts: float, channel: int) -> None:
        self.set(header, float(volts), channel, within=6e-4 * max(abs(volts), 1))

    def _spanning(self, volts: Array) -> _Levels:
        """Levels that put the least and the greatest value on the extreme codes.

        Where the amplitude is the data's span, only these are unambiguous. Elsewhere they are widened to the
        four digits that every family resolves.
        """
        amplitude, offset = (
            max(float(np.ptp(volts)), self.least_amplitude),
            float(volts.max() + volts.min()) / 2,
        )
        if not self.amplitude_is_span:
            amplitude, offset = amplitude + 2 * abs(offset - round(offset, 3)), round(offset, 3)
            digit = 10.0 ** (math.floor(math.log10(amplitude)) - 3)
            amplitude = math.ceil(amplitude / digit - 1e-6) * digit
        return _Levels(amplitude, offset)

    def _walk(self, i: int) -> list[_Levels]:
        """From the resting level to the waveform's levels, in steps that each keep a live output near rest.

        Amplitude and offset cannot change at one instant. Between the two the output moves towards the
        waveform's middle, and so never towards a limit.
        """
        rest, (amplitude, offset) = self._wave.rest[i], self._levels[i]
        stray = _WALK * (self._wave.high[i] - self._wave.low[i])
        steps = max(1, math.ceil(abs(offset - rest) / stray)) if self._live else 1
        path = np.linspace((self.least_amplitude, rest), (amplitude, offset), steps + 1)
        return [_Levels(*levels) for levels in path]
