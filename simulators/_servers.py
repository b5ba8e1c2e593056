"""Carry a simulated device's bytes over a loopback socket or a pseudo-terminal."""

import os
import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Protocol

from siggen.core.errors import InputError
from siggen.simulators._scpi import HangUp

_TICK = 0.005  # seconds between the calls that let a device with a clock get on


class Talks(Protocol):
    def receive(self, data: bytes) -> Iterator[bytes]:
        """Take `data`, which is empty if only time has passed, and yield what is to be sent."""


class SocketServer:
    """Serves each connection to a loopback port with a new ``connect()``. Port 0 picks a free one."""

    def __init__(self, connect: Callable[[], Talks], port: int = 0, ticks: bool = False) -> None:
        try:
            self._listener = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            raise InputError(f"Cannot serve on port {port}: {error}; choose another.") from None
        self.port = self._listener.getsockname()[1]
        self.address = f"TCPIP::127.0.0.1::{self.port}::SOCKET"
        self.url = f"socket://127.0.0.1:{self.port}"
        self._connect, self._wait = connect, _TICK if ticks else 0.5
        self._closed = False
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._closed = True
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # which wakes `accept`
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        session = self._connect()
        with connection, suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                while not self._closed:
                    ready = select.select([connection], [], [], self._wait)[0]
                    data = connection.recv(2**20) if ready else b""
                    if ready and not data:
                        return
                    for reply in session.receive(data):
                        connection.sendall(reply)
            except HangUp as last_words:
                connection.sendall(last_words.args[0])


class PtyServer:
    """Serves one session on a pseudo-terminal, whose name is `url`. POSIX only."""

    def __init__(self, session: Talks) -> None:
        import tty

        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.url = os.ttyname(self._slave)
        self._closed = False
        threading.Thread(target=self._serve, args=(session,), daemon=True).start()

    def close(self) -> None:
        """The name stays taken until now, so that a client which reconnects cannot reach another terminal."""
        self._closed = True
        os.close(self._slave)

    def _serve(self, session: Talks) -> None:
        unsent = b""
        try:
            with suppress(HangUp, OSError):
                while not self._closed:
                    ready, room, _ = select.select([self._master], [self._master] * bool(unsent), [], _TICK)
                    if room:
                        unsent = unsent[os.write(self._master, unsent) :]
                    unsent += b"".join(session.receive(os.read(self._master, 2**16) if ready else b""))
        finally:
            os.close(self._master)
