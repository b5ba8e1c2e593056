"""A seeded design is made once: the next unit on the bench gets the same signal without the wait."""

import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy

from siggen import design, models
from siggen.core import cache
from siggen.core.signal import Signal
from siggen.models._jax import float64, program


def remembered(designed: Callable[[], Signal], model: Any, arguments: Any) -> Signal:
    """What is `designed` from `model` and the plain `arguments`, which hold the seed."""
    if (equations := _program(model)) is None:
        return designed()
    folders = [Path(part.__file__ or "").parent for part in (design, models, cache)]
    source = b"".join(path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py")))
    versions = (hashlib.sha256(source).hexdigest(), jax.__version__, np.__version__, scipy.__version__)
    beliefs = (model.name, model.names, model.x0, model.equations.rate, model.prior.points(64))
    with np.printoptions(floatmode="unique", threshold=2**62):
        identity = repr((versions, equations, beliefs, arguments))
    return cache.remembered(identity, designed, pickle.dumps, pickle.loads)


@float64
def _program(model: Any) -> str | None:
    """All that the equations compute, with the constants and tables that they close over."""
    equations = model.equations
    both = jax.jit(lambda *point: (equations.derivative(*point), equations.measure(*point)))
    return program(both.lower(model.x0, np.zeros(model.inputs), np.zeros(len(model.names)), 0.0))
