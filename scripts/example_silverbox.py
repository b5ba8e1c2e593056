"""The Silverbox, an electronic Duffing oscillator: its equation, and a black box, on the official split.

    python scripts/example_silverbox.py PATH/SNLS80mV.csv

The data are by T. Wigren and J. Schoukens (2013).
"""

import argparse
import time

import jax.numpy as jnp

import siggen
from siggen import identify

TRAIN, TESTS = slice(40650, 105712), {"multisine": slice(105712, 127400), "arrow": slice(100, 40575)}


def duffing(x, u, p, t):
    spring = p.k * x[0] + p.k2 * x[0] ** 2 + p.k3 * x[0] ** 3
    return jnp.array([x[1], p.b * (u[0] - p.u0) - p.c * x[1] - spring])


# The resonance lies near 70 Hz, so k is some 2e5 /s². u0 is the offset of the input's recorder.
RANGES = {
    "k": (1e4, 1e6),
    "c": (1, 300),
    "k2": (-1e5, 1e5),
    "k3": (1e4, 1e7),
    "b": (1e4, 1e6),
    "u0": (-0.02, 0.02),
}
MODEL = siggen.ODE(duffing, [0, 0], RANGES)
METHODS = {"ode": lambda data: identify.ode(data, MODEL), "auto": identify.auto}


def main(path, methods=tuple(METHODS)):
    """The RMS error in mV of each method on each test record."""
    data, scores = siggen.read(path).data(input="V1", output="V2", rate=610.35), {}
    for method in methods:
        began = time.perf_counter()
        fit = METHODS[method](data[TRAIN])
        print(f"{fit}\n\n{method} took {time.perf_counter() - began:.1f} s.")
        for name, rows in TESTS.items():
            scores[method, name] = 1e3 * fit.validate(data[rows], warmup=50).rmse[0]
            print(f"Free run on the {name} record: {scores[method, name]:.3f} mV RMS")
        print()
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path")
    main(parser.parse_args().path)
