"""What a bench asks of any signal that is designed for it."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from siggen import design, workflow
from siggen.core.errors import InputError
from siggen.core.limits import Limits
from siggen.workflow._design import narrowed


@contextlib.contextmanager
def opened(bench: Any) -> Iterator[Any]:
    """An open bench as it is, or the one that a name or a file stands for, closed afterwards."""
    if isinstance(bench, str | os.PathLike):
        with workflow.connect(bench) as connected:
            yield connected
    else:
        yield bench


def new_folder(kind: str) -> Path:
    """A name under runs/ that holds the date and the time."""
    stem = time.strftime(f"{kind}-%Y%m%d-%H%M%S")
    return next(
        path for i in range(1, 10**6) if not (path := Path("runs", stem + f"-{i}" * (i > 1))).exists()
    )


def input_limits(bench: Any, amplitude: Any, options: dict[str, Any]) -> Limits:
    """The bench's limits, narrowed to `amplitude` and by the further ones in `options`, which lose those."""
    own = bench.limits
    asked = own if amplitude is None else Limits.of(amplitude)
    if (
        asked.channels not in (1, len(bench.rest))
        or (asked.low < own.low).any()
        or (asked.high > own.high).any()
    ):
        raise InputError(
            f"The limits {asked.low} to {asked.high} are not within the bench's {own.low} to {own.high}; "
            "narrow them, or leave them out."
        )
    if (bench.rest < asked.low).any() or (bench.rest > asked.high).any():
        raise InputError(
            f"The bench rests at {bench.rest}, outside the limits {asked.low} to {asked.high}; widen them."
        )
    limits = narrowed(Limits(**own.to_dict() | asked.to_dict() | {"unit": own.unit}), options)
    return Limits(**limits.to_dict() | {"low": np.broadcast_to(limits.low, len(bench.rest))})


def layout(bench: Any, samples: int, rate: float, band: Any = None) -> dict[str, Any]:
    """The operating point, and a band where the user asks for one or the instruments pass no DC."""
    low, high = bench.band
    if band is None and low > 0:
        band = (low, min(high, 0.4 * rate))
        if band[1] < low + rate / samples:
            raise InputError(
                f"The bench passes nothing below {low:g} Hz, which leaves no band at a rate of {rate:g} Hz; "
                "raise the rate."
            )
    return {"band": band, "operating_point": bench.rest if band or bench.rest.any() else None}


def output_room(bench: Any, asked: Any = None) -> tuple[Any, Any] | None:
    """The range of the outputs: the one `asked` for, within that at which the bench trips."""
    spans = [
        span
        for span in (bench.output_limits, asked and (Limits.of(asked).low, Limits.of(asked).high))
        if span
    ]
    if not spans:
        return None
    lows, highs = (np.broadcast_arrays(*ends) for ends in zip(*spans, strict=True))
    return np.max(lows, axis=0), np.min(highs, axis=0)


def kept_inside(room: tuple[Any, Any] | None, noise: Any = 0.0) -> list[Any]:
    """What keeps predicted outputs in their `room`, with a margin for noise and for the model's own error."""
    if room is None:
        return []
    # An open side is put far away, in units of the other.
    ends = np.array(room)
    far = 10 * np.where(np.isfinite(ends), np.abs(ends), 0).max(axis=0) + 1e9 * np.isinf(ends).all(axis=0)
    low, high = np.maximum(ends[0], -far), np.minimum(ends[1], far)
    margin = 0.03 * np.minimum(high - low, 2 * np.abs(ends).max(axis=0).clip(max=far / 10)) + 5 * noise
    if (high - low <= 2 * margin).any():
        raise InputError(
            f"The output's limits {low} to {high} leave no room above its noise of {noise}; widen them."
        )
    return [design.Keep(low + margin, high - margin)]
