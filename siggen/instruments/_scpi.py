"""SCPI's numbers, words and blocks, encoded and parsed without a port."""

import math
import re
import string
from collections.abc import Callable
from typing import NamedTuple

from siggen.instruments._device import Fault

LONGEST_BLOCK = 2**29  # bytes; the deepest memory of a supported scope is a tenth of this
_LONGEST_PREFIX = 64
_SWITCH = {"ON": "1", "OFF": "0"}
NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def block(payload: bytes) -> bytes:
    """A definite-length block.

    >>> block(b"ab")
    b'#12ab'
    """
    count = str(len(payload))
    return f"#{len(count)}{count}".encode() + payload


def block_length(read: Callable[[int], bytes]) -> int:
    """Take a block's header from ``read(count)``, skipping a short prefix, and return its byte count."""
    prefix = b""
    while (byte := read(1)) != b"#":
        prefix += byte
        if byte in (b"", b"\n") or len(prefix) > _LONGEST_PREFIX:
            raise Fault("corrupt_block", f"a block of data was due, and {prefix!r} came.")
    digits = read(1)
    count = read(int(digits)) if digits.isdigit() and digits != b"0" else b""
    if not count.isdigit() or len(count) != int(digits) or int(count) > LONGEST_BLOCK:
        raise Fault("corrupt_block", f"a block starts with {b'#' + digits + count!r}, which is no length.")
    return int(count)


def number(reply: str) -> float:
    """The number in a reply, which may carry a header and a unit. SCPI writes infinity as 9.9E+37.

    >>> number("SARA 1.00E+09Sa/s"), number("9.9E+37")
    (1000000000.0, inf)
    """
    found = NUMBER.match(reply.strip().rpartition(" ")[2])
    if not found:
        raise Fault("bad_reply", f"a number was due, and {reply[:60]!r} came.")
    value = float(found[0])
    return math.copysign(math.inf, value) if abs(value) >= 9e37 else value


def agrees(wanted: str | float, reply: str, within: float = 0.0) -> bool:
    """Whether a setting that was read back is the one that was sent. Words may be abbreviated either way.

    >>> agrees("ON", "1"), agrees("TRIG", "TRIGgered"), agrees("INF", "9.9E+37"), agrees(2.0, "1.9")
    (True, True, True, False)
    """
    said = reply.strip().strip('"').upper()
    if not isinstance(wanted, str):
        return math.isclose(number(said), wanted, rel_tol=1e-6, abs_tol=within)
    word = wanted.upper()
    if word == "INF" and NUMBER.match(said):
        return number(said) == math.inf
    (word, suffix), (said, said_suffix) = (_keyword(_SWITCH.get(text, text)) for text in (word, said))
    abbreviated = said.startswith(word) or (len(said) >= 3 and word.startswith(said))
    return suffix == said_suffix and (abbreviated if word else not said) and bool(reply.strip())


def _keyword(text: str) -> tuple[str, str]:
    """The leading letters and the rest. A keyword without a number has the number 1."""
    rest = text.lstrip(string.ascii_uppercase)
    return text.removesuffix(rest), rest or "1"


def pairs(reply: str) -> dict[str, str]:
    """Siglent's list of keys and values. The carrier's keys, after a lone CARR, are left out.

    >>> pairs("C1:OUTP ON,LOAD,HZ,PLRT,NOR")
    {'': 'ON', 'LOAD': 'HZ', 'PLRT': 'NOR'}
    """
    words = [word.strip() for word in reply.partition(" ")[2].partition(",CARR,")[0].split(",")]
    words = [""] * (len(words) % 2) + words
    return dict(zip(words[::2], words[1::2], strict=True))


class Scaling(NamedTuple):
    """Point i lies at ``start + i * step`` seconds from the trigger; a code is ``gain * code + offset`` V."""

    start: float
    step: float
    gain: float
    offset: float

    def checked(self) -> "Scaling":
        if not all(map(math.isfinite, self)) or not 1e-15 < self.step < 1e6 or self.gain <= 0:
            raise Fault("empty_record", f"the scope describes its record as {self}; it captured nothing.")
        return self


def preamble(reply: str, origin_in_codes: bool = False) -> tuple[int, Scaling]:
    """The points and the scaling in Keysight's and Rigol's ten fields.

    >>> preamble("0,0,1000,1,1e-3,-0.5,0,0.25,1,128")
    (1000, Scaling(start=-0.5, step=0.001, gain=0.25, offset=-31.0))
    """
    fields = [number(field) for field in reply.split(",")]
    if len(fields) != 10 or not all(map(math.isfinite, fields)):
        raise Fault("bad_reply", f"a preamble of ten numbers was due, and {reply[:120]!r} came.")
    _, _, points, _, step, origin, reference, gain, level, middle = fields
    offset = -(level + middle) * gain if origin_in_codes else level - middle * gain
    return int(points), Scaling(origin - reference * step, step, gain, offset).checked()
