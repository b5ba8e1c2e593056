"""The analogue side that simulated generators share: a 50 Ω source, a waveform memory and a burst."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.simulators._scpi import Call, ScpiDevice, ScpiError, number, word

_SINE = np.sin(2 * np.pi * np.arange(64) / 64)


class SimulatedGenerator(ScpiDevice):
    """Channel i drives the plant's input i, whose resistance is `real_load` ohms.

    Amplitude and offset are kept as open-circuit volts: the load setting only rescales the numbers.
    A waveform is kept from -1 to 1, which the amplitude spans.
    """

    real_load = math.inf
    least_amplitude: ClassVar[float] = 0.002
    peak: ClassVar[float] = 10.0
    digits: ClassVar[int] = 9

    def declare(self) -> None:
        super().declare()
        self.defaults(output=False, load=50.0, function="SIN", amplitude=0.2, offset=0.0, frequency=1e3)
        self.defaults(polarity="NORM")
        self.defaults(shape=_SINE, rate=4e4, burst=False, cycles=1.0, manual=False, idle="FPT", sync=True)
        self._driven: list[Any] = []

    def points_per_second(self, channel: int) -> float:
        """How fast the arbitrary waveform plays."""
        return float(self["rate", channel])

    def waits(self, channel: int) -> bool:
        """Whether a burst waits for a software trigger."""
        return bool(self["manual", channel])

    def divider(self, channel: int) -> float:
        return 1 / (1 + 50 / self["load", channel])

    def level(self, name: str, channel: int) -> float:
        return float(f"{self[name, channel] * self.divider(channel):.{self.digits}g}")

    def set_level(self, name: str, channel: int, volts: float) -> None:
        """A level that does not fit beside the other one is cut down."""
        if abs(volts) > 0.1 and self.faults.strikes("silent_clamp"):
            volts *= 0.8
        volts = float(f"{volts:.{self.digits}g}") / self.divider(channel)
        if name == "amplitude":
            room = 2 * (self.peak - abs(self["offset", channel]))
            least = self.least_amplitude
            self[name, channel] = self.clamp(volts, least, max(room, least))
        else:
            room = self.peak - self["amplitude", channel] / 2 * (self["function", channel] != "DC")
            self[name, channel] = self.clamp(volts, -room, room)

    def declare_levels(self, load: str) -> None:
        """The headers on which Keysight, Rigol and Tektronix agree."""

        def ohms(text: str) -> float:
            return math.inf if text.upper() in ("INF", "INFINITY") else self.clamp(number(text), 1, 1e4)

        self.setting(load, "load", self["load"], ohms, lambda value: f"{min(value, 9.9e37):+.6E}")
        self.switch(":OUTPut#[:STATe]", "output")
        self.choice(":OUTPut#:POLarity", "polarity", "NORMal|INVerted")
        self.choice("[:SOURce#]:VOLTage:UNIT", "unit", "VPP")
        level = "[:SOURce#]:VOLTage[:LEVel][:IMMediate]"
        for pattern, name in ((f"{level}[:AMPLitude]", "amplitude"), (f"{level}:OFFSet", "offset")):
            self._declare_level(pattern, name)
        self.ranged("[:SOURce#]:FREQuency[:FIXed]", "frequency", 1e3, 1e-6, 2e7)
        self.choice("[:SOURce#]:BURSt:MODE", "burst_mode", "TRIGgered|GATed")
        self.ranged("[:SOURce#]:BURSt:NCYCles", "cycles", 1, 1, 1e6)
        self.on("[:SOURce#]:BURSt[:STATe]", self._set_burst)
        self.on("[:SOURce#]:BURSt[:STATe]?", lambda call: self.switch_words[self["burst", call.channel]])

    def _declare_level(self, pattern: str, name: str) -> None:
        self.on(pattern, lambda call: self.set_level(name, call.channel, number(call.text)))
        self.on(pattern + "?", lambda call: f"{self.level(name, call.channel):+.9E}")

    def _set_burst(self, call: Call) -> None:
        on = word(call.text, "OFF|0|ON|1") in ("ON", "1")
        if on and self["function", call.channel] == "DC":
            raise ScpiError(-221)
        self["burst", call.channel] = on

    def codes(self, call: Call, dtype: str, least: int, most: int) -> NDArray[Any]:
        if call.data is None or len(call.data) % np.dtype(dtype).itemsize:
            raise ScpiError(-161)
        codes = np.frombuffer(call.data, dtype)
        if not least <= len(codes) <= most:
            raise ScpiError(-222)
        return codes

    def changed(self) -> None:
        """A change to anything that shapes the output ends a burst."""
        wired = range(1, self.plant.dynamics.inputs + 1)
        names = (
            "output",
            "function",
            "amplitude",
            "offset",
            "burst",
            "idle",
            "frequency",
            "rate",
            "polarity",
        )
        state = [(*(self[name, c] for name in names), id(self["shape", c]), self.waits(c)) for c in wired]
        if state != self._driven:
            self._driven = state
            self._play([c for c in wired if not (self["burst", c] and self.waits(c))], math.inf)

    def trigger(self, channels: list[int]) -> None:
        bursting = [c for c in channels if self["burst", c] and self.waits(c) and self["function", c] != "DC"]
        if bursting:
            self._play(bursting, self["cycles", bursting[0]])
            if self["sync"]:
                self.plant.edges.append(self._started)

    def _play(self, running: list[int], cycles: float) -> None:
        """Channels that run together follow the first one's clock."""
        wired = range(1, self.plant.dynamics.inputs + 1)
        shapes = {c: _SINE if self["function", c] == "SIN" else self["shape", c] for c in wired}
        running = [c for c in wired if c in running and self["output", c] and self["function", c] != "DC"]
        length, rate = 1, 1.0
        if running:
            first = running[0]
            length = len(shapes[first])
            sine = self["function", first] == "SIN"
            rate = length * self["frequency", first] if sine else self.points_per_second(first)
        idle = {c: {"TOP": 1, "CENTER": 0, "BOTTOM": -1}.get(self["idle", c], shapes[c][0]) for c in wired}
        volts = [self._volts(c, np.resize(shapes[c] if c in running else idle[c], length)) for c in wired]
        after = np.array([self._volts(c, idle[c]) for c in wired])
        self._started = self.clock.now()
        self.plant.drive(self._started, np.column_stack(volts), rate, cycles, after)

    def _volts(self, channel: int, shape: Array | float) -> Array:
        swing = self["amplitude", channel] / 2 * (self["function", channel] != "DC")
        swing *= 1 if self["polarity", channel] == "NORM" else -1
        return self["output", channel] * (self["offset", channel] + swing * shape) / (1 + 50 / self.real_load)
