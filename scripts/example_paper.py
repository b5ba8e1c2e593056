"""Redraw Figures 1 and 2 of Kuang and Lin (2024), and let the engineers of its Examples 3 and 4 agree.

Usage: python scripts/example_paper.py [PICTURE.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gaussian_kde

from siggen import ODE, design

TIMES = np.arange(1, 21) / 20
LINEAR = ODE(lambda x, u, p, t: p.theta * x + u, x0=[0], params={"theta": (-3, -1)})


def example_3(draws):
    """What the plant receives in its first sample from the u-modeller and from the v-modeller."""
    cubic = ODE(lambda x, v, p, t: p.theta * x + v**3, x0=[0], params={"theta": (-3, -1)})
    held = design.Held(3, 3, (-1, 1))
    u, v = (
        design.Experiment(m, held, TIMES).sample("elementwise", draws, seed).u
        for seed, m in enumerate([LINEAR, cubic])
    )
    white_u, white_v = np.random.default_rng(0).uniform(-1, 1, (2, draws))
    return {"invariant": (u[:, 0], v[:, 0] ** 3), "uniform": (white_u, white_v**3)}


def example_4(draws):
    """The same where u = v³ / φ and θ = 1 / φ. The box of (θ, u) is no box in (φ, v), hence `domain`."""
    coupled = ODE(lambda x, v, p, t: (x + v**3) / p.phi, x0=[0], params={"phi": (-1, -1 / 3)})

    def domain(phi, v):
        return (np.abs(v**3 / phi) <= 1).all(axis=1)

    held = design.Held(3, 3, (-1, 1))
    first = design.Experiment(LINEAR, held, TIMES).sample("joint", draws, seed=0)
    second = design.Experiment(coupled, held, TIMES, domain=domain).sample("joint", draws, seed=1)
    rng = np.random.default_rng(0)
    phi, v = rng.uniform(-1, -1 / 3, (4 * draws, 1)), rng.uniform(-1, 1, (4 * draws, 3))
    white = (v**3 / phi)[domain(phi, v)][:draws, 0]
    return {
        "invariant": (first.u[:, 0], second.u[:, 0] ** 3 / second.theta[:, 0]),
        "uniform": (rng.uniform(-1, 1, draws), white),
    }


def main(path="paper.png"):
    figure = Figure(figsize=(10, 9), dpi=90, layout="constrained")
    grid = figure.subplots(3, 2)
    basis = design.Chebyshev(10, 1, (-1, 1))
    found = design.Experiment(LINEAR, basis, TIMES).sample("joint", draws=2000, seed=0)
    theta, at = found.theta[:, 0], np.linspace(-3, -1, 200)
    mirrored = gaussian_kde(np.r_[theta, -6 - theta, -2 - theta], bw_method=0.06)  # no leak past the bounds
    grid[0, 0].plot(at, 3 * mirrored(at), label="2,000 draws")
    grid[0, 0].plot(
        np.linspace(-3, -1, 5), [0.2948, 0.3760, 0.4801, 0.6139, 0.7858], "ko", label="quadrature"
    )
    grid[0, 0].set(title="Figure 1: the marginal density of θ", xlabel="θ", ylim=(0, 1))
    grid[0, 0].legend()
    times = np.linspace(0, 1, 300)
    grid[0, 1].plot(times, basis.shapes(times) @ found.u[:20].T, linewidth=0.8)
    grid[0, 1].set(title="Figure 2: twenty inputs", xlabel="time (s)")
    for row, number, played in zip(grid[1:], (3, 4), (example_3(20_000), example_4(20_000)), strict=True):
        for axes, kind in zip(row, ("uniform", "invariant"), strict=True):
            axes.hist(
                played[kind],
                30,
                range=(-1, 1),
                density=True,
                histtype="step",
                label=["u-modeller", "v-modeller"],
            )
            axes.set(title=f"Example {number}: {kind} noise", xlabel="input that the plant receives")
            axes.legend(loc="upper right" if kind == "uniform" else "lower center")
    figure.savefig(path)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
