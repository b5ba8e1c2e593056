"""The experiment file: bench, model, design and fit in one place, for `run` and `campaign`."""

from dataclasses import dataclass, field, fields, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from siggen.core.checks import choice
from siggen.core.errors import InputError
from siggen.core.files import Place
from siggen.core.toml import read_toml
from siggen.workflow._design import design_keys
from siggen.workflow._model import resolve_model


@dataclass(frozen=True)
class Plan:
    """What an experiment file holds. Paths in it are relative to `folder`."""

    bench: str = "sim:duffing"
    model: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    design: dict[str, Any] = field(default_factory=dict)
    fit: dict[str, Any] = field(default_factory=dict)
    campaign: dict[str, Any] = field(default_factory=dict)
    folder: Path = Path()

    def overridden(self, bench: str | None = None, model: str | None = None) -> "Plan":
        """The plan with what the command line gives, whose paths are relative to the current folder."""
        if model and ".py" in model:
            model = str(Path.cwd() / model)
        return replace(self, bench=bench or self.bench, model=model or self.model)

    def resolved_model(self, default: Any = None) -> Any:
        """The `ODE` with the plan's `params`, or the name of a family, or else `default`."""
        model = default if self.model is None else resolve_model(self.model, self.folder)
        if self.params and not hasattr(model, "fix"):
            raise InputError("[params] changes the ranges of equations; name those as the model too.")
        return model.fix(**self.params) if self.params else model


def read_plan(path: Place | None) -> Plan:
    """The plan in an experiment file; without one, that of the simulated Duffing plant."""
    if path is None:
        return Plan()
    given, folder = _lowered(read_toml(path, "experiment file")), Path(path).parent
    for key, value in given.items():
        choice(key, f"key in {path}:", [one.name for one in fields(Plan) if one.name != "folder"])
        is_table = isinstance(getattr(Plan(), key), dict)
        if not isinstance(value, dict if is_table else str):
            raise InputError(
                f"In {path}, {key} is {value!r}; give {f'a table [{key}]' if is_table else 'text in quotes'}."
            )
        if isinstance(value, dict) and key != "params":
            given[key] = _lowered(value)
    for key in given.get("campaign", ()):
        choice(key, f"key in [campaign] of {path}:", ("precision", "budget"))
    for key in given.get("design", ()):
        choice(key, f"key in [design] of {path}:", design_keys())
    if "bench" not in given:
        raise InputError(
            f'{path} names no bench; add bench = "bench.toml", or "sim:PLANT", above its first table.'
        )
    if not given["bench"].lower().startswith("sim:"):
        prefix = "replay:" * given["bench"].startswith("replay:")
        given["bench"] = prefix + str(folder / given["bench"].removeprefix(prefix))
    return Plan(**given, folder=folder)


def write_template(path: Place) -> None:
    """Write a commented experiment file, which runs as it is on a simulated bench."""
    try:
        with Path(path).open("xb") as file:
            file.write(files("siggen.workflow").joinpath("experiment.toml").read_bytes())
    except FileExistsError:
        raise InputError(f"{path} exists already; name another file.") from None


def _lowered(table: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()}
