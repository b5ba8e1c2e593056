"""The information of siggen's designs on five plants, as shares of the best input known before.

The score is recomputed here without siggen: NumPy Runge-Kutta steps, and complex steps for the sensitivities.
Usage: python scripts/study_design.py [SEEDS [PLANT ...]], "band" for band-limited signals, or "length" for
times on long inputs
"""

import functools
import sys
import time
import timeit

import numpy as np

from siggen import design, models

BAND = (0.05, 4)  # Hz
# For each plant: its equations, the score of the best classical input, and that of the best known input.
PLANTS = {
    "lag": (lambda x, u, K, tau: [(K * u - x[0]) / tau], 4.571, 4.609),
    "resonator": (lambda x, u, K, w, z: [x[1], w**2 * (K * u - x[0]) - 2 * z * w * x[1]], 10.286, 10.810),
    "duffing": (lambda x, u, k, c, k3, b: [x[1], b * u - c * x[1] - k * x[0] - k3 * x[0] ** 3], 1.766, 2.078),
    "dead_zone": (lambda x, u, K, tau, d: [(K * (u - d * np.tanh(u / d)) - x[0]) / tau], 2.803, 3.508),
    "saturating": (lambda x, u, K, tau, s: [(K * s * np.tanh(u / s) - x[0]) / tau], 2.309, 2.749),
}


def score(name, signal):
    """Φ = E[log det M] / d at unit noise, over 64 Sobol points that the designers do not use."""
    model = models.plant(name).model
    size, h = len(model.names), 1 / signal.rate / 2
    theta = np.moveaxis(model.prior.points(64, seed=1)[:, None] + 1e-20j * np.eye(size), 2, 0)
    x, rows = np.zeros((len(model.x0), 64, size), complex), []

    def slope(x, u):
        return np.array(PLANTS[name][0](x, u, *theta))

    for u in signal.waveform(4)[1::2, 0]:  # the middle of each step
        k1 = slope(x, u)
        k2 = slope(x + h / 2 * k1, u)
        k3 = slope(x + h / 2 * k2, u)
        x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(x + h * k3, u))
        rows.append(x[0].imag * 1e20)
    return np.linalg.slogdet(np.einsum("npi,npj->pij", rows[1::2], rows[1::2]))[1].mean() / size


def shares(names, seeds, band=None):
    """The worst share over the seeds, for each plant and designer."""
    for name in names:
        _, classical, best = PLANTS[name]
        row = {"plant": name, "classical": np.exp(classical - best)}
        for designer in (design.optimal, design.invariant):
            model = models.plant(name).model
            signals = (designer(model, 400, 20, (-1, 1), seed=seed, band=band) for seed in range(seeds))
            row[designer.__name__] = min(np.exp(score(name, signal) - best) for signal in signals)
        yield row


def lengths(sizes=(10**3, 10**4, 10**5)):
    """The warm seconds of a density and its gradient, and the cold ones of a default design of 10,000."""
    model, began = models.plant("duffing").model, time.perf_counter()
    design.invariant(model, 10_000, 20, (-1, 1), seed=0)
    print(f"a design of 10,000 samples: {time.perf_counter() - began:.3g} s")
    for size in sizes:
        times, u = np.arange(1, 4 * size + 1) / 80, np.random.default_rng(0).uniform(-1, 1, size)
        experiment = design.Experiment(model.fix(b=2), design.Held(size, 20, (-1, 1)), times)
        work = functools.partial(experiment.gradient, [4, 1.1, 1.2], u, "joint")
        print(f"density and gradient of {size:,}: {min(timeit.repeat(work, number=1, repeat=3)):.3g} s")


if __name__ == "__main__":
    if sys.argv[1:] == ["length"]:
        sys.exit(lengths())
    band, seeds = (BAND, 3) if sys.argv[1:] == ["band"] else (None, int([*sys.argv, 5][1]))
    for row in shares(sys.argv[2:] or PLANTS, seeds, band):
        print(row.pop("plant"), *(f" {name} {share:.3f}" for name, share in row.items()), flush=True)
