"""The result of every linear family."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from siggen import models, plots
from siggen.core.checks import Array, choice, columns, whole
from siggen.core.data import Data
from siggen.identify._colour import forecast
from siggen.identify._fit import Band
from siggen.identify._sampled_fit import SampledFit
from siggen.models._linear import Linear
from siggen.models._system import System

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from siggen.identify._frequency import FrequencyResponse

MOST_KICKS = 200  # samples of a warm-up in which the unknown past may still act
MOST_WARMUP = 5000  # samples of a warm-up that are used to find the state
DIVERGES = "The model is unstable, so its free run diverges; if the plant is stable, try other orders."


class _Start(NamedTuple):
    """A record as the model sees it: the forcing from the initial state, and the outputs' resting `level`."""

    system: System
    forcing: Array
    level: Array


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
            lags = max(delay + len(part) for delay, part in self._system.U)
            samples = int(min(1.2 * lags + 10 + 5 / max(1 - self._radius, 1e-9), max(self.samples, 2 * lags)))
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
        unstable = bool(self.data) and self._radius > 1 + 0.9 / sum(map(len, self.data))
        return (*super().notes, *[DIVERGES] * unstable)

    def warmup(self, samples: int) -> int:
        lags = max(len(self._system.P), *(delay + len(part) for delay, part in self._system.U))
        return min(max(20, lags + 2 * self._system.ahead), samples // 4)

    def to_record(self) -> dict[str, Any]:
        def listed(value: Any) -> Any:
            return [listed(item) for item in value] if isinstance(value, tuple) else value

        structure = {name: listed(value) for name, value in asdict(self.model).items()}
        return super().to_record() | {"structure": {"kind": type(self.model).__name__, **structure}}

    @classmethod
    def _restore(cls, values: dict[str, Any], model: Any) -> Self:
        structure = {k: tuple(v) if isinstance(v, list) else v for k, v in values.pop("structure").items()}
        kind = choice(structure.pop("kind"), "linear structure", ("Polynomial", "StateSpace", "Continuous"))
        return cls(model=getattr(models, kind)(**structure), **values)

    @cached_property
    def _system(self) -> System:
        return self.model.system(self.theta)

    @cached_property
    def _radius(self) -> float:
        return self.model.radius(self.theta)

    def _noise_order(self) -> int:
        return int(np.count_nonzero(self._system.P[1:, -1]) + np.count_nonzero(self._system.E[1:, :, -1]))

    def _neighbours(self) -> Iterable[Self]:
        return () if self.white else (replace(self, theta=self.theta + move) for move in 1e-3 * self._moves)

    def _delayed(self) -> bool:
        return bool(np.min(self.orders.get("nk", 0)))

    def _free_run(self, data: Data, warmup: int) -> Array:
        system, forcing, level = self._start(data, warmup)
        return system.run(forcing) + level

    def _ahead(self, data: Data, steps: int, warmup: int) -> Array:
        system, forcing, level = self._start(data, warmup)
        return system.predict(forcing, data.y - level, steps) + level

    def _start(self, data: Data, warmup: int) -> _Start:
        system, p = self._system, len(self.outputs)
        rests = [np.zeros(len(self.inputs)), self.operating]
        if self._radius < 1 - 3 / self.samples:
            rest_u = min(
                rests,
                key=lambda u: np.abs((system.steady(u)[-p:] - self.first) / (self.noise + 1e-300)).sum(),
            )
            rest_z = system.steady(rest_u)
        else:
            rest_u, rest_z = self.operating, system.steady(self.operating, self.first)
        forcing, level = system.forcing(_continued(data, system.ahead), rest_u, rest_z), rest_z[-p:]
        if warmup:
            forcing += self._past(
                forcing[:MOST_WARMUP], data.y[: min(warmup, MOST_WARMUP)] - level, len(data)
            )
        return _Start(system, forcing, level)

    def _past(self, forcing: Array, y: Array, samples: int) -> Array:
        """The forcing that stands for the unknown past, by least squares on the outputs `y` of a warm-up.

        A transient that hardly shows within the warm-up is shrunk, as far as the noise could have faked it.
        """
        system, count, seen = self._system, len(y), np.isfinite(y)
        kicks = system.transients(min(count, MOST_KICKS))
        horizon = count + int(min(10 * count + 100, 3 / max(abs(1 - self._radius), 1e-9)))
        kinds = np.zeros((horizon, *kicks.shape[1:]))
        kinds[: len(kicks)] = kicks
        shifts = np.eye(len(system.drift))[:, system.drift != 0]
        kinds = np.concatenate([kinds, np.broadcast_to(shifts, (horizon, *shifts.shape))], axis=2)
        unit = np.where(self.noise > 0, self.noise, 1.0)
        shapes = system.run(kinds) / unit[:, None] if kinds.size else np.full(1, np.nan)
        error = ((y - system.run(forcing[:count])) / unit)[seen]
        total = np.zeros((samples, len(system.drift)))
        if not (np.isfinite(shapes.sum() + error.sum()) and error.any()):
            return total
        size = np.linalg.norm(shapes, axis=(0, 1)) + 1e-300
        basis, strength, axes = np.linalg.svd((shapes / size).reshape(-1, len(size)), full_matrices=False)
        kept = strength > 1e-12 * strength[0]
        left, shown, right = np.linalg.svd(basis[: y.size][seen.ravel()][:, kept], full_matrices=False)
        along = error @ left
        unexplained = (error @ error - along @ along) / max(len(error) - len(along), 1)
        doubt = max(unexplained, float(self.noise.any())) / (error @ error)
        amounts = (along * shown / (shown**2 + doubt + 1e-24)) @ right / strength[kept] @ axes[kept] / size
        total[: len(kicks)] = kicks @ amounts[: kicks.shape[2]]
        return total + shifts @ amounts[kicks.shape[2] :]

    def _roots(self, find: Any, level: float) -> Band:
        roots = find(self.theta).astype(complex)
        roots = roots[np.argsort(-roots.real if self.model.continuous else -np.abs(roots), kind="stable")]

        def nearest(theta: Array) -> Array:
            moved = find(theta)
            return moved[np.abs(np.subtract.outer(roots, moved)).argmin(axis=1)] if len(roots) else roots

        return self.band_of(nearest, level)


def _plain(values: Array) -> Array:
    """(n, outputs, inputs) without the last two axes where there is one of each."""
    return values[:, 0, 0] if values.shape[1:] == (1, 1) else values


def _continued(data: Data, count: int) -> Array:
    """The input and `count` samples more, as its period or else its own past foretells them."""
    if not count:
        return data.u
    if data.period and data.period <= len(data):
        return np.vstack([data.u, data.u[np.arange(count) % data.period - data.period]])
    return np.vstack([data.u, np.column_stack([forecast(u[-2000:], count) for u in data.u.T])])
