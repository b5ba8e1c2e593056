"""Time batches of stored runs through the command line, start-up and compilation included.

Usage: python scripts/study_workers.py arx|ode [RUNS] [SAMPLES]
One worker is timed against two, and against a Dask cluster of two that is already up. Equations are timed
with an empty cache of compiled code too.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import siggen
from siggen import design, models, storage

CASES = {
    "arx": ("resonator", 1000, ["--model", "arx"]),
    "ode": ("duffing", 100, ["--model", "duffing"]),
}


def store_runs(folder, name, count, samples):
    """Units of one built-in plant, whose parameters scatter by 3%."""
    plant, random = models.plant(name), np.random.default_rng(0)
    signal = design.aprbs(samples=samples, rate=plant.rate, limits=plant.limits, clock=6, seed=0)
    u = np.vstack([signal.values, signal.values[-1]])
    for k in range(count):
        truth = {key: value * random.normal(1, 0.03) for key, value in plant.truth.items()}
        y = models.simulate(plant.model, truth, u, plant.rate).y
        data = siggen.Data(u, y + random.normal(0, 0.005, y.shape), plant.rate, "zoh")
        storage.save_run(siggen.Run(signal, data), folder / "runs" / f"unit-{k}")


def timed(folder, words, cache):
    """The seconds that the batch takes, and its table."""
    table = f"{len(list(folder.iterdir()))}.csv"
    command = [sys.executable, "-m", "siggen", "fit", "runs", "--table", table, *words]
    started = time.perf_counter()
    subprocess.run(
        command, cwd=folder, check=True, capture_output=True, env=os.environ | {"SIGGEN_CACHE": cache}
    )
    return time.perf_counter() - started, (folder / table).read_bytes()


def compare(case, count=None, samples=400):
    from distributed import LocalCluster

    plant, usual, words = CASES[case]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        store_runs(folder, plant, count or usual, samples)
        found = {
            f"{n} local{state}": timed(folder, [*words, "--workers", n], f"{name}/cache-{n}")
            for state in [", nothing compiled"] * (case == "ode") + [""]
            for n in "12"
        }
        loopback = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **loopback
        ) as cluster:
            found["2 Dask"] = timed(folder, [*words, "--scheduler", cluster.scheduler_address], "")
    return found


if __name__ == "__main__":
    results = compare(sys.argv[1], *map(int, sys.argv[2:]))
    first = results["1 local"][1]
    for workers, (seconds, rows) in results.items():
        alone = results.get(workers.replace("2", "1"), results["1 local"])[0]
        table = "the same" if rows == first else "ANOTHER"
        print(f"{workers}: {seconds:.2f} s, {alone / seconds:.2f}x, {table} table")
