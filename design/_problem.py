"""A model, a frame and a criterion: what the invariant and the optimal designer both start from."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from siggen.core import progress
from siggen.core.checks import Array, choice
from siggen.core.errors import ModelError
from siggen.design._confounding import confounded, describe
from siggen.design._criteria import Criterion
from siggen.design._discrete import design_model
from siggen.design._frame import Frame, Layout
from siggen.design._information import Information
from siggen.design._predicted import Keep
from siggen.design._search import GLANCE, Score, search
from siggen.design._space import Space
from siggen.design._start import starting
from siggen.design._threads import each
from siggen.design._tunings import tunings

_EASY = 16_000  # steps times states times parameters, beyond which the search is shortened


class Aims(Layout, total=False):
    """`Layout`, and what only a model can use.

    - `noise`: the standard deviation of each output; by default a fit's own, or 1.
    - `keep`: predicted quantities to keep in range.
    - `state`: the plant's state as the signal starts, where it is not at rest.
    """

    noise: ArrayLike | None
    keep: Sequence[Keep]
    state: ArrayLike | None


class Problem:
    """Scores are means over so many `points` of the prior."""

    def __init__(
        self, model: Any, samples: int, rate: float, limits: Any, points: int = 32, /, **aims: Unpack[Aims]
    ) -> None:
        noise, keep, state = aims.pop("noise", None), aims.pop("keep", ()), aims.pop("state", None)
        self.noise: Any = getattr(model, "noise", 1.0) if noise is None else noise
        self.model = design_model(model, rate)
        self.frame = frame = Frame(samples, rate, limits, self.model.inputs, **aims)  # type: ignore[misc]
        self.start = starting(self.model, frame.point, frame.rate, state)
        self.information = Information(
            self.model, frame.length, frame.rate, frame.hold, self.noise, self.start, points
        )
        self.space = Space(frame, self.model, keep, self.start)
        progress.report("Compiling the model")
        self.information.calibrate(self.probe())

    def probe(self) -> Array:
        """Played samples that hold every time scale and level which the limits allow."""
        frame, rng = self.frame, np.random.default_rng(0)
        clocks = 3 ** np.arange(1 + int(np.log(frame.samples) / np.log(3)))
        shape = sum(
            np.repeat(rng.normal(size=frame.shape), clock, axis=0)[: frame.samples] for clock in clocks[:6]
        )
        period = frame.slewed(frame.spread(np.tanh(shape / np.sqrt(len(clocks[:6])))))
        return frame.arrange(self.space.final(self.space.vector(period)))

    def require_identifiable(self) -> None:
        """Refuse a model with parameters that no input can tell apart."""
        names, count = self.model.names, self.frame.length * self.model.outputs
        if count < len(names):
            raise ModelError(f"{count} measurements cannot fix {len(names)} parameters; use more samples.")
        if groups := confounded(self.information.roots(self.probe()), names):
            raise ModelError(f"{describe(groups)} Fix one of each at a number, or measure another output.")

    def criterion(self, name: str, parameters: Sequence[str] | None = None) -> Criterion:
        names = self.model.names
        chosen = names if not parameters else [parameters] if isinstance(parameters, str) else parameters
        return Criterion(
            name, tuple(sorted({names.index(choice(one, "parameter", names)) for one in chosen}))
        )

    def score(self, criterion: Criterion) -> Score:
        return lambda values, chunks: self.information.gradient(values, criterion, chunks)

    def best(
        self, score: Score, rng: np.random.Generator, effort: float = 1.0, earlier: Sequence[Array] = ()
    ) -> Array:
        """The vector with the highest score, polished if it needs finer integration than the probe.

        The `earlier` periods, found for a like problem, are tried beside the classical signals.
        """
        work = self.frame.length * self.information.scheme.cost * len(self.model.x0) * len(self.model.names)
        effort *= min(1.0, (_EASY / work) ** 0.5)
        starts = self._starts(score, rng, earlier, thinned=effort < 0.2 or bool(earlier))
        for _ in range(4):
            z = search(self.space, score, starts, effort, rng)
            if not self.information.calibrate(self.space.values(z)):
                break
            starts, effort = [z], 0.0
        return z

    def _starts(
        self, score: Score, rng: np.random.Generator, earlier: Sequence[Array], thinned: bool
    ) -> list[Array]:
        """Classical signals, the best first, with the families taking turns."""
        progress.report("Designing the signal", 0)
        tried, classical = [], list(tunings(self.frame, rng))[:: 3 if thinned else 1]
        for label, period in [*(("earlier", period) for period in earlier), *classical]:
            z = self.space.vector(period)
            if self.space.forecast:
                anchor = self.space.vector(self.frame.anchor)
                z = anchor + (z - anchor) / (1 + max(0.0, np.nan_to_num(self.space.excess(z), nan=9)))
            # Samples at exactly two levels may hide a parameter, and then give no slope to follow.
            z = z + 0.01 * rng.normal(size=z.shape) * np.ptp(z) * (not self.space.walls)
            tried.append((label.partition(",")[0], np.clip(z, -self.space.bound, self.space.bound)))
        families: dict[str, list[tuple[float, Array]]] = {}
        heights = each(lambda entry: score(self.space.values(entry[1]), GLANCE)[0], tried)
        for (name, z), height in zip(tried, np.nan_to_num(heights, nan=-np.inf), strict=True):
            families.setdefault(name, []).append((-height, z))
        ranked = [
            (rank, *entry)
            for family in families.values()
            for rank, entry in enumerate(sorted(family, key=lambda entry: entry[0]))
        ]
        return [entry[2] for entry in sorted(ranked, key=lambda entry: entry[:2])]
