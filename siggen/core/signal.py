"""The input that is designed and played."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array, choice, columns, positive, whole
from siggen.core.shown import Drawn
from siggen.core.waveform import HOLDS, Hold, reconstruct


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Signal(Drawn):
    """Samples of shape (samples, channels) at `rate` Hz; a 1-D array is one channel.

    `hold` is what happens between samples (see `siggen.core.waveform`). `recipe` records, in JSON's
    types, the designer and the arguments that made the signal.

    >>> Signal([0, 1, 1, 0], rate=2)
    Signal(4 samples x 1 channel, 2 Hz, zoh, 0 to 1)
    """

    values: Array
    rate: float
    hold: Hold
    recipe: Mapping[str, Any]

    def __init__(
        self, values: ArrayLike, rate: float, hold: str = "zoh", recipe: Mapping[str, Any] | None = None
    ) -> None:
        vars(self).update(
            values=columns(values, "The signal"),
            rate=positive(rate, "The rate", "Hz"),
            hold=choice(hold, "hold", HOLDS),
            recipe=dict(recipe or {}),
        )

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return (
            f"Signal({len(self)} samples x {self.channels} channel{'s' * (self.channels > 1)}, "
            f"{self.rate:g} Hz, {self.hold}, {self.values.min():.4g} to {self.values.max():.4g})"
        )

    @property
    def channels(self) -> int:
        return self.values.shape[1]

    @property
    def duration(self) -> float:
        """Seconds from the first sample to the end of the last one's interval."""
        return len(self) / self.rate

    def waveform(self, factor: int) -> Array:
        """The input at `factor` even instants a sample: shape (samples * factor, channels)."""
        return reconstruct(self.values, self.hold, whole(factor, "The oversampling factor"))

    def repeated(self, periods: int) -> Signal:
        """The signal `periods` times over."""
        periods = whole(periods, "periods")
        recipe = {**self.recipe, "periods": periods * self.recipe.get("periods", 1)}
        return Signal(np.tile(self.values, (periods, 1)), self.rate, self.hold, recipe)
