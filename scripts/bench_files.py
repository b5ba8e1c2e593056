"""Time reading files beside pandas, and recording and opening a long run. Each side is a fresh process.

python scripts/bench_files.py csv [ROWS] [--style plain|semicolon|spaces|dates]
python scripts/bench_files.py run [SAMPLES]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

REPORT = """
import json, re
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6
print(json.dumps({"megabytes": peak, "result": result}))
"""
STYLES = {
    "plain": ({}, ""),
    "semicolon": ({"separator": ";", "decimal_comma": True}, ", sep=';', decimal=','"),
    "spaces": ({"separator": " "}, ", sep=' '"),
    "dates": ({}, ", parse_dates=['time']"),
}
RECORD = """
import sys, numpy as np, siggen
from siggen.core import sampling
from siggen.core.recording import Channel
from siggen.storage import RunWriter
samples, ratio = int(sys.argv[2]), int(sys.argv[3])
signal = siggen.Signal(np.broadcast_to(0.5, (samples // ratio, 1)), 48000 / ratio)
block = np.random.default_rng(0).integers(-30000, 30000, (4000, 1), np.int16)
with RunWriter(sys.argv[1], signal) as writer:
    writer.begin(rate=48000.0, channels=(Channel("y", gain=1e-4),))
    for _ in range(samples // len(block) + 1):
        writer.append(block)
    result = writer.finish(sampling.pieces(signal, writer.recording)).complete
"""


def measure(code: str, *arguments: object) -> tuple[float, float, object]:
    """Seconds, peak megabytes (on Linux), and the `result` of `code`."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", code + REPORT, *map(str, arguments)], stdout=subprocess.PIPE, check=True
    )
    figures = json.loads(done.stdout)
    return time.perf_counter() - start, figures["megabytes"], figures["result"]


def read_csv(folder: Path, rows: int, style: str) -> None:
    import polars as pl

    u, y = np.random.default_rng(0).normal(size=(2, rows)).round(6)
    times = (
        np.datetime64("2024-01-01", "ms") + np.arange(rows) if style == "dates" else np.arange(rows) / 1000
    )
    path, (options, told) = folder / "log.csv", STYLES[style]
    pl.DataFrame({"time": times, "u": u, "y": y}).write_csv(path, **options)
    sides = {
        "siggen": "import sys, siggen; result = siggen.read(sys.argv[1]).channels['y'].sum()",
        "pandas": f"import sys, pandas; result = pandas.read_csv(sys.argv[1]{told})['y'].sum()",
    }
    best = {name: min(measure(code, path) for _ in range(3)) for name, code in sides.items()}
    print(f"{rows:,} rows, {style}, {path.stat().st_size / 1e6:.0f} MB; arrays {24 * rows / 1e6:.0f} MB")
    for name, (seconds, megabytes, total) in best.items():
        np.testing.assert_allclose(total, y.sum(), rtol=1e-9)
        print(f"  {name}: {seconds:.2f} s, {megabytes:.0f} MB, {best['pandas'][0] / seconds:.1f}x")


def record(folder: Path, samples: int, ratio: int) -> None:
    run = folder / "run"
    seconds, megabytes, complete = measure(RECORD, run, samples, ratio)
    disk = sum(path.stat().st_size for path in run.iterdir()) / 1e6
    print(f"{samples:,} frames, {ratio} a sample: {seconds:.1f} s, {megabytes:.0f} MB, disk {disk:.0f} MB")
    for use in ("complete", "data.y[-1, 0]"):
        seconds, _, _ = measure(f"import sys, siggen; result = siggen.load(sys.argv[1]).{use}", run)
        print(f"  siggen.load(run).{use}: {seconds:.2f} s")
    assert complete


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("csv", "run"))
    parser.add_argument("size", type=float, nargs="?")
    parser.add_argument("--style", choices=STYLES, default="plain")
    parser.add_argument("--ratio", type=int, default=1, help="recorded frames a sample of the signal")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.job == "csv":
            read_csv(Path(scratch), int(args.size or 1e7), args.style)
        else:
            record(Path(scratch), int(args.size or 1e8), args.ratio)
