"""Keep Python's full garbage collections out of a run.

One stops every thread, for a second and more in a process that has designed with JAX. That is longer than a
board's or a sound card's buffer lasts.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 2**31 - 1
_lock = threading.Lock()
_thresholds: list[tuple[int, int, int]] = []  # a stack, since benches may play in several threads


@contextmanager
def put_off() -> Iterator[None]:
    """Young garbage is still collected, which is quick and keeps a long run's memory flat."""
    with _lock:
        _thresholds.append(gc.get_threshold())
        gc.set_threshold(*_thresholds[-1][:2], _NEVER)
    try:
        yield
    finally:
        with _lock:
            gc.set_threshold(*_thresholds.pop())
