"""The options of a simulated bench. docs/simulators.md explains each."""

import math
import re
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from siggen.core.checks import choice
from siggen.core.errors import InputError
from siggen.simulators import _generators, _scopes
from siggen.simulators._faults import FAULTS

GENERATORS = {
    "keysight": _generators.Keysight33522B,
    "rigol": _generators.RigolDG1062Z,
    "siglent": _generators.SiglentSDG2082X,
    "tektronix": _generators.TektronixAFG31052,
}
SCOPES = {
    "keysight": _scopes.KeysightDSOX2024A,
    "rigol": _scopes.RigolDS1054Z,
    "siglent": _scopes.SiglentSDS1104XE,
    "tektronix": _scopes.TektronixDPO2024,
    "tbs": _scopes.TektronixTBS1202B,
}
_STREAMS = ("audio", "serial", "text")

Number = Annotated[float, Meta(ge=-1e300, le=1e300)]
Positive = Annotated[float, Meta(gt=0, le=1e300)]
NotNegative = Annotated[float, Meta(ge=0, le=1e300)]


class Options(msgspec.Struct, kw_only=True):
    via: str = "visa"
    source: str = ""
    recorder: str = ""
    noise: NotNegative = 0.005
    seed: Annotated[int, Meta(ge=0)] | None = 0
    pace: Literal["fast", "real"] = "fast"
    pause: Annotated[float, Meta(ge=0)] = math.inf
    coupling: Literal["dc", "ac"] = "dc"
    loopback: bool = True
    rate: Positive | None = None
    bits: Annotated[int, Meta(ge=8, le=16)] = 16
    range: Positive | Literal["auto", "probe"] = "auto"
    measure_input: bool = False
    clip: Annotated[float, Meta(gt=0)] = math.inf
    off_input: Number = 0.0
    operating_point: Number | None = None
    output_limit: Annotated[float, Meta(gt=0)] = math.inf
    fault: str | None = None
    fault_at: Annotated[float, Meta(ge=0, le=1)] | None = None
    timeout: Annotated[float, Meta(ge=0.01, le=60)] | None = None

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """Values may be text, as they come from a ``sim:`` address."""
        for key in given:
            choice(key, "simulator option", cls.__struct_fields__)
        plain = {key: _plain(value) for key, value in given.items() if value is not None or key == "seed"}
        try:
            options = msgspec.convert(plain, cls, strict=False)
        except msgspec.ValidationError as error:
            key = str(error).rpartition("$.")[2].strip("`")
            raise InputError(
                f"The simulator option {key} is {given[key]!r}: {str(error).partition(' - ')[0]}."
            ) from None
        default = "keysight" if choice(options.via, "back end", FAULTS) == "visa" else options.via
        options.source = choice(options.source or default, "source", [*GENERATORS, *_STREAMS])
        options.recorder = choice(options.recorder or default, "recorder", [*SCOPES, *_STREAMS])
        kinds = [name if name in _STREAMS else "visa" for name in (options.source, options.recorder)]
        if kinds[0] != kinds[1]:
            options.pace = "real"  # two devices that each run by themselves need a common time
        if options.fault:
            faults = dict.fromkeys(FAULTS[kinds[0]] + FAULTS[kinds[1]])
            options.fault = choice(
                re.sub("[- ]", "_", options.fault), f"fault of {' and '.join(set(kinds))}", faults
            )
        return options


def _plain(value: Any) -> Any:
    if not isinstance(value, str):
        return value.item() if hasattr(value, "item") else value
    try:
        return int(value) if value.isdecimal() else float(value)
    except ValueError:
        return value.lower()
