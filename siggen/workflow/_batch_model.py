"""The model of a batch on its way to the workers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from siggen import identify, models
from siggen.core.errors import InputError
from siggen.workflow._fits import equations_hash
from siggen.workflow._model import FAMILIES, resolve_model
from siggen.workflow._options import require_known


def portable(model: Any) -> tuple[Any, Any]:
    """`model` as a worker in any folder finds it, and a value that changes with its equations or ranges."""
    sent = model
    if isinstance(model, str):
        if model in FAMILIES or ".py" not in model:  # a name is not resolved here, which would load JAX
            return model, model
        sent, model = str(Path(model).absolute()), resolve_model(model)
    elif not isinstance(model, models.Model):
        raise InputError(f"The model is a {type(model).__name__}; give an ODE, or the name of one.")
    prior = model.prior
    typical = dict(zip(model.names, prior.centre, strict=True))
    return sent, [repr(model), equations_hash(model, typical), prior.low, prior.centre, prior.high]


def arrived(model: Any, settings: Mapping[str, Any]) -> Any:
    """In a worker, the model that was sent, once it is clear that its fit takes the `settings`."""
    model = resolve_model(model) if isinstance(model, str) else model
    require_known(getattr(identify, model if isinstance(model, str) else "ode"), settings, ("data", "model"))
    return model
