"""A pyserial port that carries numbered frames, and names what goes wrong with them."""

import struct
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from siggen.instruments._device import Fault, Host
from siggen.instruments._frames import Decoder, Frame, Kind

_UNPLUGGED: tuple[type[Exception], ...] = (OSError,)
if sys.platform != "win32":
    import termios

    _UNPLUGGED += (termios.error,)

_BOOT = 3.0  # seconds; opening the port restarts many boards
_RETRY = 0.25
_FAULTS = {
    1: ("watchdog", "heard nothing from this computer for too long"),
    2: ("output_limit", "read code {reading} on input {channel}, past its limit"),
    3: ("underrun", "ran out of samples, for this computer fell behind"),
    4: ("lost_frame", "missed a frame"),
    5: ("corrupt_frame", "received a damaged frame"),
    6: ("overrun", "could not send its readings fast enough"),
    7: ("refused", "was sent a command that it cannot follow"),
    8: ("railed_sensor", "read code {reading} on input {channel}, the end of its range"),
}


class Port:
    """Frames to and from the board at `name`. A thread pings it every `heartbeat` seconds."""

    def __init__(self, name: str, baud: int, host: Host, timeout: float, heartbeat: float) -> None:
        self.name, self.baud, self.host, self.timeout = name, baud, host, timeout
        self._heartbeat = heartbeat
        self._serial: Any = None
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._arrived: deque[Frame | None] = deque()
        self._decoder = Decoder()
        self._sent = self._expected = 0

    def send(self, kind: Kind, payload: bytes = b"") -> None:
        with self._lock, self._translating():
            self._sent += 1
            self._serial.write(Frame(kind, self._sent, payload).encode())
        if kind not in (Kind.DATA, Kind.PING):
            self.host.log(f"{self.name} {kind.name} {payload.hex()}".strip())

    def receive(self) -> Iterator[Frame]:
        """The frames that have arrived, after a short wait if there are none."""
        self._read()
        while self._arrived:
            frame = self._arrived.popleft()
            if frame is None and not self._boot_follows():
                raise Fault("corrupt_frame", f"a frame from {self.name} failed its checksum.")
            if frame is None or frame.kind == Kind.BOOT:
                raise Fault("board_reset", f"the board on {self.name} restarted; check its power.")
            if frame.number != self._expected:
                raise Fault(
                    "lost_frame", f"{self.name} sent frame {frame.number} in place of {self._expected}."
                )
            self._expected = (frame.number + 1) % 256
            if frame.kind == Kind.FAULT:
                code, channel, reading = struct.unpack("<BBH", frame.payload.ljust(4, b"\0")[:4])
                name, what = _FAULTS.get(code, ("board_fault", f"reports fault {code}"))
                what = what.format(channel=channel + 1, reading=reading)
                raise Fault(name, f"the board on {self.name} {what}, and fell to the safe level.")
            yield frame

    def command(self, kind: Kind, payload: bytes = b"") -> None:
        """Send a frame and wait until it is acknowledged. Readings that come before that are dropped."""
        self.send(kind, payload)
        deadline = time.monotonic() + self.timeout
        while not any(frame.kind == Kind.ACK and frame.payload == kind for frame in self.receive()):
            if time.monotonic() > deadline:
                raise self.silence()

    def insist(self, kind: Kind, reply: Kind) -> Frame:
        """Send HELLO or STOP until it is answered, passing over all else. Both restart the numbering."""
        deadline = time.monotonic() + self.timeout + (_BOOT if self._serial is None else 0)
        if self._serial is None:
            self._open()
        with self._translating():
            self._serial.reset_input_buffer()
        self._arrived.clear()
        while time.monotonic() < deadline:
            self.send(kind)
            for frame in self._sound_frames():
                if frame.kind == reply and (reply != Kind.ACK or frame.payload == kind):
                    self._expected = (frame.number + 1) % 256
                    return frame
        raise self.silence()

    def silence(self) -> Fault:
        return Fault(
            "timeout", f"the board on {self.name} gave no reply, or a late reply, within {self.timeout:g} s."
        )

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            port, self._serial = self._serial, None
        if port is not None:
            with suppress(*_UNPLUGGED):
                port.close()

    def _open(self) -> None:
        import serial

        try:
            self._serial = serial.serial_for_url(self.name, self.baud, timeout=0, write_timeout=self.timeout)
        except (OSError, ValueError) as error:
            raise Fault(
                "disconnect", f"cannot open {self.name}: {error}. `siggen devices` lists ports."
            ) from error
        self._closed = threading.Event()
        threading.Thread(target=self._ping, args=(self._closed,), daemon=True).start()

    def _ping(self, closed: threading.Event) -> None:
        with suppress(Fault):  # the next command meets the same fault, and reports it
            while not closed.wait(self._heartbeat):
                self.send(Kind.PING)

    def _boot_follows(self) -> bool:
        """Whether the next sound frame tells of a restart, which then cut the damaged one short."""
        frame = next(self._sound_frames(), None)
        return frame is not None and frame.kind == Kind.BOOT

    def _sound_frames(self) -> Iterator[Frame]:
        """The undamaged frames that arrive within `_RETRY` seconds, whatever their numbers."""
        deadline = time.monotonic() + _RETRY
        while self._arrived or time.monotonic() < deadline:
            self._read()
            if self._arrived and (frame := self._arrived.popleft()):
                yield frame

    def _read(self) -> None:
        if not self._arrived:
            with self._translating():
                data = self._serial.read(65536)
            self._arrived.extend(self._decoder.feed(data))
            if not data:
                time.sleep(0.001)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        import serial

        if self._serial is None:
            raise Fault("disconnect", f"lost {self.name}.")
        try:
            yield
        except serial.SerialTimeoutException as error:
            raise self.silence() from error
        except _UNPLUGGED as error:
            self.close()
            raise Fault("disconnect", f"lost {self.name}: {error}") from error
