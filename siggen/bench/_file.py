"""Read a bench file, with one clear error for whatever is wrong in it."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from siggen.bench import _setup
from siggen.bench._setup import Setup
from siggen.core.checks import choice
from siggen.core.errors import InputError
from siggen.core.files import Place
from siggen.core.toml import read_toml

_SOURCES = (_setup.Generator, _setup.Audio, _setup.Serial, _setup.Text)
_RECORDERS = (_setup.Scope, *_SOURCES[1:])
_WORDS = ("kind", "role", "coupling", "trigger")


def read_setup(path: Place) -> Setup:
    document = read_toml(path, "bench file")
    try:
        return setup_from(document, Path(path).parent)
    except InputError as error:
        raise InputError(f"In the bench file {path}: {error}") from None


def setup_from(document: dict[str, Any], folder: Path = Path()) -> Setup:
    """The setup that a parsed bench file describes. Drivers' files are looked for in `folder`."""
    tables = _table(document, Setup, "the file")
    for key, kinds in (("source", _SOURCES), ("recorder", _RECORDERS)):
        known = {str(kind.__struct_config__.tag): kind for kind in kinds}
        given = _lowered(tables[key], f"[{key}]")
        kind = choice(given.pop("kind", None), f"kind of {key}", known)
        tables[key] = {"kind": kind, **_table(given, known[kind], f"[{key}]")}
        if str(given.get("driver")).endswith(".py"):
            tables[key]["driver"] = str(folder / given["driver"])
    for key, wire in (("input", _setup.Input), ("output", _setup.Output)):
        listed = tables[key] if isinstance(tables[key], list) else [tables[key]]
        tables[key] = [_table(table, wire, f"[[{key}]]") for table in listed]
    tables["settle"] = _table(tables.get("settle", {}), _setup.Settle, "[settle]")
    try:
        setup = msgspec.convert(tables, Setup)
    except msgspec.ValidationError as error:
        raise InputError(f"{str(error).replace('$.', '')}.") from None
    setup = replace(setup, input=_numbered(setup.input, "u"), output=_numbered(setup.output, "y"))
    setup.check()
    return setup


def _lowered(table: Any, where: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"{where} is {table!r}; give one table of keys.")
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise InputError(f"{where} has a key twice, in different cases; keep one.")
    return {k: v.lower() if k in _WORDS and isinstance(v, str) else v for k, v in lowered.items()}


def _table(table: Any, section: type[msgspec.Struct], where: str) -> dict[str, Any]:
    fields, given = msgspec.structs.fields(section), _lowered(table, where)
    for key in given:
        choice(key, f"key in {where}:", [field.name for field in fields])
    if missing := [field.name for field in fields if field.required and field.name not in given]:
        why = ", for no plant is driven without its limits and its safe level" * (section is _setup.Input)
        raise InputError(f"{where} lacks {', '.join(missing)}; add {'them' if missing[1:] else 'it'}{why}.")
    return given


def _numbered(wires: tuple[Any, ...], letter: str) -> tuple[Any, ...]:
    return tuple(
        replace(wire, name=wire.name or (f"{letter}{i}" if wires[1:] else letter), channel=wire.channel or i)
        for i, wire in enumerate(wires, start=1)
    )
