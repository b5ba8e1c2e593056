"""Continuous-time transfer functions with a dead time, sampled exactly for the input's hold."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from siggen.core.checks import Array
from siggen.core.waveform import Hold
from siggen.models._linear import Linear, Realization
from siggen.models._system import System

REACH = 16  # samples on each side from which a band-limited input is rebuilt
TERMS = 12  # of the exponential's series, which then is exact to rounding for a norm up to 1/4


@cache
def interpolation(hold: Hold) -> tuple[int, Array]:
    """(ahead, W): within interval k, u is Σ W[r, i] s^r u[k + ahead − i] at the fraction s."""
    if hold != "bandlimited":
        return (0, np.ones((1, 1))) if hold == "zoh" else (1, np.array([[0.0, 1.0], [1.0, -1.0]]))
    fractions = np.linspace(0, 1, 33)
    distance = fractions[:, None] + np.arange(-REACH, REACH)
    weights = np.sinc(distance) * np.i0(8 * np.sqrt(1 - (distance / REACH) ** 2))
    return REACH, np.polynomial.polynomial.polyfit(fractions, weights / weights.sum(axis=1, keepdims=True), 7)


def _exponentials(matrices: Any, xp: Any) -> Any:
    """The exponential of each of a stack of matrices.

    Importing SciPy's takes ten times as long as a fit, and its threads then contend with NumPy's.
    """
    if xp is not np:
        from jax.scipy.linalg import expm

        return expm(matrices)
    halvings = max(math.frexp(np.abs(matrices).sum(axis=-1).max())[1] + 2, 0)
    small, one = matrices / 2.0**halvings, np.eye(matrices.shape[-1])
    excess = small / TERMS  # over the identity, which would round a slow pole away
    for k in range(TERMS - 1, 0, -1):
        excess = (small + small @ excess) / k
    for _ in range(halvings):
        excess = 2 * excess + excess @ excess
    return one + excess


@dataclass(frozen=True, kw_only=True)
class Continuous(Linear):
    """G(s) = (b1 s^m + … + b(m+1)) / (s^n + a1 s^(n−1) + … + an) · exp(−s·delay), with s in rad/s.

    There is one G from each input to each output, all with n = `order` poles and m = `zeros` zeros.
    `delays` has the dead time of each G in seconds; if `estimated`, θ holds them too and these are typical.
    """

    order: int
    zeros: int
    delays: tuple[float, ...]
    estimated: bool
    hold: Hold

    continuous = True

    @property
    def size(self) -> int:
        """The parameters of one G."""
        return self.order + self.zeros + 1 + self.estimated

    @cached_property
    def coefficients(self) -> tuple[str, ...]:
        one = [f"a{k + 1}" for k in range(self.order)] + [f"b{k + 1}" for k in range(self.zeros + 1)]
        return tuple(
            self._prefix(i) + name + (f"_u{j + 1}" if self.inputs > 1 else "")
            for i, j in np.ndindex(self.outputs, self.inputs)
            for name in one + ["delay"] * self.estimated
        )

    def channel(self, theta: Any, output: int, source: int) -> tuple[Any, Any, Any]:
        """b, a (without its leading 1) and the dead time of one G."""
        k = output * self.inputs + source
        own = theta[k * self.size : (k + 1) * self.size]
        return (
            own[self.order :][: self.zeros + 1],
            own[: self.order],
            own[-1] if self.estimated else self.delays[k],
        )

    def sampled(self, a: Any, delay: Any, whole: int, xp: Any = np) -> tuple[Any, Any, Any, Any, int]:
        """(Φ, Γ, C, D, first) of x⁺ = Φ x + Σ Γ[i] v[k − i], y = b (C x + Σ D[:, i] v[k − i]).

        v[k] is u[k − first]. `whole` is the number of whole samples in the dead time.
        """
        n, (ahead, W) = self.order, interpolation(self.hold)
        # Time is counted in samples, and the states are scaled by the mean pole, to keep the matrices tame.
        a = a / self.rate ** np.arange(1.0, n + 1)
        b = np.diag(self.rate ** -np.arange(n + 1.0))[n - self.zeros :]  # one row for each coefficient
        pace = xp.max((xp.abs(a) + 1e-6 ** np.arange(1.0, n + 1)) ** (1 / np.arange(1, n + 1)))
        powers = pace ** np.arange(n)
        A = xp.concatenate([-(a / powers)[None], pace * np.eye(n - 1, n)])
        terms = len(W)
        # The input's polynomial s^r is made by a chain of integrators beside the plant.
        chain = np.hstack([np.zeros((terms, n)), np.diag(np.arange(1.0, terms), 1)])
        joint = xp.concatenate([xp.concatenate([A, np.outer(np.eye(n)[0], np.eye(terms)[0])], axis=1), chain])
        part = delay * self.rate - whole
        early, late = _exponentials(joint * xp.array([part, 1 - part])[:, None, None], xp)
        resumed = late[n:, n:] @ W  # the earlier interval's polynomial, at the instant where it is taken up
        newer, older = np.eye(W.shape[1] + 1)[:, :-1], np.eye(W.shape[1] + 1)[:, 1:]
        gamma = newer @ (late[:n, n:] @ W).T + older @ (late[:n, :n] @ early[:n, n:] @ resumed).T
        direct = b[:, :1] * xp.where(part > 0, older @ resumed[0], newer @ W[0])
        return late[:n, :n] @ early[:n, :n], gamma, (b[:, 1:] - b[:, :1] * a) / powers, direct, whole - ahead

    def system(self, theta: Array) -> System:
        n, pairs = self.order, list(np.ndindex(self.outputs, self.inputs))
        inner = n * len(pairs)
        size = inner + self.outputs
        P, E = np.zeros((2, size, size)), np.zeros((2, size, self.outputs))
        P[0], E[0, inner:] = np.eye(size), np.eye(self.outputs)
        channels = [self.channel(theta, i, j) for i, j in pairs]
        # A band moves a dead time of zero a little to both sides.
        lates = [(a, max(delay, -1 / self.rate)) for _, a, delay in channels]
        parts = [self.sampled(a, delay, math.floor(delay * self.rate)) for a, delay in lates]
        firsts = np.reshape([part[-1] for part in parts], (self.outputs, self.inputs))
        taps = len(parts[0][1])
        U = [(int(first.min()), np.zeros((np.ptp(first) + taps + 1, size))) for first in firsts.T]
        for k, ((i, j), (phi, gamma, c, direct, first)) in enumerate(zip(pairs, parts, strict=True)):
            c, direct = channels[k][0] @ c, channels[k][0] @ direct
            states, lags = slice(k * n, (k + 1) * n), U[j][1][first - U[j][0] :]
            P[1, states, states], P[0, inner + i, states] = -phi, -c
            lags[1 : taps + 1, states], lags[:taps, inner + i] = gamma, direct
        offset, drift = (
            np.concatenate([np.zeros(inner), self.trend(theta, name)]) for name in ("offset", "drift")
        )
        return System(P, E, U, offset, drift / self.rate)

    def realize(self, theta: Any, xp: Any = np) -> Realization:
        """As in `Linear`, for a held input. Each G is followed in the state by its input's latest samples."""
        held = replace(self, hold="zoh")
        wholes = [math.floor(delay * self.rate) for delay in self.delays]
        total = sum(self.order + whole + 1 for whole in wholes)
        rows, C, first = [], xp.zeros(()), 0
        for (i, j), whole in zip(np.ndindex(self.outputs, self.inputs), wholes, strict=True):
            b, a, delay = self.channel(theta, i, j)
            phi, gamma, c, direct, _ = held.sampled(a, delay, whole, xp)
            picks = np.eye(total + self.inputs)  # each picks one entry of (x, u)
            states = picks[first : first + self.order]
            past = picks[[total + j, *range(first + self.order, first + self.order + whole + 1)]]
            rows += [phi @ states + gamma.T @ past[-2:], past[:-1]]
            C = C + xp.outer(np.eye(self.outputs)[i], b @ (c @ states + direct @ past[-2:]))
            first += self.order + whole + 1
        (A, B), (C, D) = (xp.split(matrix, [total], axis=1) for matrix in (xp.concatenate(rows), C))
        return A, B, C, D, xp.zeros((total, self.outputs))

    def poles(self, theta: Array) -> Array:
        pairs = np.ndindex(self.outputs, self.inputs)
        return np.concatenate([np.roots(self.transfer(theta, i, j)[1]) for i, j in pairs])

    def radius(self, theta: Array) -> float:
        return float(np.exp(self.poles(theta).real.max() / self.rate))

    def response(self, theta: Array, frequencies: Array) -> Array:
        s = 2j * np.pi * frequencies
        gains = np.empty((len(s), self.outputs, self.inputs), complex)
        for i, j in np.ndindex(self.outputs, self.inputs):
            b, a, delay = self.channel(theta, i, j)
            gains[:, i, j] = np.polyval(b, s) / np.polyval([1, *a], s) * np.exp(-s * delay)
        return gains

    def transfer(self, theta: Array, output: int, source: int) -> tuple[Array, Array]:
        """Numerator and denominator in falling powers of s, without the dead time."""
        b, a, _ = self.channel(theta, output, source)
        return b, np.concatenate([[1.0], a])
