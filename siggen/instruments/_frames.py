"""The serial protocol of docs/serial-protocol.md, encoded and parsed without a port."""

import struct
from binascii import crc_hqx
from enum import Enum
from typing import NamedTuple

from siggen.instruments._device import Fault

VERSION = 1
LONGEST_PAYLOAD = 120
_END, _ESCAPE = b"\xc0", b"\xdb"


class Kind(bytes, Enum):
    HELLO = b"H"
    CONFIGURE = b"C"
    CLEAR = b"X"
    LEVEL = b"L"
    STOP = b"S"
    DATA = b"D"
    GO = b"G"
    PING = b"P"

    BOOT = b"b"
    INFO = b"i"
    ACK = b"a"
    READINGS = b"r"
    FAULT = b"f"


class Frame(NamedTuple):
    kind: bytes
    number: int
    payload: bytes = b""

    def encode(self) -> bytes:
        """The bytes on the wire.

        >>> Frame(Kind.HELLO, 0).encode().hex(" ")
        'c0 48 00 99 6a c0'
        """
        body = self.kind + bytes([self.number % 256]) + self.payload
        body += crc_hqx(body, 0xFFFF).to_bytes(2, "big")
        return _END + body.replace(_ESCAPE, b"\xdb\xdd").replace(_END, b"\xdb\xdc") + _END


class Decoder:
    """Bytes go in, in pieces of any size. Frames come out, with None for each that is damaged."""

    def __init__(self) -> None:
        self._pending = b""

    def feed(self, data: bytes) -> list[Frame | None]:
        *whole, rest = (self._pending + data).split(_END)
        self._pending = rest[: 4 * LONGEST_PAYLOAD]  # too long already, and so it stays
        return [_decode(chunk) for chunk in whole if chunk]


def _decode(chunk: bytes) -> Frame | None:
    body = chunk.replace(b"\xdb\xdc", _END).replace(b"\xdb\xdd", _ESCAPE)
    if not 4 <= len(body) <= LONGEST_PAYLOAD + 4 or crc_hqx(body, 0xFFFF):
        return None
    return Frame(body[:1], body[1], body[2:-2])


class Info(NamedTuple):
    """What a board says of itself. Periods are in nanoseconds, the shortest for each input that is read."""

    version: int
    outputs: int
    inputs: int
    dac_bits: int
    adc_bits: int
    buffer: int
    shortest_period: int
    longest_period: int
    name: str

    @classmethod
    def parse(cls, payload: bytes) -> "Info":
        layout = struct.Struct("<5BH2I")
        if len(payload) < layout.size or payload[0] != VERSION:
            raise Fault(
                "bad_reply", f"the board does not speak version {VERSION} of the protocol; flash it anew."
            )
        info = cls._make((*layout.unpack_from(payload), payload[layout.size :].decode("ascii", "replace")))
        if not all(info[:-1]) or max(info.dac_bits, info.adc_bits) > 16 or info.buffer < 32 * info.outputs:
            raise Fault("bad_reply", f"the board describes itself as {info}, which cannot be.")
        return info
