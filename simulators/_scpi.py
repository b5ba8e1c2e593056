"""A strict SCPI device: it parses the bytes, keeps its settings, and queues errors as the real ones do."""

import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, ClassVar, NamedTuple

from siggen.simulators._plant import Plant

_COMMANDS_A_RUN = 130  # about; a link fault strikes at its share of these
_LONGEST_MESSAGE = 2**27
_MESSAGES = {
    -101: "Invalid character",
    -104: "Data type error",
    -108: "Parameter not allowed",
    -113: "Undefined header",
    -161: "Invalid block data",
    -220: "Parameter error",
    -221: "Settings conflict",
    -222: "Data out of range",
    -223: "Too much data",
    -224: "Illegal parameter value",
    785: "Specified arb waveform does not exist",
    786: "Specified arb waveform already exists",
}


class ScpiError(Exception):
    """A command is refused with this code."""


class HangUp(Exception):
    """The device drops the connection."""


class Call(NamedTuple):
    """One command: the number in its header (1 if none), its arguments as text, and its block."""

    channel: int
    text: str
    data: bytes | None

    @property
    def words(self) -> list[str]:
        return [word.strip().strip('"') for word in self.text.rstrip(", ").split(",")]


Handler = Callable[[Call], str | bytes | None]


@cache
def _spelling(pattern: str) -> re.Pattern[str]:
    """``[SOURce#]:VOLTage`` matches its short and long forms in either case; brackets are optional."""
    text = re.sub(r"([A-Z_]+)([a-z]+)", lambda m: f"{m[1]}(?:{m[2]})?", re.sub(r"([*?])", r"\\\1", pattern))
    return re.compile(text.replace("[", "(?:").replace("]", ")?").replace("#", r"(\d)?"), re.IGNORECASE)


def word(text: str, options: str) -> str:
    """The short form of the one of `options` (separated by bars) that `text` spells."""
    for option in options.split("|"):
        if found := _spelling(option).fullmatch(text.strip()):
            return re.sub("[a-z]", "", option).replace("#", "".join(found.groups("1")))
    raise ScpiError(-224)


def number(text: str) -> float:
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", text.strip(), re.ASCII):
        raise ScpiError(-104)
    return float(text)


def block(payload: bytes, digits: int = 8) -> bytes:
    return f"#{digits}{len(payload):0{digits}d}".encode() + payload


class ScpiDevice:
    """Subclasses declare their commands in `declare`. Settings live in ``self[name, channel]``.

    `quirks` switches on behaviour that only some units or links show.
    """

    identity: str
    channels = 2
    no_error: ClassVar[str] = '0,"No error"'
    switch_words: ClassVar[tuple[str, str]] = ("0", "1")
    clamps_silently: ClassVar[bool] = False

    def __init__(self, plant: Plant) -> None:
        self.plant, self.clock, self.faults = plant, plant.clock, plant.faults
        self.quirks: set[str] = set()
        self.queue: list[int] = []
        self.heard: list[str] = []
        self.dead = False
        self._lock = threading.Lock()
        self._handlers: list[tuple[re.Pattern[str], Handler]] = []
        self._defaults: dict[str, Any] = {}
        self._settings: dict[tuple[str, int], Any] = {}
        self.on("*IDN?", lambda call: self.identity)
        self.on("*OPC?", lambda call: "1")
        self.on("*RST", lambda call: self.reset())
        self.on("*CLS", lambda call: self.queue.clear())
        self.on("*ESR?", lambda call: self.event_status())
        self.declare()

    def declare(self) -> None:
        self.on(":SYSTem:ERRor[:NEXT]?", self.next_error)

    def changed(self) -> None:
        """Called after every command."""

    def reset(self) -> None:
        self._settings.clear()

    def __getitem__(self, key: str | tuple[str, int]) -> Any:
        name, channel = (key, 1) if isinstance(key, str) else key
        return self._settings.get((name, channel), self._defaults[name])

    def __setitem__(self, key: str | tuple[str, int], value: Any) -> None:
        self._settings[(key, 1) if isinstance(key, str) else key] = value

    def defaults(self, **values: Any) -> None:
        self._defaults.update(values)

    def on(self, pattern: str, handler: Handler) -> None:
        """Later declarations come first."""
        self._handlers.insert(0, (_spelling(pattern), handler))

    def setting(
        self,
        pattern: str,
        name: str,
        default: Any,
        parse: Callable[[str], Any],
        show: Callable[[Any], str] = str,
    ) -> None:
        self._defaults[name] = default
        self.on(pattern, lambda call: self.__setitem__((name, call.channel), parse(call.text)))
        self.on(pattern + "?", lambda call: show(self[name, call.channel]))

    def choice(self, pattern: str, name: str, options: str) -> None:
        """The first option is the one after a reset."""
        self.setting(
            pattern, name, word(options.split("|")[0].replace("#", "1"), options), lambda t: word(t, options)
        )

    def switch(self, pattern: str, name: str, default: bool = False) -> None:
        words = self.switch_words
        self.setting(
            pattern, name, default, lambda t: word(t, "OFF|0|ON|1") in ("ON", "1"), lambda on: words[on]
        )

    def ranged(self, pattern: str, name: str, default: float, low: float, high: float) -> None:
        self.setting(pattern, name, default, lambda t: self.clamp(number(t), low, high), "{:+.12E}".format)

    def clamp(self, value: float, low: float, high: float) -> float:
        if not low * (1 - math.copysign(1e-9, low)) <= value <= high * (1 + math.copysign(1e-9, high)):
            self.queue += [] if self.clamps_silently else [-222]
        return min(max(value, low), high)

    def next_error(self, call: Call) -> str:
        return f'{(code := self.queue.pop(0)):+d},"{_MESSAGES[code]}"' if self.queue else self.no_error

    def event_status(self) -> str:
        return str(sum({32 if -200 < code < 0 else 16 for code in self.queue}))

    def raw_span(self, buffer: bytearray) -> tuple[int, int] | None:
        """Where binary data without a block header lie in the command at the start of `buffer`."""
        return None

    def answer(self, header: str, reply: bytes) -> bytes:
        """The reply as it is sent."""
        return reply

    def execute(self, header: str, text: str, data: bytes | None) -> bytes | None:
        """An unknown query gets no reply at all."""
        with self._lock:
            if header not in self.heard[-2:]:
                self.faults.commands += self.faults.armed
            self.heard.append(header)
            del self.heard[:-2000]
            try:
                for pattern, handler in self._handlers:
                    if found := pattern.fullmatch(header):
                        channel = int(next(filter(None, found.groups()), 1))
                        if not 1 <= channel <= self.channels:
                            break
                        reply = handler(Call(channel, text, data))
                        self.changed()
                        return (
                            reply and self.answer(header, reply.encode() if isinstance(reply, str) else reply)
                        ) or None
                raise ScpiError(-113)
            except ScpiError as error:
                self.queue = [*self.queue[:19], error.args[0]]
                return None

    @property
    def progress(self) -> float:
        return self.faults.commands / _COMMANDS_A_RUN

    def deliver(self, reply: bytes) -> bytes:
        """What the link makes of a reply. A record comes near a run's end, so no fault waits past it."""
        progress = max(self.progress, 0.95 * (len(reply) > 1000))
        if self.faults.strikes(("disconnect", "unplugged"), progress):
            self.dead = self.faults.name == "unplugged"
            raise HangUp(reply[: len(reply) // 2])
        if self.faults.strikes(("timeout", "hang"), progress):
            self.dead = self.faults.name == "hang"
            return b""
        if self.faults.strikes("late_reply", progress):
            time.sleep(self.faults.stall)
        return reply


class Session:
    """One connection to a device. Bytes go in, and replies come out."""

    def __init__(self, device: ScpiDevice) -> None:
        self._device, self._buffer = device, bytearray()
        self._path = ""
        self._replies: list[bytes] = []

    def receive(self, data: bytes) -> Iterator[bytes]:
        self._buffer += data
        if len(self._buffer) > _LONGEST_MESSAGE or (
            self._device.dead and self._device.faults.name == "unplugged"
        ):
            raise HangUp(b"")
        while not self._device.dead and (unit := self._next_unit()):
            command, payload, last = unit
            header, _, text = command.strip().partition(" ")
            if header:
                if not header.startswith((":", "*")):
                    header = f"{self._path}:{header}"
                self._path = self._path if header.startswith("*") else header.rpartition(":")[0]
                if (reply := self._device.execute(header, text.strip(), payload)) is not None:
                    self._replies.append(reply)
            if last:
                replies, self._replies, self._path = self._replies, [], ""
                if replies:
                    yield self._device.deliver(b";".join(replies) + b"\n")

    def _next_unit(self) -> tuple[str, bytes | None, bool] | None:
        """The next command's text and binary data, and whether it ends its message; None until whole."""
        buffer = self._buffer
        plain = re.match(rb'(?:"[^"\n]*"|[^;\n#"]+|"|#(?![1-9]|$))*+', buffer)
        assert plain
        start = stop = text_end = plain.end()
        if span := self._device.raw_span(buffer):
            text_end, (start, stop) = span[0], span
        elif buffer[start : start + 1] == b"#":
            if len(buffer) < start + 2 or len(buffer) < (start := start + 2 + buffer[start + 1] - ord("0")):
                return None
            count = buffer[text_end + 2 : start]
            stop = start + int(count) if count.isdigit() else start
        end = re.compile(rb"[;\n]").search(buffer, stop)
        if end is None:
            return None
        whole = not buffer[stop : end.start()].strip()
        unit = (
            buffer[:text_end].decode("latin-1"),
            bytes(buffer[start:stop]) if stop > text_end and whole else None,
        )
        last = end[0] == b"\n"
        del buffer[: end.end()]
        return (*unit, last)
