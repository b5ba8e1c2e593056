"""The global search of an ODE fit: many starts, each led from short segments to the whole record."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import ModelError
from siggen.core.progress import report
from siggen.identify._colour import autoregression
from siggen.identify._ode_errors import Errors
from siggen.identify._ode_observer import observed
from siggen.identify._ode_problem import Point, Problem
from siggen.identify._ode_shooting import FLOOR, Shooting
from siggen.models._integrate import Scheme
from siggen.models._recursion import convolve

UNSTABLE = 100.0  # a segment that magnifies its first state more is too long to shoot
_STAGE_SAMPLES = 4096
_SCREENED = 12
_QUIET = 0.1  # of the output's spread
_TELLING = 200  # samples
_NEARLY = 20.0  # in χ²
_MOST_COST = 1024  # explicit steps a sample that a start may need
_MOST_WORK = 3e8  # after which no further start is made, in units of about 20 ns


class Search:
    """Starts on `problem`. With `predicting`, every start ends in a fit by prediction error."""

    def __init__(self, problem: Problem, predicting: bool, seed: int | None) -> None:
        self.problem, self.predicting, self.rng = problem, predicting, np.random.default_rng(seed)
        self.best: Shooting | None = None
        self.starts = self.hits = self.probes = 0
        self.rivals: list[Point] = []  # other optima that are nearly as good as the best
        self.work = 0.0
        self.telling = False  # whether two starts met on the shortest segments already
        self.visited: list[tuple[int, Array, float]] = []
        longest = int(np.diff(problem.track.bounds).max())
        shortest = max(16, 6 * len(problem.model.x0)) * len(problem.track) // problem.track.measured
        ladder = [length for length in (shortest * 8**k for k in range(9)) if 2 * length < longest]
        self.lengths = [*(ladder[:2] if predicting else ladder), *[longest] * (not predicting or not ladder)]
        self.fresh = self._fresh()

    def run(self, least: int, most: int) -> Shooting | None:
        """Start at least `least` times in all, and at most `most`; fewer if the optimum is beyond doubt."""
        entries = max(1, sum(length <= _STAGE_SAMPLES for length in self.lengths))
        while self.starts < most:
            report("Fitting the equations", self.starts / most)
            if self.best and self.probes < 2 < most and clean(self.best):
                self.follow(self._probe(self.best), entries - 1)
            elif self.starts >= least and self._enough():
                break
            elif self.best and self.starts >= max(8, 2 * self.hits) and self.starts % 3 == 2:  # a rough cost
                z = self.best.best.z + 0.1 * self.rng.normal(size=len(self.best.best.z))
                near = self.best.problem.unpack(z)
                self.follow(replace(self.best.point, theta=near.theta), len(self.lengths) - 1)
            else:  # even starts take the whole ladder, odd ones enter it further up
                self.follow(next(self.fresh), (self.starts // 2) % entries * (self.starts % 2))
        return self.best

    def resume(self, stage: Shooting) -> None:
        """Go on from `stage`, whose problem may have another hold or an offset."""
        if stage is not self.best:
            self.problem = replace(stage.problem, gain=None, lags=0)
            self.best, self.visited, self.fresh = stage, [], self._fresh()

    def follow(self, point: Point, level: int) -> None:
        """Lead one start up the ladder of segment lengths from `level`."""
        self.starts += 1
        path: list[tuple[int, Array]] = []
        stage = None
        try:
            for length in self.lengths[level:]:
                trial = self._stage(point, length)
                if stage and trial.growth > UNSTABLE:
                    break
                stage = self.improved(trial, thorough=length == self.lengths[-1])
                point, z = stage.point, stage.best.z
                for seen, other, score in self.visited:
                    if seen == length and np.abs(z - other).max() < 2e-3:
                        self.hits += bool(self.best and score <= self.best.score + alike(self.best))
                        self.telling |= length == self.lengths[0]
                        return
                path.append((length, z))
            assert stage is not None
            if self.predicting or path[-1][0] < self.lengths[-1] or stage.growth > UNSTABLE:
                stage = self._observed(stage)
        except (ModelError, np.linalg.LinAlgError):  # this start lies where the model cannot be integrated
            return
        self.visited += [(length, z, stage.score) for length, z in path]
        self.offer(stage)

    def offer(self, stage: Shooting) -> None:
        """Keep `stage` if it is the best so far."""
        if stage.best.found.diverged:
            return
        if self.best is None:
            self.best, self.hits = stage, 1
            return
        gain = self.best.score - stage.score
        if (stage.problem.gain is None) != (self.best.problem.gain is None):
            # A prediction error is always the smaller, so both are whitened, and the free run wins a draw.
            handicap = (20 + 0.1 * stage.counts.sum()) * (1 if stage.problem.gain is None else -1)
            gain = _whitened_score(self.best) - _whitened_score(stage) + handicap
        step = alike(self.best)
        self.hits = 1 if gain > step else self.hits + (gain > -step)
        if gain > _NEARLY * step:
            self.rivals = []
        elif gain > -_NEARLY * step and np.abs(self._place(stage) - self._place(self.best)).max() > 0.02:
            self.rivals.append((self.best if gain > 0 else stage).point)
        if gain > 0:
            self.best = stage

    def _place(self, stage: Shooting) -> Array:
        return stage.best.z[: len(self.problem.model.names)]

    def _probe(self, stage: Shooting) -> Point:
        """Near one end, and next time the other, of the line through `stage` that the data resist least.

        That is where an optimum has its twin, as when two time constants in series change places.
        """
        z, side = self._place(stage), (-1) ** self.probes
        self.probes += 1
        stage.at(stage.best.z)
        slopes = stage.jacobian()[..., : len(z)].reshape(-1, len(z))
        line = np.linalg.eigh(np.nan_to_num(slopes.T @ slopes))[1][:, 0]
        line *= side / line[np.abs(line).argmax()]
        room = max(0.48 - side * (z[np.abs(line).argmax()] - 1.5), 0)
        far = np.r_[z + room * line, stage.best.z[len(z) :]]
        return replace(stage.point, theta=stage.problem.unpack(far).theta)

    def _stage(self, point: Point, length: int) -> Shooting:
        track = self.problem.track
        whole = length >= np.diff(track.bounds).max()
        return Shooting(self.problem, track.whole() if whole else track.cut(length, _STAGE_SAMPLES), point)

    def improved(self, stage: Shooting, thorough: bool = True) -> Shooting:
        """`stage` at its optimum, with a scheme and weights that suit the residuals there."""
        try:
            stage.tune(0.02, _MOST_COST)
            for _ in range(6 if thorough else 2):
                stage.descend(0.05 / stage.worth if thorough else 1e-3, 40 if thorough else 20)
                before = stage.errors.scale / stage.noise
                stage.balance()
                if not stage.tune(0.02, _MOST_COST) and before.max() < 1.2 * before.min():
                    break
        finally:
            self.work += stage.errors.work
        return stage

    def _observed(self, stage: Shooting) -> Shooting:
        stage = self.improved(observed(stage))
        if not self.predicting:  # the plant may only have seemed unstable, at a wrong θ
            free = self._stage(stage.point, self.lengths[-1])
            if free.growth <= UNSTABLE:
                return self.improved(free)
        return stage

    def _enough(self) -> bool:
        if self.work > _MOST_WORK * (1 if self.best else 4):
            return True
        if self.best is None:
            return False
        if clean(self.best):
            # In strong noise or on a short record, a wrong optimum too may leave residuals that look white.
            quiet = (self.best.noise < _QUIET * self.problem.track.spread).all()
            sure = quiet and self.best.counts.min() >= _TELLING
            return self.hits >= (1 if sure else 2 if self.telling else 6) or self.starts >= 8
        return self.starts >= 8 and self.hits >= min(self.starts - 1, self.starts / 2 + 2)

    def _fresh(self) -> Iterator[Point]:
        """The middle of the ranges, and then each time the best of a few random points in a free run."""
        problem, rng = self.problem, self.rng
        low, size = problem.axes.bounds[0], len(problem.axes.span)
        errors = Errors(problem, problem.track.cut(512, 2048), problem.track.spread)
        nodes = np.tile(problem.model.x0, (len(errors.lengths), 1))
        delay = _likely_delay(problem) if problem.delayed else problem.delay[0]

        def judged(point: Point) -> tuple[float, Point]:
            raw, _ = errors.raw(point, nodes, self.best.scheme if self.best else Scheme(4))
            if problem.offset:
                offset = np.nan_to_num(np.median(raw, axis=0))
                raw, point = raw - offset * errors.present, replace(point, offset=offset)
            return float(errors.costs(raw).sum()), point

        def drawn(guessing: bool) -> Point:
            point = problem.unpack(np.where(np.isfinite(low), 1 + rng.random(size), 1.5))
            if guessing:
                # A range from zero may hide decades.
                prior = problem.model.prior
                tiny = (prior.low * prior.high <= 0) & (rng.random(len(prior)) < 0.3)
                point = replace(
                    point, theta=point.theta * 10 ** (-4 * tiny * rng.random(len(prior))), delay=delay
                )
            return point

        middle = replace(problem.unpack(np.full(size, 1.5)), delay=delay)
        yield judged(middle)[1] if problem.offset else middle
        for start in count():
            yield min((judged(drawn(start % 3 != 2)) for _ in range(_SCREENED)), key=lambda one: one[0])[1]


def clean(stage: Shooting) -> bool:
    """Whether the residuals are white, or rounding error: then no other optimum is far better."""
    for residuals, noise, spread in zip(
        stage.residuals.T, stage.noise, stage.problem.track.spread, strict=True
    ):
        residuals = residuals[~np.isnan(residuals)][:20_000]
        whitened = convolve(autoregression(residuals, 8), residuals)
        left = whitened @ whitened / max(residuals @ residuals, np.finfo(float).tiny)
        if noise > 100 * FLOOR * spread and left < 1 - 0.01 - 20 / len(residuals):
            return False
    return True


def alike(stage: Shooting) -> float:
    """The change of the score that a step of one standard error makes."""
    return float(stage.counts.sum() / stage.worth)


def _whitened_score(stage: Shooting) -> float:
    powers = [np.nanmean(convolve(autoregression(r), r)[30:] ** 2) for r in stage.residuals.T]
    floor = (FLOOR * stage.problem.track.spread) ** 2
    return float(stage.errors.present.sum(axis=0) @ np.log(np.fmax(powers, floor)))


def _likely_delay(problem: Problem) -> float:
    """The lag at which the surprises in the output best match those in the input."""
    data = max(problem.track.experiments, key=len)[:50_000]
    centred = np.nan_to_num(data.u - data.u.mean(axis=0)), np.nan_to_num(data.y - np.nanmean(data.y, axis=0))
    u, y = (
        np.fft.rfft([convolve(autoregression(column, 8), column) for column in part.T], 2 * len(data))
        for part in centred
    )
    match = np.abs(np.fft.irfft(u.conj()[:, None] * y)) ** 2
    match = (match / (match.sum(axis=2, keepdims=True) + np.finfo(float).tiny)).sum(axis=(0, 1))
    first, last = np.clip(np.ceil(np.array(problem.delay) * data.rate).astype(int), -len(data), len(data) - 2)
    lags = np.arange(first, last + 2)
    return float(np.clip((lags[np.argmax(match[lags])] - 1) / data.rate, *problem.delay))
