"""Run compiled code on several cores: it releases Python's lock."""

import functools
import operator
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from siggen.core.checks import Array

T = TypeVar("T")
R = TypeVar("R")

_NAME = "siggen-design"


def each(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`function` of every item, in their order. Within another such call, the cores are taken already."""
    alone = len(items) < 2 or threading.current_thread().name.startswith(_NAME)
    return list((map if alone else _pool(os.getpid()).map)(function, items))


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each `process`, since a forked one inherits no threads."""
    return ThreadPoolExecutor(min(8, os.cpu_count() or 1), _NAME)


def together(*calls: Callable[[], Any]) -> list[Any]:
    """What each of `calls` returns."""
    return each(operator.call, calls)


def in_batches(function: Callable[[Array], Array], points: Array, batch: int) -> Array:
    """`function` of all `points`, called on batches of one size so that it compiles once."""

    def padded(first: int) -> Array:
        own = points[first : first + batch]
        return function(np.resize(own, (batch, *own.shape[1:])))[: len(own)]

    firsts = range(0, len(points), batch)
    return np.concatenate(each(padded, firsts) if len(firsts) > 4 else list(map(padded, firsts)))
