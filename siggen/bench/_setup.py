"""A bench as its file describes it. docs/bench.md explains each key."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from siggen.core.checks import Array
from siggen.core.errors import InputError, LimitError
from siggen.core.limits import Limits
from siggen.core.recording import Channel
from siggen.core.signal import Signal

_HUGE = 1e300  # bounds refuse NaN and infinity
Number = Annotated[float, Meta(ge=-_HUGE, le=_HUGE)]
Positive = Annotated[float, Meta(gt=0, le=_HUGE)]
Seconds = Annotated[float, Meta(ge=0.01, le=60)]
Index = Annotated[int, Meta(ge=1, le=256)]
Span = tuple[Number, Number]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Device(Section, frozen=True, kw_only=True, tag_field="kind"):
    timeout: Seconds = 5.0


class Visa(Device, frozen=True, kw_only=True):
    address: str
    library: str = "@py"
    driver: str | None = None


class Generator(Visa, frozen=True, kw_only=True, tag="generator"):
    load: Annotated[float, Meta(ge=1)] = math.inf
    memory: Annotated[int, Meta(ge=64)] | None = None


class Scope(Visa, frozen=True, kw_only=True, tag="scope"):
    trigger: Index | Literal["ext"] = "ext"
    probe: Positive = 1.0


class Audio(Device, frozen=True, kw_only=True, tag="audio"):
    volts: Positive
    device: str | int | None = None
    loopback: Index | None = None
    rate: Positive | None = None
    coupling: Literal["ac", "dc"] = "ac"
    lowest: Positive = 10.0


class Serial(Device, frozen=True, kw_only=True, tag="serial"):
    volts: Span
    port: str | None = None
    baud: Annotated[int, Meta(ge=300)] = 500_000
    watchdog: Annotated[float, Meta(ge=0.1, le=60)] = 1.0


class Text(Device, frozen=True, kw_only=True, tag="text"):
    address: str | None = None
    port: str | None = None
    baud: Annotated[int, Meta(ge=300)] = 9600
    boot: Annotated[float, Meta(ge=0, le=60)] = 2.0
    ending: Literal["\n", "\r\n", "\r"] = "\n"
    library: str = "@py"
    setup: tuple[str, ...] = ()
    answers: bool = False
    set: str | None = None
    confirm: str | None = None
    on: str | None = None
    off: str | None = None
    read: str | None = None

    def check_commands(self, playing: bool, channels: int) -> None:
        """A field that is not filled would be sent as it stands, and set nothing."""
        from siggen.instruments import fill

        if self.address and self.port:
            raise InputError("A text device has both `address` and `port`; keep one.")
        if not playing and not self.read:
            raise InputError('[recorder] lacks its read command; write it as read = "READ?".')
        sent = {fill(self.set or "", channel, value) for channel in range(channels) for value in (0, 1)}
        if playing and len(sent) < 2 * channels:
            raise InputError(
                f'The set command is {self.set!r}; write it as set = "VOLT {{value:.3f}}", with 0 to 9 '
                "decimals, and with {channel} for several inputs."
            )
        if self.off and not self.on:
            raise InputError("The source has an `off` command, and would stay off; give `on` too.")
        for command in filter(None, (self.set, self.confirm, self.on, self.off, self.read, *self.setup)):
            filled = fill(command, 1) if command is self.set else command.replace("{channel}", "")
            if not command.isascii() or re.search(r"(?i)\{\s*(value|channel)", filled):
                raise InputError(
                    f"The command {command!r} cannot be sent; write it in ASCII, with {{channel}} for the "
                    "channel and, in `set` alone, {value} or {value:.3f} for the level."
                )


class Wire(Section, frozen=True, kw_only=True):
    """A voltage v at the instrument's `channel` stands for ``gain * v + offset``, in `unit`."""

    name: str = ""
    unit: str = "V"
    channel: Index | None = None
    gain: Number = 1.0
    offset: Number = 0.0

    def volts(self, span: tuple[float, float]) -> tuple[float, float]:
        low, high = sorted((end - self.offset) / self.gain for end in span)
        return low, high

    def calibrated(self, channel: Channel) -> Channel:
        """`channel`, whose codes stand for volts, with this wire's name and unit."""
        gain, offset = self.gain * channel.gain, self.gain * channel.offset + self.offset
        return Channel(self.name, self.unit, "input", gain, offset, channel.low, channel.high)


class Input(Wire, frozen=True, kw_only=True):
    low: Number
    high: Number
    safe: Number
    off_is_safe: bool
    operating_point: Number | None = None
    slew: Positive | None = None
    mean: Span | None = None
    rms: Positive | None = None
    window: Positive | None = None
    duration: Positive | None = None


class Output(Wire, frozen=True, kw_only=True):
    role: Literal["output", "input", "monitor"] = "output"
    range: Span | None = None
    low: float = -math.inf
    high: float = math.inf
    frozen: Positive | bool = True
    rests_at_zero: bool = False

    def calibrated(self, channel: Channel) -> Channel:
        return replace(
            super().calibrated(channel), role=self.role, low=None if self.rests_at_zero else channel.low
        )


class Settle(Section, frozen=True, kw_only=True):
    tolerance: Positive | None = None
    window: Positive | None = None
    timeout: Positive | None = None
    every_run: bool = False


class Setup(Section, frozen=True, kw_only=True):
    source: Generator | Audio | Serial | Text
    recorder: Scope | Audio | Serial | Text
    input: Annotated[tuple[Input, ...], Meta(min_length=1)]
    output: Annotated[tuple[Output, ...], Meta(min_length=1)]
    settle: Settle = Settle()

    @property
    def safe(self) -> Array:
        return np.array([wire.safe for wire in self.input])

    @property
    def rest(self) -> Array:
        return np.array([w.safe if w.operating_point is None else w.operating_point for w in self.input])

    @property
    def off_is_safe(self) -> bool:
        return all(wire.off_is_safe for wire in self.input)

    @property
    def scales(self) -> list[Channel]:
        return [wire.calibrated(Channel("")) for wire in self.input]

    def volts(self, level: Array) -> Array:
        return np.array(
            [wire.volts((value, value))[0] for wire, value in zip(self.input, level, strict=True)]
        )

    def limits(self) -> Limits:
        """One set for all inputs. A limit that only some have is wide open on the others."""
        wires = self.input
        low, high = np.array([(wire.low, wire.high) for wire in wires]).T
        reach = np.maximum(np.abs(low), np.abs(high))

        def each(key: str, unlimited: Array) -> Array | None:
            given = [getattr(wire, key) for wire in wires]
            chosen = [
                other if value is None else value for value, other in zip(given, unlimited, strict=True)
            ]
            return None if given == [None] * len(wires) else np.array(chosen)

        windows = {wire.window for wire in wires if wire.rms or wire.window}
        if len(windows) > 1:
            raise InputError("The inputs have different RMS windows; give them all the shortest.")
        mean = each("mean", np.column_stack([low, high]))
        return Limits(
            low,
            high,
            slew=each("slew", 1e12 * reach),
            mean=None if mean is None else (mean[:, 0], mean[:, 1]),
            rms=each("rms", reach),
            window=windows.pop() if windows else None,
            duration=min((wire.duration for wire in wires if wire.duration), default=None),
            unit=wires[0].unit if len({wire.unit for wire in wires}) == 1 else "",
        )

    def check(self) -> None:
        """Refuse what each key allows and their combination does not."""
        limits = self.limits()
        held = limits.mean if (self.rest != self.safe).any() else None
        for name, level, mean in (("safe level", self.safe, None), ("operating point", self.rest, held)):
            try:
                lasting = Limits(limits.low, limits.high, mean=mean, rms=limits.rms, unit=limits.unit)
                lasting.check(Signal(level[None], 1.0))
            except LimitError as error:
                found = str(error).partition(";")[0].replace("he signal", f"he {name}")
                raise InputError(f"{found}; move it or the limit.") from None
        names = [wire.name for wire in (*self.input, *self.output)]
        _distinct("name", names)
        for device, wires in ((self.source, self.input), (self.recorder, self.output)):
            spare = [getattr(device, key, None) for key in ("loopback", "trigger")]
            _distinct("channel", [wire.channel for wire in wires] + [c for c in spare if isinstance(c, int)])
            if isinstance(device, Serial):
                _ascending("volts", device.volts)
            if isinstance(device, Text):
                device.check_commands(device is self.source, len(wires))
        for wire in (*self.input, *self.output):
            if wire.gain == 0:
                raise InputError(f"The gain of {wire.name} is 0; give its {wire.unit} a volt.")
        for wire in self.output:
            _ascending(f"The limits of {wire.name}", (wire.low, wire.high))
            _ascending(f"The range of {wire.name}", wire.range or (0, 1))
        roles = [wire.role for wire in self.output]
        if "output" not in roles or roles.count("input") not in (0, len(self.input)):
            raise InputError(
                'Record at least one output, and give role = "input" to one for each input, or none.'
            )
        if isinstance(self.source, Audio) and not self.off_is_safe:
            raise InputError(
                "A sound card falls to 0 V whenever its stream stops, so off_is_safe must be true."
            )


def _distinct(key: str, values: Sequence[object]) -> None:
    for value in values:
        if values.count(value) > 1:
            raise InputError(f"The {key} {value!r} is used twice; give each wire its own.")


def _ascending(name: str, span: tuple[float, float]) -> None:
    if not span[0] < span[1]:
        raise InputError(f"{name}: {span[0]:g} is not below {span[1]:g}; give low before high.")
