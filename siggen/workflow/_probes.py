"""Feel out an unknown plant with short probes: from fast to slow, and at each speed from small to large."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from siggen import design
from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.core.limits import Limits
from siggen.core.run import Run
from siggen.core.signal import Signal
from siggen.workflow import _stage
from siggen.workflow._ledger import Ledger

_SILENT, _PULSE, _AFTER = 32, 64, 160  # samples of a probe
_FASTEST, _SLOWER = 16000.0, 4  # Hz, and the factor from one speed to the next
_SMALLEST = 1 / 16  # of the input's range
_LONGEST, _LONGEST_UNANSWERED = 20_000.0, 1000.0  # seconds
_CLEAR = 30  # the peak over the noise that shows a shape
_STEADY = 200  # and that tells an integrator from a slow lag


class Unanswered(Exception):
    """The probes found no response that could be modelled; the message says why."""


@dataclass(frozen=True)
class Probe:
    """A `run` at a `share` of the input's range, whose output moves by `swing` from where it was."""

    run: Run
    share: float
    swing: Array
    noise: float

    @property
    def peak(self) -> float:
        return float(np.abs(self.swing).max())

    @property
    def seen(self) -> bool:
        return bool(np.mean(self.swing**2) > 4 * self.noise**2)

    @property
    def returned(self) -> bool:
        tail = self.swing[-_AFTER // 4 :]
        return bool(
            self.peak > _CLEAR / 3 * self.noise
            and np.mean(tail**2) < (0.05 * self.peak) ** 2 + 2 * self.noise**2
        )

    @property
    def stayed(self) -> bool:
        """Whether the output holds still, far from where it began, with the input back at rest."""
        earlier, later = self.swing[-_AFTER // 2 :].reshape(2, -1)
        still = max(abs(earlier.mean() - later.mean()), later.std() / 2) < self.noise + 1e-3 * self.peak
        return bool(
            still and abs(later.mean()) > min(_STEADY * self.noise, self.peak) / 1.2 > _CLEAR * self.noise
        )


class Prober:
    """After `survey`: `best` is the largest probe to which the plant answered in proportion."""

    def __init__(self, ledger: Ledger, limits: Limits, room: Any, rate: float | None, band: Any) -> None:
        self.ledger, self.bench, self.limits, self.room, self.band = ledger, ledger.bench, limits, room, band
        self.fastest = rate or min(_FASTEST, self.bench.band[1])
        self.banded = band is not None or self.bench.band[0] > 0
        rest, ends = self.bench.rest[0], (limits.low[0], limits.high[0])
        self.reach = max((end - rest for end in reversed(ends)), key=abs)
        self.dead_band: float | None = None
        self.integrates = False

    def within(self, share: float) -> Limits:
        """The limits, drawn in to a `share` of the input's reach from its resting level."""
        rest, swing = self.bench.rest, share * abs(self.reach)
        ends = {
            "low": np.maximum(self.limits.low, rest - swing),
            "high": np.minimum(self.limits.high, rest + swing),
        }
        return Limits(**self.limits.to_dict() | ends)

    def headroom(self, y: Array, level: float) -> float:
        """How many times larger the swings of `y` about `level` could be within the output's room."""
        if self.room is None:
            return math.inf
        above, below = max(np.nanmax(y) - level, 1e-300), max(level - np.nanmin(y), 1e-300)
        return float(min((self.room[1][0] - level) / above, (level - self.room[0][0]) / below))

    def survey(self) -> None:
        self._listen()
        rate, share = self.fastest, _SMALLEST
        while True:
            ladder = self._climb(rate, [self._probe(rate, share)], _CLEAR)
            last = ladder[-1]
            if last.seen and (self.banded or last.returned or last.stayed):
                break
            rate /= _SLOWER
            longest = min(_LONGEST if last.seen else _LONGEST_UNANSWERED, self.limits.duration or math.inf)
            if self.banded or (_SILENT + _PULSE + _AFTER) / rate > longest:
                what = "had not come to rest after" if last.seen else "showed nothing above its noise in"
                raise Unanswered(f"the output {what} a probe of {last.run.signal.duration:.3g} s")
            # A probe that lasts four times as long can move a mass sixteen times as far.
            share = last.share * min(1.0, self._spare(last) / (1.5 * _SLOWER**2)) if last.seen else _SMALLEST
        self.integrates = not self.banded and not last.returned
        below = [ladder[0].share / 4**k for k in (2, 1)]
        smaller = [self._probe(rate, share) for share in below if share >= _SMALLEST]
        self._judge(self._climb(rate, smaller + ladder, math.inf))

    def _listen(self) -> None:
        """A silent record, at the fastest rate that the bench takes."""
        while True:
            try:
                run = self.ledger.play(lambda: Signal(np.tile(self.bench.rest, (256, 1)), self.fastest))
            except InputError:
                if self.fastest < 1:
                    raise
                self.fastest /= 2
                continue
            if run.data.y.shape[1] > 1:
                raise InputError(
                    f"The bench has {run.data.y.shape[1]} outputs; without equations, give it one."
                )
            self.fastest, self.silence = run.signal.rate, run.data.y[:, 0]
            return

    def _probe(self, rate: float, share: float) -> Probe:
        def signal() -> Signal:
            rest, limits = self.bench.rest, self.within(share)
            if self.banded:
                samples = int(
                    np.clip(2 * rate / max((self.band or self.bench.band)[0], rate / 1e4), 256, None)
                )
                layout = _stage.layout(self.bench, samples, rate, self.band)
                return design.multisine(
                    samples, rate, limits, phases="schroeder", amplitudes=lambda f: f**-0.5, **layout
                )
            top = np.clip(rest + share * self.reach, limits.low, limits.high)
            levels = np.repeat([rest, top, rest], [_SILENT, _PULSE, _AFTER], axis=0)
            return design.steps(len(levels), rate, limits, levels=levels, operating_point=rest)

        run = self.ledger.play(signal)
        y = run.data.y[:, 0]
        quiet = self.silence if self.banded else y[:_SILENT]
        swing = np.nan_to_num(y[_SILENT:] - np.nanmean(quiet))
        return Probe(run, share, swing, max(float(np.nanstd(quiet)), 1e-4 * np.abs(swing).max(), 1e-300))

    def _spare(self, probe: Probe) -> float:
        y = probe.run.data.y[:, 0]
        return self.headroom(y, float(np.nanmean(self.silence if self.banded else y[:_SILENT])))

    def _climb(self, rate: float, ladder: list[Probe], enough: float) -> list[Probe]:
        """Larger probes, until the peak is `enough` times the noise, or input or output has no room."""
        factor = 4.0 if self.room is None else 2.0
        # Behind a dead band the output grows faster than the input, hence the square.
        while (
            (last := ladder[-1]).share < 1
            and last.peak < enough * last.noise
            and self._spare(last) > factor**2
        ):
            ladder = [*ladder, self._probe(rate, min(1.0, factor * last.share))]
        return ladder

    def _judge(self, ladder: list[Probe]) -> None:
        """Compare the probes' gains: a lower one at small sizes is a dead band, and at large ones a limit."""
        top = ladder[-1]
        energy, shares = top.swing @ top.swing, np.array([probe.share for probe in ladder])
        sizes = np.array([probe.swing @ top.swing / energy for probe in ladder])
        gains = sizes * top.share / shares
        errors = (
            top.noise
            * (math.sqrt(energy) + abs(top.swing.sum()) / math.sqrt(_SILENT))
            / energy
            * top.share
            / shares
        )
        self.best = top
        if len(ladder) > 1 and gains[0] + 3 * errors[0] < 0.7:
            slope = (sizes[-1] - sizes[-2]) / (shares[-1] - shares[-2])
            self.dead_band = float(max(shares[-1] - 1 / slope, shares[0]) * abs(self.reach))
            return
        for k in range(1, len(ladder)):
            earlier = np.average(gains[:k], weights=errors[:k] ** -2)
            if abs(gains[k] - earlier) > 0.02 * abs(earlier) + 3 * math.hypot(errors[k - 1], errors[k]):
                self.best = ladder[k - 1] if ladder[k - 1].seen else ladder[k]
                return
