"""What all fits of a dynamic model share, linear or not."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np

from siggen import identify, plots
from siggen.core.checks import Array, whole
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.identify._fit import Fit
from siggen.identify._residuals import ResidualTests, examine
from siggen.identify._validation import EXAMINED, Validation, validate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Experiments: TypeAlias = Data | Sequence[Data]
MOST_SLOPES = 10**7  # samples times outputs times parameters, in the tests of residuals


def experiments(data: Experiments) -> tuple[Data, ...]:
    """One experiment or several as a tuple, checked to have the same channels."""
    found = tuple(data) if isinstance(data, Sequence) else (data,)
    if not found or not all(isinstance(one, Data) for one in found):
        raise InputError(
            f"A fit cannot take this {type(data).__name__}; give Data(u, y, rate), run.data, "
            "or a list of them."
        )
    for one in found[1:]:
        if (one.u.shape[1], one.y.shape[1]) != (found[0].u.shape[1], found[0].y.shape[1]):
            raise InputError(f"{found[0]} and {one} differ in their channels; fit like with like.")
    return found


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DynamicFit(Fit):
    """A fitted `model` from `inputs` to `outputs`. A family supplies `_simulate` and, if it can, `_predict`.

    `data` holds the experiments that it was fitted to; a stored fit has none. `feedback` is true if they
    were found to be under feedback, and None if nobody looked. `white` is true if the standard errors
    assume white residuals, and false if they allow for colour. `ranking` lists, in JSON types, the fits that
    this one was chosen from.
    """

    model: Any
    rate: float
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    data: tuple[Data, ...] = ()
    feedback: bool | None = None
    white: bool = False
    ranking: tuple[dict[str, Any], ...] = ()

    unstored: ClassVar[tuple[str, ...]] = ("model", "data")

    def simulate(self, data: Data, warmup: int = 0) -> Array:
        """A free run on the input of `data`, of the shape of `data.y`.

        Only the first `warmup` outputs are read, to find the initial state; with none, it starts at rest.
        """
        return self._simulate(self._accept(data), whole(warmup, "warmup", 0, len(data)))

    def predict(self, data: Data, steps: int = 1, warmup: int = 0) -> Array:
        """Each output as predicted from the outputs up to `steps` samples before it, and from the input.

        A good prediction says little about the model: a slow output is well predicted by its last value.
        """
        return self._predict(self._accept(data), whole(steps, "steps"), whole(warmup, "warmup", 0, len(data)))

    def residuals(self, data: Data, warmup: int | None = None) -> Array:
        """The errors of the one-step prediction. The first `warmup` samples find the state, and are NaN."""
        warmup = self.warmup(len(data)) if warmup is None else warmup
        errors = data.y - self.predict(data, 1, warmup)
        errors[:warmup] = np.nan
        return errors

    def warmup(self, samples: int) -> int:
        """How many of a record's `samples` are spent on the initial state by default."""
        return min(20, samples // 4)

    def validate(
        self, data: Data, start: int = 0, *, warmup: int | None = None, steps: int = 1
    ) -> Validation:
        """Score the free run and the prediction `steps` ahead on `data` from sample `start`.

        The model runs from the first sample, so its state is carried over to `start`. The first `warmup`
        outputs find the initial state, and are never scored.
        """
        return validate(self, self._accept(data), start, warmup, steps)

    def refit(self, data: Experiments) -> Self:
        """The same structure and orders, fitted to other data."""
        return getattr(identify, self.family)(data, **self.orders, **self.options)

    @cached_property
    def tests(self) -> ResidualTests | None:
        """The tests of the residuals on the data that were fitted; None for a stored fit."""
        if not self.data:
            return None
        most = min(EXAMINED, MOST_SLOPES // (len(self.names) * len(self.outputs) + 1)) // len(self.data)
        parts = [one[: max(most, 1000)] for one in self.data]
        errors = np.vstack([self.residuals(one) for one in parts])
        u, y = np.vstack([one.u for one in parts]), np.vstack([one.y for one in parts])

        @cache
        def slopes() -> list[Array]:
            return [np.vstack(list(map(fit.residuals, parts))) - errors for fit in self._neighbours()]

        return examine(
            errors, u, y, self.inputs, self.outputs, self._noise_order(), self.under_feedback, slopes
        )

    @cached_property
    def under_feedback(self) -> bool:
        """Whether the input that was fitted reacts to the output."""
        from siggen.identify._feedback import feedback

        return (
            bool(self.data) and feedback(self.data, self._delayed())
            if self.feedback is None
            else self.feedback
        )

    @property
    def intervals_hold(self) -> bool:
        """Whether the search converged and the residuals bear out what the standard errors assume."""
        tests = self.tests
        return self.converged and (not tests or (tests.uncorrelated and (tests.white or not self.white)))

    @cached_property
    def notes(self) -> tuple[str, ...]:
        if not self.tests:
            return self.remarks
        passed_on = dict.fromkeys(note for one in self.data for note in one.notes)
        loop = "The data are under feedback: judge this fit by its prediction error, not by its free run."
        return (*passed_on, *self.remarks, *[loop] * self.under_feedback, *self.tests.verdicts(self.white))

    def plot(self, data: Data | None = None, path: str | Path | None = None) -> Figure:
        """Measured against simulated output, by default on the first experiment that was fitted."""
        if data is None and not self.data:
            raise InputError("A stored fit holds no data; pass the data to plot it against.")
        return plots.saved(self.validate(self.data[0] if data is None else data).plot(), path)

    def to_record(self) -> dict[str, Any]:
        return super().to_record() | {"feedback": self.under_feedback}

    def _simulate(self, data: Data, warmup: int) -> Array:
        raise NotImplementedError

    def _predict(self, data: Data, steps: int, warmup: int) -> Array:
        """With no model of the noise, past outputs add nothing to the free run."""
        return self._simulate(data, warmup)

    def _noise_order(self) -> int:
        """The parameters of one output's noise model, which the whiteness test discounts."""
        return 0

    def _neighbours(self) -> Iterable[DynamicFit]:
        """For a fit that ignored the noise's colour, the same with θ moved a little in each direction."""
        return ()

    def _delayed(self) -> bool:
        """Whether the model is known to have no direct path from input to output."""
        return False

    def _accept(self, data: Data) -> Data:
        (data,) = experiments([data])
        if (data.u.shape[1], data.y.shape[1]) != (len(self.inputs), len(self.outputs)):
            raise InputError(
                f"The fit has {len(self.inputs)} inputs and {len(self.outputs)} outputs, and {data} has not; "
                "give it the same channels."
            )
        return data
