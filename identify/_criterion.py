"""What is minimised, and what can be said of the minimum: weights, losses, penalties and the covariance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from siggen.core.checks import Array, columns, positive
from siggen.core.errors import FitError, InputError
from siggen.identify import _losses
from siggen.identify._colour import autoregression, moment_covariance
from siggen.identify._descent import Quadratic, column_sizes
from siggen.identify._rows import Mixed, Rows, compress

Strength: TypeAlias = float | Literal["auto"]
FOLDS = 5
ROUGH = 7  # the share that a variance gains, times the independent values that the record holds of its noise


@dataclass(frozen=True, eq=False)
class Criterion:
    """What is minimised.

    - `weights`: the reliability of each sample, 1/λ(t), up to a common factor.
    - `relevance`: how much each sample matters, L(t). It moves the fit, and says nothing of the noise.
    - `loss`: "squares", "huber", "cauchy", "l1", "minimax", or a `Loss`.
    - `regularize`: δ, or "auto" to choose it on five stretches of the samples held back in turn.
    - `penalty`, `centre`: L and θ₀; the identity and zero by default.
    """

    weights: ArrayLike | None = None
    relevance: ArrayLike | None = None
    loss: _losses.LossName = "squares"
    regularize: Strength = 0.0
    penalty: Array | None = None
    centre: Array | None = None

    def root(self, shape: tuple[int, ...]) -> Array | float:
        """What each residual is multiplied by: the root of its weight times its relevance."""
        given = _root(self.weights, "weights", shape), _root(self.relevance, "relevance", shape)
        return math.prod((factor for factor in given if factor is not None), start=1.0)


LEAST_SQUARES = Criterion()


def checked(strength: Strength) -> Strength:
    """`regularize` as the user gave it: 0, "auto" or a positive number."""
    return strength if strength in (0, "auto") else positive(strength, "regularize")


@dataclass(frozen=True, eq=False)
class Estimate:
    """The minimum, and how far it can be trusted.

    `covariance` has infinite variance for each parameter that takes part in a row of `blind`: those rows are
    the directions of θ that the data cannot see. `spread` is a root of it within the directions that are
    seen. `variance` is the noise variance of each output (at weight 1),
    `dimension` the effective number of parameters, and `inflation` the mean factor by which the residuals'
    colour raises the variance of the estimate. `weakest` is the least singular value of the Jacobian with
    columns of length 1.
    """

    theta: Array
    covariance: Array
    spread: Array
    residuals: Array
    variance: Array
    samples: int
    dimension: float
    inflation: float
    weakest: float
    delta: float
    cost: float
    converged: bool
    iterations: int
    at_bound: NDArray[np.bool_]
    blind: Array


@dataclass
class Problem:
    """A criterion bound to the samples that are present."""

    criterion: Criterion
    first: Array
    size: int
    exact: bool
    stage: _losses.Stage | None = None
    outputs: Array = field(default_factory=lambda: np.ones(1))

    def __post_init__(self) -> None:
        c = self.criterion
        self.loss = _losses.resolve(c.loss)
        self.relevant = _root(c.relevance, "relevance", self.first.shape)
        self.seen = ~np.isnan(self.first)
        self.plain = c.weights is None and c.relevance is None and self.first[0].size == 1
        self.given: Any = self.seen if self.plain else self.seen * c.root(self.first.shape)
        self.seen = self.seen if self.plain else self.given > 0
        self.root = self.given
        self.reduced: tuple[Array, Array] | None = None  # the latest θ that was reduced unweighted, and its R
        self.count = int(np.count_nonzero(self.seen))
        self.delta = 0.0 if (strength := checked(c.regularize)) == "auto" else strength
        self.penalty = np.eye(self.size) if c.penalty is None else c.penalty
        self.centre = np.zeros(self.size) if c.centre is None else c.centre
        if self.count < (1 if c.regularize else self.size):
            raise InputError(
                f"{self.count} usable samples cannot determine {self.size} parameters; "
                "give more data, or fit a smaller model."
            )

    def scaled(self, r: Array) -> Array:
        return (r if self.plain else r * self.root)[self.seen]

    def spread_out(self, z: Array, missing: float = 0.0) -> Array:
        full = np.full(self.seen.shape, missing)
        full[self.seen] = z
        return full

    def balance(self, r: Array) -> None:
        """Weight each of several outputs by the inverse of its own residual variance."""
        if r[0].size > 1:
            power = (np.where(self.seen, r * self.given, 0.0) ** 2).sum(axis=0)
            size = np.sqrt(power / np.maximum(self.seen.sum(axis=0), 1))
            if size.all() and np.isfinite(size).all():
                self.outputs = np.exp(np.log(size).mean()) / size
                self.root, self.reduced = self.given * self.outputs, None

    def cost(self, theta: Array, r: Array) -> float:
        return self._cost(theta, self.scaled(r))

    def _cost(self, theta: Array, z: Array) -> float:
        pull = self.penalty @ (theta - self.centre)
        return (self.stage.cost(z) if self.stage else float(z @ z)) + self.count * self.delta * float(
            pull @ pull
        )

    def reduce(self, theta: Array, r: Array, jacobian: Rows) -> tuple[Array, Array]:
        root, target = self.root, np.where(self.seen, r if self.plain else r * self.root, 0.0)
        if self.stage:
            z = target[self.seen]
            working = np.sqrt(self.stage.weight(z))
            root, target = root * self.spread_out(working), self.spread_out(self.stage.slope(z) / working)
        R, q = compress(jacobian, target, root, exact=self.exact)
        self.reduced = None if self.stage else (theta, R)
        if self.exact and not self.stage:
            q = _exact_projection(jacobian, target, root, R, q)
        return self.penalised(R, q, theta, self.count * self.delta)

    def penalised(self, R: Array, q: Array, theta: Array, strength: float) -> tuple[Array, Array]:
        if not strength:
            return R, q
        rows = math.sqrt(strength) * self.penalty
        return np.vstack([R, rows]), np.concatenate([q, rows @ (self.centre - theta)])

    def choose_delta(self, theta: Array, r: Array, jacobian: Rows) -> float:
        """The δ with the least error on held-back stretches, for the problem linearised at θ."""
        target = np.where(self.seen, r * self.root, 0.0)
        edges = np.linspace(0, len(r), FOLDS + 1).astype(int).tolist()
        folds = [compress(jacobian, target, self.root, span, exact=True) for span in pairwise(edges)]
        rests = [_stack(folds[:i] + folds[i + 1 :]) for i in range(FOLDS)]

        def error(delta: float) -> float:
            strength = delta * self.count * (1 - 1 / FOLDS)
            steps = (Quadratic(*self.penalised(R, q, theta, strength)).step() for R, q in rests)
            return sum(float(np.sum((q - R @ step) ** 2)) for (R, q), step in zip(folds, steps, strict=True))

        sizes = (column_sizes(_stack(folds)[0]) / column_sizes(self.penalty))[self.penalty.any(axis=0)]
        decades = np.log10(sizes**2 / self.count)
        coarse = min(10 ** np.arange(decades.min() - 12, decades.max() + 2), key=error)
        return float(min(coarse * 10 ** np.linspace(-0.75, 0.75, 7), key=error))

    def assess(
        self,
        theta: Array,
        r: Array,
        jacobian: Rows,
        coloured: bool,
        rank: float,
        known: tuple[Array, Quadratic] | None = None,
    ) -> Estimate:
        z = self.scaled(r)
        if known:
            R, local = known
        else:
            if self.reduced and self.reduced[0] is theta:
                R, q = self.reduced[1], np.zeros(self.size)
            else:
                R, q = compress(jacobian, np.zeros(r.shape), self.root, exact=self.exact)
            if not np.isfinite(R.sum()):
                raise FitError("The model's derivatives are not finite where the search ended.")
            bend = float(np.mean(self.stage.weight(z))) if self.stage and self.delta else 1.0
            local = Quadratic(*self.penalised(R, q, theta, self.count * self.delta / bend), rank=rank)
        # In the coordinates of `basis` the criterion is round, so that poor conditioning costs no digits.
        basis = local.root()
        shown = (R @ basis).T if self.delta else np.eye(len(local.strength))
        dimension = float(np.sum(shown**2))
        spare = self.count / (self.count - dimension) if self.count > dimension + 1e-9 else math.nan

        noise, pull = z, self.loss.influence(self.stage, z) if self.loss and self.stage else z
        if self.relevant is not None:
            noise, pull = noise / self.relevant[self.seen], pull / self.relevant[self.seen]
        white = spare * (pull @ pull) / self.count
        spread, inflation = math.sqrt(white) * basis @ shown, 1.0
        pulls = self.spread_out(pull, np.nan).reshape(len(r), -1) if coloured or not self.plain else None
        filters = [] if pulls is None else [autoregression(z) if coloured else np.ones(1) for z in pulls.T]
        if pulls is not None and (self.relevant is not None or sum(map(len, filters)) > 1):
            root = self.root if self.relevant is None else self.root * self.relevant
            meat = moment_covariance(Mixed(jacobian, basis), root, pulls, filters)
            power, axes = np.linalg.eigh(np.nan_to_num(meat))
            # Noise that is slow beside the record is underrated, and known only roughly.
            doubt = 1 + ROUGH * np.maximum(power / white - 1, 0) / len(r) if coloured and white else 1.0
            spread = basis @ axes * np.sqrt(spare * doubt * np.maximum(power, 0))
            inflation = float(spare * power.sum() / (white * dimension)) if white * dimension else 1.0
        covariance = spread @ spread.T
        unseen = np.flatnonzero(np.linalg.norm(local.blind, axis=0) > max(1e-5, 10 * math.sqrt(rank)))
        covariance[unseen, unseen] = np.inf

        if r[0].size > 1:
            variance = np.nanmean(self.spread_out(noise, np.nan) ** 2, axis=0) / self.outputs**2
        else:
            variance = np.array([noise @ noise / self.count])
        return Estimate(
            theta=theta,
            covariance=covariance,
            spread=spread,
            residuals=r,
            variance=spare * variance,
            samples=self.count,
            dimension=dimension,
            inflation=inflation,
            weakest=0.0 if len(local.blind) else float(local.strength[-1]),
            delta=self.delta,
            cost=self._cost(theta, z) / self.count,
            converged=True,
            iterations=0,
            at_bound=np.zeros(self.size, bool),
            blind=local.blind / local.scale,
        )


def _root(values: ArrayLike | None, name: str, shape: tuple[int, ...]) -> Array | None:
    if values is None:
        return None
    given = columns(values, name)
    if len(given) != shape[0] or given[0].size not in (1, math.prod(shape[1:])):
        raise InputError(f"{name} has shape {np.shape(values)}; give one for each of the {shape[0]} samples.")
    if given.min() < 0:
        raise InputError(f"{name} goes down to {given.min():g}; give numbers of at least 0.")
    return np.broadcast_to(np.sqrt(given if len(shape) > 1 else given[:, 0]), shape)


def _stack(parts: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    return np.vstack([R for R, _ in parts]), np.concatenate([q for _, q in parts])


def _exact_projection(jacobian: Rows, target: Array, root: Array, R: Array, q: Array) -> Array:
    """q from Jᵀr with 8 more digits. Large residuals otherwise cost the square of the condition."""
    if math.prod(jacobian.shape) > 100_000 or len(Quadratic(R, q).blind):
        return q

    def halves(values: Array) -> tuple[Array, Array]:  # of 26 bits each, so that their products are exact
        big = values * (2**27 + 1)
        return (upper := big - (big - values)), values - upper

    tall = np.where(root[..., None] != 0, jacobian[:], 0.0).reshape(-1, len(q)).T
    (upper, lower), (high, low) = halves(tall), halves((target * root).ravel())
    terms = upper * high
    # Rounded to a grid this coarse, the terms add up exactly, and what that leaves of them is small.
    grid = 4 * len(high) * np.abs(terms).max(axis=1, keepdims=True)
    coarse = terms + grid - grid
    total = coarse.sum(axis=1) + ((terms - coarse).sum(axis=1) + upper @ low + lower @ (high + low))
    size = column_sizes(R)
    return np.linalg.solve((R / size).T, total / size) if np.isfinite(total.sum()) else q
