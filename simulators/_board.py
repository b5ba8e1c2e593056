"""A serial DAC board, written from docs/serial-protocol.md."""

import math
import struct
import time
from binascii import crc_hqx
from collections.abc import Iterator

import numpy as np

from siggen.simulators._plant import Plant, VirtualClock
from siggen.simulators._scpi import HangUp

VOLTS = (-4.096, 4.096)
_BUFFER = 4096
_BATCH = 512  # ticks that are worked out at once
_DRAINING = 0.1  # seconds for the host to read what was sent before a disconnect, which a pty would discard
_WATCHDOG, _LIMIT, _UNDERRUN, _LOST, _CORRUPT, _REFUSED, _RAIL = 1, 2, 3, 4, 5, 7, 8


class SimulatedBoard:
    """Converters of `bits` bits span `VOLTS`. On a virtual clock it plays samples as they arrive.

    `dac` and `adc` say which of them are wired to the plant.
    """

    def __init__(self, plant: Plant, bits: int = 16, dac: bool = True, adc: bool = True) -> None:
        self._dac, self._adc = dac, adc
        self.plant, self.clock, self.faults, self.bits = plant, plant.clock, plant.faults, bits
        self._step = (VOLTS[1] - VOLTS[0]) / 2**bits
        self._safe = np.full(plant.dynamics.inputs if dac else 1, 2 ** (bits - 1))
        self._unread, self._silent_until, self._gone_at = b"", 0.0, math.inf
        self._out: list[bytes] = []
        self._boot()

    def receive(self, data: bytes) -> Iterator[bytes]:
        if self._gone_at < math.inf:
            if time.monotonic() > self._gone_at:
                raise HangUp(b"")
            return
        silent = time.monotonic() < self._silent_until
        if not silent or self.faults.name == "late_reply":
            *chunks, self._unread = (self._unread + data).split(b"\xc0")
            for chunk in filter(None, chunks):
                self._take(chunk)
        away = self._period is not None or (self._level != self._safe).any()
        if away and time.monotonic() - self._heard > self._patience:
            self._fail(_WATCHDOG)
        self._run()
        if not silent:
            out, self._out = self._out, []
            yield from out
        elif self.faults.name == "timeout":
            self._out.clear()

    def _boot(self) -> None:
        self._expected = self._number = 0
        self._inputs, self._patience, self._heard = 0, 1.0, time.monotonic()
        self._limits = np.empty((0, 2))
        self._fault = False
        self._rest(self._safe)
        self._send(b"b", self._info())

    def _info(self) -> bytes:
        sizes = (1, len(self._safe), self.plant.terminals, self.bits, self.bits, _BUFFER, 2000, 4_000_000_000)
        return struct.pack("<5BH2I", *sizes) + b"siggen simulated board"

    def _send(self, kind: bytes, payload: bytes = b"") -> None:
        body = kind + bytes([self._number]) + payload
        body += struct.pack(">H", crc_hqx(body, 0xFFFF))
        self._number = (self._number + 1) % 256
        self._out.append(b"\xc0" + body.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc") + b"\xc0")

    def _rest(self, codes: np.ndarray) -> None:
        self._period: float | None = None
        self._queue, self._level = np.empty(0, int), codes
        if self._dac:
            self.plant.hold(VOLTS[0] + self._step * codes)

    def _fail(self, code: int, channel: int = 0, reading: int = 0) -> None:
        self._rest(self._safe)
        if not self._fault:
            self._send(b"f", struct.pack("<BBH", code, channel, reading))
        self._fault = True

    def _take(self, chunk: bytes) -> None:
        upstream = self._period is not None and self.faults.coin % 2 == 0
        if upstream and self.faults.strikes(("lost_frame", "corrupt_frame"), self._progress()):
            if self.faults.name == "lost_frame":
                return
            chunk = _flipped(chunk, self.faults.coin)
        body = chunk.replace(b"\xdb\xdc", b"\xc0").replace(b"\xdb\xdd", b"\xdb")
        if not 4 <= len(body) <= 124 or crc_hqx(body[:-2], 0xFFFF) != int.from_bytes(body[-2:], "big"):
            return self._fail(_CORRUPT)
        kind, expected, self._expected = body[:1], self._expected, (body[1] + 1) % 256
        self._heard = time.monotonic()
        if body[1] != expected and kind not in b"HS":
            return self._fail(_LOST)
        try:
            self._obey(kind, body[2:-2])
        except (ValueError, struct.error):
            self._fail(_REFUSED)

    def _obey(self, kind: bytes, payload: bytes) -> None:
        values = np.frombuffer(payload, "<u2").astype(int)
        if kind == b"H":
            return self._send(b"i", self._info())
        if kind == b"P" or (self._fault and kind in b"LDG"):
            return None
        if kind == b"C":
            outputs, inputs, patience = struct.unpack_from("<BBH", payload)
            if outputs != len(self._safe) or not 0 < inputs <= self.plant.terminals or self._period:
                raise ValueError
            at_safe = (self._level == self._safe).all()
            self._safe, self._limits = values[2 : 2 + outputs], values[2 + outputs :].reshape(inputs, 2)
            self._inputs, self._patience = inputs, patience / 1000
            if at_safe:
                self._rest(self._safe)
        elif kind == b"X":
            self._fault = False
        elif kind == b"S":
            self._rest(self._safe)
        elif not self._inputs or (kind != b"G" and (values >> self.bits).any()):
            raise ValueError
        elif kind == b"L":
            self._rest(values.reshape(len(self._safe)))
        elif kind == b"D" and len(self._queue) + len(values) <= _BUFFER:
            self._queue = np.append(self._queue, values)
            return None
        elif kind == b"G" and struct.unpack("<I", payload)[0] >= 2000 * self._inputs:
            self._period, self._next = struct.unpack("<I", payload)[0] * 1e-9, self.clock.now()
            self._late = 0.0
            self.plant.edges.extend([self._next] * self._dac)
        else:
            raise ValueError
        return self._send(b"a", kind)

    def _progress(self) -> float:
        return self.plant.progress(self._next)

    def _run(self) -> None:
        """The host is given as much more time as the simulation has been `_late` with its readings."""
        outputs, virtual = len(self._safe), isinstance(self.clock, VirtualClock)
        while self._period is not None:
            ready = len(self._queue) // outputs
            due = ready if virtual else int((self.clock.now() - self._next) // self._period) + 1
            if due <= 0:
                return
            if not ready:
                if self.clock.now() - self._next > self._late:
                    self._fail(_UNDERRUN)
                return
            count, began = min(due, ready, _BATCH), self._next
            codes, self._queue = np.split(self._queue, [count * outputs])
            self._tick(codes.reshape(count, -1), self._period)
            self._late = max(self._late, self.clock.now() - began)
            self._misbehave()

    def _tick(self, codes: np.ndarray, period: float) -> None:
        """Each input is read just before the outputs change, which the two instants before that foretell."""
        start, count = self._next, len(codes)
        volts = np.zeros((count, self._inputs))
        if self._dac:
            self.plant.drive(start, VOLTS[0] + self._step * codes, 1 / period)
        if self._adc:
            near = self.plant.observe(start - period / 2, 4 / period, 4 * count - 2)
            before = 2 * near[1::4] - near[0::4] if self._dac else near[1::4]
            volts = self.plant.sense(before, start, 1 / period)[:, : self._inputs]
        readings = np.clip(
            np.rint((np.nan_to_num(volts) - VOLTS[0]) / self._step), 0, 2**self.bits - 1
        ).astype("<u2")
        beyond = np.argwhere((readings < self._limits[:, 0]) | (readings > self._limits[:, 1]))
        count = beyond[0, 0] + 1 if len(beyond) else count
        self._next, self._level = start + count * period, codes[count - 1]
        if isinstance(self.clock, VirtualClock):
            self.clock.sleep(self._next - self.clock.now())
        data = readings[:count].tobytes()
        for at in range(0, len(data), 120):
            self._send(b"r", data[at : at + 120])
        if len(beyond):
            reading = int(readings[tuple(beyond[0])])
            self._fail(_RAIL if reading in (0, 2**self.bits - 1) else _LIMIT, beyond[0, 1], reading)

    def _misbehave(self) -> None:
        faults, progress = self.faults, self._progress()
        if faults.strikes("disconnect", progress):
            self._rest(self._safe)  # as its watchdog would, once this thread has gone with the port
            self._gone_at = time.monotonic() + _DRAINING
        if faults.strikes(("timeout", "late_reply"), progress):
            self._silent_until = time.monotonic() + faults.stall
        elif faults.strikes("board_reset", progress):
            self._out[-1] = self._out[-1][: -1 - faults.coin % 8]  # it strikes in the middle of a frame
            self._boot()
        elif faults.coin % 2 and faults.strikes(("lost_frame", "corrupt_frame"), progress):
            self._out[-1] = b"" if faults.name == "lost_frame" else _flipped(self._out[-1], faults.coin)


def _flipped(data: bytes, coin: int) -> bytes:
    at = 1 + coin % (len(data) - 2)
    return data[:at] + bytes([data[at] ^ 1 << coin % 7]) + data[at + 1 :]
