"""Simulated instruments wired to a plant, and the bench file that describes them."""

import math
import os
from contextlib import ExitStack
from typing import Any

import numpy as np

from siggen.core.errors import InputError
from siggen.core.limits import Limits
from siggen.instruments import Clock
from siggen.simulators import _board, _card
from siggen.simulators._faults import Injector
from siggen.simulators._options import GENERATORS, SCOPES, Options
from siggen.simulators._plant import Dynamics, Plant, VirtualClock
from siggen.simulators._scope import SYNC_CHANNEL
from siggen.simulators._scpi import ScpiDevice, Session
from siggen.simulators._servers import PtyServer, SocketServer
from siggen.simulators._slow import Meter, Supply

FULL_SCALE = 3.9  # volts, within every simulated converter's range
_DRIVE = 3.2  # volts at the input's limit, which leaves a measured input some room


class Rig:
    """Serves a source and a recorder until `close`. Sockets take the ports from `port` on; 0 picks free ones.

    `source` and `recorder` are the simulated devices, `plant` lies between them, and `document` is their
    bench file as a dict.
    """

    def __init__(self, dynamics: Dynamics, limits: Limits, options: Options, port: int = 0) -> None:
        self.options, self._port, self._stack = options, port, ExitStack()
        self.clock = Clock() if options.pace == "real" else VirtualClock()
        self.timeout = options.timeout or (2.0 if options.fault else 60.0)
        self.faults = self._injector()
        self.plant = plant = Plant(dynamics, self.clock, self.faults, options.seed)
        low, high = (np.broadcast_to(end, dynamics.inputs) for end in (limits.low, limits.high))
        plant.offset += options.off_input
        plant.gain, plant.clip = np.maximum(high - plant.offset, plant.offset - low) / _DRIVE, options.clip
        plant.hold(np.zeros(dynamics.inputs))
        plant.seen.clear()
        plant.noise = lambda rate: options.noise
        self.card = _card.SimulatedCard(plant, options.coupling, options.seed)
        with self._stack as stack:
            self.source, source = self._device(options.source, GENERATORS, playing=True)
            shared = options.source == options.recorder == "serial"
            self.recorder, recorder = (
                (self.source, source) if shared else self._device(options.recorder, SCOPES)
            )
            self.document = {"source": source, "recorder": recorder, **self._wires(limits)}
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def _injector(self) -> Injector:
        options = self.options
        random = np.random.default_rng(options.seed)
        at, coin, name = random.uniform(0.1, 0.6), int(random.integers(2**20)), options.fault
        if name == "failed_sensor":
            name = "frozen_sensor" if coin % 2 or options.recorder in SCOPES else "railed_sensor"
        return Injector(name, at if options.fault_at is None else options.fault_at, 1.5 * self.timeout, coin)

    def _device(
        self, name: str, families: dict[str, Any], playing: bool = False
    ) -> tuple[Any, dict[str, Any]]:
        options, section = self.options, {"kind": name, "timeout": self.timeout}
        if name == "audio":
            section |= {"device": "simulated", "volts": _card.VOLTS, "coupling": options.coupling}
            if options.loopback and options.source == options.recorder:
                section["loopback"] = self.card.outputs if playing else self.card.inputs
            return self.card, section | ({"rate": options.rate} if options.rate else {})
        if name == "serial":
            board = _board.SimulatedBoard(self.plant, options.bits, playing, options.recorder == name)
            server = PtyServer(board) if os.name == "posix" else SocketServer(lambda: board, ticks=True)
            self._stack.callback(server.close)
            watchdog = 1.0 if options.fault or options.pace == "real" else 60.0
            return board, section | {
                "port": server.url,
                "volts": _board.VOLTS,
                "baud": 4_000_000,
                "watchdog": watchdog,
            }
        if name == "text":
            device: ScpiDevice = (Supply if playing else Meter)(self.plant)
            supply = {"set": "SOUR{channel}:VOLT {value:.4f}", "confirm": "SOUR{channel}:VOLT?"}
            section |= supply | {"on": "OUTP ON", "off": "OUTP OFF"} if playing else {"read": "READ?"}
        else:
            device = families[name](self.plant)
            section["kind"] = "generator" if playing else "scope"
            if not playing and name in ("rigol", "siglent"):
                section["trigger"] = SYNC_CHANNEL
        socket = SocketServer(lambda: Session(device), self._port and self._port + (not playing))
        self._stack.callback(socket.close)
        return device, section | {"address": socket.address}

    def _wires(self, limits: Limits) -> dict[str, Any]:
        options, plant = self.options, self.plant
        inputs: list[dict[str, Any]] = []
        for i in range(plant.dynamics.inputs):
            given = limits.to_dict()
            each = {
                key: given[key][i % len(given[key])] for key in ("low", "high", "slew", "rms") if key in given
            }
            safe = min(max(0.0, each["low"]), each["high"])
            scale = {"unit": limits.unit, "gain": float(plant.gain[i]), "offset": float(plant.offset[i])}
            inputs.append(each | scale | {"safe": safe, "off_is_safe": safe == options.off_input})
            inputs[i] |= {key: given[key] for key in ("window", "duration") if key in given}
            if "mean" in given:
                inputs[i]["mean"] = [end[i % len(end)] for end in given["mean"]]
            if options.operating_point is not None:
                inputs[i]["operating_point"] = options.operating_point
        quiet = {} if options.noise or options.fault else {"frozen": False}
        bound = (
            {"low": -options.output_limit, "high": options.output_limit}
            if options.output_limit < math.inf
            else {}
        )
        outputs: list[dict[str, Any]] = [
            {"unit": "", **bound, **quiet} for _ in range(plant.dynamics.outputs)
        ]
        if options.measure_input or options.coupling == "ac":
            for i, wire in enumerate(inputs, start=1):
                name = f"u{i if inputs[1:] else ''} measured"
                outputs.append({"name": name, "role": "input", "frozen": False} | {k: wire[k] for k in scale})
        for i, wire in enumerate(outputs[: plant.dynamics.outputs], start=1):
            wire["name"] = f"y{i}" if plant.dynamics.outputs > 1 else "y"
        if options.recorder in SCOPES and len(outputs) > 3:
            raise InputError(
                f"A simulated scope records 3 channels, and this plant has {len(outputs)}; use via=serial."
            )
        return {"input": inputs, "output": outputs}
