"""State-space models by a subspace method, refined by prediction error.

The method is predictor-based: the long ARX model predicts the outputs' future from the past, and the
strongest directions of that prediction are the state. It holds in open and closed loop.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Literal, Unpack

import numpy as np

from siggen.core import progress
from siggen.core.checks import choice, whole
from siggen.core.errors import FitError, InputError
from siggen.identify._arx import best_predictor
from siggen.identify._choice import best_free_run, notches, prefers
from siggen.identify._dynamic import Experiments
from siggen.identify._equation import HASTY, ITERATIONS
from siggen.identify._estimate import Estimate
from siggen.identify._innovations import Innovations
from siggen.identify._linear_fit import LinearFit
from siggen.identify._pem import PATIENCE, estimate
from siggen.identify._setting import Options, Order, Setting
from siggen.identify._starts import from_roots, stabilised
from siggen.identify._survey import Survey
from siggen.models._linear import Linear, Realization
from siggen.models._polynomial import Orders, Polynomial

Focus = Literal["prediction", "simulation"]
Refined = tuple[Linear, Estimate]
HIGHEST = 16  # order that is tried
MOST_NUMBERS = 10**8  # in the Jacobian of a model with several outputs


def subspace(
    data: Experiments,
    order: int | None = None,
    nk: Order = None,
    focus: Focus | None = None,
    **options: Unpack[Options],
) -> LinearFit:
    """Fit x⁺ = A x + B u + K e, y = C x + D u + offset + e with `order` states, chosen if left out.

    `nk` is 0 for an input with a direct path D, 1 for none, and more for a dead time. With `focus`
    "simulation", K is zero and the free run is what is refined; if the order is left out, that is chosen
    where it runs clearly better. ``fit.model.realize(fit.theta)`` gives the matrices. With one output they
    are in observer form, and the parameters are named as in `armax`, or as in `oe`.
    """
    setting = Setting(data, nk, **options)
    order = None if order is None else whole(order, "order", 1, 100)
    choice(focus or "prediction", "focus", ("prediction", "simulation"))
    if focus == "simulation" and setting.loop:
        raise InputError("focus='simulation' is biased under feedback; leave it out, or pass feedback=False.")
    setting.records.require_excitation([2 * ((order or 1) // setting.outputs or 1)] * setting.inputs)
    sample = setting.sampled()
    if setting.nk:
        delays = np.min(setting.nk, axis=0)
    else:  # a short delay is left to the states
        delays = np.min([orders.nk for orders in best_predictor(sample)], axis=0)
        delays = np.where(delays > (order or 1), delays, delays.clip(max=1))
    problem = _Subspace(sample, tuple(delays.tolist()), order or 0)
    searched = not order
    order, noise = (order, focus != "simulation") if order else problem.choose(focus)
    near = problem.tried(order, noise) if searched or sample is not setting else None
    size = len(near[1].theta) if near else 0
    if setting.outputs > 1 and size * setting.records.y.size > MOST_NUMBERS:
        setting = setting.sampled(int(MOST_NUMBERS / 1.5) // (size * setting.outputs))
        setting.notes.append(f"To bound its memory, the refinement used {len(setting.records)} samples.")
    model, found = problem.refined(setting, order, noise, ITERATIONS, near)
    orders = {"order": order, "nk": problem.nk[0] if len(set(problem.nk)) == 1 else list(problem.nk)}
    return setting.result(
        "subspace", model, found, orders | ({} if noise else {"focus": "simulation"}), white=noise
    )


class _Subspace:
    """The state's directions, strongest first, as combinations of the past signals in a survey."""

    def __init__(self, setting: Setting, nk: tuple[int, ...], order: int) -> None:
        self.setting, self.nk = setting, nk
        self._tried: dict[tuple[int, bool], Refined] = {}
        p, m = setting.outputs, setting.inputs
        first, least = tuple(max(k - 1, 0) for k in nk), -(-order // p) + 1
        survey = setting.survey
        if first != survey.first or least > survey.depth:
            survey = Survey(setting.records, first, least)
        depth = self.depth = survey.depth
        # The sums of (y, u) at lags 0 to `depth`, without the trends, and for signals of unit variance.
        places = np.hstack([survey.y_places, survey.u_places.T[: depth + 1]]).ravel()
        square, fixed = survey.square, survey.fixed
        square = square - square[:, fixed] @ np.linalg.solve(square[np.ix_(fixed, fixed)], square[fixed])
        sizes = np.concatenate([setting.records.y.std(axis=1), setting.records.u.std(axis=1)])
        scale = survey.size[places] / np.tile(sizes, depth + 1) / np.sqrt(survey.count)
        self.square = square[np.ix_(places, places)] * np.outer(scale, scale)
        self.picks = np.eye(len(places))
        self.direct = self.picks[p : p + m] * np.equal(nk, 0)[:, None]
        markov = self._regress(self.picks[:p], np.vstack([self.direct, self.picks[p + m :]]))[:, m:]
        # Row block k is what the past before t adds to the prediction of y(t + k).
        reach: np.ndarray = np.zeros((depth, p, len(places)))
        for k, block in enumerate(reach):
            block[:, p + m :][:, : (depth - k) * (p + m)] = markov[:, k * (p + m) :]
        reach = reach.reshape(depth * p, -1)
        power, axes = np.linalg.eigh(reach @ self.square @ reach.T)
        self.states = (axes / np.maximum(power, 1e-14 * power[-1]) ** 0.5).T[::-1] @ reach

    def guess(self, order: int) -> Realization:
        """A, B, C, D and K for signals of unit variance, by regression on the state."""
        p, m = self.setting.outputs, self.setting.inputs
        x, y, u = self.states[:order], self.picks[:p], self.picks[p : p + m]
        out = self._regress(y, np.vstack([x, self.direct]))
        e = y - out @ np.vstack([x, self.direct])
        A, B, K = np.split(
            self._regress(np.roll(x, -p - m, axis=1), np.vstack([x, u, e])), [order, order + m], axis=1
        )
        return A, B, out[:, :order], out[:, order:], K

    def tried(self, order: int, noise: bool) -> Refined:
        if (order, noise) not in self._tried:
            self._tried[order, noise] = self.refined(self.setting, order, noise, HASTY)
        return self._tried[order, noise]

    def refined(
        self, setting: Setting, order: int, noise: bool, iterations: int, near: Refined | None = None
    ) -> Refined:
        """The minimum of the prediction error on `setting`, from the subspace or from a fit `near` it."""
        m, nb = setting.inputs, tuple(order + (k == 0) for k in self.nk)
        if setting.outputs > 1 or (m > 1 and not noise):
            guess = _scaled(*near, setting) if near else _stable_predictor(self.guess(order), noise)
            return Innovations(setting, guess, self.nk, noise).minimise(iterations)
        orders = Orders((order * noise,), nb, self.nk, (order * (not noise),) * m, order * noise)
        if near:
            start = near[1].theta[: orders.size]
        else:
            A, _, C, _, K = self.guess(order)
            a, c, b = from_roots(A), from_roots(A - K @ C), np.zeros(sum(nb))
            start = np.concatenate([a, b, stabilised(c, 0.999)] if noise else [b, stabilised(a)])
        model = Polynomial(rate=setting.records.rate, equations=(orders,), trends=setting.trends.names)
        return model, estimate(setting, 0, orders, iterations, start)

    def climb(self, noise: bool) -> int:
        """The order with the least information criterion."""
        setting, best = self.setting, 1
        for order in range(2, min(HIGHEST, self.depth * setting.outputs) + 1):
            progress.report("Choosing the order")
            share = (-(-order // setting.outputs),) * setting.inputs
            if order > best + PATIENCE or not setting.supports(Orders((order,), share, self.nk, share)):
                break
            with suppress(FitError):
                new, old = self.tried(order, noise)[1], self.tried(best, noise)[1]
                luck = self._luck(order) - self._luck(best) if noise else 0.0
                if prefers(new, old, len(new.theta) - len(old.theta), setting.records.y, luck):
                    best = order
        return best

    def choose(self, focus: Focus | None) -> tuple[int, bool]:
        """The order, and whether K is fitted: the best predictor, unless another runs clearly better."""
        best = self.climb(focus != "simulation"), focus != "simulation"
        if self.setting.by_prediction or focus == "simulation":
            return best
        self.tried(*best)
        rivals = [best, *self._tried, *([] if focus else [(self.climb(False), False)])]
        fits = [self.setting.result("", *self.tried(*key), {}, True) for key in rivals]
        return rivals[best_free_run(fits, self.setting.records)]

    def _luck(self, order: int) -> float:
        model, found = self.tried(order, True)
        A, _, C, _, K = model.realize(found.theta)
        return notches(np.linalg.eigvals(A - K @ C), found.samples)

    def _regress(self, targets: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """Least squares between combinations of the surveyed signals."""
        square = sources @ self.square @ sources.T
        size = np.sqrt(np.abs(square.diagonal())) + 1e-100
        moment = sources @ self.square @ targets.T / size[:, None]
        return (
            np.linalg.solve(square / np.outer(size, size) + 1e-13 * np.eye(len(size)), moment) / size[:, None]
        ).T


def _stable_predictor(guess: Realization, noise: bool) -> Realization:
    """`guess`, with A changed just enough to bring the predictor's poles within the unit circle."""
    A, B, C, D, K = guess
    poles, axes = np.linalg.eig(A - noise * K @ C)
    if np.abs(poles).max() >= 1:
        inside = np.where(np.abs(poles) < 1, poles, 0.999 / (poles.conj() + 1e-300))
        A = (axes * inside @ np.linalg.inv(axes)).real + noise * K @ C
    return A, B, C, D, K


def _scaled(model: Linear, found: Estimate, setting: Setting) -> Realization:
    """The matrices of a fit, for signals of unit variance."""
    A, B, C, D, K = replace(model, delays=(0,) * setting.inputs).realize(found.theta)  # type: ignore[call-arg]
    u, y = setting.records.u.std(axis=1), setting.records.y.std(axis=1)
    return A, B * u, C / y[:, None], D * u / y[:, None], K * y
