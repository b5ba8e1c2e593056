"""Determinants of M in time linear in the length, by sweeping backward along the trajectory.

The trajectory is cut into segments, and linearised in z = (δu, δx, δθ). δu holds the `window` coordinates of
u that act on the segment, the latest first. Only δx changes within a segment: δx⁺ = `motion` z. What is
measured at its end, over its noise, is `view` z. A segment that `loads` brings in `inputs` new coordinates.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from siggen.design._matrices import diagonal, inverse, product, triangular


class Path(NamedTuple):
    """`motion` is (segments, states, len(z)), `view` (segments, outputs, len(z)), and `loads` (segments,)."""

    motion: Any
    view: Any
    loads: Any
    inputs: int
    window: int

    def transition(self, motion: Any) -> Any:
        """The matrix that takes z over a segment."""
        identity = jnp.eye(motion.shape[1])
        return jnp.concatenate([identity[: self.window], motion, identity[self.window + len(motion) :]])

    def unload(self, matrix: Any) -> Any:
        """The columns as the segment before sees them: without the new coordinates, and the older in
        front.
        """
        older, rest = matrix[:, self.inputs : self.window], matrix[:, self.window :]
        return jnp.concatenate([older, jnp.zeros((len(matrix), self.inputs)), rest], axis=1)

    def without_parameters(self) -> "Path":
        kept = self.window + self.motion.shape[1]
        return self._replace(motion=self.motion[..., :kept], view=self.view[..., :kept])


def input_diagonal(path: Path) -> Any:
    """M_uu[i, i] of the coordinates that each segment loads, and 1 elsewhere: shape (segments, inputs)."""
    path = path.without_parameters()

    def back(gram: Any, segment: Any) -> tuple[Any, Any]:
        motion, view, loads = segment
        step = path.transition(motion)
        gram = product(view.T, view) + product(step.T, product(gram, step))
        own = jnp.where(loads, diagonal(gram)[: path.inputs], 1)
        return jnp.where(loads, path.unload(path.unload(gram).T), gram), own

    return jax.lax.scan(back, jnp.zeros((path.view.shape[2],) * 2), path[:3], reverse=True)[1]


def parameter_jacobian(path: Path) -> Any:
    """The columns of J that belong to θ: shape (measurements, d_θ)."""
    states = path.motion.shape[1]
    first = path.window + states

    def forward(sensitivity: Any, segment: Any) -> tuple[Any, Any]:
        motion, view = (product(m[:, path.window : first], sensitivity) + m[:, first:] for m in segment)
        return motion, view

    count = path.view.shape[2] - first
    return jax.lax.scan(forward, jnp.zeros((states, count)), path[:2])[1].reshape(-1, count)


def log_volumes(path: Path) -> tuple[Any, Any]:
    """½ log det M, and the log of each diagonal entry of the QR factor of J that belongs to θ.

    Without θ in `path`, the first is ½ log det M_uu. The square root R of the information in all later
    measurements is carried backward, and each coordinate is eliminated where it was loaded.
    """
    fixed = path._replace(motion=jax.lax.stop_gradient(path.motion), view=jax.lax.stop_gradient(path.view))
    m, size = path.inputs, path.view.shape[2]

    def back(later: Any, segment: Any) -> tuple[Any, Any]:
        motion, view, loads = segment
        root = triangular(jnp.concatenate([view, product(later, path.transition(motion))]))
        rest = path.unload(root) * (jnp.arange(size) >= m)[:, None]
        return jnp.where(loads, rest, root), (later, jnp.where(loads, root[:m], jnp.eye(m, size)))

    root, (laters, pivots) = jax.lax.scan(back, jnp.zeros((size, size)), fixed[:3], reverse=True)
    known = path.window + path.motion.shape[1]
    own, covariance = jnp.zeros(0), jnp.zeros((size, size))
    if size > known:
        root = triangular(root[:, known:])
        own, covariance = jnp.log(diagonal(root)), jnp.pad(inverse(product(root.T, root))[0], (known, 0))
    value = jnp.log(diagonal(pivots[..., :m])).sum() + own.sum()
    return _with_gradient(value, path, fixed, covariance, laters, pivots), own


def _with_gradient(value: Any, path: Path, fixed: Path, covariance: Any, laters: Any, pivots: Any) -> Any:
    """Attach the derivative of ½ log det M, which differentiating the often singular R would spoil.

    With Σ the covariance of z when (θ, u) has covariance M⁻¹, it is view Σ by `view`, and RᵀR A Σ by the
    transition A. Σ is carried forward.
    """
    m, size = path.inputs, len(covariance)
    shift = path.unload(jnp.eye(size))

    def forward(sigma: Any, segment: Any) -> tuple[Any, Any]:
        motion, view, loads, later, pivot = segment
        spread = inverse(product(pivot[:, :m].T, pivot[:, :m]))[0]
        gain = product(spread, product(pivot[:, :m].T, pivot[:, m:]))
        load = product(jnp.concatenate([-gain, jnp.eye(size - m)]), shift[m:])
        loaded = product(product(load, sigma), load.T) + jnp.pad(spread, (0, size - m))
        sigma = jnp.where(loads, loaded, sigma)
        step = path.transition(motion)
        moved = product(step, sigma)
        by_motion = product(later.T[path.window : path.window + len(motion)], product(later, moved))
        return product(moved, step.T), (by_motion, product(view, sigma))

    @jax.custom_jvp
    def attach(value: Any, motion: Any, view: Any, given: Any) -> Any:
        return value

    @attach.defjvp
    def slope(primals: Any, tangents: Any) -> tuple[Any, Any]:
        by_motion, by_view = jax.lax.scan(forward, *primals[3])[1]
        return primals[0], jnp.sum(by_motion * tangents[1]) + jnp.sum(by_view * tangents[2])

    return attach(value, path.motion, path.view, (covariance, (*fixed[:3], laters, pivots)))
