"""``sim:PLANT?option=value&...``: a built-in plant on simulated instruments."""

from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from siggen.core.checks import choice
from siggen.core.errors import InputError
from siggen.simulators._bench import SimulatedBench, dynamics_of
from siggen.simulators._options import Options
from siggen.simulators._plant import CABLE, Dynamics


class Described(NamedTuple):
    dynamics: Dynamics
    limits: tuple[float, float]
    rate: float
    model: Any
    truth: dict[str, float] | None
    options: dict[str, Any]


def describe(address: str) -> Described:
    name, _, query = address.removeprefix("sim:").partition("?")
    pairs = [(key.strip(), value.strip()) for key, value in parse_qsl(query.replace("+", "%2B"), True)]
    options = dict(pairs)
    if len(options) < len(pairs):
        raise InputError(f"{address} gives an option twice; keep one.")
    if name == "cable":
        return Described(CABLE, (-1, 1), 1.0, None, None, options)
    from siggen import models

    plant = models.plant(choice(name, "plant", [*models.PLANTS, "cable"]))
    params = dict(plant.truth)
    for key, value in pairs:
        if choice(key, f"option of sim:{name}", [*params, *Options.__struct_fields__]) in params:
            try:
                params[key] = float(options.pop(key))
            except ValueError:
                raise InputError(f"The parameter {key} is {value!r}; give a number.") from None
    dynamics, truth = dynamics_of(plant.model, params)
    return Described(dynamics, plant.limits, plant.rate, plant.model, truth, options)


def connect(address: str) -> SimulatedBench:
    dynamics, limits, _, model, truth, options = describe(address)
    return SimulatedBench(dynamics, limits, address, model, truth, **options)
