"""Make Ctrl-C, SIGTERM and the interpreter's exit pass through the code that leaves a bench safe."""

import atexit
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_FATAL = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
_open: list[Callable[[], None]] = []
terminating = threading.Event()
"""Set once the process has been told to end, for a bench that plays in another thread."""


def _terminate(number: int, frame: Any) -> None:
    terminating.set()
    raise SystemExit(128 + number)


def _swap(numbers: Sequence[int], old: Any, new: Any) -> None:
    if threading.current_thread() is threading.main_thread():
        for number in numbers:
            if signal.getsignal(number) == old:
                signal.signal(number, new)


@contextmanager
def guarding(close: Callable[[], None]) -> Iterator[None]:
    """Call `close` at exit, and turn signals that would kill the process outright into `SystemExit`."""
    if not _open:
        terminating.clear()
    _open.append(close)
    atexit.register(close)
    _swap(_FATAL, signal.SIG_DFL, _terminate)
    try:
        yield
    finally:
        _open.remove(close)
        atexit.unregister(close)
        if not _open:
            _swap(_FATAL, _terminate, signal.SIG_DFL)


@contextmanager
def shielded() -> Iterator[list[int]]:
    """Hold back Ctrl-C and its kin while the output is made safe. Those in the list are raised afterwards."""
    held_back: list[int] = []

    def hold(number: int, frame: Any) -> None:
        held_back.append(number)

    handlers = (([signal.SIGINT], signal.default_int_handler), (_FATAL, _terminate))
    for numbers, handler in handlers:
        _swap(numbers, handler, hold)
    try:
        yield held_back
    finally:
        for numbers, handler in handlers:
            _swap(numbers, hold, handler)
    for number in held_back:
        signal.raise_signal(number)
