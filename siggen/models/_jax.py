"""How siggen calls JAX: in float64, without touching the caller's settings, and without loop overhead."""

import contextlib
import functools
import os
import platform
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Jaxpr, subjaxprs

from siggen.core import cache

P = ParamSpec("P")
R = TypeVar("R")

# The mark that `kernel` sets, and what `program` reads, are undocumented: from this JAX on, neither is used.
_UNTRIED = (0, 13)

# Inside a marked call XLA can emit neither its own marks on small loops nor calls to vector libraries.
_ONE_PIECE = {
    "xla_disable_hlo_passes": "small-while-loop-hoisting",
    "xla_cpu_experimental_ynn_fusion_type": "",
}

# Operations that XLA emits inline. Any other (linear algebra, FFT, scatter, callbacks) needs its runtime.
_INLINE = frozenset(
    """abs acos acosh add add_any and asin asinh atan atan2 atanh broadcast_in_dim cbrt ceil clamp closed_call
    concatenate cond convert_element_type copy cos cosh custom_jvp_call div dot_general dynamic_slice
    dynamic_update_slice eq erf exp exp2 expm1 floor gather ge gt integer_pow iota is_finite jit le log log1p
    logistic lt max min mul ne neg not or pad pow reduce_and reduce_max reduce_min reduce_or reduce_sum rem
    remat2 reshape rev round rsqrt scan select_n sign sin sinh slice split sqrt square squeeze stack
    stop_gradient sub tan tanh transpose unstack while""".split()  # noqa: SIM905
)


def float64(function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` with JAX in double precision, in this thread and for this call only."""

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.enable_x64(True):
            return function(*args, **kwargs)

    return wrapped


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` of arrays in float64. The result takes and returns NumPy arrays.

    XLA's CPU runtime dispatches every operation of a loop's body on its own, which costs 3 to 30 times the
    arithmetic of a small ODE. So, where its operations allow, the whole function is marked to become one
    piece of machine code. Differentiate and vectorise inside `function`, and leave linear algebra outside.

    Keep the result (``functools.lru_cache`` on a model's `equations`) so that it compiles once a shape.
    """
    inner = jax.jit(function)

    def whole(*args: Any) -> Any:
        witness, results = jax.jit(lambda *args: (_read_all(args), inner(*args)))(*args)
        return set_xla_metadata(witness, xla_cpu_small_call="true", inlineable="false"), results

    def build(*args: Any) -> Callable[..., Any]:
        traced = inner.trace(*args)
        if not _inline(traced.jaxpr.jaxpr):
            return inner
        if jax.default_backend() == "cpu" and jax.__version_info__ < _UNTRIED:
            with contextlib.suppress(jax.errors.JaxRuntimeError):  # XLA cannot emit it in one piece after all
                marked = _compiled(jax.jit(whole).lower(*args), _ONE_PIECE)
                return lambda *args: marked(*args)[1]
        return _compiled(traced.lower(), {})

    built: dict[Any, Callable[..., Any]] = {}
    building = threading.Lock()

    @float64
    def call(*args: Any) -> Any:
        leaves, tree = jax.tree.flatten(args)
        key = (tree, *((np.shape(leaf), getattr(leaf, "dtype", type(leaf))) for leaf in leaves))
        with building:  # so that threads do not all compile the same
            if key not in built:
                built[key] = build(*args)
        return jax.tree.map(np.asarray, built[key](*args))

    return call


def program(lowered: jax.stages.Lowered) -> str | None:
    """All that `lowered` computes, or None on a release of JAX that may keep some of it elsewhere."""
    if jax.__version_info__ >= _UNTRIED:
        return None
    hoisted = lowered._lowering.const_args  # large constants, which the text has only as arguments
    return lowered.as_text() + repr([np.asarray(constant).tobytes() for constant in hoisted])


def _compiled(lowered: jax.stages.Lowered, options: dict[str, Any]) -> Callable[..., Any]:
    """Machine code, kept by its whole program. JAX's own cache would be a change to its global settings."""
    if (text := program(lowered)) is None:
        return lowered.compile(options)
    machine = (platform.node(), platform.machine(), os.environ.get("XLA_FLAGS"), jax.default_backend())
    return cache.remembered(
        repr((jax.__version__, jax.lib.__version__, machine, options, text)),
        lambda: lowered.compile(options),
        lambda code: serialize(code)[0],
        lambda stored: deserialize_and_load(stored, lowered.in_tree, lowered.out_tree),
    )


def _read_all(args: Any) -> Any:
    """A number that depends on every argument: XLA cannot emit a marked call that has an unused operand."""
    return sum((jnp.ravel(leaf)[0] for leaf in jax.tree.leaves(args) if np.size(leaf)), 0.0)


def _inline(jaxpr: Jaxpr) -> bool:
    return all(step.primitive.name in _INLINE for step in jaxpr.eqns) and all(map(_inline, subjaxprs(jaxpr)))
