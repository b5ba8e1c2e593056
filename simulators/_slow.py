"""A power supply and a multimeter, for benches that the host paces."""

import math

import numpy as np

from siggen.simulators._scpi import Call, ScpiDevice, number

_INTEGRATION = 0.001  # seconds that a reading takes


class _Paced(ScpiDevice):
    """Its faults strike at their share of the signal, like those of a stream."""

    channels = 8

    @property
    def progress(self) -> float:
        return self.plant.progress(self.clock.now())


class Supply(_Paced):
    """Four quadrants, to 10 V, in steps of 0.1 mV. SOURce# is the plant's input of that number."""

    identity = "SIGGEN,SIMULATED SUPPLY,SIM0000010,1.0"

    def declare(self) -> None:
        super().declare()
        self.switch(":OUTPut[:STATe]", "output")
        self.setting("[:SOURce#]:VOLTage", "volts", 0.0, self._level)
        self._driven = np.zeros(self.plant.dynamics.inputs)

    def changed(self) -> None:
        volts = self["output"] * np.array([self["volts", i + 1] for i in range(len(self._driven))])
        if (volts != self._driven).any():
            self._driven = volts
            self.plant.hold(volts)

    def _level(self, text: str) -> float:
        volts = round(self.clamp(number(text), -10, 10), 4)
        return (
            0.8 * volts if abs(volts) > 0.1 and self.faults.strikes("silent_clamp", self.progress) else volts
        )


class Meter(_Paced):
    """READ? lists the plant's terminals. Beyond 12 V a reading is the overload 9.9E+37."""

    identity = "SIGGEN,SIMULATED METER,SIM0000011,1.0"

    @property
    def progress(self) -> float:
        """It is spoken to first, so it must lag for half of the link faults to strike the supply."""
        return super().progress - 0.02 * (self.faults.coin % 2)

    def declare(self) -> None:
        super().declare()
        self.on(":READ?", self._read)

    def _read(self, call: Call) -> str:
        now, rate = self.clock.now(), 1 / _INTEGRATION
        volts = self.plant.sense(self.plant.observe(now, rate, 1), now, rate)[0]
        return ",".join("OPEN" if math.isnan(v) else f"{v if abs(v) <= 12 else 9.9e37:+.7E}" for v in volts)
