"""The time and memory of `identify.ode` on ever longer records of the Duffing plant.

    python scripts/study_ode_scale.py [SAMPLES ...]

The time is of a fit and its printed verdicts, once the model is compiled. The memory is the process's peak so
far, so give the sizes in rising order.
"""

import argparse
import resource
import time

import numpy as np

from siggen import Data, identify, models
from siggen.core.text import table


def measure(samples):
    """Seconds, peak GB (on Linux), and the largest error of a parameter in standard errors."""
    (model, truth, _, rate), rng = models.plant("duffing"), np.random.default_rng(0)
    u = np.repeat(rng.uniform(-1, 1, samples // 20 + 1), 20)[:samples]
    data = Data(
        u, models.simulate(model, truth, u, rate).y[:, 0] + 0.005 * rng.normal(size=samples), rate, "zoh"
    )
    identify.ode(data[:400], model)
    began = time.perf_counter()
    str(fit := identify.ode(data, model))
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return seconds, peak, max(abs(fit.params[name] - value) / fit.std[name] for name, value in truth.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("samples", nargs="*", type=int, default=[10**4, 10**5, 10**6])
    rows = [[f"{n:,}", *(f"{figure:.3g}" for figure in measure(n))] for n in parser.parse_args().samples]
    print(table(["samples", "seconds", "peak GB", "largest error / std"], rows))
