"""Fit NIST's certified regression problems at the defaults, and count the digits that agree.

python scripts/study_nist.py DATA_FOLDER

The folder holds nist_linear/ and nist_nonlinear/ with NIST's files, and their certified values in
expected.json.
"""

import json
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from numpy import pi

from siggen import identify


def either(name):
    """NumPy's function for its own arrays, and JAX's for any other."""
    return lambda first, *rest: getattr(np if isinstance(first, np.ndarray) else jnp, name)(first, *rest)


arctan, cos, exp, polyval, sin = map(either, ("arctan", "cos", "exp", "polyval", "sin"))


def cubics(x, b):
    return polyval(b[3::-1], x) / (1 + x * polyval(b[:3:-1], x))


def saturation(x, b):
    return b[0] * (1 - exp(-b[1] * x))


def chwirut(x, b):
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def gauss(x, b):
    return (
        b[0] * exp(-b[1] * x)
        + b[2] * exp(-(((x - b[3]) / b[4]) ** 2))
        + b[5] * exp(-(((x - b[6]) / b[7]) ** 2))
    )


def lanczos(x, b):
    return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x)


def enso(x, b):
    cycles = ((12, b[1], b[2]), b[3:6], b[6:9])
    return b[0] + sum(c * cos(2 * pi * x / period) + s * sin(2 * pi * x / period) for period, c, s in cycles)


NONLINEAR = {
    "Bennett5": lambda x, b: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda x, b: b[0] * x ** b[1],
    "ENSO": enso,
    "Eckerle4": lambda x, b: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": gauss,
    "Gauss2": gauss,
    "Gauss3": gauss,
    "Hahn1": cubics,
    "Kirby2": lambda x, b: (b[0] + b[1] * x + b[2] * x**2) / (1 + b[3] * x + b[4] * x**2),
    "Lanczos1": lanczos,
    "Lanczos2": lanczos,
    "Lanczos3": lanczos,
    "MGH09": lambda x, b: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda x, b: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda x, b: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": saturation,
    "Misra1b": lambda x, b: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda x, b: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda x, b: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda x, b: b[0] - b[1] * x[:, 0] * exp(-b[2] * x[:, 1]),
    "Rat42": lambda x, b: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda x, b: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda x, b: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": cubics,
}
DEGREES = {"Filip": 10, "Longley": 1, "Norris": 1, "Pontius": 2} | {f"Wampler{k}": 5 for k in range(1, 6)}
LINEAR = [*DEGREES, "NoInt1", "NoInt2"]


def digits(found, certified):
    """The fewest significant digits on which the values agree; decimals where the certified one is zero."""
    error = np.abs(np.subtract(list(found.values()), certified)) / np.where(certified, np.abs(certified), 1)
    return float(-np.log10(max(error.max(), 1e-15)))


def check(folder, name):
    """The digits of the estimates and of their standard errors, from each start, in JAX and then in NumPy."""
    file = f"nist_{'linear' if name in LINEAR else 'nonlinear'}/{name}.dat"
    certified = json.loads((folder / "expected.json").read_text(encoding="utf-8"))[file]
    table = np.loadtxt(folder / file, skiprows=60)
    x, y = table[:, 1:].squeeze(), np.log(table[:, 0]) if name == "Nelson" else table[:, 0]
    if name in DEGREES:
        fits = [identify.polynomial(x, y, DEGREES[name])]
    elif name in LINEAR:
        fits = [identify.curve(x, y, lambda x, b: b[0] * x, [1.0])]
    else:
        forms = NONLINEAR[name], lambda x, b: NONLINEAR[name](np.asarray(x), np.asarray(b))
        fits = [identify.curve(x, y, f, certified[start]) for f in forms for start in ("start1", "start2")]
    return [
        (digits(fit.params, certified["certified"]), digits(fit.std, certified["certified_sd"]))
        for fit in fits
    ]


if __name__ == "__main__":
    for problem in [*NONLINEAR, *LINEAR]:
        found = check(Path(sys.argv[1]), problem)
        print(f"{problem:9}", *(f"  estimates {value:4.1f}  errors {std:4.1f}" for value, std in found))
