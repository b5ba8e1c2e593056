"""The whole loop on the simulated Duffing plant. The baselines play on the same bench."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np

from jobs import Job, _by_hand

TRUTH = np.array([4, 1.1, 1.2, 2])
NOISY = "sim:duffing?noise=0.05"


def estimates(found):
    return [list(found[part].values())[:4] for part in ("params", "std")]


def true_within(precision):
    def right(answer, size):
        values, std = np.array(answer)
        return (np.abs(values - TRUTH) < 4 * std).all() and (std <= precision(size) * values).all()

    return right


def write_plan(size):
    Path("e.toml").write_text(f'bench = "sim:duffing"\n[design]\nsamples = {size}')


def run(size):
    from siggen import workflow

    seeds = itertools.count(1)  # so that no design is remembered

    def work():
        return estimates(workflow.run(workflow.Plan(design={"samples": size, "seed": next(seeds)})).to_dict())

    return work


def run_by_hand(size):
    """A design, a fit and one plot: no validation, and no report."""
    from matplotlib.figure import Figure

    import siggen

    design = _by_hand.designer(size)

    def work():
        with siggen.connect("sim:duffing") as bench:
            played = bench.play(siggen.Signal(design(), 20))
        figure = Figure()
        figure.subplots().plot(played.data.y)
        figure.savefig("fit.png")
        return _by_hand.fit([played])

    return work


def campaign(size):
    import siggen

    return lambda: estimates(siggen.campaign(NOISY, "duffing", 1 / size).to_dict())


def campaign_by_hand(size):
    """Repeat one binary signal and fit again, until the precision is reached."""
    import siggen

    def work():
        signal, runs, values, short = siggen.Signal(_by_hand.binary(400, 30), 20), [], TRUTH * 1.1, 2
        with siggen.connect(NOISY) as bench:
            while short > 1:
                runs += [bench.play(signal) for _ in range(max(1, round(len(runs) * (short - 1))))]
                values, std = _by_hand.fit(runs, values)
                short = (size * std / values).max() ** 2
        return values, std

    return work


def started(*words):
    return lambda size: lambda: subprocess.run([sys.executable, *words], capture_output=True).returncode


JOBS = [
    Job(
        "--help",
        (1,),
        lambda status, size: status == 0,
        started("-m", "siggen", "--help"),
        peers={"import sippy_unipi": started("-c", "import sippy_unipi")},
    ),
    Job(
        "run",
        (400, 2000),
        true_within(lambda size: 0.02),
        run,
        "run e.toml",
        estimates,
        write_plan,
        baselines={"by hand": run_by_hand},
        patience=60,
    ),
    Job(
        "campaign, to one part in",
        (50, 100),
        true_within(lambda size: 1 / size),
        campaign,
        f"campaign --bench {NOISY} --model duffing --precision {{inverse}}",
        estimates,
        baselines={"by hand": campaign_by_hand},
        patience=45,
    ),
]
