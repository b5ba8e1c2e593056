"""Store a fit and load it again. Loading runs no code from the folder: a model is kept by its name."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from siggen import identify, models, storage, workflow
from siggen.core.errors import ModelError
from siggen.core.files import Place


def save_fit(
    fit: Any,
    folder: Place,
    options: Mapping[str, Any] | None = None,
    results: Mapping[str, Any] | None = None,
) -> None:
    """Store `fit` in `folder`, which may be a run's, or in a file that ends in .json.

    `options` are the keywords of `fit_files` that repeat the analysis, and `results` any further figures.
    """
    if fit.family == "ode" and fit.model is None:
        raise ModelError("This fit was loaded without its equations; load it with model= to store it again.")
    identity = _identity(fit.model, fit.params) if fit.family == "ode" else None
    record = {"fit": fit.to_record(), "model": identity, "options": options or {}, "results": results or {}}
    storage.write_fit(folder, record)


def load_fit(folder: Place, model: Any = None) -> Any:
    """The stored fit, without refitting.

    A fit of the user's own equations loads without them, and needs `model` (the `ODE`, or "file.py:name")
    to simulate or refit. Equations that differ from the fitted ones are refused.
    """
    stored = storage.read_fit(folder)
    return identify.from_record(stored["fit"], stored_model(stored, model))


def stored_model(stored: Mapping[str, Any], given: Any, needed: bool = False) -> Any:
    """A stored fit's equations: the `given` ones, a built-in plant's, or None unless they are `needed`."""
    identity = stored["model"]
    if identity is None:
        return given
    if given is None and not identity["built_in"]:
        if needed:
            raise ModelError(
                f"This fit is of your own model {identity['name']!r}, and siggen never runs code from a "
                "stored file; give --model FILE.py:NAME, or model= in Python."
            )
        return None
    if given is None:
        model = models.plant(identity["name"]).model
        return model.fix(**identity["changes"]) if identity["changes"] else model
    model = workflow.resolve_model(given) if isinstance(given, str) else given
    estimates = dict(zip(stored["fit"]["names"], stored["fit"]["theta"], strict=True))
    same_names = list(getattr(model, "names", ())) == identity["parameters"]
    if not same_names or equations_hash(model, estimates) != identity["hash"]:
        raise ModelError(
            f"The model given is not the {identity['name']!r} that was fitted: its equations, x0 or "
            "parameters differ. Give that one, or fit anew with 'siggen fit'."
        )
    return model


def _identity(model: Any, estimates: Mapping[str, float]) -> dict[str, Any]:
    changes = _changes(model)
    return {
        "name": model.name,
        "built_in": changes is not None,
        "changes": changes,
        "parameters": list(model.names),
        "hash": equations_hash(model, estimates),
    }


def _changes(model: Any) -> dict[str, Any] | None:
    """The numbers and ranges in which `model` differs from the built-in plant; None if it is not one."""
    if model.name not in models.PLANTS:
        return None
    plant = models.plant(model.name).model
    if any(
        getattr(model.equations, part) != getattr(plant.equations, part) for part in ("f", "output", "x0")
    ):
        return None
    changed = {name: belief for name, belief in model.params.items() if belief is not plant.params.get(name)}
    if not all(
        name in plant.params and type(belief) in (float, models.Uniform) for name, belief in changed.items()
    ):
        return None
    return {
        name: belief if isinstance(belief, float) else [float(belief.low[0]), float(belief.high[0])]
        for name, belief in changed.items()
    }


def equations_hash(model: Any, estimates: Mapping[str, float]) -> str:
    """A hash of what the equations compute at fixed points, so that comments and layout do not count."""
    equations, k = model.equations, np.arange(1, 15)[:, None]
    states = len(equations.x0)
    points = np.sin(k * np.arange(1, states + equations.inputs + 1) * 1.7 + k % 2) * 10.0 ** (k // 2 - 4)
    x, u = np.hsplit(np.where(k % 2, np.abs(points), points), [states])
    computed = np.hstack(_at_points(equations)(x, u, model.vector(estimates), 0.37 * k[:, 0]))
    values = [*equations.x0, equations.rate or 0.0, *computed.ravel()]
    return hashlib.sha256(" ".join(f"{value + 0.0:.5e}" for value in values).encode()).hexdigest()


@functools.lru_cache(maxsize=8)
def _at_points(equations: Any) -> Any:
    import jax

    from siggen.models._jax import kernel

    return kernel(jax.vmap(lambda *at: (equations.derivative(*at), equations.measure(*at)), (0, 0, None, 0)))
