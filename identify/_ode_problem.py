"""What an ODE fit is asked, and the coordinates in which it is searched."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from siggen.core.checks import Array
from siggen.identify._ode_track import Index, Track
from siggen.models._integrate import Scheme
from siggen.models._ode import Model

DECADES = 30.0  # a range whose ends differ by this factor is searched in logs


@dataclass(frozen=True, eq=False)
class Point:
    """One explanation of the data, which a search hands from stage to stage.

    `states` were found at the samples `known`. `whitener` holds d₁, d₂, … of the noise model 1/D(q), with a
    row for each output.
    """

    theta: Array
    delay: float = 0.0
    offset: Array | float = 0.0
    whitener: Array = field(default_factory=lambda: np.empty((0, 0)))
    known: Index | None = None
    states: Array | None = None
    scheme: Scheme = field(default_factory=Scheme)


@dataclass(frozen=True, eq=False)
class Problem:
    """The `model` on a `track`, and what is estimated beside its parameters.

    - `delay`: the range of the input delay; equal ends fix it.
    - `offset`: whether each output has an unknown constant.
    - `at_rest`: whether every experiment starts at the model's x0.
    - `gain`, `lags`: the observer and the length of the noise model, for a fit by prediction error.
    - `secants`: whether the Jacobian comes from differences, because the model jumps.
    """

    model: Model
    track: Track
    delay: tuple[float, float] = (0.0, 0.0)
    offset: bool = False
    at_rest: bool = False
    gain: Array | None = None
    lags: int = 0
    secants: bool = False

    @property
    def delayed(self) -> bool:
        return self.delay[0] < self.delay[1]

    @property
    def names(self) -> tuple[str, ...]:
        """The unknowns that are reported; the noise model follows them."""
        outputs = self.track.experiments[0].outputs
        offsets = ("offset",) if len(outputs) == 1 else tuple(f"offset_{name}" for name in outputs)
        extra = ("delay",) * self.delayed + offsets * self.offset
        taken = self.model.params
        return self.model.names + tuple(f"{name}_" if name in taken else name for name in extra)

    @cached_property
    def axes(self) -> "Axes":
        prior, spread = self.model.prior, self.track.spread
        low, high = (
            np.r_[prior.low, self.delay[:1] * self.delayed],
            np.r_[prior.high, self.delay[1:] * self.delayed],
        )
        return Axes(low, high, np.r_[spread[: len(spread) * self.offset], np.ones(self.lags * len(spread))])

    def pack(self, point: Point) -> Array:
        outputs = self.model.outputs
        offset = np.broadcast_to(point.offset, outputs)[: outputs * self.offset]
        whitener = point.whitener.ravel()[: outputs * self.lags]
        return self.axes.of(np.concatenate([point.theta, [point.delay] * self.delayed, offset, whitener]))

    def unpack(self, z: Array) -> Point:
        values, d, shown = self.axes.at(z), len(self.model.names), len(self.names)
        delay = float(values[d]) if self.delayed else self.delay[0]
        offset = values[d + self.delayed : shown] if self.offset else 0.0
        return Point(values[:d], delay, offset, values[shown:].reshape(self.model.outputs, self.lags))


class Axes:
    """Maps each range to 1…2, in logs where it spans decades. Unbounded unknowns of these `sizes` follow."""

    def __init__(self, low: Array, high: Array, sizes: Array) -> None:
        free = np.ones(len(sizes))
        self.bounds = np.r_[np.ones(len(low)), -np.inf * free], np.r_[np.full(len(low), 2.0), np.inf * free]
        self.limits = np.r_[low, -np.inf * free], np.r_[high, np.inf * free]
        self.first, last = np.r_[low, -sizes], np.r_[high, sizes]
        ratio = np.divide(last, self.first, out=np.ones(len(last)), where=self.first * last > 0)
        self.logs = np.abs(np.log(ratio)) >= np.log(DECADES)
        self.span = np.where(self.logs, np.log(ratio), last - self.first)
        self.span[self.span == 0] = np.finfo(float).tiny

    def at(self, z: Array) -> Array:
        moved = self.span * (z - 1)
        values = np.where(self.logs, self.first * np.exp(moved * self.logs), self.first + moved)
        return values.clip(*self.limits)

    def of(self, values: Array) -> Array:
        values = values.clip(*self.limits)
        ratio = np.divide(values, self.first, out=np.ones(len(values)), where=self.logs)
        return (1 + np.where(self.logs, np.log(ratio), values - self.first) / self.span).clip(*self.bounds)

    def slope(self, z: Array) -> Array:
        """The derivative of each value by its coordinate."""
        return self.span * np.where(self.logs, self.at(z), 1.0)
