"""A sound card, in the shape of the sounddevice module. Its stream runs while the driver sleeps."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from siggen.core.checks import Array
from siggen.simulators._plant import Plant, VirtualClock

VOLTS = 4.0
_CORNER = 0.5  # Hz, of the coupling capacitors on each side
_FLAGS = ("input_overflow", "input_underflow", "output_underflow", "output_overflow")


class SimulatedCard:
    """24 bits. Output i drives the plant's input i, and input i sees its terminal i; the last two are joined.

    The delay differs between streams, has a fraction of a frame, and is not the one that is reported.
    `polarity` is -1 for a card that inverts, and 0 for a loopback cable that is missing.
    """

    class PortAudioError(Exception):
        pass

    def __init__(self, plant: Plant, coupling: str = "dc", seed: int | None = 0) -> None:
        self.plant, self.coupling, self.polarity = plant, coupling, 1
        self.outputs, self.inputs = plant.dynamics.inputs + 1, plant.terminals + 1
        self.random = np.random.default_rng(seed)
        self.stream: _Stream | None = None

    def query_devices(self, device: str | int, kind: str) -> dict[str, Any]:
        channels = {"max_input_channels": self.inputs, "max_output_channels": self.outputs}
        return {"name": "simulated card", "index": 0, "hostapi": 0, "default_samplerate": 48000.0, **channels}

    def check_input_settings(self, *settings: Any, samplerate: float) -> None:
        """Unlike a real card, it runs at any rate."""

    check_output_settings = check_input_settings

    def Stream(
        self, samplerate: float, channels: tuple[int, int], callback: Callable[..., None], **_: Any
    ) -> Any:
        self.stream = _Stream(self, samplerate, channels, callback)
        return self.stream

    def InputStream(self, samplerate: float, channels: int, callback: Callable[..., None], **_: Any) -> Any:
        return self.Stream(samplerate, (channels, 0), lambda heard, out, *rest: callback(heard, *rest))

    def OutputStream(self, samplerate: float, channels: int, callback: Callable[..., None], **_: Any) -> Any:
        return self.Stream(samplerate, (0, channels), lambda heard, out, *rest: callback(out, *rest))

    def sleep(self, milliseconds: float) -> None:
        if self.stream and self.stream.active:
            self.stream.run()
        else:
            self.plant.clock.sleep(milliseconds / 1000)


class _Stream:
    def __init__(
        self, card: SimulatedCard, rate: float, channels: tuple[int, int], callback: Callable[..., None]
    ) -> None:
        self._card, self._plant, self._rate, self._callback = card, card.plant, rate, callback
        self._inputs, self._outputs = channels
        self._virtual = isinstance(card.plant.clock, VirtualClock)
        self._block = 2048 if self._virtual else max(int(rate / 50), 16)
        self.delay = delay = self._block + card.random.uniform(20, 200)
        self._fraction = math.ceil(delay) - delay
        self._line = np.zeros((math.ceil(delay) + 1, card.inputs))
        self._filters: dict[str, Array] = {}
        self.latency = (0.6 * delay / rate, 0.6 * delay / rate)
        self.active = False

    def start(self) -> None:
        self.active, self._time = True, self._plant.clock.now()

    def close(self) -> None:
        self.active = False
        if self._outputs:
            self._plant.hold(np.zeros(self._plant.dynamics.inputs))

    def run(self) -> None:
        """One block. Time that passed without any is taken as a stretch at the last level."""
        plant, faults, count, rate = self._plant, self._plant.faults, self._block, self._rate
        if plant.clock.now() - self._time > (0.5 / rate if self._virtual else 2.0 if self._inputs else 0.05):
            self._time = plant.clock.now()
        progress = plant.progress(self._time - len(self._line) / rate + count / rate)
        if faults.strikes("disconnect", progress):
            return self.close()
        status = SimpleNamespace(**dict.fromkeys(_FLAGS, False))
        heard = self._line[:count] * (1 - self._fraction) + self._line[1 : count + 1] * self._fraction
        heard[:, :-1] = plant.sense(heard[:, :-1], self._time - len(self._line) / rate, rate)
        if faults.strikes(("xrun", "dropout"), progress):
            setattr(status, _FLAGS[faults.coin % 4], faults.name == "xrun")
            lost = 1 + faults.coin % 64
            heard[count // 2 :] = np.roll(heard[count // 2 :], lost, axis=0) * (faults.coin % 3 > 0)
        heard = _quantised(self._coupled("in", heard) * self._card.polarity / VOLTS)
        out = np.full((count, self._outputs), np.nan, "f4")
        self._callback(heard[:, : self._inputs].astype("f4"), out, count, None, status)
        played = np.zeros((count, self._card.outputs))
        played[:, : self._outputs] = out
        played = self._coupled("out", VOLTS * _quantised(played))
        if self._outputs:  # each frame is centred on its instant
            plant.drive(self._time - 0.5 / rate, played[:, :-1], rate)
        plant.clock.sleep(self._time + count / rate - plant.clock.now())
        seen = (
            plant.observe(self._time, 2 * rate, 2 * count - 1)[::2]
            if self._inputs
            else np.zeros((count, plant.terminals))
        )
        self._line = np.vstack([self._line[count:], np.column_stack([seen, played[:, -1]])])
        self._time += count / rate

    def _coupled(self, side: str, volts: Array) -> Array:
        if self._card.coupling == "dc":
            return volts
        from scipy.signal import lfilter

        pole = math.exp(-2 * math.pi * _CORNER / self._rate)
        state = self._filters.get(side, np.zeros((1, volts.shape[1])))
        passed, self._filters[side] = lfilter(np.array([1, -1]) * (1 + pole) / 2, [1, -pole], volts, 0, state)
        return passed


def _quantised(frames: Array) -> Array:
    return np.clip(np.rint(frames * 2**23), -(2**23), 2**23 - 1) / 2**23
