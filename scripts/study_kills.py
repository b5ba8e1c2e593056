"""Kill a streaming run at random moments, and fill its disk. Every run must open as an exact prefix.

python scripts/study_kills.py [KILLS] [--seed N] [--disk FOLDER]

The child plays a simulated serial board at wall-clock speed. It reports each block as it reaches the writer,
with a checksum of all frames so far, and the stored run must match one of those reports.
A limit on the size of files stands in for the full disk, unless FOLDER is an empty one of under 100 kB.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import siggen

CHILD = """
import os, sys, time, zlib
import numpy as np
import siggen
from siggen.storage import RunWriter

folder, limit = sys.argv[1], int(sys.argv[2])
if limit:
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
append, frames, running = RunWriter.append, 0, 0

def reporting(self, codes, times=None):
    global frames, running
    frames, running = frames + len(codes), zlib.crc32(np.ascontiguousarray(codes).data, running)
    os.write(1, f"{frames} {running} {time.time()}\\n".encode())
    append(self, codes, times)

RunWriter.append = reporting
signal = siggen.Signal(np.random.default_rng(0).uniform(-1, 1, 400), rate=20)
try:
    with siggen.connect("sim:cable?via=serial&pace=real") as bench:
        bench.play(signal, folder)
except siggen.SiggenError as error:
    sys.exit(str(error))
"""


def interrupted(folder: Path, after: float | None, size_limit: int = 0) -> float:
    """Kill the run `after` seconds, or let its files reach `size_limit`. Returns the seconds lost."""
    # Without -B, the size limit would leave Python's cached bytecode cut short.
    command = [sys.executable, "-B", "-c", CHILD, str(folder), str(size_limit)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        while not folder.exists() and child.poll() is None:
            time.sleep(0.001)
        if after is not None:
            time.sleep(after)
            child.kill()
        stopped = time.time()
        output, errors = child.communicate()
    assert after is not None or "Cannot write" in errors, errors
    reports = [line.split() for line in output.splitlines()]
    run = siggen.load(folder)
    assert not run.complete
    if run.recording is None:
        return stopped - float(reports[0][2]) if reports else 0.0
    codes = run.recording.codes
    stored = (len(codes), zlib.crc32(codes))
    (arrived,) = [float(at) for count, crc, at in reports if (int(count), int(crc)) == stored]
    if len(codes) / run.recording.rate + run.recording.start > 0.2:
        np.testing.assert_allclose(run.data.u, run.signal.values[: len(run.data)], atol=1e-3)
    return (stopped if after is not None else float(reports[-1][2])) - arrived


def study(
    kills: int, seed: int = 0, longest: float = 1.5, disk: Path | None = None
) -> tuple[list[float], float]:
    """The seconds lost in each kill, and on a full disk."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(3) as pool:
        folders = [Path(scratch, f"run{i}") for i in range(kills)]
        full = pool.submit(interrupted, Path(disk or scratch, "full"), None, 0 if disk else 5001)
        lost = list(pool.map(interrupted, folders, np.random.default_rng(seed).uniform(0, longest, kills)))
        return lost, full.result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", type=int, nargs="?", default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--disk", type=Path)
    args = parser.parse_args()
    lost, full = study(args.kills, args.seed, disk=args.disk)
    print(f"{len(lost)} kills: every run opened as an exact prefix, at most {max(lost):.3f} s short")
    print(f"full disk: the run opened as an exact prefix, {full:.3f} s short")
