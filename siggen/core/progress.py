"""Progress of long work. The library reports it; the command line, or a script, chooses to listen."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

Listener: TypeAlias = Callable[[str, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("siggen_progress", default=None)


def report(task: str, share: float | None = None) -> None:
    """Say that `share` (0 to 1, or None if unknown) of `task` is done."""
    if listener := _listener.get():
        listener(task, share)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Pass the reports made inside the block to `listener`; None silences them."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
