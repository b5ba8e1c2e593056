"""A signal of any kind, by name."""

import functools
from numbers import Real
from typing import Any

from siggen import design
from siggen.core.checks import choice
from siggen.core.errors import InputError
from siggen.core.limits import Limits
from siggen.core.signal import Signal
from siggen.workflow._options import call, keywords

GUIDED = ("invariant", "optimal")
KINDS = (
    *GUIDED,
    "prbs",
    "aprbs",
    "multisine",
    "chirp",
    "noise",
    "steps",
    "doublet",
    "multistep",
    "stepped_sine",
)
_FURTHER_LIMITS = ("slew", "mean", "rms", "window", "duration")


def make_signal(
    kind: str, samples: int, rate: float, limits: Any, model: Any = None, **options: Any
) -> Signal:
    """``design.KIND(...)``. `options` may hold further limits, and `keep` as a range of the output."""
    designer = getattr(design, choice(kind, "kind of signal", KINDS))
    if isinstance(model, str):
        model = None
    if model is None and kind in GUIDED:
        raise InputError(
            f"The {kind} design needs equations; give a built-in plant or FILE.py:NAME as the model, "
            "or choose a classical signal such as prbs or multisine."
        )
    given = {"samples": samples, "rate": rate, "limits": narrowed(limits, options), "model": model}
    if options.get("keep") and isinstance(options["keep"][0], Real):
        span = Limits.of(options.pop("keep"))
        given["keep"] = [design.Keep(span.low, span.high)]
    return call(designer, given, options)


@functools.cache
def design_keys() -> tuple[str, ...]:
    """Every name that `make_signal` takes for some kind. Asking loads all the designers, and JAX."""
    own = (name for kind in KINDS for name in keywords(getattr(design, kind)) if name != "model")
    return tuple(dict.fromkeys(["kind", *own, *_FURTHER_LIMITS]))


def narrowed(limits: Any, options: dict[str, Any]) -> Limits:
    """`limits` with those further ones that are in `options`, from which they are taken out."""
    further = {name: options.pop(name) for name in _FURTHER_LIMITS if name in options}
    return Limits(**Limits.of(limits).to_dict() | further)
