"""The signals that a model-based designer may choose from, as vectors."""

from collections.abc import Sequence

import numpy as np

from siggen.core.checks import Array
from siggen.design._frame import Frame
from siggen.design._predicted import Forecast, Keep
from siggen.design._start import Start
from siggen.design._walls import Wall, walls
from siggen.models._ode import Model


class Space:
    """A vector z of shape (samples, channels) stands for one period.

    A held period is z itself, with -1 and 1 at the amplitude limits. A band-limited one is the part of z
    that lies in the band and starts at the resting level; its amplitude is one more of the `walls`.
    """

    def __init__(self, frame: Frame, model: Model, keep: Sequence[Keep], start: Start) -> None:
        self.frame = frame
        self.half = (frame.high - frame.low) / 2
        self.centre = frame.low + self.half if frame.band is None else frame.level
        self.bound = 1.0 if frame.band is None else np.inf
        self.forecast = Forecast(model, frame, keep, start) if keep else None
        self.walls: list[Wall] = [*walls(frame), *([self.forecast] if self.forecast else [])]
        self._pulse = None if frame.band is None else frame.in_band(np.eye(frame.samples, 1))

    def period(self, z: Array) -> Array:
        period = self.centre + self.half * self._allowed(z)
        return np.clip(period, self.frame.low, self.frame.high) if self.bound == 1 else period  # rounding

    def vector(self, period: Array) -> Array:
        return np.clip((period - self.centre) / self.half, -self.bound, self.bound)

    def values(self, z: Array) -> Array:
        """The samples that are played."""
        return self.frame.arrange(self.period(z))

    def pull_back(self, gradient: Array) -> Array:
        """A gradient by the played samples, as one by z."""
        return self._allowed(self.half * self.frame.gather(gradient))

    def penalty(self, values: Array, offset: float = 0, weighted: bool = True) -> tuple[float, Array, float]:
        """½ Σ max(0, excess + offset)² over all walls, its gradient by the samples, and the worst excess."""
        total, slope, worst = 0.0, np.zeros_like(values), -np.inf
        for wall in self.walls:
            excess, push = wall.pressure(values, offset)
            weight = wall.weight if weighted else 1
            total += weight * np.sum(np.maximum(excess + offset, 0) ** 2) / 2
            slope += weight * push
            worst = np.maximum(worst, excess.max())
        return total, slope, float(worst)

    def excess(self, z: Array) -> float:
        """The largest excess at any wall."""
        return self.penalty(self.values(z))[2]

    def watch(self, z: Array) -> None:
        """Let the predicted limits watch the points of the prior that are worst for z."""
        if self.forecast:
            self.forecast.hunt(self.values(z))

    def final(self, z: Array) -> Array:
        """The period, scaled by the little that the exact checks still ask for."""
        period = self.frame.shrunk(self.period(z))
        return self.forecast.kept(period) if self.forecast else period

    def _allowed(self, z: Array) -> Array:
        if self._pulse is None:
            return z
        swing = self.frame.in_band(z)
        return swing - self._pulse * swing[0] / self._pulse[0]
