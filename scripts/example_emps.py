"""EMPS, a positioning drive with friction, measured in closed loop.

    python scripts/example_emps.py FOLDER

FOLDER holds DATA_EMPS.mat and DATA_EMPS_PULSES.mat, by A. Janot, M. Gautier and M. Brunot (2019).

The mass shows in the fast motion, which a fit by prediction error sees without bias from the controller. A
free run of 25 s depends on the friction to a tenth of a newton, so that is then fitted to the free run.
"""

import argparse
import time
from pathlib import Path

import jax.numpy as jnp
from scipy.io import loadmat

import siggen
from siggen import identify


def carriage(x, u, p, t):
    direction = jnp.tanh(x[1] / 1e-3)
    friction = (p.Fv + p.dFv * direction) * x[1] + p.Fc * direction + p.F0
    return jnp.array([x[1], (u[0] - friction) / p.M])


# dFv and F0 make the viscous and the dry friction differ between the two directions.
RANGES = {"M": (10, 1000), "Fv": (10, 1000), "dFv": (-100, 100), "Fc": (1, 100), "F0": (-20, 20)}


def read(path):
    file = loadmat(path)
    return siggen.Data(file["gtau"] * file["vir"], file["qm"], 1000, "zoh", reference=file["qg"])


def main(folder):
    """The mass in kg, and the RMS error in mm on the test record."""
    train, test = (read(Path(folder) / name) for name in ("DATA_EMPS.mat", "DATA_EMPS_PULSES.mat"))
    began = time.perf_counter()
    fast = identify.ode(train, siggen.ODE(carriage, [0, 0], RANGES), criterion="prediction")
    known = siggen.ODE(carriage, fast.initial_states[0], RANGES).fix(M=fast.params["M"])
    slow = identify.ode(train, known, criterion="simulation", initial="rest", offset=False, start=fast.params)
    print(f"{fast}\n\n{slow}\n\nThe fits took {time.perf_counter() - began:.1f} s.")
    error = 1e3 * slow.validate(test, warmup=20).rmse[0]
    print(f"Mass: {fast.params['M']:.1f} kg. Free run on the test record: {error:.2f} mm RMS")
    return fast.params["M"], error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    main(parser.parse_args().folder)
