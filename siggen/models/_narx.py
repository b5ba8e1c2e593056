"""Polynomial NARX structures: each output is a sum of products of past outputs and inputs."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from siggen.core.checks import Array

Factor: TypeAlias = tuple[int, int]  # a channel, counting the outputs first, and its lag
Term: TypeAlias = tuple[Factor, ...]  # sorted factors; none for the constant


def products(terms: Sequence[Term], signals: Array, first: int) -> Array:
    """Each term from sample `first` on, for `signals` (channels, samples): (terms, samples − first)."""
    end = signals.shape[1]
    values, known = np.empty((len(terms), end - first)), {term: i for i, term in enumerate(terms)}
    for i, term in enumerate(terms):
        factors = [signals[channel, first - lag : end - lag] for channel, lag in term]
        if len(term) > 1 and known.get(term[:-1], i) < i:
            np.multiply(values[known[term[:-1]]], factors[-1], out=values[i])
        else:
            values[i] = functools.reduce(np.multiply, factors) if factors else 1.0
    return values


@dataclass(frozen=True)
class Narx:
    """yᵢ[k] = Σ θ·term over the `terms` (output i, term), for signals of shape (outputs + inputs, samples).

    >>> model = Narx(1, 1, ((0, ((0, 1),)), (0, ((1, 1), (1, 1)))))
    >>> model.names
    ('y[k-1]', 'u[k-1]^2')
    >>> model.run(np.array([0.5, 1.0]), np.array([[0.0, 0, 0, 0], [2, 0, 0, 0]]))[0]
    array([0., 4., 2., 1.])
    """

    outputs: int
    inputs: int
    terms: tuple[tuple[int, Term], ...]

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        kinds = (("y", self.outputs), ("u", self.inputs))
        channels = [f"{letter}{i + 1 if count > 1 else ''}" for letter, count in kinds for i in range(count)]

        def written(term: Term) -> str:
            powers = Counter(f"{channels[c]}[k{f'-{lag}' if lag else ''}]" for c, lag in term)
            return "*".join(name + f"^{n}" * (n > 1) for name, n in powers.items()) or "offset"

        return tuple(f"{channels[i]}: " * (self.outputs > 1) + written(term) for i, term in self.terms)

    @functools.cached_property
    def reach(self) -> int:
        """The longest lag: so many samples come before the first that the model gives."""
        return max((lag for _, term in self.terms for _, lag in term), default=0)

    @functools.cached_property
    def memory(self) -> int:
        """The longest lag of an output."""
        return max((lag for _, term in self.terms for c, lag in term if c < self.outputs), default=0)

    def step(self, theta: Array, signals: Array, first: int) -> Array:
        """The outputs from sample `first` on, each from the `signals` before it."""
        owners = np.equal.outer(np.arange(self.outputs), [i for i, _ in self.terms])
        return owners * theta @ products([term for _, term in self.terms], signals, first)

    def run(self, theta: Array, signals: Array, first: int | None = None) -> Array:
        """`signals` with the outputs from sample `first` on (by default, `reach`) replaced by a free run."""
        first, p = self.reach if first is None else first, self.outputs
        signals = signals.copy()
        if signals.shape[1] <= first:
            return signals
        # What multiplies each product of outputs depends on the inputs alone, and is worked out at once.
        weights: dict[tuple[int, Term], Any] = {}
        for (i, term), value in zip(self.terms, theta, strict=True):
            fed_back, driven = (tuple(f for f in term if (f[0] < p) == side) for side in (True, False))
            part = value * products([driven], signals, first)[0] if driven or not fed_back else value
            weights[i, fed_back] = weights.get((i, fed_back), 0.0) + part
        loop = _loop(p, self.memory, tuple((*key, np.ndim(weight) > 0) for key, weight in weights.items()))
        past = signals[:p, first - self.memory : first][:, ::-1].ravel().tolist()
        count = signals.shape[1] - first
        values = loop(range(count), *past, *(weight.tolist() for weight in weights.values()))
        signals[:p, first:] = np.fromiter(values, float, count * p).reshape(count, p).T
        return signals

    def respond(self, theta: Array, signals: Array, first: int, forcing: Array) -> Array:
        """How the free run `signals` moves with each `forcing` (count, samples, outputs), overwriting it.

        It solves δy[k] = Σ ∂f/∂y[k − j] δy[k − j] + forcing[k] from sample `first`, a banded system.
        """
        if not self.memory:
            return forcing
        from scipy.linalg.lapack import dtbtrs

        p, samples = self.outputs, signals.shape[1]
        band = np.zeros((samples, p, p * (self.memory + 1)))
        for (i, term), value in zip(self.terms, theta, strict=True):
            for place, (channel, lag) in enumerate(term):
                if channel < p:
                    others = products([term[:place] + term[place + 1 :]], signals, first)[0]
                    band[first:, i, -1 - (lag * p + i - channel)] -= value * others
        flat = forcing.reshape(len(forcing), -1).T
        solved, _ = dtbtrs(band.reshape(samples * p, -1).T, flat, "U", "T", "U", overwrite_b=True)
        return solved.T.reshape(forcing.shape)


@functools.lru_cache(maxsize=256)
def _loop(outputs: int, memory: int, parts: tuple[tuple[int, Term, bool], ...]) -> Callable[..., Any]:
    """A generator of the free run, written out as Python: ten times faster than a loop over the terms.

    Its text is made of whole numbers alone. Each part is an output, a product of past outputs, and whether
    its weight changes from sample to sample.
    """
    past = [f"y{i:d}_{lag}" for i in range(outputs) for lag in range(1, memory + 1)]
    shifted = [f"y{i:d}_{lag}" for i in range(outputs) for lag in range(memory)]
    weights = [f"w{j}" for j in range(len(parts))]
    varying = ", ".join(["samples", *(w for w, part in zip(weights, parts, strict=True) if part[2])])
    lines = [f"def loop({', '.join(['samples', *past, *weights])}):", f" for {varying}, in zip({varying}):"]
    for i in range(outputs):
        own = [(w, term) for w, (owner, term, _) in zip(weights, parts, strict=True) if owner == i]
        total = " + ".join("*".join([w, *(f"y{c:d}_{lag:d}" for c, lag in term)]) for w, term in own)
        lines += [f"  y{i}_0 = {total or 0.0}", f"  yield y{i}_0"]
    lines += [f"  {old} = {new}" for old, new in zip(past[::-1], shifted[::-1], strict=True)]
    scope: dict[str, Any] = {}
    exec("\n".join(lines), scope)
    return scope["loop"]
