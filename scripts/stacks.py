"""Start the real stacks without hardware: the firmware under simavr, and PortAudio on JACK's dummy driver."""

import ctypes.util
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

ROOT = Path(__file__).resolve().parent.parent
JACK_NAME = "siggen-jack"

UNO_BENCH = """
[source]
kind = "serial"
port = "{port}"
volts = [0, 5]
watchdog = {watchdog}

[recorder]
kind = "serial"
volts = [0, 5]

[[input]]
low = 0.5
high = 4.5
safe = 2.5
off_is_safe = false
{input}

[[output]]
{output}
"""

JACK_BENCH = """
[source]
kind = "audio"
device = "system JACK"
volts = 2.0
coupling = "dc"
loopback = 2
timeout = 3

[recorder]
kind = "audio"
volts = 2.0
coupling = "dc"
loopback = 2

[[input]]
low = -1
high = 1
safe = 0
off_is_safe = true

[[output]]
"""


def missing(stack: str) -> list[str]:
    """What `stack`, "simavr" or "jack", lacks on this machine."""
    programs, libraries, modules = {
        "simavr": (["avr-gcc", "gcc", "make"], ["simavr", "elf"], []),
        "jack": (["jackd"], ["portaudio", "jack"], ["jack"]),
    }[stack]
    return [
        *(name for name in programs if not shutil.which(name)),
        *(f"lib{name}" for name in libraries if not ctypes.util.find_library(name)),
        *(f"the Python module {name}" for name in modules if not importlib.util.find_spec(name)),
    ]


def build_uno(folder: Path) -> None:
    for variant in ("spi", "pwm"):
        subprocess.run(
            ["make", "-sC", ROOT / "firmware", f"BUILD={folder}", f"VARIANT={variant}"], check=True
        )
    libraries = ["-lsimavr", "-lelf", "-lutil", "-lm"]
    subprocess.run(
        ["gcc", "-O2", "-o", folder / "uno", ROOT / "tests/firmware/uno.c", *libraries], check=True
    )


class Pin(NamedTuple):
    """The DAC's voltage now, the extremes that it has had, and the number of times it was written."""

    volts: float
    least: float
    greatest: float
    updates: float


class Uno:
    """A running board, with a lag of `tau` seconds from its DAC to A0, and a cable to A1."""

    def __init__(self, folder: Path, variant: str = "spi", tau: float = 0.0) -> None:
        command = [str(folder / "uno"), str(folder / f"{variant}.elf"), str(tau)]
        pipe = subprocess.PIPE
        self.process: Any = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, bufsize=0
        )
        self.port = self.process.stdout.readline().decode().strip()

    def bench(self, path: Path, input: str = "", output: str = "", watchdog: float = 2.0) -> Path:
        path.write_text(UNO_BENCH.format(port=self.port, watchdog=watchdog, input=input, output=output))
        return path

    def pin(self) -> Pin:
        self.process.stdin.write(b"?")
        return Pin(*map(float, self.process.stdout.readline().split()))

    def reset(self) -> None:
        self.process.stdin.write(b"r")

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


@contextmanager
def jack_server(period: int = 4096) -> Iterator[subprocess.Popen[bytes]]:
    """A private server at 48 kHz. PortAudio finds it only if sounddevice is first imported afterwards.

    JACK has room for eight servers on a machine, and one that is killed keeps its place and 100 MB until a
    server of the same name starts. So the name is always the same, and its users take turns.
    """
    os.environ.update(JACK_NO_AUDIO_RESERVATION="1", JACK_NO_START_SERVER="1", JACK_DEFAULT_SERVER=JACK_NAME)
    with FileLock(Path(tempfile.gettempdir(), f"{JACK_NAME}-{os.getuid()}.lock")):
        with _jackd(period) as server:
            try:
                yield server
            finally:
                if server.poll() is None and (sounddevice := sys.modules.get("sounddevice")):
                    sounddevice._exit_handler()  # PortAudio aborts if its server has gone first
        if server.returncode == -signal.SIGKILL:
            with _jackd(period):
                pass


@contextmanager
def _jackd(period: int) -> Iterator[subprocess.Popen[bytes]]:
    command = ["jackd", "-n", JACK_NAME, "-r", "-d", "dummy", "-r", "48000", "-p", str(period)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            subprocess.run(["jack_wait", "-s", JACK_NAME, "-w", "-t", "20"], check=True, capture_output=True)
            yield server
        finally:
            server.terminate()


def cable_portaudio() -> None:
    """Join each output of the open PortAudio stream to the input of the same number."""
    import jack

    client = jack.Client("cables", no_start_server=True)
    outputs, inputs = (client.get_ports("PortAudio", **{side: True}) for side in ("is_output", "is_input"))
    for output, input in zip(outputs, inputs, strict=True):
        client.connect(output, input)
    client.close()
    time.sleep(0.5)  # rewiring can cost the server a cycle
