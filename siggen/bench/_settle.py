"""Wait at a constant input until the plant's outputs have stopped moving."""

from collections.abc import Callable

import numpy as np

from siggen.bench._setup import Settle
from siggen.core import progress
from siggen.core.checks import Array
from siggen.instruments import Fault

_BLOCKS = 4
_WINDOWS = 40  # that are waited for, unless the bench file gives a timeout


def settle(listen: Callable[[], Array], seconds: float, options: Settle) -> Array:
    """Call `listen`, which records `seconds` of outputs, until they are steady. Returns all that it heard."""
    heard = listen()
    elapsed, timeout = seconds, options.timeout or _WINDOWS * seconds
    while not is_steady(heard, options.tolerance):
        if elapsed >= timeout:
            raise Fault(
                "unsettled",
                f"the output still moves after {elapsed:.4g} s at the resting input; "
                "raise timeout or tolerance under [settle] in the bench file.",
            )
        progress.report("Waiting for the plant to settle", elapsed / timeout)
        heard, elapsed = np.concatenate([heard, listen()]), elapsed + seconds
    return heard


def is_steady(y: Array, tolerance: float | None = None) -> bool:
    """Whether the last third of `y` stays within `tolerance`, neither drifting nor ringing beyond its noise.

    The default tolerance is 1% of all that the output has moved. A lag gets there after 7 time constants.

    >>> t = np.arange(100)[:, None]
    >>> is_steady(1 - np.exp(-t / 10)), is_steady(1 - np.exp(-t / 100))
    (True, False)
    """
    recent = y[-max(len(y) // 3, 2 * _BLOCKS) :]
    noise = np.diff(recent, 3, axis=0).std(axis=0) / np.sqrt(20)
    allowed = 0.01 * np.ptp(y, axis=0) if tolerance is None else tolerance
    drift = np.ptp([block.mean(axis=0) for block in np.array_split(recent, _BLOCKS)], axis=0)
    calm = drift <= np.maximum(allowed, 4 * noise * np.sqrt(_BLOCKS / len(recent)))
    return bool((calm & (recent.std(axis=0) <= np.maximum(allowed / 2, 1.5 * noise))).all())
