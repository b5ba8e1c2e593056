"""Parameters that an input cannot tell apart, and the words for them."""

from collections.abc import Sequence

import numpy as np

from siggen.core.checks import Array

# Below this, a combination of sensitivities (each of length 1) is rounding.
BLIND = 1e-7


def confounded(roots: Array, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Groups of parameters whose effects cancel at every point of the prior. `roots` is (points, d, d)."""
    lengths = np.linalg.norm(roots, axis=1, keepdims=True)
    _, strengths, axes = np.linalg.svd(roots / np.where(lengths > 0, lengths, 1))
    blind = strengths < BLIND
    clearest = np.argmin(blind.sum(axis=1))
    null = axes[clearest][blind[clearest]]
    linked = np.abs(null.T @ null) > 1e-6
    reach = np.linalg.matrix_power(linked.astype(float), len(names)) > 0
    return list(dict.fromkeys(tuple(np.array(names)[row].tolist()) for row in reach if row.any()))


def describe(groups: Sequence[tuple[str, ...]], subject: str = "No input can") -> str:
    parts = [
        f"tell {', '.join(group[:-1])} and {group[-1]} apart" if len(group) > 1 else f"show {group[0]}"
        for group in groups
    ]
    return f"{subject} {', or '.join(parts)}."
