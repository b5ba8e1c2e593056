"""Cascaded tanks that overflow, from 1024 samples.

    python scripts/example_tanks.py PATH/dataBenchmark.csv

The data are by M. Schoukens, P. Mattsson, T. Wigren and J.-P. Noël (2016). The form of the equations was
chosen by cross-validation within the training record.
"""

import argparse
import time

import jax.numpy as jnp

import siggen
from siggen import identify

BRIM = 10.0  # V; it also fixes the unit of the upper level, which no sensor sees
SPILL = 0.5  # /s: water above the brim is gone within a sample


def tanks(x, u, p, t):
    lower, upper = jnp.maximum(x, 1e-6)
    down = p.k1 * (upper / BRIM) ** p.n
    over, lost = SPILL * jnp.maximum(upper - BRIM, 0), SPILL * jnp.maximum(lower + p.y0 - BRIM, 0)
    filling = p.ratio * down + p.caught * over - p.k2 * jnp.sqrt(lower / BRIM) - lost
    return jnp.array([filling, p.pump * (u[0] - p.u0) - down - over])


def sensor(x, u, p, t):
    return jnp.minimum(x[:1] + p.y0, BRIM)


MODEL = siggen.ODE(
    tanks,
    [2, 5],
    {
        "k1": (0.005, 0.5),  # the upper tank's outflow when full, and
        "n": (0.3, 2),  # the power of the level that it goes with
        "k2": (0.005, 0.5),  # the lower tank's outflow
        "ratio": (0.2, 5),  # of the two tanks' scales
        "caught": (0, 3),  # how much of the upper tank's overflow reaches the lower one
        "pump": (0.005, 0.5),
        "u0": (0, 3),  # the voltage at which the pump just holds the water up
        "y0": (0, 3.5),  # the sensor's reading for an empty tank
    },
    output=sensor,
)


def main(path):
    """The RMS error in V on the test record."""
    table = siggen.read(path)
    train, test = (table.data(input=f"u{part}", output=f"y{part}", rate=0.25) for part in ("Est", "Val"))
    began = time.perf_counter()
    fit = identify.ode(train, MODEL)
    print(f"{fit}\n\nThe fit took {time.perf_counter() - began:.1f} s.")
    error = fit.validate(test, warmup=50).rmse[0]
    print(f"Free run on the test record: {error:.3f} V RMS")
    return error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path")
    main(parser.parse_args().path)
