"""Factorisations of small matrices in elementwise operations, so that they compile into the same kernel."""

from typing import Any

import jax
import jax.numpy as jnp


def triangular(matrix: Any) -> Any:
    """The upper triangular R with RᵀR = matrixᵀ matrix, by modified Gram-Schmidt, which never squares it.

    A column that the earlier ones explain exactly gives a row of zeros.
    """
    width = matrix.shape[1]

    def eliminate(rest: Any, j: Any) -> tuple[Any, Any]:
        column = jax.lax.dynamic_index_in_dim(rest, j, 0, keepdims=False)
        square = jnp.sum(column * column)
        unit = column * jax.lax.rsqrt(jnp.where(square == 0, 1, square))
        row = jnp.where(jnp.arange(width) >= j, jnp.sum(rest * unit, axis=1), 0)
        return rest - row[:, None] * unit, row

    return jax.lax.scan(eliminate, matrix.T, jnp.arange(width))[1]


def diagonal(matrix: Any) -> Any:
    return jnp.sum(jnp.where(jnp.eye(matrix.shape[-1], dtype=bool), matrix, 0), axis=-1)


def product(left: Any, right: Any) -> Any:
    return jnp.sum(left[:, :, None] * right[None], axis=1)


def inverse(matrix: Any) -> tuple[Any, Any]:
    """The inverse and the log determinant of a positive definite matrix, by Gauss-Jordan sweeps."""
    log_det: Any = 0.0
    for j, own in enumerate(jnp.eye(len(matrix))):
        pivot = matrix[j, j]
        other = matrix[j] * (1 - own)
        edge = jnp.outer(other, own)
        inside = (matrix - jnp.outer(other, other) / pivot) * jnp.outer(1 - own, 1 - own)
        matrix = inside + (edge + edge.T - jnp.outer(own, own)) / pivot
        log_det += jnp.log(pivot)
    return -matrix, log_det
