"""Input and output on one time grid: what every estimator takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array, choice, columns, positive, whole
from siggen.core.errors import InputError
from siggen.core.shown import Drawn
from siggen.core.waveform import HOLDS, Hold


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Data(Drawn):
    """Inputs `u` and outputs `y`, each of shape (samples, channels), at `rate` Hz.

    ``y[k]`` is measured at time k/rate, as ``u[k]`` starts. NaN in `y` is a missing sample.
    `hold` is the input between samples, or None where that is unknown.

    The keyword arguments are optional:

    - `reference`: the set-point, where the data were taken under feedback.
    - `times`: the true, ascending sample times in seconds, where they are uneven; `rate` is then nominal.
    - `period`: the number of samples after which `u` repeats exactly.
    - `aligned`: false where `y` lags `u` by an unknown delay of the instruments.
    - `inputs`, `outputs`: the channels' names. `units` maps a name to its unit.
    - `notes`: sentences that say what was done to the data, which fits pass on.

    >>> Data([0, 1, 1, 1], [0, 0, 0.5, 0.75], rate=10)[1:]
    Data(3 samples at 10 Hz, u -> y)
    """

    u: Array
    y: Array
    rate: float
    hold: Hold | None
    reference: Array | None
    times: Array | None
    period: int | None
    aligned: bool
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    units: Mapping[str, str]
    notes: tuple[str, ...]

    def __init__(
        self,
        u: ArrayLike,
        y: ArrayLike,
        rate: float,
        hold: str | None = None,
        *,
        reference: ArrayLike | None = None,
        times: ArrayLike | None = None,
        period: int | None = None,
        aligned: bool = True,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        units: Mapping[str, str] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        u, y = columns(u, "u"), columns(y, "y", missing=True)
        reference = None if reference is None else columns(reference, "reference")
        times = None if times is None else _ascending(times)
        for name, other in (("y", y), ("reference", reference), ("times", times)):
            if other is not None and len(other) != len(u):
                raise InputError(
                    f"u has {len(u)} samples and {name} has {len(other)}; give both one row a sample."
                )
        vars(self).update(
            u=u,
            y=y,
            rate=positive(rate, "The rate", "Hz"),
            hold=None if hold is None else choice(hold, "hold", HOLDS),
            reference=reference,
            times=times,
            period=None if period is None else whole(period, "period"),
            aligned=bool(aligned),
            inputs=_names(inputs, "u", u.shape[1]),
            outputs=_names(outputs, "y", y.shape[1]),
            units=dict(units or {}),
            notes=tuple(notes),
        )

    def __len__(self) -> int:
        return len(self.u)

    def __repr__(self) -> str:
        wiring = f"{', '.join(self.inputs)} -> {', '.join(self.outputs)}"
        return f"Data({len(self)} samples at {self.rate:g} Hz, {wiring})"

    def __getitem__(self, rows: slice) -> Data:
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise InputError(f"Data cannot be indexed by {rows!r}; take a stretch, as in data[100:200].")
        arrays = {name: getattr(self, name) for name in ("u", "y", "reference", "times")}
        cut = {name: array[rows] for name, array in arrays.items() if array is not None}
        return self.replace(**cut, period=self.period if len(cut["u"]) >= (self.period or 0) else None)

    @property
    def t(self) -> Array:
        """The time of each sample in seconds."""
        return np.arange(len(self)) / self.rate if self.times is None else self.times

    def replace(self, **changes: Any) -> Data:
        """A copy with some fields changed."""
        return Data(**{**vars(self), **changes})


def _ascending(times: ArrayLike) -> Array:
    seconds = columns(times, "times")[:, 0]
    stalls = np.flatnonzero(np.diff(seconds) <= 0)
    if len(stalls):
        k = stalls[0]
        raise InputError(
            f"times goes from {seconds[k]:g} s to {seconds[k + 1]:g} s at sample {k + 1}; it must ascend."
        )
    return seconds


def _names(given: Sequence[str] | None, letter: str, count: int) -> tuple[str, ...]:
    if given is None:
        return (letter,) if count == 1 else tuple(f"{letter}{i + 1}" for i in range(count))
    names = (given,) if isinstance(given, str) else tuple(given)
    if len(names) != count:
        raise InputError(f"{letter} has {count} channels and {len(names)} names; give one name each.")
    return names
