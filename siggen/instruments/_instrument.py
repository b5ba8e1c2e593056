"""What generators and scopes share: identity, settings that are read back, and the error queue."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

from siggen.core.errors import InputError
from siggen.instruments import _scpi
from siggen.instruments._device import Device, Fault
from siggen.instruments._link import Link

Settings = Mapping[str, str | float]

_LONGEST_QUEUE = 50


class Instrument(Device):
    """An SCPI instrument. Defining a subclass with `models` is all it takes for `identify` to find it.

    `models` is a regular expression for the start of ``MAKER,MODEL`` in capitals, with the model's spaces
    left out. In headers ``{c}`` stands for the channel's number.
    """

    models: ClassVar[str] = ""
    error_query: ClassVar[str] = "SYST:ERR?"

    def __init__(self, link: Link, identity: str, channels: list[int]) -> None:
        self.link, self.identity, self.channels = link, identity, channels
        self.clock = link.host.clock
        self.model = _maker_and_model(identity).partition(",")[2]

    @classmethod
    def identify(cls, link: Link, channels: list[int], **options: Any) -> Self:
        """Ask who is there, and return the driver for it: a user's own before a built-in one."""
        from siggen.instruments import _generators, _scopes

        identity, built_in = link.query("*IDN?"), (_generators.__name__, _scopes.__name__)
        families = [family for family in _descendants(cls) if family.models]
        families.sort(key=lambda family: family.__module__ not in built_in)
        for family in reversed(families):
            if re.match(family.models, _maker_and_model(identity)):
                instrument = family(link, identity, channels, **options)
                instrument.errors()  # whatever the last user left
                return instrument
        raise InputError(
            f"{link.address} is {identity!r}, for which there is no {cls.__name__.lower()} driver. Check the "
            f"address; the drivers are {', '.join(family.__name__ for family in families)}, and "
            "`driver` in the bench file adds your own."
        )

    def set(self, header: str, value: str | float, channel: int = 0, within: float = 0.0) -> None:
        """Send a setting and read it back. A number may be off by `within`."""
        header = header.format(c=channel)
        self.send(header, value if isinstance(value, str) else f"{value:.12g}")
        reply = self.get(header)
        if not _scpi.agrees(value, reply, within):
            self.check(f"{header} {value}")
            raise Fault(
                "silent_clamp",
                f"{self.model} was told {header} {value} and reports {reply}, without an error; "
                "the value may be beyond its range.",
            )

    def set_all(self, settings: Settings, channel: int = 0) -> None:
        for header, value in settings.items():
            self.set(header, value, channel)

    def send(self, header: str, value: str) -> None:
        self.link.write(f"{header} {value}")

    def get(self, header: str) -> str:
        return self.link.query(f"{header}?")

    def number(self, header: str) -> float:
        return _scpi.number(self.get(header))

    def errors(self) -> list[str]:
        """Empty the error queue."""
        found: list[str] = []
        while len(found) < _LONGEST_QUEUE:
            reply = self.link.query(self.error_query)
            if _scpi.number(reply.partition(",")[0]) == 0:
                break
            found.append(reply)
        return found

    def check(self, doing: str) -> None:
        if errors := self.errors():
            raise Fault("instrument_error", f"after {doing}, {self.model} reports {'; '.join(errors)}.")

    def close(self) -> None:
        self.link.close()


def _maker_and_model(identity: str) -> str:
    maker, model, *_ = (*identity.upper().split(","), "")
    return f"{maker.strip()},{model.replace(' ', '')}"


def _descendants(family: Any) -> Iterator[Any]:
    yield family
    for child in family.__subclasses__():
        yield from _descendants(child)
