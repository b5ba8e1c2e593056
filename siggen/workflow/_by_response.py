"""A campaign with no equations: for the frequency response, from a transfer function fitted as it goes."""

import math
from typing import Any

import numpy as np

from siggen import design, identify
from siggen.core import progress
from siggen.core.checks import Array, positive
from siggen.core.errors import FitError, InputError
from siggen.core.signal import Signal
from siggen.core.text import percent
from siggen.workflow import _stage
from siggen.workflow._ledger import Ledger
from siggen.workflow._probes import Prober, Unanswered
from siggen.workflow._strategy import Brief, Strategy

MOST_ROUNDS = 100  # without a budget
_DOUBT = 1e-4  # the p-value below which the residuals are taken to depend on the input
_DEPTH = 0.1  # of the response's peak: where the band ends, and below which errors are judged against this
_RETREATS = 2  # how often the rounds start over at half the size, where the response is not linear
_LONGEST = 16_384  # samples a round


class ByResponse(Strategy):
    def __init__(self, ledger: Ledger, brief: Brief) -> None:
        super().__init__(ledger, brief)
        if len(ledger.bench.rest) > 1:
            raise InputError(
                f"The bench has {len(ledger.bench.rest)} inputs; without equations, give it one."
            )
        self.precision = {"response": positive(brief.precision, "Without equations, precision")}
        self.prober = Prober(ledger, brief.limits, brief.room, brief.rate, brief.band)

    def options(self) -> dict[str, Any]:
        runs = self.ledger.runs[self.first :][: len(self.fit.data)]
        return {
            "paths": [str(run.folder) for run in runs],
            "model": "tf",
            "validate": 0,
            "settings": self.orders | {"feedback": False},
        }

    def pursue(self) -> tuple[str, str]:
        try:
            self.prober.survey()
            self._plan(identify.tf(self.prober.best.run.data, delay=0, feedback=False))
            return self._refine()
        except Unanswered as reason:
            return "limited", f"Stopped: {reason}. Check the wiring, and the limits of input and output."
        except FitError as error:
            return "misfit", f"Stopped: a linear model does not fit, and no precision is claimed. {error}"

    def _plan(self, rough: Any) -> None:
        """From the probes' model: the bandwidth, the rate, the length of a round, and the band."""
        prober, band, probe = self.prober, self.brief.band, self.prober.best.run.signal
        low, high = probe.recipe["band"] or (1 / probe.duration, 0.4 * probe.rate)
        grid = np.geomspace(low / (1 if prober.banded else 10), high, 400)
        size = self._size(rough.response(grid).value, grid)
        bandwidth, top = (
            float(grid[np.flatnonzero(size >= share * size.max())[-1]]) for share in (0.5**0.5, _DEPTH)
        )
        top = max(top, 4 * low)
        self.rate = self.brief.rate or min(_rounded_up(5 * top), prober.fastest)
        longest = min(_LONGEST, (prober.limits.duration or math.inf) * self.rate)
        self.samples = int(min(max(self.brief.samples, probe.duration * self.rate), longest))
        self.layout = _stage.layout(self.bench, self.samples, self.rate, band)
        low, high = self.layout["band"] or (0.0, 0.4 * self.rate)
        self.grid = np.geomspace(max(low, self.rate / self.samples), high if band else min(high, top), 60)
        self.lines = (low, min(high, 2 * self.grid[-1]))
        self.guide, self.first, self.share, self.retreats = rough, len(self.ledger.runs), prober.best.share, 0
        noise, self.level = float(np.nanstd(prober.silence)), float(np.nanmean(prober.silence))
        notes = [
            f"The probes show noise of {noise:.3g} and a bandwidth of about {bandwidth:.3g} Hz"
            f"{', after an integrator' * prober.integrates}; the rate is {self.rate:g} Hz."
        ]
        if prober.dead_band:
            notes.append(
                f"The input has a dead band of about {prober.dead_band:.2g}: the model is for large signals."
            )
        self.findings = {
            "rate": self.rate,
            "band": (float(self.grid[0]), float(self.grid[-1])),
            "bandwidth": bandwidth,
            "noise": noise,
        }
        self.findings |= {"dead_band": prober.dead_band, "integrator": prober.integrates, "notes": notes}

    def _refine(self) -> tuple[str, str]:
        ledger, wanted = self.ledger, self.precision["response"]
        self.errors, worst, doubts = np.ones(len(self.grid)), wanted, 0
        while True:
            done = len(ledger.runs) - self.first
            for _ in range(int(np.clip(done * ((worst / wanted) ** 2 - 1) / 2, 1, max(done // 2, 1)))):
                ledger.play(self._signal)
            worst = self._refit(wanted)
            doubts = doubts + 1 if self.fit.tests.independence.min() < _DOUBT else 0
            if doubts > 1 and self._may_shrink():
                self.share, self.first, self.fit = self._last_share() / 2, len(ledger.runs), None
                self.retreats, worst, doubts = self.retreats + 1, wanted, 0
                continue
            if ledger.stored:
                continue
            if doubts > 2:
                return "misfit", (
                    "Stopped: a linear model does not fit, and no precision is claimed. Its residuals depend "
                    "on the input; try a smaller input, or 'siggen fit' on the rounds for a nonlinear model."
                )
            if worst <= wanted and done and not doubts:
                return "reached", self._reached(wanted)
            least = min(one["worst"] for one in self.rounds[-2:])  # one poor choice of orders ends nothing
            if math.isinf(ledger.budget) and done > 3 and done * (least / wanted) ** 2 > MOST_ROUNDS:
                return "limited", (
                    f"Stopped at {percent(least)}: the precision would take about "
                    f"{(least / wanted) ** 2:.2g} times as long. Ask for less, allow a larger "
                    "input, or give a budget."
                )

    def _may_shrink(self) -> bool:
        """Whether a smaller input might be answered linearly; behind a dead band it would be less so."""
        return self.retreats < _RETREATS and not self.prober.dead_band

    def _last_share(self) -> float:
        return np.abs(self.ledger.runs[-1].signal.values - self.bench.rest).max() / abs(self.prober.reach)

    def _reached(self, wanted: float) -> str:
        if self.share < 1:
            swing = self.share * abs(self.prober.reach)
            self.findings["notes"].append(f"The model holds for swings of the input up to {swing:.3g}.")
        excess = self.fit.noise[0] / max(self.findings["noise"], 1e-300)
        distorted = f" It holds for inputs of this size only: the residuals are {excess:.2g} times the noise."
        return (
            f"The frequency response is known to {100 * wanted:g}% from {self.grid[0]:.3g} to "
            f"{self.grid[-1]:.3g} Hz, after {len(self.ledger.runs)} runs and {self.ledger.seconds:.4g} s "
            f"on the bench.{distorted * bool(excess > 2)}"
        )

    def _refit(self, wanted: float) -> float:
        """Fit all rounds, and return the largest relative error in the band.

        The orders are chosen anew before any verdict, for more data can show more dynamics.
        """
        progress.report(f"Round {len(self.ledger.runs)}: fitting")
        data = [run.data for run in self.ledger.runs[self.first :]]
        with progress.listening(None):
            try:
                self.fit = self.fit and self.fit.refit(data)
            except FitError:  # the earlier model may diverge on a new round
                self.fit = None
            self.orders = self.fit and dict(self.fit.orders)
            sound = self.fit and not self.fit.unidentified and self.fit.tests.uncorrelated
            if not sound or self._errors().max() <= wanted:
                self.fit, self.orders = identify.tf(data, feedback=False), {}
        self.errors = self._errors()
        worst = float(self.errors.max())
        self._note_round({"response": worst})
        return worst

    def _errors(self) -> Array:
        response = self.fit.response(self.grid)
        size = self._size(response.value, self.grid)
        return self._size(response.std, self.grid) / np.maximum(size, _DEPTH * size.max())

    def _size(self, response: Array, frequencies: Array) -> Array:
        """The magnitude, with an integrator's slope taken out."""
        return np.abs(response) * (frequencies if self.prober.integrates else 1)

    def _signal(self) -> Signal:
        """A multisine with its power where the response is least known, as large as the model justifies."""
        prober = self.prober
        if prober.room is None:
            return self._multisine(self.share)
        if self.fit is None:  # the probes' model is good for its largest gain at most
            gain = np.abs(self.guide.response(self.grid).value).max() * abs(prober.reach)
            share = 0.3 * prober.headroom(self.level + gain * np.array([-1, 1]), self.level)
        else:
            share = 2 * self._last_share()
        share, last = min(share, self.share), self.ledger.runs[-1]
        signal = self._multisine(share)
        if self.fit is not None:
            unplayed = last.data.replace(u=signal.values, y=np.zeros(len(signal)), period=None, times=None)
            predicted = self.fit.simulate(unplayed)[:, 0]
            spread = 5 * _stage.reading_noise(last, self.fit.noise)[0] * np.array([[-1], [1]])
            if (spare := 0.8 * prober.headroom(predicted + spread, self.level)) < 1:
                return self._multisine(share * spare)
        return signal

    def _multisine(self, share: float) -> Signal:
        def amplitudes(frequencies: Array) -> Array:
            need = np.interp(np.log(frequencies), np.log(self.grid), np.nan_to_num(self.errors, posinf=1e9))
            return np.maximum(need / need.max(), 0.2) ** 2 / np.sqrt(frequencies)

        limits, rest = self.prober.within(share), self.bench.rest
        shaped: dict[str, Any] = {
            "amplitudes": amplitudes,
            "seed": self.brief.seed + len(self.ledger.runs),
            "band": self.lines,
        }
        if self.prober.banded:
            return design.multisine(self.samples, self.rate, limits, operating_point=rest, **shaped)
        inside = bool(limits.low < rest < limits.high)
        wave = design.multisine(
            self.samples,
            self.rate,
            (limits.low, limits.high),
            operating_point=rest if inside else None,
            **shaped,
        )
        held = design.steps(self.samples, self.rate, limits, levels=wave.values, operating_point=rest)
        return Signal(held.values, self.rate, recipe={**held.recipe, "kind": "held multisine"})


def _rounded_up(rate: float) -> float:
    """The next of 1, 2, 5, 10, …"""
    decade = 10.0 ** math.floor(math.log10(rate))
    return next(step * decade for step in (1, 2, 5, 10) if step * decade >= rate)
