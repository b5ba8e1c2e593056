"""The size of the report on one long run with a stored ARX fit, and the time that the command takes.

Usage: python scripts/bench_report.py [SAMPLES]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import siggen
from siggen import storage, workflow


def measure(samples):
    random = np.random.default_rng(0)
    u = random.uniform(-1, 1, samples + 1)
    y = lfilter([1], [1, -1.5, 0.7], 0.5 * np.r_[0, u[:-1]] + random.normal(0, 0.05, len(u)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "run")
        storage.save_run(siggen.Run(siggen.Signal(u[:-1], 1000), siggen.Data(u, y, 1000, "zoh")), folder)
        workflow.fit_files([folder], "arx", settings={"na": 2, "nb": 1, "nk": 1}).save(folder)
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "siggen", "report", folder], check=True, capture_output=True)
        return time.perf_counter() - started, (folder / "report.html").stat().st_size


if __name__ == "__main__":
    seconds, size = measure(int(float(sys.argv[1])) if sys.argv[1:] else 10**7)
    print(f"{size / 1e6:.2f} MB in {seconds:.1f} s")
