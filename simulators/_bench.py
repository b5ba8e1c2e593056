"""A bench whose real drivers talk to simulated instruments."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from siggen.bench import Bench, Capture, setup_from
from siggen.core import stencils
from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.core.limits import Limits
from siggen.core.signal import Signal
from siggen.instruments import Card
from siggen.simulators._options import SCOPES, Options
from siggen.simulators._plant import Dynamics
from siggen.simulators._rig import FULL_SCALE, Rig

_KEYSIGHT_FRAMES = 200  # a sample
_EDGE_FRAMES = 6  # by which a sound card's first edge starts early


def bench(model: Any, params: Mapping[str, float], limits: Any = (-1, 1), **options: Any) -> "SimulatedBench":
    """A bench around `model`, whose free parameters have the values `params`.

    `limits` are those of the input: a pair or a `Limits`. The options are those of a ``sim:`` address, among
    them `noise`, `seed`, `via` and `fault`.
    """
    dynamics, truth = dynamics_of(model, params)
    return SimulatedBench(dynamics, limits, f"sim:{model.name}", model, truth, **options)


def dynamics_of(model: Any, params: Mapping[str, float]) -> tuple[Dynamics, dict[str, float]]:
    """The plant that `model` describes, and its free parameters by name."""
    from siggen import models

    if not isinstance(model, models.ODE):
        raise InputError(f"A simulated bench needs a continuous-time siggen.ODE, not {type(model).__name__}.")
    theta = model.vector(params)

    def respond(u: Array, rate: float, x: Array, t: float) -> tuple[Array, Array]:
        return models.simulate(model, theta, u, rate, "zoh", x, t, tolerance=1e-7)

    dynamics = Dynamics(respond, model.x0, model.inputs, model.equations.outputs)
    return dynamics, dict(zip(model.names, map(float, theta), strict=True))


@lru_cache(maxsize=16)
def _noise_gain(stencil: stencils.Stencil, positions: tuple[float, ...]) -> float:
    return stencil.noise_gain(np.array(positions))


class SimulatedBench(Bench):
    """Before each signal it does what an engineer would: sets the sensors' gain, and the recorder's speed.

    `rig` holds the simulated devices, and `rig.plant` everything that the plant's input has seen.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        limits: Any = (-1, 1),
        name: str = "sim",
        model: Any = None,
        truth: dict[str, float] | None = None,
        **options: Any,
    ) -> None:
        self.model, self.truth, self.options = model, truth, Options.of(options)
        self.rig = Rig(dynamics, Limits.of(limits), self.options)
        self._x = self._x_after = dynamics.x0
        if self.options.pace == "fast" and self.options.operating_point is None:
            self.pause = self.options.pause
        try:
            setup = setup_from(self.rig.document)
            if self.options.range != "probe":
                outputs = [replace(wire, range=wire.range or (-1, 1)) for wire in setup.output]
                setup = replace(
                    setup, output=(*outputs[: dynamics.outputs], *setup.output[dynamics.outputs :])
                )
            super().__init__(setup, name, self.rig.clock, self.rig.card)
        except BaseException:
            self.rig.close()
            raise

    @property
    def band(self) -> tuple[float, float]:
        low, high = super().band
        return low, high if self.options.rate else math.inf

    def _claim(self) -> None:
        """Its ports are its own, so there is nothing to lock."""
        self._stack.callback(self.rig.close)

    def _expect(self, signal: Signal, ranges: list[tuple[float, float]]) -> list[tuple[float, float]]:
        rig, options, plant = self.rig, self.options, self.rig.plant
        frames, rig.faults.armed = self._frames_a_sample(signal), True

        def noise_gain(ratio: float) -> float:
            phases = tuple(np.arange(8) / 8 * (self.recorder.blur > 0))
            if options.recorder == "audio" and rig.card.stream and ratio.is_integer():
                phases = (rig.card.stream.delay,)
            return _noise_gain(stencils.for_output(signal.hold, ratio, self.recorder.blur), phases)

        paced = options.recorder == "text"
        plant.noise = lambda rate: options.noise / (1 if paced else noise_gain(round(rate / signal.rate, 2)))
        peak = self._foresee(signal) + 6.5 * options.noise / min(noise_gain(float(frames)), 1)
        if options.range == "probe":
            return ranges
        reach = (
            np.where(peak > 0, 1.15 * peak, 1)
            if options.range == "auto"
            else np.full(len(peak), options.range)
        )
        plant.scale = reach / FULL_SCALE
        outputs = list(self.setup.output)
        for i, scale in enumerate(plant.scale):
            outputs[i] = replace(
                outputs[i], gain=float(scale), offset=0.0, range=(-float(reach[i]), float(reach[i]))
            )
        self.setup = replace(self.setup, output=tuple(outputs))
        return self._declared_ranges()

    def _cue(self, capture: Capture) -> None:
        plant = self.rig.plant
        plant.origin, plant.duration = self.clock.now() + capture.lead, capture.signal.duration
        if self.pause is not None:
            early = _EDGE_FRAMES / self.source.rate if isinstance(self.source, Card) else 0
            plant.restart(plant.origin - early, self._x)
            self._x = self._x_after

    def _frames_a_sample(self, signal: Signal) -> float:
        """Set the speed of the devices that have one to set, and return the most that are recorded."""
        options, recorder = self.options, self.rig.recorder
        ratio = max(min(48000 // signal.rate, 256), 32, 8000 // signal.rate if options.pace == "real" else 0)
        for device in (self.source, self.recorder):
            if isinstance(device, Card):
                device.retune(options.rate or ratio * signal.rate)
        if options.recorder in SCOPES:
            recorder.slowest = math.inf
            recorder.depth = max(min(_KEYSIGHT_FRAMES * (len(signal) + 20), 2_000_000), 16 * len(signal))
            return 2500 if options.recorder != "keysight" else recorder.depth / len(signal)
        return self.recorder.rate / signal.rate if isinstance(self.recorder, Card) else 64

    def _foresee(self, signal: Signal) -> Array:
        """The largest size of each output under `signal` and after it. Also finds the next play's state."""
        dynamics, pause = self.rig.plant.dynamics, self.pause
        x = self.rig.plant.state if pause is None else self._x
        factor = 4 if len(signal) <= 100_000 else 1
        rate, clip = signal.rate * factor, self.options.clip
        dense = np.clip(signal.waveform(factor), -clip, clip)
        y, x = dynamics.respond(dense, rate, x, 0.0)
        tail = np.tile(self.rest, (len(dense) // 4 + 200, 1))
        later, _ = dynamics.respond(tail, rate, x, signal.duration)
        if pause is not None and pause < math.inf:
            self._x_after = dynamics.respond(tail, len(tail) / pause, x, signal.duration)[1] if pause else x
        return np.abs(np.vstack([y, later])).max(axis=0) * (2 if pause is None else 1)
