"""EMPS, a positioning drive with friction, measured in closed loop.

    python scripts/example_emps.py FOLDER

FOLDER holds DATA_EMPS.mat and DATA_EMPS_PULSES.mat, by A. Janot, M. Gautier and M. Brunot (2019).

The mass and the shape of the friction show in pieces of half a second. A run of 25 s ends 13 mm off for
a tenth of a newton, so the force's offset and its drift are then fitted to the whole record. The terms and
these two steps were chosen by cross-validation within the training record.
"""

import argparse
import time
from pathlib import Path

import jax.numpy as jnp
from scipy.io import loadmat

import siggen
from siggen import identify

PIECE = 520  # samples: a twelfth of the reference's period


def carriage(x, u, p, t):
    speed, direction = x[1], jnp.tanh(x[1] / 1e-3)
    friction = (p.Fv + p.dFv * direction) * speed + (p.Fq * direction + p.dFq) * speed**2 + p.Fc * direction
    return jnp.array([speed, (u[0] - friction - p.F0 - p.drift * t) / p.M])


MODEL = siggen.ODE(
    carriage,
    [0, 0],
    {
        "M": (10, 1000),
        "Fv": (10, 1000),  # viscous friction, and
        "dFv": (-100, 100),  # how it differs between the directions
        "Fq": (-1500, 1500),  # the same two for the square of the speed
        "dFq": (-1500, 1500),
        "Fc": (1, 100),  # dry friction
        "F0": (-20, 20),  # an offset of the force, and
        "drift": 0,  # its change a second
    },
)
FREE_RUN = {"criterion": "simulation", "initial": "free", "offset": False}


def read(path):
    file = loadmat(path)
    return siggen.Data(file["gtau"] * file["vir"], file["qm"], 1000, "zoh", reference=file["qg"])


def main(folder):
    """The mass in kg, and the RMS error in mm on the test record."""
    train, test = (read(Path(folder) / name) for name in ("DATA_EMPS.mat", "DATA_EMPS_PULSES.mat"))
    began = time.perf_counter()
    fast = identify.ode([train[k : k + PIECE] for k in range(0, len(train) - 100, PIECE)], MODEL, **FREE_RUN)
    slow = identify.ode(train, MODEL.fix(**fast.params).fix(F0=(-20, 20), drift=(-1, 1)), **FREE_RUN)
    print(f"{fast}\n\n{slow}\n\nThe fits took {time.perf_counter() - began:.1f} s.")
    error = 1e3 * slow.validate(test, warmup=20).rmse[0]
    print(f"Mass: {fast.params['M']:.1f} kg. Free run on the test record: {error:.2f} mm RMS")
    return fast.params["M"], error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    main(parser.parse_args().folder)
