"""What a bench asks of any signal that is designed for it."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from siggen import design, models, workflow
from siggen.core.errors import InputError
from siggen.core.limits import Limits
from siggen.core.run import Run
from siggen.workflow._design import narrowed

_MODEL_ERROR = 0.03  # of the room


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


def default_rate(model: Any, bench: Any) -> float:
    """The rate that suits a built-in plant; for any other there is no guessing."""
    for known in (model, bench.model):
        if getattr(known, "name", None) in models.PLANTS:
            return models.plant(known.name).rate
    raise InputError("The sample rate is not known; give rate in Hz, under [design] in an experiment file.")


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
    each: dict[str, Any] = {"low": np.broadcast_to(limits.low, len(bench.rest))}
    return Limits(**limits.to_dict() | each)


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


def reading_noise(run: Run, fitted: Any) -> Any:
    """The noise of one raw reading of each output, by which a bench trips; a sample averages many of them."""
    raw = run.recording
    if raw is None or raw.rate < 4 * run.signal.rate:
        return fitted
    outputs = [(i, channel) for i, channel in enumerate(raw.channels) if channel.role == "output"]
    bends = [np.diff(channel.values(raw.codes[:100_000, i]), 2) for i, channel in outputs]
    return np.fmax(fitted, np.nanstd(bends, axis=1) / np.sqrt(6))


def kept_inside(room: tuple[Any, Any] | None, noise: Any = 0.0) -> list[Any]:
    """What keeps predicted outputs in their `room`, with a margin for noise and for the model's own error."""
    if room is None:
        return []
    ends = np.array(room)
    size = np.where(np.isfinite(ends), np.abs(ends), 0).max(axis=0)
    margin = _MODEL_ERROR * np.minimum(ends[1] - ends[0], 2 * size) + 5 * noise
    far = np.where(size > 0, 10 * size, 1e9)  # where a side without a limit is put
    low, high = np.clip(ends, -far, far)
    if (high - low <= 2 * margin).any():
        raise InputError(
            f"The output's limits {low} to {high} leave no room above its noise of {noise}; widen them."
        )
    return [design.Keep(low + margin, high - margin)]
