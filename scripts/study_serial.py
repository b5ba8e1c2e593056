"""Stream random levels through the real firmware under simavr, into a lag and back, and check each sample."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import stacks
from scipy.signal import lfilter

import siggen

TAU = 0.005


def stream(board: stacks.Uno, folder: Path, rate: float, samples: int) -> dict[str, float]:
    """A lost, repeated or shifted sample would put the response off by tens of codes."""
    signal = siggen.Signal(np.random.default_rng(0).uniform(0.5, 4.5, samples), rate)
    with siggen.connect(board.bench(folder / "bench.toml")) as bench:
        time.sleep(0.2)
        began = time.monotonic()
        data = bench.play(signal, out=folder / "run").data
        seconds = time.monotonic() - began
    pole = np.exp(-1 / (rate * TAU))
    expected = lfilter([0, 1 - pole], [1, -pole], data.u[:, 0], zi=data.y[0])[0]
    return {
        "samples_back": len(data) - 1,
        "seconds": round(seconds, 2),
        "worst_input_error_volts": float(np.abs(data.u[:-1] - signal.values).max()),
        "worst_output_error_codes": float(np.abs(data.y[:, 0] - expected).max() * 1024 / 5),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=2000)
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        stacks.build_uno(Path(name))
        uno = stacks.Uno(Path(name), "spi", TAU)
        try:
            print(json.dumps(stream(uno, Path(name), args.rate, round(args.rate * args.seconds))))
        finally:
            uno.close()
