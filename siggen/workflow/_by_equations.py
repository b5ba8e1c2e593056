"""A campaign for the parameters of the user's equations."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from siggen import design, identify, models
from siggen.core import progress
from siggen.core.checks import Array, choice, positive
from siggen.core.errors import FitError, InputError
from siggen.core.limits import Limits
from siggen.core.signal import Signal
from siggen.workflow import _stage
from siggen.workflow._ledger import Ledger, Spent
from siggen.workflow._strategy import Brief, Strategy

MOST_ROUNDS = 200  # without a budget
_PATIENCE = 4  # rounds for a fit to come about, or for a parameter to show itself
_CERTAIN = 1e-6  # a smaller p-value ends the campaign at once; a merely small one must be repeated
_FIRST_SHARE, _GROWTH = 1 / 8, 2.0  # of the input's range, where the output has a limit
_LOOSE = 10.0  # the first draw's focus: broad, since the prior may be far from the truth


class ByEquations(Strategy):
    def __init__(self, ledger: Ledger, brief: Brief, model: Any) -> None:
        super().__init__(ledger, brief)
        self.model, self.rate, precision = model, brief.rate, brief.precision
        self.samples = int(min(brief.samples, (brief.limits.duration or math.inf) * self.rate))
        self.layout = _stage.layout(self.bench, self.samples // 2, self.rate, brief.band)
        asked = precision if isinstance(precision, Mapping) else dict.fromkeys(model.names, precision)
        self.precision = {
            choice(k, "parameter", model.names): positive(v, "precision") for k, v in asked.items()
        }
        if not self.precision:
            raise InputError("No precision is asked for; give one for at least one free parameter.")
        self._pause = 1.0  # seconds from one play to the next, where the plant runs on meanwhile

    def options(self) -> dict[str, Any]:
        paths = [str(run.folder) for run in self.ledger.runs[: len(self.fit.data)]]
        return {"paths": paths, "model": self.model.name, "validate": 0}

    def pursue(self) -> tuple[str, str]:
        doubts = dark = 0
        self.ledger.play(self._explore)
        while True:
            failure = self._refit()
            if failure is None:
                doubts = doubts + 1 if self.fit.rejected else 0
                failure = self._unseen()
            dark = dark + 1 if failure else 0
            if self.ledger.stored:
                self.ledger.play(self._explore)
            elif doubts > 1 or (doubts and self.fit.misfit < _CERTAIN):
                return "misfit", self._misfit()
            elif failure and dark >= _PATIENCE:
                return failure
            elif failure:
                self.ledger.play(self._explore)
            elif not doubts and not self._short():
                return "reached", self._reached()
            elif stop := self._advance():
                return stop

    def _refit(self) -> tuple[str, str] | None:
        progress.report(f"Round {len(self.ledger.runs)}: fitting")
        data = [run.data for run in self.ledger.runs]
        try:
            self.fit = identify.ode(data, self.model) if self.fit is None else self.fit.refit(data)
        except FitError as error:
            return "misfit", f"Stopped: the model does not fit, and no precision is claimed. {error}"
        fit = self.fit
        relative = {k: fit.std[k] / abs(fit.params[k]) if fit.params[k] else math.inf for k in self.precision}
        self._note_round(relative)
        return None

    def _short(self) -> list[str]:
        return [name for name, share in self.rounds[-1]["relative"].items() if share > self.precision[name]]

    def _unseen(self) -> tuple[str, str] | None:
        if names := [name for name in self.fit.unidentified if name in self.model.names]:
            return "unidentifiable", (
                f"Stopped: {', '.join(names)} cannot be identified from these runs, and no precision is "
                "claimed; fix one at a number, or measure another output."
            )
        if self.fit.twin:
            other = ", ".join(f"{name} = {value:.4g}" for name, value in self.fit.twin.items())
            return "unidentifiable", (
                f"Stopped: {other} fits these runs as well, so the parameters cannot be identified and no "
                "precision is claimed; narrow the ranges to hold one of the two."
            )
        return None

    def _misfit(self) -> str:
        return (
            "Stopped: the model does not fit. Its residuals depend on the input, so its standard errors "
            f"do not hold and no precision is claimed.{self._bounded()}"
        )

    def _reached(self) -> str:
        return (
            f"The precision is reached after {len(self.ledger.runs)} rounds and {self.ledger.seconds:.4g} s "
            f"on the bench.{self._bounded()}"
        )

    def _bounded(self) -> str:
        names = ", ".join(self.fit.at_bound)
        return names and f" Note that {names} ended on a bound: widen that range."

    def _explore(self) -> Signal:
        """An invariant draw over the user's prior: half a round at first, and whole ones without a fit."""
        samples = self.samples if self.ledger.runs else self.samples // 2
        options: dict[str, Any] = self.layout | {
            "keep": _stage.kept_inside(self.brief.room),
            "seed": self.brief.seed + len(self.ledger.runs),
        }
        draw = functools.partial(design.invariant, self.model, samples, self.rate, self._opened())
        return self._timely(lambda state: draw(focus=_LOOSE, state=state, **options))

    def _advance(self) -> tuple[str, str] | None:
        """Design for what is still uncertain, and play it: several times while the goal is far."""
        ledger, done = self.ledger, len(self.ledger.runs)
        samples = int(min(self.samples, (ledger.budget - ledger.seconds) * self.rate + 1e-6))
        if samples < self.samples // 4:
            raise Spent
        shares = np.array([self.precision.get(name, 1e3) for name in self.model.names])
        keep = _stage.kept_inside(self.brief.room, _stage.reading_noise(ledger.runs[-1], self.fit.noise))
        options = {"keep": keep, "seed": self.brief.seed + done, **self.layout}
        planned = functools.partial(design.next_round, self.fit, shares, samples, self.rate, self._opened())
        progress.report(f"Round {done + 1}: designing")
        with progress.listening(None):
            signal, repeats = self._timely(lambda state: planned(state=state, **options))
        # This signal may serve one parameter alone, and then it is quicker to repeat all that was played.
        short = max(share / self.precision[name] for name, share in self.rounds[-1]["relative"].items())
        left = min(repeats, (short**2 - 1) * ledger.seconds / signal.duration)
        # An early estimate of what is left is rough, so it must be ten times too much.
        endless = done >= MOST_ROUNDS or (done > _PATIENCE and done + left / 10 > MOST_ROUNDS)
        if endless and math.isinf(ledger.budget):
            return "unidentifiable", (
                f"Stopped: {', '.join(self._short())} cannot be identified that precisely in less than about "
                f"{left * signal.duration:.2g} s more; ask for less, fix it at a number, or give a budget."
            )
        for _ in range(1 if keep else int(np.clip(repeats / 4, 1, max(1, done // 2)))):
            if ledger.runs[done:] and ledger.seconds + signal.duration > ledger.budget:
                break
            ledger.play(lambda: signal)
        return None

    def _opened(self) -> Limits:
        """The input's limits. Where the output has one too, they open up from round to round."""
        limits = self.brief.limits
        if self.brief.room is None:
            return limits
        share, rest = min(1.0, _FIRST_SHARE * _GROWTH ** len(self.ledger.runs)), self.bench.rest
        ends = {end: rest + share * (getattr(limits, end) - rest) for end in ("low", "high")}
        return limits if share == 1 else Limits(**limits.to_dict() | ends)

    def _timely(self, designed: Callable[[Array | None], Any]) -> Any:
        """What is `designed` for the state in which the plant will be when it is played.

        A real plant moves on while the design is computed, so a moment is fixed beforehand and waited for.
        """
        clock, ended = self.bench.clock, self.ledger.ended
        if self.bench.pause is not None or ended is None:
            return designed(self._state_after(self.bench.pause if ended is not None else math.inf))
        while True:
            pause = clock.now() - ended + self._pause
            state, began = self._state_after(pause), clock.now()
            result = designed(state)
            self._pause = 1.3 * (clock.now() - began) + 0.1
            if state is None or clock.now() <= ended + pause:
                clock.sleep(0 if state is None else ended + pause - clock.now())
                return result

    def _state_after(self, pause: float) -> Array | None:
        """The fitted state `pause` seconds after the last run; None if it has come to rest by then."""
        fit, run = self.fit, self.ledger.runs[-1] if self.ledger.runs else None
        if math.isinf(pause) or run is None or fit is None or len(fit.data) < len(self.ledger.runs):
            return None
        theta, signal = fit.theta[: len(self.model.names)], run.signal
        x = models.simulate(
            self.model, theta, signal.values, self.rate, signal.hold, fit.initial_states[-1]
        ).x

        def rested(x: Array, seconds: float) -> Array:
            steps = int(np.clip(seconds * self.rate, 1, 100_000))
            resting = np.tile(self.bench.rest, (steps, 1))
            return models.simulate(self.model, theta, resting, steps / seconds, "zoh", x).x if seconds else x

        x = rested(x, pause)
        small = 1e-3 * np.abs(fit.typical).max(axis=0)
        moving = (np.abs(rested(x, signal.duration) - x) > small).any()
        displaced = not self.bench.rest.any() and (np.abs(x - self.model.x0) > small).any()
        return x if moving or displaced else None
