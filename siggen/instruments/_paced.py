"""Slow devices with text commands, such as a power supply and a multimeter. The host paces them."""

import math
import re
import statistics
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.core.recording import Channel, Recording
from siggen.instruments import _scpi
from siggen.instruments._device import Fault, Host, Plan, Recorder, Request, Source, is_aligned
from siggen.instruments._link import Link
from siggen.instruments._waveform import Waveform

_VALUE = re.compile(r"\{value(?::\.(\d)f)?\}")
_FASTEST = 200.0  # commands a second
_NAP = 0.005  # seconds; the other device of a pair is served at least this often
_LATE = 0.1  # the share of a sample by which a reading or a setting may miss its instant unflagged
_EARLY = 0.2  # the most, as a share of a sample, by which readings lead the steps of another source


class Talker(NamedTuple):
    """One device, and its `command` to set or read each of `channels`.

    A source may `answer` each command with a line, `confirm` a level by a query, and switch `on` and `off`.
    """

    link: Link
    channels: list[int]
    command: str
    setup: Sequence[str] = ()
    answers: bool = False
    confirm: str | None = None
    on: str | None = None
    off: str | None = None

    @property
    def digits(self) -> int:
        """The decimals of a level in `command`."""
        found = _VALUE.search(self.command)
        return int(found[1]) if found and found[1] else 6

    def tell(self, command: str) -> None:
        (self.link.query if self.answers else self.link.write)(command)

    def tell_all(self, *commands: str | None) -> None:
        """Send each command: once for each channel, if it names one."""
        for command in filter(None, commands):
            for filled in dict.fromkeys(fill(command, channel) for channel in self.channels):
                self.tell(filled)


def fill(command: str, channel: int, value: float = math.nan) -> str:
    """Put the numbers into a command. Nothing else in it is interpreted.

    >>> fill("SET {channel} {value:.2f}", 2, 0.5)
    'SET 2 0.50'
    """
    return _VALUE.sub(lambda field: f"{value:.{field[1] or 6}f}", command.replace("{channel}", str(channel)))


class Paced(Source, Recorder):
    """At each tick it reads `meter` and then sets `supply`, either of which may be None.

    Readings keep their true times, and so do the settings where there are both.
    """

    def __init__(self, host: Host, supply: Talker | None, meter: Talker | None) -> None:
        self._host, self._clock, self._supply, self._meter = host, host.clock, supply, meter
        self._talkers = [talker for talker in (supply, meter) if talker]
        self.identity = ", ".join(dict.fromkeys(talker.link.address for talker in self._talkers))
        self._tick, self._ticks, self._early = 0, 0, 0.0
        self._durations: deque[float] = deque(maxlen=5)
        self._meter_is_set_up = False
        if supply:
            self.confirms = bool(supply.confirm or supply.answers)
            supply.tell_all(*supply.setup)

    def rest(self, volts: Array, off: bool) -> None:
        assert self._supply
        self._ticks = 0
        if off:
            self._supply.tell_all(self._supply.off)
        self._set(volts)
        if self._supply.on and not off:
            self._supply.tell_all(self._supply.on)
            self._set(volts)  # whose confirmation shows that the output is on by now

    def watch(self, limits: list[tuple[float, float]], floors: list[bool]) -> None:
        """The meter is first spoken to here, so that a missing one cannot keep the supply from resting."""
        if self._meter and not self._meter_is_set_up:
            self._meter.tell_all(*self._meter.setup)
            self._meter_is_set_up = True

    def plan(self, wave: Waveform) -> Plan:
        assert self._supply
        if wave.hold != "zoh":
            raise InputError("A device with text commands holds each level; give the signal the hold 'zoh'.")
        self._admit(wave)
        self._levels = wave.staircase(1)
        step = 10.0**-self._supply.digits
        self._grids = [wave.grid(i, step, 0.0, (-(2**62), 2**62)) for i in range(wave.channels)]
        return Plan(tuple(self._grids), 1, self._reading)

    def accept(self, request: Request) -> None:
        self._admit(request.wave)

    def load(self) -> None:
        self.rest(self._wave.rest, off=False)
        assert self._supply
        if not self.confirms and not (self._meter and self._meter.link is self._supply.link):
            self._host.flag("Nothing shows that the source took its levels; give it a `confirm` query.")

    def arm(self) -> None:
        """Trial readings show how long one takes, so that each can end as its instant comes."""
        for _ in range(2):  # the first may wait for the link to open, or for the meter to find its range
            self._read()
        if self._reading * self._wave.rate > 1:
            raise Fault(
                "too_slow",
                f"a reading takes {self._reading:.3g} s, and a sample lasts {1 / self._wave.rate:.3g} s; "
                "lower the signal's rate.",
            )

    def fire(self) -> float:
        self._first, self._aligned = self._clock.now() + self._reading, True
        self._tick, self._ticks = 0, self._wave.samples + 1
        return self._first

    def begin(self, first: float, doubt: float) -> None:
        """Beside another source it reads early, so that no reading falls just after a step by chance."""
        if not self._supply:
            self.fire()
            self._first, self._aligned = first, is_aligned(doubt, self._wave)
            self._early = min(doubt, _EARLY / self._wave.rate)

    @property
    def _reading(self) -> float:
        """The seconds that the next reading is expected to take."""
        return statistics.median_low(self._durations or [0.0])

    @property
    def busy(self) -> bool:
        return self._tick < self._ticks

    def poll(self) -> Recording | None:
        rate, instant = self._wave.rate, self._first - self._early + self._tick / self._wave.rate
        wait = instant - self._reading - self._clock.now()
        if wait > _NAP and len(self._talkers) == 1:
            self._clock.sleep(_NAP)
            return None
        self._clock.sleep(wait)
        if -wait > max(2 / rate, 1):
            raise Fault("too_slow", f"{self.identity} fell {-wait:.3g} s behind; lower the signal's rate.")
        row, read_at = self._read() if self._meter else ([], 0.0)
        channels = [Channel(str(channel)) for channel in self._meter.channels] if self._meter else []
        if self._supply:
            self._clock.sleep(instant - self._clock.now())
            row.append(self._clock.now() - self._first)
            channels.append(Channel("set at", "s", "clock"))
            if self._meter and (self._clock.now() - read_at) * rate > _LATE:
                self._host.flag(
                    "Some levels were set over a tenth of a sample later than the reading before them, "
                    "which fits take for one instant; lower the rate."
                )
            volts = self._levels(self._tick, 1)[0]
            self._set(
                np.array([grid.values(grid.codes(v)) for grid, v in zip(self._grids, volts, strict=True)])
            )
            if not self._meter and (self._clock.now() - instant) * rate > _LATE:
                self._host.flag("The host set some samples over a tenth of a sample late; lower the rate.")
        self._tick += 1
        if not self._meter:
            return None
        times = np.array([read_at - self._first])
        return Recording(np.array([row]), rate, tuple(channels), 0.0, times, self._aligned)

    def close(self) -> None:
        for talker in self._talkers:
            talker.link.close()

    def _admit(self, wave: Waveform) -> None:
        if wave.rate > _FASTEST:
            raise InputError(
                f"The signal's rate is {wave.rate:g} Hz, and text commands keep up to {_FASTEST:g} Hz; "
                "lower it."
            )
        self._wave = wave

    def _set(self, volts: Array) -> None:
        supply = self._supply
        assert supply
        for channel, level in zip(supply.channels, volts.round(supply.digits) + 0.0, strict=True):
            command = fill(supply.command, channel, level)
            supply.tell(command)
            if supply.confirm:
                reply = supply.link.query(fill(supply.confirm, channel))
                if not _scpi.agrees(float(level), reply, within=0.01 + 0.002 * abs(level)):
                    raise Fault(
                        "silent_clamp", f"{supply.link.address} was told {command!r} and reports {reply}."
                    )

    def _read(self) -> tuple[list[float], float]:
        """Each channel's value, NaN where the reply has none, and the time at the middle of the exchange."""
        meter, began = self._meter, self._clock.now()
        assert meter
        if "{channel}" in meter.command:
            fields = [meter.link.query(fill(meter.command, channel)) for channel in meter.channels]
        else:
            reply = meter.link.query(meter.command)
            listed = re.split(r"\s*[,;\t]\s*", reply)
            fields = [listed[channel - 1] if channel <= len(listed) else "" for channel in meter.channels]
        self._durations.append(self._clock.now() - began)
        return [_value(field) for field in fields], began + self._durations[-1] / 2


def _value(field: str) -> float:
    """The one number in a reading such as ``T1=21.5 C``. An overload, 9.9E+37, is none."""
    numbers = _scpi.NUMBER.findall(re.sub(r"^.*[=:]", "", field))
    return float(numbers[0]) if len(numbers) == 1 and abs(float(numbers[0])) < 9e37 else math.nan
