"""What the bench asks of a source and of a recorder. Every value here is in volts at the terminals."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from siggen.core.checks import Array
from siggen.core.errors import BenchError, InputError
from siggen.core.recording import Channel, Recording
from siggen.instruments._waveform import Waveform


class Fault(BenchError):
    """A failure on the way. `name` says which kind, as in ``timeout`` or ``missed_trigger``."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(name, message)
        self.name = name

    def __str__(self) -> str:
        return f"{self.name.replace('_', ' ').capitalize()}: {self.args[1]}"


class Clock:
    """The host's time in seconds. A simulated bench puts its own in its place."""

    def now(self) -> float:
        return time.perf_counter()

    def sleep(self, seconds: float) -> None:
        time.sleep(max(seconds, 0))


@dataclass
class Host:
    """What a driver needs from the program around it: the time, the transcript, and the run's flags."""

    clock: Clock = field(default_factory=Clock)
    log: Callable[[str], None] = lambda line: None
    flag: Callable[[str], None] = lambda sentence: None


class Plan(NamedTuple):
    """How a source will play a waveform.

    `grids` has each channel's converter, and `factor` the number of steps it makes a sample. It is None for a
    source that is as good as continuous. The first sample comes `lead` seconds after `Source.fire`.
    """

    grids: tuple[Channel, ...]
    factor: int | None
    lead: float


class Request(NamedTuple):
    """What a recorder must capture: `wave`'s response, within each channel's range (low, high).

    `sync` is the time from the source's sync edge to its first sample, or None if it has no sync output.
    """

    wave: Waveform
    ranges: list[tuple[float, float]]
    sync: float | None


class Device(ABC):
    """An open instrument. `doubt` is how well, in seconds, the host knows when it starts."""

    identity = ""
    doubt = 0.02
    band = (0.0, float("inf"))

    @property
    @abstractmethod
    def busy(self) -> bool:
        """Whether `poll` must be called again."""

    @abstractmethod
    def poll(self) -> Recording | None:
        """Do what is due, waiting briefly if nothing is. A recorder returns the frames that have arrived."""

    @abstractmethod
    def close(self) -> None:
        """Release the link, without raising and without hanging."""


class Source(Device):
    """Plays waveforms. The calls are `plan`, `load`, `fire`, `poll` while `busy`, and `finish`.

    One that `has_sync` marks its start with an edge. One that `confirms` says that it took each level.
    """

    has_sync = False
    confirms = True

    @abstractmethod
    def rest(self, volts: Array, off: bool) -> None:
        """Go to `volts` at once, whatever went before, and confirm it. With `off`, switch off if possible."""

    @abstractmethod
    def plan(self, wave: Waveform) -> Plan:
        """Work out how to play `wave`, or refuse it with `InputError`. The output does not change."""

    def load(self) -> None:
        """Get ready to play the planned waveform, with the output at its resting level throughout."""

    @abstractmethod
    def fire(self) -> float:
        """Start, and return the host's time of the first sample."""

    def finish(self) -> None:
        """Confirm that the waveform was played, and stay at its resting level."""


class Recorder(Device):
    """Records responses. The calls are `accept`, `arm`, `begin`, and `poll` while `busy`.

    One that `streams` delivers frames while the signal plays, so the bench can trip on them.
    `blur` is that of its recordings.
    """

    streams = True
    blur = 0.0

    def watch(self, limits: list[tuple[float, float]], floors: list[bool]) -> None:
        """Have the device itself trip outside `limits` and at its rails, but the lower at `floors`."""

    @abstractmethod
    def accept(self, request: Request) -> None:
        """Take on `request`, or refuse it with `InputError`."""

    @abstractmethod
    def arm(self) -> None:
        """Return once nothing that the source plays can be missed."""

    @abstractmethod
    def begin(self, first: float, doubt: float) -> None:
        """The signal's first sample plays at the host's time `first`, give or take `doubt` seconds."""


def is_aligned(doubt: float, wave: Waveform) -> bool:
    """Whether a start that is uncertain by `doubt` seconds is as good as exact for this signal."""
    return doubt * wave.rate <= 0.02


def require_within(volts: Array, span: tuple[float, float], source: str) -> None:
    """Refuse `volts` that `source` cannot put out."""
    slack = 1e-9 * (span[1] - span[0])
    for value in (volts.min(), volts.max()):
        if not span[0] - slack <= value <= span[1] + slack:
            raise InputError(
                f"The input needs {value:.4g} V, and {source} gives {span[0]:.4g} V to {span[1]:.4g} V; "
                "reduce it, or correct the calibration in the bench file."
            )
