"""A pyvisa resource whose every exchange ends, by a deadline, in its answer or in a named fault."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from siggen.core.errors import InputError
from siggen.instruments import _scpi
from siggen.instruments._device import Fault, Host

_CHUNK = 2**20
_LOOK = "check its power, cable and address"
_SLOWEST = 1e5  # bytes a second that an upload is given


class Link:
    """Lines and blocks to and from `address`, with `timeout` seconds for each reply.

    An exchange that fails or is interrupted leaves the link out of step, for a late reply would answer the
    next query. The next exchange therefore opens it afresh. `options` are attributes of the pyvisa resource.
    """

    def __init__(
        self, address: str, host: Host, timeout: float = 5.0, library: str = "@py", **options: Any
    ) -> None:
        self.address, self.host, self.timeout = address, host, timeout
        self.pause = 0.0  # seconds between commands, for instruments that need them
        self.boot = 0.0  # seconds that a board takes to restart when its port is opened
        self._library = library
        self._options: dict[str, Any] = {
            "read_termination": "\n",
            "write_termination": "\n",
            "encoding": "latin-1",
        } | options
        self._resource: Any = None
        self._socket: socket.socket | None = None
        self._last = ("", "")

    def open(self) -> None:
        import pyvisa

        try:
            pyvisa.rname.parse_resource_name(self.address)
            manager = pyvisa.ResourceManager(self._library)
        except (ValueError, OSError) as error:
            raise InputError(
                f"Cannot use the VISA address {self.address!r}: {error}. "
                "It should look like TCPIP::192.168.1.20::5025::SOCKET."
            ) from None
        wait = int(1000 * self.timeout)
        try:
            self._resource = manager.open_resource(
                self.address, open_timeout=wait, timeout=wait, **self._options
            )
        except Exception as error:  # pyvisa-py raises plain Exception when a connection times out
            raise Fault("disconnect", f"cannot open {self.address}: {error}; {_LOOK}.") from error
        session = getattr(manager.visalib, "sessions", {}).get(self._resource.session)
        if isinstance(getattr(session, "interface", None), socket.socket) and session is not None:
            # pyvisa-py offers neither, and each write then waits 40 ms and each read takes 4 kB.
            self._socket, session.max_recv_size = session.interface, _CHUNK
            with suppress(OSError):
                session.interface.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.boot:
            self.host.clock.sleep(self.boot)
            with self._exchange("to start"):  # whatever it said meanwhile would answer the first query
                self._resource.read_bytes(self._resource.bytes_in_buffer)

    def close(self) -> None:
        resource, stream, self._resource, self._socket = self._resource, self._socket, None, None
        if stream is not None:
            with suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)
        if resource is not None:
            with suppress(Exception):
                resource.close()

    def write(self, command: str) -> None:
        with self._exchange(command):
            self._resource.write(command)
        self._log(command)

    def query(self, command: str) -> str:
        with self._exchange(command):
            reply = self._resource.query(command).strip()
        self._log(command, f" -> {reply[:200]}")
        return reply

    def upload(self, command: str, payload: bytes) -> None:
        """Send `command`, the bytes of `payload` and the end of the line as one message."""
        message = b"".join((command.encode(), payload, b"\n"))
        seconds = self.timeout + len(message) / _SLOWEST
        with self._exchange(command):
            if stream := self._socket:  # pyvisa-py would send 4 kB at a time, and wait for ever
                stream.settimeout(seconds)
                stream.sendall(message)
                stream.settimeout(None)
            else:
                _within(seconds, self._resource.write_raw, message)
        self._log(command, f"<{len(payload)} bytes>")

    def download(
        self, command: str, ending: bytes = b"\n", length: Callable[..., int] = _scpi.block_length
    ) -> bytes:
        """The payload of the block that answers `command`. ``length(read)`` parses what precedes it."""
        with self._exchange(command):
            resource = self._resource
            resource.write(command)
            resource.read_termination = None  # payloads hold line feeds, and stopping at each is slow
            count = length(resource.read_bytes)
            with self._exchange(command, "short_block", f"announced {count} bytes and sent fewer"):
                payload = resource.read_bytes(count, chunk_size=_CHUNK)
                tail = resource.read_bytes(len(ending))
            if tail != ending:
                raise Fault(
                    "corrupt_block", f"the {count} bytes from {self.address} are followed by {tail!r}."
                )
            resource.read_termination = self._options["read_termination"]
        self._log(command, f" -> <{count} bytes>")
        return payload

    @contextmanager
    def _exchange(self, command: str, name: str = "timeout", silence: str = "") -> Iterator[None]:
        from pyvisa import constants, errors

        if self._resource is None:
            self.open()
        if self.pause:
            self.host.clock.sleep(self.pause)
        try:
            yield
        except BaseException as error:
            gone = self._hung_up()
            self.close()
            if not isinstance(error, errors.Error | OSError):
                raise
            late = (
                isinstance(error, TimeoutError) or getattr(error, "error_code", 0) == constants.VI_ERROR_TMO
            )
            self._log(command, f" failed: {error}")
            if gone or not late:
                cause = "it closed the connection" if late else str(error)
                raise Fault("disconnect", f"lost {self.address} at {command!r}: {cause}; {_LOOK}.") from error
            silence = silence or f"gave no reply, or a late reply, within {self.timeout:g} s"
            raise Fault(name, f"asked {command!r}, {self.address} {silence}.") from error

    def _hung_up(self) -> bool:
        """To pyvisa-py a peer that closed the socket looks like a timeout."""
        if self._socket is None:
            return False
        try:
            self._socket.setblocking(False)
            return self._socket.recv(1, socket.MSG_PEEK) == b""
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def _log(self, command: str, outcome: str = "") -> None:
        if (command, outcome) != self._last:  # polling would fill the transcript
            self.host.log(f"{self.address} {command}{outcome}")
        self._last = (command, outcome)


def _within(seconds: float, action: Callable[[bytes], object], message: bytes) -> None:
    """A write may ignore pyvisa's timeout when the peer stops reading, so a thread makes it."""
    failures: list[Exception] = []

    def attempt() -> None:
        try:
            action(message)
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(seconds)
    if thread.is_alive():
        raise TimeoutError(f"the upload stalled for {seconds:.3g} s")
    if failures:
        raise failures[0]
