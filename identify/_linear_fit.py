"""The result of every linear family."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from siggen import models, plots
from siggen.core.checks import Array, columns, whole
from siggen.core.data import Data
from siggen.identify._fit import Band, restored, stored
from siggen.identify._linear_start import started
from siggen.identify._sampled_fit import SampledFit
from siggen.models._linear import Linear, tracked
from siggen.models._system import System

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from siggen.identify._frequency import FrequencyResponse

DIVERGES = "The model is unstable, so its free run diverges; if the plant is stable, try other orders."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearFit(SampledFit):
    """A fitted linear model. `first` is the first output that it was fitted to.

    `operating` is each input's mean where the record lies to one side of zero, and else zero. At rest, the
    input has long been there or at zero, whichever explains `first` better. A drift is counted from the first
    sample of whatever is simulated; a warm-up finds its level.
    """

    model: Linear
    operating: Array
    first: Array

    def poles(self, level: float = 0.95) -> Band:
        """The poles in z, or in rad/s for `tf`, slowest first. Those of pure delays are left out."""
        return self._roots(self.model.poles, level)

    def zeros(self, output: int = 0, source: int = 0, level: float = 0.95) -> Band:
        """The zeros from input number `source` to output number `output`, counted from 0."""
        pair = (
            whole(output, "output", 0, len(self.outputs) - 1),
            whole(source, "source", 0, len(self.inputs) - 1),
        )
        return self._roots(lambda theta: np.roots(self.model.transfer(theta, *pair)[0]), level)

    def gain(self, level: float = 0.95) -> Band:
        """The steady-state gain: a number, or (outputs, inputs) with several of either."""
        return self.band_of(lambda theta: _plain(self.model.response(theta, np.zeros(1)).real)[0], level)

    def step(self, samples: int | None = None, level: float = 0.95) -> Band:
        """The response to a unit step at sample 0 until it settles: (samples, [outputs, inputs])."""
        if samples is None:
            lags = max(delay + len(part) for delay, part in self.system.U)
            samples = int(min(1.2 * lags + 10 + 5 / max(1 - self.radius, 1e-9), max(self.samples, 2 * lags)))
        count = whole(samples, "samples", 1, 10**7)

        def respond(theta: Array) -> Array:
            system = self.model.system(
                np.where(np.arange(len(theta)) < len(self.model.coefficients), theta, 0.0)
            )
            steps = np.ones((count + system.ahead, 1, 1)) * np.eye(len(self.inputs))
            rest = np.zeros(len(self.inputs)), np.zeros(len(system.constant))
            return _plain(
                system.run(np.stack([system.forcing(u, *rest) for u in steps.swapaxes(0, 1)], axis=2))
            )

        return self.band_of(respond, level)

    def response(self, frequencies: ArrayLike, level: float = 0.95) -> Band:
        """The complex frequency response at `frequencies` in Hz: (frequencies, [outputs, inputs])."""
        hertz = columns(np.atleast_1d(frequencies), "frequencies")[:, 0]
        return self.band_of(lambda theta: _plain(self.model.response(theta, hertz)), level)

    def to_scipy(self, continuous: bool | None = None, pade: int = 5) -> Any:
        """The plant, without offset and noise model, as a ``scipy.signal`` system.

        It is in continuous time for `tf`, or with `continuous`, which assumes that the input was held.
        A dead time then becomes a Padé fraction of order `pade`.
        """
        from siggen.identify._handover import to_scipy

        return to_scipy(self.model, self.theta, continuous, pade)

    def to_control(self, continuous: bool | None = None, pade: int = 5) -> Any:
        """The same as `to_scipy`, for python-control, which must be installed."""
        from siggen.identify._handover import to_control

        return to_control(self.model, self.theta, continuous, pade, self.inputs, self.outputs)

    def plot_bode(self, measured: FrequencyResponse | None = None, path: str | Path | None = None) -> Figure:
        """Gain and phase with their 95% band, over a `measured` frequency response if one is given."""
        hertz = np.geomspace(self.rate / max(self.samples, 100), 0.499 * self.rate, 400)
        band, shape = self.response(hertz), (-1, len(self.outputs), len(self.inputs))
        curves = [
            plots.Response(self.label, hertz, band.value.reshape(shape), band.width.reshape(shape) / 2**0.5)
        ]
        return plots.saved(
            plots.bode([*([measured.curve()] if measured else []), *curves], self.inputs, self.outputs), path
        )

    def plot_step(self, samples: int | None = None, path: str | Path | None = None) -> Figure:
        """The step response with its 95% band."""
        band, shape = self.step(samples), (-1, len(self.outputs), len(self.inputs))
        t = np.arange(len(band.value)) / self.rate
        return plots.saved(
            plots.steps(t, band.value.reshape(shape), band.width.reshape(shape), self.inputs, self.outputs),
            path,
        )

    def plot_poles(self, path: str | Path | None = None) -> Figure:
        """The poles, and the zeros from the first input to the first output, each within a 95% circle."""
        poles, zeros = self.poles(), self.zeros()
        return plots.saved(
            plots.roots(poles.value, poles.width, zeros.value, zeros.width, self.model.continuous), path
        )

    @cached_property
    def notes(self) -> tuple[str, ...]:
        unstable = bool(self.data) and grows(self.radius, sum(map(len, self.data)))
        return (*super().notes, *[DIVERGES] * unstable)

    def warmup(self, samples: int) -> int:
        lags = max(len(self.system.P), *(delay + len(part) for delay, part in self.system.U))
        return min(max(20, lags + 2 * self.system.ahead), samples // 4)

    def to_record(self) -> dict[str, Any]:
        return super().to_record() | {"structure": stored(self.model)}

    @classmethod
    def _restore(cls, values: dict[str, Any], model: Any) -> Self:
        kinds = "Polynomial", "StateSpace", "Continuous"
        return cls(model=restored(values.pop("structure"), models, kinds), **values)

    @cached_property
    def system(self) -> System:
        """The difference equations with the estimates in them."""
        return self.model.system(self.theta)

    @cached_property
    def radius(self) -> float:
        """The factor by which the slowest transient shrinks, or grows, in one sample."""
        return self.model.radius(self.theta)

    def _noise_order(self) -> int:
        return int(np.count_nonzero(self.system.P[1:, -1]) + np.count_nonzero(self.system.E[1:, :, -1]))

    def _neighbours(self) -> Iterable[Self]:
        return () if self.white else (replace(self, theta=self.theta + move) for move in 1e-3 * self._moves)

    def _delayed(self) -> bool:
        return bool(np.min(self.orders.get("nk", 0)))

    def _free_run(self, data: Data, warmup: int) -> Array:
        forcing, level = started(self, data, warmup)
        return self.system.run(forcing) + level

    def _ahead(self, data: Data, steps: int, warmup: int) -> Array:
        forcing, level = started(self, data, warmup)
        return self.system.predict(forcing, data.y - level, steps) + level

    def _roots(self, find: Any, level: float) -> Band:
        roots = find(self.theta).astype(complex)
        roots = roots[np.argsort(-roots.real if self.model.continuous else -np.abs(roots), kind="stable")]
        return self.band_of(tracked(find, roots), level)


def grows(radius: float, samples: int) -> bool:
    """Whether a transient of this `radius` grows nearly e-fold, or more, within so many `samples`."""
    return radius > 1 + 0.9 / samples


def _plain(values: Array) -> Array:
    """(n, outputs, inputs) without the last two axes where there is one of each."""
    return values[:, 0, 0] if values.shape[1:] == (1, 1) else values
