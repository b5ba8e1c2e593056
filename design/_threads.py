"""Run compiled code on several cores: it releases Python's lock."""

import operator
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from siggen.core.checks import Array

T = TypeVar("T")
R = TypeVar("R")


def each(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` of every item, in their order."""
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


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
