"""How much a record of slowly wandering errors is worth."""

import numpy as np

from siggen.core.checks import Array


def independent(errors: Array, fewest: float = 30.0) -> float:
    """How many independent values the `errors` (samples, outputs) of the slowest output are worth.

    With ρ the correlation of neighbours, that is N (1 − ρ) / (1 + ρ), and at least `fewest`.
    """
    errors = np.nan_to_num(errors)
    power = np.sum(errors**2, axis=0)
    turns = np.divide(
        np.sum(np.diff(errors, axis=0) ** 2, axis=0), power, np.full(len(power), 2.0), where=power > 0
    )
    least = min(float(turns.min()), 2.0)
    return max(len(errors) * least / (4 - least), min(fewest, len(errors)))
