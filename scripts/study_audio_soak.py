"""Stream through real PortAudio on JACK's dummy driver at 48 kHz; count wrong frames and watch the memory."""

import argparse
import json
import os
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np
import stacks

import siggen
from siggen.core import progress

RATE, SAMPLES, LINES = 2000, 2000, np.array([31, 97, 211, 389, 601])


def waveform(t: Any) -> Any:
    return 0.15 * np.sin(2 * np.pi * np.outer(t, LINES) + LINES).sum(axis=1)


def private_megabytes() -> float:
    """Resident memory without the pages of mapped files, which the system drops at will."""
    fields = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields["RssAnon"].split()[0]) / 1024


def soak(seconds: int, kill_after: float | None = None) -> dict[str, Any]:
    memory: dict[int, float] = {}

    def note(task: str, share: float | None) -> None:
        memory[int(10 * (share or 0))] = private_megabytes()

    signal = siggen.Signal(waveform(np.arange(SAMPLES) / RATE), RATE, "bandlimited")
    with tempfile.TemporaryDirectory() as folder, stacks.jack_server() as server:
        tempfile.tempdir = folder  # the server is private, and so may be the lock on it
        Path(folder, "bench.toml").write_text(stacks.JACK_BENCH)
        with siggen.connect(Path(folder, "bench.toml")) as bench, progress.listening(note):
            stacks.cable_portaudio()
            if kill_after:
                threading.Timer(kill_after, server.kill).start()
            try:
                run = bench.play(signal, out=Path(folder, "run"), periods=seconds)
            except siggen.SiggenError as error:
                return {"error": str(error), "samples_kept": len(siggen.load(Path(folder, "run")).data)}
        recording = run.recording
        assert recording
        first, worst = round(-recording.start * recording.rate), 0.0
        expected = waveform(np.arange(48000) / 48000)
        for second in range(seconds):
            volts = 2.0 * recording.codes[first + 48000 * second :][:48000, 0]
            inner = slice(8 * (second == 0), -8 if second == seconds - 1 else None)  # not the ends' edges
            worst = max(worst, float(np.abs(volts - expected)[inner].max()))
        return {
            "seconds": seconds,
            "frames": len(recording.codes),
            "worst_frame_error_volts": worst,
            "worst_sample_error_volts": float(np.abs(run.data.y - run.data.u)[1:-1].max()),
            "flags": run.flags,
            "megabytes_by_tenth": [round(memory[key], 1) for key in sorted(memory)],
            "load_average": os.getloadavg()[0],
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=int, nargs="?", default=600)
    parser.add_argument("--kill-after", type=float, metavar="SECONDS", help="kill the server on the way")
    print(json.dumps(soak(**vars(parser.parse_args()))))
