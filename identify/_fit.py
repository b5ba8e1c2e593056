"""The result that every family returns."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from statistics import NormalDist
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from siggen import identify, models
from siggen.core.checks import Array, choice
from siggen.core.errors import FitError, InputError, StorageError
from siggen.core.shown import Printed
from siggen.core.text import percent, table
from siggen.identify._estimate import Estimate

RECORD_VERSION = 1
LISTED = 40  # parameters that a printed fit shows


class Band(NamedTuple):
    """A `value`, its standard error, and the `width` on each side of a confidence band.

    For complex values both are distances in the complex plane.
    """

    value: Any
    std: Any
    width: Any

    @property
    def low(self) -> Any:
        return self.value - self.width

    @property
    def high(self) -> Any:
        return self.value + self.width


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Printed):
    """Estimates `theta` of the parameters `names`, with their `covariance`.

    `orders` and `options` are the keywords that fit the same structure again. `noise` is the standard
    deviation of each output's residuals, `samples` their number, `dimension` the effective number of
    parameters, and `delta` the weight of the regularisation. `remarks` say what was done on the way.
    """

    family: str
    names: tuple[str, ...]
    theta: Array
    covariance: Array
    noise: Array
    samples: int
    dimension: float
    delta: float = 0.0
    converged: bool = True
    orders: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()

    # Fields that are no JSON types or arrays, which a family may store by `to_record` and `_restore`.
    unstored: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        self.theta.flags.writeable = self.covariance.flags.writeable = False

    @property
    def params(self) -> dict[str, float]:
        """The estimates by name."""
        return dict(zip(self.names, self.theta.tolist(), strict=True))

    @property
    def std(self) -> dict[str, float]:
        """The standard errors by name; infinite for a parameter that the data do not determine."""
        return dict(zip(self.names, np.sqrt(np.abs(self.covariance.diagonal())).tolist(), strict=True))

    @property
    def unidentified(self) -> tuple[str, ...]:
        """The parameters that the data do not determine: those with no finite standard error."""
        return tuple(name for name, std in self.std.items() if not math.isfinite(std))

    @property
    def correlation(self) -> Array:
        """The covariance, scaled to ones on the diagonal."""
        std = list(self.std.values())
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.covariance / np.outer(std, std)

    @property
    def variance_error(self) -> Array:
        """λd/N: the mean square error, in output units, that the noise adds to the best model's."""
        return self.noise**2 * self.dimension / self.samples

    @property
    def prior(self) -> models.Gaussian:
        """What is now known about θ, for designing the next experiment."""
        if self.unidentified:
            raise FitError(f"The data do not determine {', '.join(self.unidentified)}; fit a smaller model.")
        return models.Gaussian(self.theta, self.covariance)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data, and the verdicts on the result, in sentences."""
        return self.remarks

    def reach(self, level: float = 0.95) -> float:
        """The standard errors on each side of an interval that holds the truth with probability `level`."""
        if not 0 < level < 1:
            raise InputError(f"level is {level!r}; give a probability between 0 and 1, such as 0.95.")
        spare = self.samples - self.dimension
        if spare > 100:  # Fisher's series, good to five digits: SciPy's takes longer to import than 50 fits
            z = NormalDist().inv_cdf((1 + level) / 2)
            return z + (z**3 + z) / (4 * spare) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * spare**2)
        from scipy.special import stdtrit

        return float(stdtrit(spare, (1 + level) / 2))

    def intervals(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        """Confidence intervals by name."""
        reach, std = self.reach(level), self.std
        return {name: (at - reach * std[name], at + reach * std[name]) for name, at in self.params.items()}

    @np.errstate(over="ignore", invalid="ignore")
    def propagate(self, function: Callable[[Array], Any]) -> tuple[Any, Array]:
        """`function(θ)` and its standard error to first order; for a complex value, that of its distance."""
        value = np.asarray(function(self.theta))
        if self.unidentified:
            return value, np.full(value.shape, np.inf)
        step, variance = 1e-2, np.zeros(value.shape)
        for move in step * self._moves:
            variance += np.abs(np.subtract(function(self.theta + move), function(self.theta - move))) ** 2
        return value, np.sqrt(variance) / (2 * step)

    @cached_property
    def _moves(self) -> Array:
        """Independent errors of θ, a row each, of one standard error. Undetermined parameters stay still."""
        std = np.sqrt(np.abs(self.covariance.diagonal()))
        scale = np.where((std > 0) & np.isfinite(std), std, 0.0)
        power, axes = np.linalg.eigh(np.where(np.outer(scale, scale) > 0, self.correlation, 0.0))
        return (scale[:, None] * axes[:, power > 0] * np.sqrt(power[power > 0])).T

    def band_of(self, function: Callable[[Array], Any], level: float = 0.95) -> Band:
        """Any `function(θ)` with its pointwise confidence band."""
        value, std = self.propagate(function)
        return Band(value[()], std[()], self.reach(level) * std[()])

    @property
    def label(self) -> str:
        """The family and its orders, as in ``arx(na=2, nb=1, nk=2)``."""
        orders = ", ".join(
            f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.orders.items()
        )
        return f"{self.family}({orders})" if orders else self.family

    def __repr__(self) -> str:
        return f"<{self.label}, fitted to {self.samples} samples>"

    def __str__(self) -> str:
        std = self.std
        rows = [
            [name, f"{at:.6g}", f"{std[name]:.2g}", percent(std[name] / abs(at)) if at else ""]
            for name, at in self.params.items()
        ]
        if len(rows) > LISTED:
            rows[LISTED - 2 : -1] = [[f"({len(rows) - LISTED + 1} more)", "", "", ""]]
        noise = ", ".join(f"{size:.3g}" for size in self.noise)
        heading = f"{self.label}, fitted to {self.samples} samples; residual standard deviation {noise}"
        body = table(["parameter", "value", "std error", "relative"], rows)
        return "\n".join([heading, "", *([body, ""] if rows else []), *self.notes]).rstrip()

    def to_record(self) -> dict[str, Any]:
        """The fit as JSON types and NumPy arrays, which `identify.from_record` turns back into it."""
        record = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in self.unstored}
        record |= {name: list(value) for name, value in record.items() if isinstance(value, tuple)}
        options = {k: v for k, v in self.options.items() if isinstance(v, str | int | float | list | None)}
        record |= {"orders": dict(self.orders), "options": options, "remarks": list(self.notes)}
        return {"kind": type(self).__name__, "version": RECORD_VERSION, **record}

    @classmethod
    def _restore(cls, values: dict[str, Any], model: Any) -> Self:
        """The fit with these stored `values`. `model` is the user's, where the record holds only its name."""
        return cls(**values)


def from_record(record: Mapping[str, Any], model: Any = None) -> Fit:
    """The fit that `fit.to_record()` stored, without refitting. `model` is needed where it is the user's."""
    values = _tuples(record)
    kind, version = values.pop("kind", None), values.pop("version", None)
    family = getattr(identify, str(kind)) if kind in identify.__all__ else None  # type: ignore[attr-defined]
    if version != RECORD_VERSION or not (isinstance(family, type) and issubclass(family, Fit)):
        raise StorageError(f"This release does not know a fit of kind {kind!r}, version {version}; upgrade.")
    try:
        return family._restore(values, model)
    except (KeyError, TypeError) as error:
        raise StorageError(f"The stored fit is damaged: {error}.") from None


def stored(structure: Any) -> dict[str, Any]:
    """A model's structure, which is a dataclass, in JSON types."""

    def listed(value: Any) -> Any:
        return [listed(item) for item in value] if isinstance(value, tuple) else value

    return {
        "kind": type(structure).__name__,
        **{name: listed(one) for name, one in asdict(structure).items()},
    }


def restored(structure: Mapping[str, Any], home: Any, kinds: tuple[str, ...]) -> Any:
    """The structure that was `stored`: one of the `kinds` that the module `home` has."""
    values = _tuples(structure)
    return getattr(home, choice(values.pop("kind"), "structure", kinds))(**values)


def _tuples(record: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in record.items()}


def findings(estimate: Estimate, names: tuple[str, ...], remarks: tuple[str, ...] = ()) -> dict[str, Any]:
    """The fields of a `Fit` that follow from an estimate. Parameters after `names` are nuisances."""
    d = len(names)
    covariance = estimate.covariance[:d, :d]
    if not estimate.converged:
        remarks += (f"NOT CONVERGED after {estimate.iterations} steps: do not rely on these estimates.",)
    if bound := [name for name, at in zip(names, estimate.at_bound, strict=False) if at]:
        remarks += (f"On a bound, where standard errors do not hold: {', '.join(bound)}.",)
    if unknown := [
        name for name, v in zip(names, covariance.diagonal(), strict=True) if not math.isfinite(v)
    ]:
        remarks += (f"The data do not determine {', '.join(unknown)}: other values fit as well.",)
    return {
        "names": names,
        "theta": estimate.theta[:d],
        "covariance": covariance,
        "noise": np.sqrt(estimate.variance),
        "samples": estimate.samples // len(estimate.variance),
        "dimension": estimate.dimension / len(estimate.variance),
        "delta": estimate.delta,
        "converged": estimate.converged,
        "remarks": remarks,
    }
