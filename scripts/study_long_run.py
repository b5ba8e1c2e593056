"""Record a long run, open it, and report on another. Each step is a fresh process, on Linux.

python scripts/study_long_run.py [FRAMES]

The run of the report has a tenth of the FRAMES.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

START = "import json, re, sys, numpy as np, siggen\nfolder, samples = sys.argv[1], int(sys.argv[2])\n"
END = r"""
print(json.dumps([int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]) * 1.024e-3, result]))
"""
RECORD = """
from siggen.core import recording, sampling
signal = siggen.Signal(np.broadcast_to(0.5, (samples, 1)), 48000)
block = np.random.default_rng(0).integers(-30000, 30000, (4000, 1), np.int16)
with siggen.storage.RunWriter(folder, signal) as writer:
    writer.begin(rate=48000.0, channels=(recording.Channel("y", gain=1e-4),))
    for _ in range(samples // len(block) + 1):
        writer.append(block)
    result = writer.finish(sampling.pieces(signal, writer.recording)).complete
"""
PLAY = """
signal = siggen.Signal(np.random.default_rng(0).uniform(-1, 1, samples // 48), 1000)
with siggen.connect("sim:cable?via=audio&rate=48000") as bench:
    result = bench.play(signal, folder).complete
"""
FIT = """
from scipy.signal import lfilter
random = np.random.default_rng(0)
u = random.uniform(-1, 1, samples + 1)
y = lfilter([1], [1, -1.5, 0.7], 0.5 * np.r_[0, u[:-1]] + random.normal(0, 0.05, len(u)))
siggen.storage.save_run(siggen.Run(siggen.Signal(u[:-1], 1000), siggen.Data(u, y, 1000, "zoh")), folder)
result = siggen.workflow.fit_files([folder], "arx", settings={"na": 2, "nb": 1, "nk": 1}).save(folder)
"""


def measure(code: str, folder: Path, samples: int) -> tuple[float, float, object]:
    """Seconds, peak megabytes, and the `result` of `code`."""
    began = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", START + code + END, folder, str(samples)])
    return time.perf_counter() - began, *json.loads(output)


def recorded(folder: Path, samples: int) -> dict[str, tuple]:
    steps = {
        "record": RECORD,
        "open": "result = siggen.load(folder).complete",
        "open, and check and map the data": "result = len(siggen.load(folder).data)",
    }
    return {name: measure(code, folder, samples) for name, code in steps.items()}


def played(folder: Path, samples: int) -> dict[str, tuple]:
    return {"play through a simulated sound card": measure(PLAY, folder, samples)}


def reported(folder: Path, samples: int) -> dict[str, tuple]:
    measure(FIT, folder, samples)
    code = "result = len(siggen.workflow.report(folder).html.encode())"
    return {"report, and its bytes": measure(code, folder, samples)}


if __name__ == "__main__":
    frames = int(float(sys.argv[1])) if sys.argv[1:] else 10**8
    for study, samples in ((played, frames), (recorded, frames), (reported, frames // 10)):
        with tempfile.TemporaryDirectory() as scratch:
            for step, (seconds, megabytes, result) in study(Path(scratch, "run"), samples).items():
                print(f"{samples:,} samples, {step}: {seconds:.2f} s, {megabytes:.0f} MB, {result}")
