"""Simulated instruments that run in real time, for any client."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.core.files import Place
from siggen.core.limits import Limits
from siggen.simulators._address import Described, describe
from siggen.simulators._options import Options
from siggen.simulators._rig import FULL_SCALE, Rig

_HEADING = "# Written by siggen simulate."


@contextmanager
def serve(address: str, port: int = 0, out: Place | None = None) -> Iterator[Rig]:
    """Serve the instruments of a ``sim:`` address on loopback or a pty, with their bench file in `out`."""
    plant = describe(address)
    options = Options.of({"timeout": 5.0} | plant.options | {"pace": "real"})
    if "audio" in (options.source, options.recorder):
        raise InputError("A sound card cannot be served; use via=visa, serial or text.")
    if out and Path(out).exists() and not Path(out).read_bytes().startswith(_HEADING.encode()):
        raise InputError(f"{out} exists, and is not from siggen simulate; name another file.")
    reach = (
        _reach(plant) if isinstance(options.range, str) else np.full(plant.dynamics.outputs, options.range)
    )
    with closing(Rig(plant.dynamics, Limits.of(plant.limits), options, port)) as rig:
        rig.plant.scale = reach / FULL_SCALE if plant.model else rig.plant.gain
        for wire, scale in zip(rig.document["output"], rig.plant.scale.tolist(), strict=False):
            wire |= {"gain": scale, "range": [-FULL_SCALE * scale, FULL_SCALE * scale]}
        rig.faults.armed, rig.plant.duration = True, 1.0
        if out:
            Path(out).write_text(f"{_HEADING}\n{as_toml(rig.document)}", encoding="utf-8")
        yield rig


def as_toml(document: dict[str, Any]) -> str:
    """Numbers, plain strings and lists are spelt in TOML as in JSON."""
    lines = []
    for name, section in document.items():
        for keys in section if isinstance(section, list) else [section]:
            lines += ["", f"[[{name}]]" if isinstance(section, list) else f"[{name}]"]
            lines += [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    return "\n".join(lines) + "\n"


def _reach(plant: Described) -> Array:
    """Twice the largest output under a square wave of full amplitude that sweeps from slow to fast."""
    low, high = plant.limits
    u = np.where(np.sin(2000 * np.linspace(0, 1, 6000) ** 2.5) >= 0, high, low)
    y, _ = plant.dynamics.respond(u[:, None], plant.rate, plant.dynamics.x0, 0.0)
    return np.array([float(f"{2 * peak:.2g}") for peak in np.abs(y).max(axis=0)])
