"""The setting of Kuang and Lin (2024): a model, a basis for its input, and the times of measurement."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from siggen import plots
from siggen.core.checks import Array, choice, columns, whole
from siggen.core.errors import InputError, ModelError
from siggen.core.shown import Printed
from siggen.design import _hmc, _sampler
from siggen.design._bases import Basis
from siggen.design._classical import generator
from siggen.design._densities import Densities
from siggen.design._discrete import design_model
from siggen.design._information import noise_levels
from siggen.design._likelihood import Likelihood
from siggen.design._threads import in_batches
from siggen.models._integrate import Scheme, refine
from siggen.models._jax import kernel

MEASURES = ("joint", "input", "elementwise", "independent", "iid")

_PROBES = 32
_ROUNDING = np.log(1e-11)  # a smaller share of a parameter's effect is rounding, not information


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Printed):
    """Equally weighted draws `theta` (draws, d_θ) and `u` (draws, d_u), worth `ess` independent ones.

    `method` names the sampler, which took `evaluations` values of the density.
    """

    theta: Array
    u: Array
    ess: float
    method: str
    evaluations: int

    def __repr__(self) -> str:
        sizes = f"{self.theta.shape[1]} parameters and {self.u.shape[1]} input coordinates"
        return f"Samples({len(self.u)} draws of {sizes} by {self.method}, ess {self.ess:.0f})"

    def plot(self, path: str | Path | None = None) -> Any:
        """The marginal density of each parameter, and of each coordinate of the input."""
        return plots.saved(plots.marginals(self.theta, self.u), path)


class Experiment:
    """The output of `model`, driven through `basis`, is measured at `times` seconds.

    `noise` is the standard deviation of each output, or a `Likelihood`. `gauge` is the function ξ of the
    log-likelihood in equation 9. The measures live on the box of the prior's bounds and the basis's limits;
    ``domain(theta, u)``, which takes and answers for rows of points, cuts it down, and so does `playable`,
    to the inputs whose whole waveform keeps the amplitude limits.

    >>> from siggen import ODE, design
    >>> model = ODE(lambda x, u, p, t: p.a * x + u, x0=[0], params={"a": (-3, -1)})
    >>> experiment = Experiment(model, design.Chebyshev(10, 1, (-1, 1)), np.arange(1, 21) / 20)
    >>> round(experiment.log_density([-2], [1, -1] * 5, "joint"), 4)
    -30.9324
    """

    def __init__(
        self,
        model: Any,
        basis: Basis,
        times: ArrayLike,
        noise: ArrayLike | Likelihood = 1.0,
        *,
        gauge: Callable[[Any], Any] | None = None,
        domain: Callable[[Array, Array], ArrayLike] | None = None,
        playable: bool = False,
    ) -> None:
        self.model, self.basis, self.domain = design_model(model), basis, domain
        self.times = columns(times, "times").ravel()
        if self.times.min() < 0 or self.times.max() > basis.duration * (1 + 1e-12):
            raise InputError(
                f"times run from {self.times.min():g} to {self.times.max():g} s; "
                f"keep them within the input's 0 to {basis.duration:g} s."
            )
        scatter = noise if isinstance(noise, Likelihood) else noise_levels(noise, self.model.outputs)
        self._densities = Densities(self.model.equations, basis, self.times, scatter, gauge)
        self._first, self._width = len(self.model.names), self._densities.width
        if basis.limits.channels not in (1, self._width):
            raise InputError(f"The limits are for {basis.limits.channels} channels; give 1 or {self._width}.")
        ends = (np.resize(end, basis.blocks * self._width) for end in (basis.limits.low, basis.limits.high))
        bounds = (self.model.prior.low, self.model.prior.high)
        self.low, self.high = (np.concatenate(pair) for pair in zip(bounds, ends, strict=True))
        self._shapes = None
        if playable and not basis.span:
            self._shapes = basis.shapes(
                (1 - np.cos(np.linspace(0, np.pi, 64 * basis.blocks))) * basis.duration / 2
            )
        load = len(self._densities.segments[0]) * (32 if gauge is None else 4096)
        self._batch = int(np.clip(2**19 // load, 1, _sampler.BATCH // 2))
        self._kernels: dict[Any, Callable[..., Any]] = {}
        self._checked: set[str] = set()

    def log_density(self, theta: ArrayLike, u: ArrayLike, measure: str = "joint") -> Any:
        """The natural log of the density at (θ, u): a float, or an array for rows of points.

        With J = ∂y/∂(θ, u) / σ and M = JᵀJ, ``"joint"`` is ½ log det M, ``"input"`` is ½ log det M_uu, and
        ``"elementwise"`` is ½ log det M_θθ + Σ ½ log M_uu[i, i], none normalised. ``"independent"`` and
        ``"iid"`` are sums of the log marginals of the last, integrated numerically.
        """
        points = self._points(theta, u)
        if choice(measure, "measure", MEASURES) in MEASURES[:3]:
            logs = self._accurate(measure, points)[1]
        else:
            from siggen.design import _marginals

            on_cube, size = self._on_cube("elementwise")[1], self.high - self.low
            layout = (self._first, self._width, measure == "iid")
            logs = np.array([_marginals.log_density(on_cube, z, *layout) for z in (points - self.low) / size])
            logs -= np.log(size).sum()
        return logs if np.ndim(u) > 1 and np.shape(u)[-1] == points.shape[1] - self._first else float(logs[0])

    def gradient(self, theta: ArrayLike, u: ArrayLike, measure: str = "joint") -> tuple[float, Array, Array]:
        """The log density of one of the first three measures at one point, and its gradients by θ and u."""
        points = self._points(theta, u)[:1]
        scheme = self._accurate(choice(measure, "measure", MEASURES[:3]), points)[0]
        logs, slopes = self.slopes(measure, scheme)(points)
        return float(logs[0]), slopes[0, : self._first], slopes[0, self._first :]

    def sample(
        self, measure: str = "joint", draws: int = 2000, seed: int = 0, method: str = "auto"
    ) -> Samples:
        """Draws from a measure, or a `DesignError` that says why they could not be trusted.

        `method` is ``"importance"``, ``"smc"``, the paper's ``"hmc"``, or by default importance sampling
        where it is efficient and tempered sequential Monte Carlo elsewhere.
        """
        draws, rng = whole(draws, "draws"), generator(seed)
        choice(method, "method", ("auto", "importance", "smc", "hmc"))
        decoupled = choice(measure, "measure", MEASURES) in MEASURES[3:]
        base, wanted = ("elementwise", max(draws, 2000)) if decoupled else (measure, draws)
        scheme, on_cube = self._on_cube(base)
        if method == "hmc":
            start = _sampler.sample(on_cube, len(self.low), _hmc.CHAINS, rng).points
            found = _hmc.hamiltonian(functools.partial(self._pull, base, scheme), start, wanted, rng)
        else:
            found = _sampler.sample(on_cube, len(self.low), wanted, rng, method)
        cube = found.points
        if decoupled:
            from siggen.design._marginals import decouple

            cube = decouple(rng.permutation(cube), self._first, self._width, measure == "iid", rng)
        theta, u = np.hsplit(self._at(cube[:draws]), [self._first])
        ess = 1 / (1 / draws + 1 / found.ess - 1 / wanted)
        return Samples(theta, u, ess, found.method, found.evaluations)

    def slopes(self, measure: str, scheme: Scheme) -> Callable[[Array], tuple[Array, Array]]:
        """The compiled log density and its gradient, for rows (θ, u), under a fixed integration scheme."""
        if (measure, scheme) not in self._kernels:
            at = functools.partial(self._at_point, measure, scheme)
            self._kernels[measure, scheme] = kernel(jax.vmap(jax.value_and_grad(lambda z: at(z)[0])))
        return self._kernels[measure, scheme]

    def scheme(self, measure: str) -> Scheme:
        """An integration scheme that gives the log density to 0.001 over the box."""
        return self._accurate(measure, self._probes(_PROBES), 1e-3)[0]

    def _at_point(self, measure: str, scheme: Scheme, z: Any) -> tuple[Any, Any]:
        return self._densities.log_density(measure, scheme, z[: self._first], z[self._first :])

    def _evaluate(self, measure: str, scheme: Scheme, points: Array, batch: int | None = None) -> Array:
        """For each point, the log density and then each parameter's own share."""
        if measure not in self._kernels:
            self._kernels[measure] = kernel(jax.vmap(functools.partial(self._at_point, measure), (None, 0)))
        compiled = self._kernels[measure]
        batch = batch or (1 if len(points) <= 2 else self._batch)
        return in_batches(lambda rows: np.column_stack(compiled(scheme, rows)), points, batch)

    def _accurate(self, measure: str, points: Array, tolerance: float = 5e-8) -> tuple[Scheme, Array]:
        """The scheme that `points` need, and their log densities."""
        self._require_support(measure, 1 if len(points) <= 2 else self._batch)
        errors = [np.inf]

        def error(coarse: Array, fine: Array) -> float:
            gaps = np.where(coarse == fine, 0, np.abs(coarse - fine))
            errors.append(np.quantile(gaps, 0.9, method="higher") / max(1, points.shape[1] / 100))
            rounding = errors[-2] / 2 < errors[-1] < 1e-3  # finer steps no longer help
            return np.nan if np.isnan(gaps).any() else 0 if rounding else errors[-1]

        return refine(lambda scheme: self._evaluate(measure, scheme, points)[:, 0], error, tolerance)

    def _require_support(self, measure: str, batch: int) -> None:
        """Refuse a measure that is zero everywhere, whose draws would be rounding noise."""
        if measure in self._checked:
            return
        measurements, coordinates = len(self.times) * self.model.outputs, len(self.low) - self._first
        needed = {"joint": len(self.low), "input": coordinates, "elementwise": self._first}[measure]
        if measurements < needed:
            raise ModelError(
                f"The {measure} measure is zero everywhere: it needs at least {needed} measurements and has "
                f"{measurements}. Measure more often, or use fewer coordinates or the elementwise measure."
            )
        probes = self._probes(2 if self._densities.swept else 8)
        found = refine(
            lambda scheme: self._evaluate(measure, scheme, probes, batch),
            lambda coarse, fine: np.nan if (np.isnan(fine) | np.isposinf(fine))[:, 0].any() else 0,
            0,
        )[1]
        shares = np.nan_to_num(found[:, 1:], nan=-np.inf).max(axis=0)
        if lost := [name for name, share in zip(self.model.names, shares, strict=True) if share < _ROUNDING]:
            rivals = "the input or the other parameters" if measure == "joint" else "the other parameters"
            other = ", or use the elementwise measure" if measure == "joint" else ""
            raise ModelError(
                f"The {measure} measure is zero everywhere: a change of {rivals} imitates any change of "
                f"{' and '.join(lost)}. Fix {' and '.join(lost)} at a number, measure faster{other}."
            )
        if np.isneginf(found[:, 0]).all():
            raise ModelError(
                f"The {measure} measure is zero everywhere: a coordinate of u has no effect of its own on "
                "the measurements. Measure during or after every part of the input, and more often."
            )
        self._checked.add(measure)

    def _on_cube(self, measure: str) -> tuple[Scheme, _sampler.LogDensity]:
        scheme = self.scheme(measure)

        def log_density(cube: Array) -> Array:
            points, logs = self._at(cube), np.full(len(cube), -np.inf)
            inside = self._inside(points)
            if inside.any():
                logs[inside] = self._evaluate(measure, scheme, points[inside], self._batch)[:, 0]
            if not (logs < np.inf).all():
                theta = points[np.argmin(logs < np.inf), : self._first]
                raise ModelError(f"The model diverges at θ = {theta}; narrow the ranges or the limits.")
            return logs

        return scheme, log_density

    def _pull(self, measure: str, scheme: Scheme, cube: Array) -> tuple[Array, Array]:
        logs, slopes = self.slopes(measure, scheme)(self._at(cube))
        return np.where(self._inside(self._at(cube)), logs, -np.inf), slopes * (self.high - self.low)

    def _inside(self, points: Array) -> Any:
        theta, u = np.hsplit(points, [self._first])
        inside = np.ones(len(points), bool) if self.domain is None else np.array(self.domain(theta, u), bool)
        if self._shapes is not None:
            waves, limits = self._shapes @ u.reshape(len(u), -1, self._width), self.basis.limits
            margin = 1e-3 * (
                limits.high - limits.low
            )  # for the peaks between the instants that are looked at
            inside &= ((waves >= limits.low + margin) & (waves <= limits.high - margin)).all(axis=(1, 2))
        return inside

    def _probes(self, count: int) -> Array:
        """Fixed random points of the box, from the domain if there is one."""
        tries = count if self.domain is None else 256 * count
        points = self._at(np.random.default_rng(0).random((tries, len(self.low))))
        if self.domain is not None and not len(points := points[self._inside(points)]):
            raise InputError(
                "The domain holds next to none of the box; draw the ranges and limits around it."
            )
        return points[:count]

    def _at(self, cube: Array) -> Array:
        return self.low + (self.high - self.low) * cube

    def _points(self, theta: ArrayLike, u: ArrayLike) -> Array:
        size, given = len(self.low) - self._first, np.asarray(u, dtype=float)
        if (given.shape[-1:] != (size,) and given.size != size) or not np.isfinite(given).all():
            raise InputError(f"u has shape {given.shape}; give {size} finite coordinates a point.")
        rows = given.reshape(-1, size)
        thetas = [self.model.vector(one) for one in (np.asarray(theta) if np.ndim(theta) == 2 else [theta])]
        if len(thetas) not in (1, len(rows)):
            raise InputError(
                f"There are {len(thetas)} values of θ for {len(rows)} of u; give one, or one each."
            )
        return np.hstack([np.broadcast_to(thetas, (len(rows), self._first)), rows])
