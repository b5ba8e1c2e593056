"""A source, a recorder and a plant between them: the one place where limits and safe levels are enforced."""

import math
import sys
from contextlib import ExitStack, suppress
from types import TracebackType
from typing import Any, Self

import msgspec
import numpy as np

from siggen.bench import _checks, _devices, _exits, _pauses, _ranging
from siggen.bench._capture import Capture
from siggen.bench._guard import TRIPS
from siggen.bench._history import History
from siggen.bench._settle import settle
from siggen.bench._setup import Setup
from siggen.core import progress
from siggen.core.checks import Array, whole
from siggen.core.errors import BenchError, InputError, StorageError
from siggen.core.files import Place
from siggen.core.run import Run
from siggen.core.signal import Signal
from siggen.instruments import Clock, Fault, Host, Request, Source, Waveform
from siggen.storage import RunWriter

Ranges = list[tuple[float, float]]

_RAMP_STEP = 0.05  # seconds
_MOST_STEPS = 200


class Bench:
    """Plays signals on a plant and records its response. `siggen.connect` opens one.

    From connection to `close`, and on every way out, the input is at its safe level, at its operating point,
    or following a signal that has passed `limits`.

    `rest` is the input between runs, and `band` the frequencies in Hz that the instruments pass.
    `tripped` is the fault that keeps it from playing until `reset`. `truth` and `model` are None on hardware.
    """

    truth: dict[str, float] | None = None
    model: Any = None
    pause: float | None = None
    """The seconds that a simulated plant rests between plays; None where it runs on in `clock`'s time."""

    def __init__(self, setup: Setup, name: str, clock: Clock | None = None, audio: Any = None) -> None:
        self.setup, self.name, self.clock = setup, name, clock or Clock()
        self.limits, self.rest = setup.limits(), setup.rest
        self.tripped: Fault | None = None
        self.closed = False
        self._source: Source | None = None
        self._level, self._cut_off = setup.safe, False
        self._history = History(self.limits, self.rest)
        self._lines: list[str] = []
        self._flags: list[str] = []
        self._stack = ExitStack()
        try:
            self._claim()
            self._stack.enter_context(_exits.guarding(self._abandon))
            host = Host(self.clock, self._lines.append, self._flags.append)
            self.recorder = _devices.open_devices(setup, host, self._stack, self._secure, audio)
            self._watch()
        except BaseException as error:
            self.close(error)
            raise

    def __repr__(self) -> str:
        return f"Bench({self.name!r}, {'closed' if self.closed else 'tripped' if self.tripped else 'open'})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close(error)

    @property
    def source(self) -> Source:
        assert self._source
        return self._source

    @property
    def band(self) -> tuple[float, float]:
        lows, highs = zip(self.source.band, self.recorder.band, strict=True)
        return max(lows), min(highs)

    @property
    def operating_point(self) -> Array | None:
        return self.rest if any(wire.operating_point is not None for wire in self.setup.input) else None

    @property
    def output_limits(self) -> tuple[Array, Array] | None:
        """The least and the greatest value of each output, beyond which the bench trips."""
        low, high = np.array([(w.low, w.high) for w in self.setup.output if w.role == "output"]).T
        return (low, high) if np.isfinite([low, high]).any() else None

    def play(self, signal: Signal, out: Place | None = None, periods: int = 1) -> Run:
        """Play `signal`, `periods` times without a gap, and return the run. It is stored in the folder `out`.

        A signal that is refused raises `InputError` before any of it reaches an instrument. After any other
        error the output is at its safe level, or a note on the error says that it may not be.
        """
        if self.closed:
            raise InputError(f"The bench {self.name} is closed; connect again.")
        if self.tripped:
            raise Fault("tripped", f"the bench stays off until reset() is called. {self.tripped}")
        periods = whole(periods, "periods")
        capture = self._admit(signal, periods, self._declared_ranges())
        with RunWriter(out, capture.signal, self._provenance()) as writer:
            try:
                if ranges := self._approach(capture.signal, writer):
                    capture = self._admit(signal, periods, ranges)
                if capture.played:
                    writer.set_played(capture.played)
                with _pauses.put_off():
                    self._prepare(capture.signal)
                    self._write_log(writer)
                    self._record(capture, writer)
                self._write_log(writer)
                return writer.finish(capture.data(writer))
            except BaseException as error:
                if isinstance(error, Fault) and error.name in TRIPS:
                    self.tripped = error
                self._make_safe(error)
                with suppress(StorageError):
                    self._write_log(writer)
                raise

    def reset(self) -> None:
        """Allow playing again after a trip, once its cause has been dealt with."""
        self.tripped = None

    def close(self, error: BaseException | None = None) -> None:
        """Leave the output safe and release the instruments. After an `error` there is no ramp."""
        if self.closed:
            return
        self.closed = True
        with self._stack:
            try:
                if error is None and (self._level != self.setup.safe).any():
                    self._ramp(self.setup.safe)
            finally:
                self._make_safe(error)

    # What a simulated bench changes.

    def _claim(self) -> None:
        _devices.claim(self.setup, self._stack)

    def _expect(self, signal: Signal, ranges: Ranges) -> Ranges:
        """Called once `signal` has passed the limits. Returns the recorder's ranges in volts."""
        return ranges

    def _cue(self, capture: Capture) -> None:
        """Called just before the source fires."""

    # One capture.

    def _admit(self, signal: Signal, periods: int, ranges: Ranges) -> Capture:
        _checks.check_design(signal, periods, self.limits, self.rest)
        whole_signal = signal.repeated(periods) if periods > 1 else signal
        ranges = self._expect(whole_signal, ranges)
        wave = Waveform(signal, periods, self.setup.scales, self.rest, self.limits.low, self.limits.high)
        plan = self.source.plan(wave)
        sources = tuple(
            wire.calibrated(grid) for wire, grid in zip(self.setup.input, plan.grids, strict=True)
        )
        played = _checks.as_played(wave, plan.factor, sources, plan.grids) if plan.factor else None
        if played:
            _checks.check_played(played, sources, self.limits, self.rest)
        self.recorder.accept(Request(wave, ranges, plan.lead if self.source.has_sync else None))
        return Capture(self.setup, whole_signal, sources, played, plan.lead)

    def _prepare(self, signal: Signal) -> None:
        if pause := self._history.pause(signal, self.clock.now()):
            progress.report("Resting, to keep the RMS limit")
            self.clock.sleep(pause)
        progress.report("Playing", 0)  # a listener's first call may be slow, and would starve a stream
        self._watch()
        self.source.load()
        self.recorder.arm()

    def _record(self, capture: Capture, writer: RunWriter) -> None:
        self._cue(capture)
        played = None
        try:
            capture.record(self.source, self.recorder, self.clock, writer)
            played = capture.signal
        finally:
            self._history.add(played, self.clock.now())
        self._hold(self.rest)

    def _aside(self, signal: Signal, ranges: Ranges) -> Run:
        """A probe or a stretch of settling, which is no run of its own."""
        capture = self._admit(signal, 1, ranges)
        with RunWriter(None, signal) as writer:
            with _pauses.put_off():
                self._prepare(signal)
                self._record(capture, writer)
            return writer.finish(capture.data(writer))

    def _approach(self, signal: Signal, writer: RunWriter) -> Ranges | None:
        """Reach the operating point and range the recorder. Returns the ranges, if that took any playing."""
        ranges, arriving = self._declared_ranges(), (self._level != self.rest).any()
        unknown = [i for i, span in enumerate(ranges) if span is _ranging.WIDE and not self.recorder.streams]
        if self._cut_off:
            self._hold(self._level)
        if arriving:
            self._ramp(self.rest)
        if waiting := arriving or self.setup.settle.every_run:
            writer.describe(settling=self._settle(signal, ranges))
        if unknown:
            try:
                probe = self._aside(_ranging.excerpt(signal, self.rest), ranges).recording
            except InputError as error:
                raise InputError(f"Give each output its `range`, for a probe was refused: {error}") from None
            assert probe
            for i in unknown:
                ranges[i] = self.setup.output[i].volts(_ranging.range_from(probe, i))
            writer.describe(probed_ranges=ranges, settling_after_probe=self._settle(signal, ranges))
        return ranges if waiting or unknown else None

    def _settle(self, signal: Signal, ranges: Ranges) -> dict[str, Any]:
        seconds = self.setup.settle.window or signal.duration / 4
        seconds = min(seconds, self.limits.duration or math.inf)
        rate = min(signal.rate, 100 / seconds)
        still = Signal(np.tile(self.rest, (max(int(seconds * rate), 24), 1)), rate)
        heard = settle(lambda: self._aside(still, ranges).data.y[1:], still.duration, self.setup.settle)
        return {"rate": rate, "u": self.rest, "y": heard}

    def _declared_ranges(self) -> Ranges:
        """Each recorded channel's `range`; or else its limits, or those of the input that it measures."""
        inputs, ranges = iter(self.setup.input), []
        for wire in self.setup.output:
            bounded = next(inputs) if wire.role == "input" else wire
            margin = (bounded.high - bounded.low) / 10
            span = wire.range or (bounded.low - margin, bounded.high + margin)
            ranges.append(wire.volts(span) if np.isfinite(span).all() else _ranging.WIDE)
        return ranges

    def _watch(self) -> None:
        wires = self.setup.output
        self.recorder.watch([w.volts((w.low, w.high)) for w in wires], [w.rests_at_zero for w in wires])

    # Between captures.

    def _secure(self, source: Source) -> None:
        self._source = source
        self._hold(self.setup.safe)

    def _hold(self, level: Array) -> None:
        """A source is switched off only where that is safe and leaves the plant at the same input."""
        volts = self.setup.volts(level)
        self.source.rest(
            volts, self.setup.off_is_safe and (level == self.setup.safe).all() and not volts.any()
        )
        self._level, self._cut_off = level, False

    def _ramp(self, level: Array) -> None:
        seconds = 0 if self.limits.slew is None else (np.abs(level - self._level) / self.limits.slew).max()
        steps = min(max(math.ceil(seconds / _RAMP_STEP), 1), _MOST_STEPS)
        for step in np.linspace(self._level, level, steps + 1)[1:]:
            self.clock.sleep(seconds / steps)
            self._hold(step)

    def _make_safe(self, error: BaseException | None) -> None:
        if self._source is None:
            return
        name = self._source.identity
        self._level, self._cut_off = self.setup.safe, True  # even if this fails, no ramp may start elsewhere
        with _exits.shielded() as held_back:
            for _ in range(2):  # the first attempt may be the one to find the link broken
                try:
                    self._source.rest(self.setup.volts(self.setup.safe), self.setup.off_is_safe)
                except Exception as failure:  # a user's own driver may raise anything
                    cause = failure
                    continue
                if error is not None and not self._source.confirms:
                    _warn(error, f"{name} was told its safe level and cannot confirm it; check it by hand.")
                return
            held_back.clear()  # nothing may take the warning's place
        warning = f"THE OUTPUT MAY STILL BE DRIVING THE PLANT: make {name} safe by hand."
        if error is None:
            raise BenchError(f"{warning} {cause}") from cause
        _warn(error, warning, str(cause))

    def _abandon(self) -> None:
        self.close(SystemExit() if _exits.terminating.is_set() else None)

    def _provenance(self) -> dict[str, Any]:
        return {
            "bench": self.name,
            "source": self.source.identity,
            "recorder": self.recorder.identity,
            "setup": msgspec.to_builtins(self.setup),
            "limits": self.limits.to_dict(),
            "rest": self.rest,
            "band": self.band,
            "output_limits": self.output_limits,
            "operating_point": self.operating_point,
            **({} if self.truth is None else {"truth": self.truth}),
        }

    def _write_log(self, writer: RunWriter) -> None:
        """Drivers log to memory, so that a full disk cannot stop them from making the output safe."""
        while self._flags:
            writer.flag(self._flags.pop(0))
        lines, self._lines[:] = self._lines[:], []
        for line in lines:
            writer.log(line)


def _warn(error: BaseException, warning: str, cause: str = "") -> None:
    """Add `warning` to `error`, once."""
    if not any(warning in note for note in getattr(error, "__notes__", ())):
        error.add_note(f"{warning} {cause}".rstrip())
        if isinstance(error, SystemExit):  # which Python does not print
            print(f"siggen: {error.__notes__[-1]}", file=sys.stderr)
